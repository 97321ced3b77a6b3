"""Our entry in a model's metadata. The sample is a model that `optimize` wrote."""

from dataclasses import replace

import pytest

import onert_backend as ob
from onert_backend_tflm.planning.record import RECORD, read_record
from tests.support import ROOT

SAMPLE = ROOT / "tests/plugins/tflm/samples/record_v1.tflite"


def test_version_1_is_still_understood(cli, tmp_path):
    status, text, _ = cli("check", SAMPLE)
    assert status == 0
    assert "verified on cortex-m4" in text
    assert "keeps the inputs" in text
    fit = ob.optimize(SAMPLE, tmp_path / "again.tflite", target="cortex-m55", tile=True)
    assert any("tiled already" in note for note in fit.notes)


@pytest.mark.parametrize(
    ("entry", "words"),
    [(b'{"version": 2}', "Upgrade"), (b"[]", "damaged"), (b'{"version": 1}', "damaged")],
)
def test_a_later_or_damaged_record_is_refused(entry, words):
    with pytest.raises(ob.InvalidInputError, match=words):
        read_record(replace(ob.load_model(SAMPLE), metadata={RECORD: entry}))
