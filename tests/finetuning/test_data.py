"""Data as people save it gives the same result, and bad data a message before any training."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torch import nn

import onert_backend as ob
from examples.make_model import classifier
from tests.operators import networks
from tests.tflite_builder import ModelBuilder

_ORIENTATION = 0x0112
INPUTS = np.random.default_rng(0).integers(0, 9, (22, 6))
LABELS = np.arange(22) % 4


@pytest.mark.parametrize(
    "variant",
    [
        {"save": np.savez_compressed},
        {"inputs": INPUTS.astype(">f8"), "labels": LABELS.astype(np.float32)},
        {"inputs": INPUTS.astype(np.uint8)[..., None], "labels": LABELS[:, None]},
        {"inputs": np.asfortranarray(INPUTS), "labels": np.asfortranarray(np.eye(4)[LABELS])},
        {"inputs": np.asfortranarray(INPUTS[:, None]), "save": np.savez_compressed},
        {"inputs": None, "labels": None, "Inputs": INPUTS, "LABELS": LABELS, "more": 0},
    ],
)
def test_arrays_in_any_form_give_the_same_file(dense, npz, out, variant):
    clean = {"inputs": INPUTS.astype(np.float32), "labels": LABELS}
    expected = ob.train(dense, npz(**clean), out, batch=5, epochs=2).output.read_bytes()
    assert (
        ob.train(dense, npz(**clean | variant), out, batch=5, epochs=2).output.read_bytes()
        == expected
    )


def changed(array, place, value):
    array = array.astype(float)
    array[place] = value
    return array


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"labels": changed(LABELS, 7, 4)}, "sample 7 has the label 4.0.* 0 to 3.*--new-head"),
        ({"labels": LABELS - 1}, "sample 0 has the label -1"),
        ({"labels": changed(LABELS, 2, 0.5)}, "sample 2 has the label 0.5"),
        ({"labels": 2 * np.eye(4)[LABELS]}, "from 0 to 1"),
        ({"labels": np.eye(5)[LABELS]}, r"labels have the shape \(22, 5\).*\(22,\).*\(22, 4\)"),
        ({"labels": LABELS[1:]}, "22 inputs and 21 labels"),
        ({"labels": np.array(["cat"] * 22)}, "not numbers"),
        ({"labels": np.array([None] * 22)}, "not numbers"),
        ({"labels": None, "y": LABELS}, 'inputs, y, and not "inputs" and "labels"'),
        (
            {"inputs": np.ones((22, 2, 3))},
            r"shape \(22, 2, 3\), and the model takes \(samples, 6\)",
        ),
        ({"inputs": changed(INPUTS, (20, 1), np.nan)}, "input of sample 20 has a NaN"),
        ({"inputs": INPUTS[:0], "labels": LABELS[:0]}, "no samples"),
    ],
)
@pytest.mark.parametrize("role", ["data", "validate"])
def test_bad_arrays_are_refused_before_training(dense, npz, out, arrays, message, role):
    paths = {"data": npz(), "validate": npz()} | {role: npz("bad.npz", **arrays)}
    with pytest.raises(ob.InvalidInputError, match=f"bad.npz.*{message}"):
        ob.train(dense, output=out, progress=pytest.fail, **paths)
    assert not out.exists()


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-30], lambda b: b[:300] + b"?" + b[301:], lambda b: b""]
)
def test_damaged_archive_is_refused(dense, npz, out, damage):
    (path := npz()).write_bytes(damage(path.read_bytes()))
    with pytest.raises(ob.InvalidInputError, match="damaged, or is no"):
        ob.train(dense, path, out)


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--capacity", "100"], 1, "at least"),
        (["--weights", "nothing"], 2, 'matches "nothing"'),
        (["--weights", "t0", "--train-last", "1"], 2, "not both"),
        (["--loss", "hinge"], 2, "Use one of: cross-entropy"),
        (["--loss", "binary-cross-entropy"], 2, "ends in a softmax"),
        (["--optimizer", "lion"], 2, "Use one of: adam"),
        (["--learning-rate", "-1"], 2, "learning_rate"),
        (["--std", "255"], 2, "for a folder"),
        (["--mean", "red"], 2, "takes numbers"),
        (["--backend", "gpu_cl"], 2, "Train on cpu-numba"),
        (["--operators", "mine"], 2, "cpu-numba, torch"),
        (["--validate", "absent.npz"], 2, "Cannot read absent.npz"),
        (["--checkpoint", "data.npz"], 2, "destroy the input"),
        (["--checkpoint", "tuned.tflite"], 2, "names of their own"),
        (["-o", "model.tflite"], 2, "destroy the input"),
        (["-o", "tuned.onnx"], 2, "must end in .tflite"),
        (["-o", "no/tuned.tflite"], 2, "no folder"),
    ],
)
def test_bad_option_writes_nothing(
    cli, dense, npz, tmp_path, monkeypatch, options, status, message
):
    monkeypatch.chdir(tmp_path)
    outcome = cli("train", dense, npz(), "-o", "tuned.tflite", "--checkpoint", "c", *options)
    assert (outcome.status, message in outcome.err) == (status, True), outcome.err
    assert {path.name for path in tmp_path.iterdir()} == {"model.tflite", "data.npz"}


def _two_inputs():
    builder = ModelBuilder()
    terms = [builder.input((1, 6)), builder.input((1, 6))]
    return builder.finish(builder.op("ADD", terms, builder.tensor((1, 6))))


def _with_a_sine():
    builder = ModelBuilder()
    return builder.finish(builder.op("SIN", [builder.input((1, 6))], builder.tensor((1, 6))))


@pytest.mark.parametrize(
    ("model", "message"),
    [(classifier, "is quantized"), (_two_inputs, "one input"), (_with_a_sine, "lack SIN")],
)
def test_model_that_cannot_train_is_refused_before_the_data_is_read(write, out, model, message):
    with pytest.raises(ob.InvalidInputError, match=message):
        ob.train(write(model(), "m.tflite"), "absent.npz", out)


class TestPhotos:
    GREYS = np.random.default_rng(0).integers(256, size=(4, 12, 10), dtype=np.uint8)

    @pytest.fixture
    def model(self, tmp_path):
        torch.manual_seed(0)
        network = nn.Sequential(nn.Flatten(), nn.Linear(3 * 6 * 5, 2))
        return networks.export(network, torch.randn(1, 3, 6, 5), tmp_path / "m.onnx")

    @pytest.fixture
    def folder(self, tmp_path):
        def make(name="clean", save=lambda image, stem: image.save(f"{stem}.png"), classes="ab"):
            for number, grey in enumerate(self.GREYS):
                (parent := tmp_path / name / classes[number // 2]).mkdir(
                    parents=True, exist_ok=True
                )
                save(Image.fromarray(grey).convert("RGB"), parent / str(number))
            return tmp_path / name

        return make

    def losses(self, model, data, **options):
        return ob.train(model, data, model.with_name("t.onnx"), epochs=2, **options).losses

    def test_photos_are_stretched_and_scaled(self, model, folder, npz):
        images = (Image.fromarray(g).resize((5, 6), Image.Resampling.BILINEAR) for g in self.GREYS)
        inputs = np.float32([[np.array(image)] * 3 for image in images])
        data = npz(inputs=(inputs - np.reshape([1, 2, 3], (3, 1, 1))) / 64, labels=[0, 0, 1, 1])
        assert self.losses(model, folder(), mean=[1, 2, 3], std=64) == self.losses(model, data)

    @staticmethod
    def rotated(image, stem):
        exif = Image.Exif()
        exif[_ORIENTATION] = 6
        image.transpose(Image.Transpose.ROTATE_90).save(f"{stem}.png", exif=exif)

    @staticmethod
    def deep(image, stem):
        Image.fromarray(np.array(image)[..., 0].astype(np.uint16) * 257).save(f"{stem}.png")

    @staticmethod
    def nested(image, stem):
        stem.mkdir()
        image.save(stem / "photo.bmp")

    @pytest.mark.parametrize(
        "save",
        [
            rotated,
            deep,
            nested,
            lambda image, stem: ImageOps.grayscale(image).save(f"{stem}.PNG"),
            lambda image, stem: image.convert("RGBA").save(f"{stem}.webp", lossless=True),
            lambda image, stem: ImageOps.grayscale(image).convert("P").save(f"{stem}.GIF"),
        ],
    )
    def test_photo_as_a_phone_saves_it_gives_the_same(self, model, folder, save):
        assert self.losses(model, folder("other", save)) == self.losses(model, folder())

    def test_stray_files_are_named_and_left_out(self, cli, model, folder):
        expected = self.losses(model, data := folder())
        for name in ("notes.txt", "a/Thumbs.db", "b/._2.png"):
            (data / name).write_text("no image")
        status, _, err = cli("train", model, data, "-o", model.with_name("t.onnx"))
        assert (status, all(name in err for name in ("notes.txt", "Thumbs.db", "._2.png"))) == (
            0,
            True,
        )
        assert self.losses(model, data) == expected

    @pytest.mark.parametrize("name", ["cut.png", "IMG_1.HEIC"])
    def test_unreadable_image_is_named(self, model, folder, name):
        (data := folder()).joinpath("b", name).write_bytes((data / "a/0.png").read_bytes()[:60])
        with pytest.raises(ob.InvalidInputError, match=f"Cannot read the image .*{name}"):
            self.losses(model, data)

    def test_empty_folders_are_refused(self, model, folder):
        (empty := folder() / "c").mkdir()
        with pytest.raises(ob.InvalidInputError, match=r"no images in .*c"):
            self.losses(model, empty.parent)
        with pytest.raises(ob.InvalidInputError, match="has no folders"):
            self.losses(model, empty)

    def test_named_classes_must_be_all_of_the_models(self, write, folder, out):
        model = write(classifier(is_float=True), "m.tflite")
        with pytest.raises(
            ob.InvalidInputError, match=r"2 classes, and the model has 4.*--new-head"
        ):
            ob.train(model, folder(), out)
        assert ob.train(model, folder("n", classes="31"), out).classes == ("", "1", "", "3")
        numbered = folder("o", classes=["10", "9"])
        assert ob.train(model, numbered, out, new_head=True).classes == ("9", "10")

    def test_validation_folder_takes_its_numbers_from_the_training_one(self, model, folder, npz):
        def loss_on(data):
            return ob.train(
                model, folder(), model.with_name("t.onnx"), validate=data
            ).validation_loss

        both = loss_on(folder("a", classes="aa")) + loss_on(folder("b", classes="bb"))
        assert both == pytest.approx(loss_on(folder()) + loss_on(folder("c", classes="ba")))
        with pytest.raises(ob.InvalidInputError, match='no class "z"'):
            loss_on(folder("z", classes="az"))

    def test_model_that_takes_no_image_is_told_so(self, dense, folder, out):
        with pytest.raises(ob.InvalidInputError, match="no grey or RGB image"):
            ob.train(dense, folder(), out)

    @pytest.mark.parametrize("mode", ["F", "I"])
    def test_image_of_no_known_range_is_refused(self, model, folder, mode):
        data = folder(save=lambda image, stem: image.convert(mode).save(f"{stem}.tif"))
        with pytest.raises(ob.InvalidInputError, match="32 bits"):
            self.losses(model, data)

    def test_one_output_takes_two_named_classes_and_no_more(self, tmp_path, folder):
        network = nn.Sequential(nn.Flatten(), nn.Linear(3 * 6 * 5, 1))
        model = networks.export(network, torch.randn(1, 3, 6, 5), tmp_path / "m.onnx")
        assert ob.train(model, folder(), tmp_path / "t.onnx").loss == "binary-cross-entropy"
        with pytest.raises(ob.InvalidInputError, match="has 3 classes"):
            self.losses(model, folder(classes="bc"))
