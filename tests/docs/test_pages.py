"""The README and the docs say what the product does."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import onert_backend as ob
from tests.docs.reader import NOT_RUN, RUN, assert_prints, follow, tokens_of
from tests.hub import download
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLES = [page for page in PAGES if any(token.info in RUN for token in tokens_of(page))]
CLONE = ("LICENSE", "Makefile", "README.md", "examples", "onert_backend", "plugins")
# What a page asks its reader to download, and its name among the reference models.
DOWNLOADS = {
    "tf2_mobilenet_v2_1.0_224_ptq.tflite": "mobilenet_v2_224.tflite",
    "mlperf_resnet_f32.tflite": "mlperf_resnet_f32.tflite",
}
# The same, for the model hub: the repository and the folder in it.
FROM_THE_HUB = {"en_US-ljspeech-medium.onnx": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium")}


def name_of(page):
    return page.stem


def environment_for(folder):
    """Keep a page's commands from changing the environment that runs the tests."""
    site = folder / "site"
    return os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": os.pathsep.join(map(str, (ROOT, ROOT / "plugins", site))),
        "PIP_TARGET": str(site),
        "PIP_NO_DEPS": "1",
        "PIP_NO_BUILD_ISOLATION": "0",  # pip stores this in `build_isolation`.
        "MAKEFLAGS": "--dry-run",  # `.ci/run` makes the targets, and this test is part of one.
    }


@pytest.mark.parametrize("page", EXAMPLES, ids=name_of)
@pytest.mark.tflm
def test_commands_and_code_work_as_shown_in_a_fresh_clone(page, tmp_path, request):
    if page.stem == "cuda-numba":
        try:
            ob.get_backend("cuda-numba")
        except ob.BackendUnavailableError as error:
            pytest.skip(str(error))
    for name in (*CLONE, "pyproject.toml"):
        (tmp_path / name).symlink_to(ROOT / name)
    for name, reference in DOWNLOADS.items():
        if name in page.read_text(encoding="utf-8"):
            models = request.getfixturevalue("shared").resolve() / "models"
            (tmp_path / name).symlink_to(models / reference)
    for name, (repository, folder) in FROM_THE_HUB.items():
        if name in page.read_text(encoding="utf-8"):
            (tmp_path / name).symlink_to(download(repository, f"{folder}/{name}"))

    done = subprocess.run(
        [sys.executable, "-m", "tests.docs.reader", page],
        cwd=tmp_path,
        env=environment_for(tmp_path),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "block",
    [
        "```sh\nfalse\ntrue\n```",
        "```console\n$ echo 512\n513\n```",
        "```console\n$ false\n```",
        "```python\nprint(512)\n```\n\n```text\n513\n```",
    ],
)
def test_a_page_that_is_wrong_fails(write, block):
    with pytest.raises(AssertionError):
        follow(write(block, "page.md"))


def test_dots_stand_for_any_text():
    assert_prints("", "first\n  ...\nlast\n", "first\n  second\n  third\nlast\n")


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_no_block_escapes_by_its_language(page):
    blocks = [token for token in tokens_of(page) if token.type in ("fence", "code_block")]
    assert {block.info for block in blocks} <= RUN | NOT_RUN


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_extras_to_install_exist(page):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    named = re.findall(r'"\.\[([\w,]+)\]"|the `(\w+)` extra', page.read_text(encoding="utf-8"))
    names = {name for found in named for name in "".join(found).split(",")}
    assert names <= extras["optional-dependencies"].keys()


def anchors_of(page):
    tokens = tokens_of(page)
    titles = (tokens[k + 1].content for k, t in enumerate(tokens) if t.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def links_of(page):
    """Yield the file and the anchor of each link that stays in the project."""
    for token in tokens_of(page):
        for child in token.children or ():
            address = child.attrs.get("href") or child.attrs.get("src")
            if address and "://" not in address:
                path, _, anchor = address.partition("#")
                yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for target, anchor in links_of(page):
        assert target.exists()
        assert not anchor or anchor in anchors_of(target), (target.name, anchor)


def test_the_readme_leads_to_every_page():
    reached, waiting = set(), [PAGES[0].resolve()]
    while waiting:
        reached.add(page := waiting.pop())
        waiting += {to for to, _ in links_of(page) if to.suffix == ".md"} - reached
    assert reached >= {page.resolve() for page in PAGES}
