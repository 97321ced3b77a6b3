import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

import onert_backend as ob
from tests.support import problem_of, problems

CLEAN = "id,lower,upper,size\na,0,2,64\nb,-1,3,48\n"
EXPECTED = problem_of((0, 2, 64), (-1, 3, 48), ids="ab")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n\n , ,,\n"),
        CLEAN.replace("id,lower,upper,size", "Buffer ID,LOWER,Upper, Size "),
        CLEAN.replace("64", "64.0").replace("48", '"48,00"'),
        "Size, start and end of each buffer; v2\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        'size,note,upper,id,lower\n64,"x, y",2,a,0\n48,,3,b,-1\n',
        "buffer,start,end,size,hint\na,0,1,64,9\nb,-1,2,48,-1\n",
        "buffer_id,begin,upper,size,alignment,offset\na,0,2,64,,\nb,-1,3,48\n",
    ],
)
def test_trace_reads_the_same_however_it_was_saved(write, text):
    assert ob.read_trace(write(text)) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", 'row 1: missing column "id", "lower"'),
        ("Title\nid;lower;size\na;0;4\n", 'row 2: missing column "upper"'),
        ("id,lower,upper,end,size\n", 'row 1: the columns "upper" and "end"'),
        (CLEAN + "\na,0,1,1\n", 'row 5: buffer "a" has a duplicate id'),
        (CLEAN + ",0,1,1\n", "row 4: .*empty id"),
        (CLEAN + "c,4,4,1\n", "row 4: .*half-open"),
        (CLEAN + "c,0,1,-8\n", "row 4: .*negative size"),
        (CLEAN + "c,0,1,1.5\n", 'row 4: the size "1.5" is not a whole number'),
        (CLEAN + "c,0,1,1.000\n", "row 4: .*thousands"),
        (CLEAN + "c,0,1,1,024\n", "row 4: .*thousands"),
        (CLEAN + "c,0,1,1.05E+09\n", "row 4: .*exponent"),
        (CLEAN + f"c,0,1,{2**63}\n", "row 4: .*64-bit"),
        (CLEAN + f"c,0,1,{'9' * 5000}\n", "row 4: .*64-bit"),
        (CLEAN + "Total,-1,5,112\n", "row 4: this looks like a total"),
        (CLEAN + "c,0,1\n", "row 4: the size is empty"),
        ('id,lower,upper,size,note\na,0,1,1,"open\nb,0,1,1,\n', "row 2: a quote"),
        ("id,lower,upper,size,offset\na,0,1,1,-1\n", "row 2: .*cannot be negative"),
        (CLEAN + f'"{"c" * 200_000}",0,1,1\n', "row 4: this is not CSV"),
        (f"id,lower,end,size\na,0,{2**63 - 1},1\n", "row 2: the end is too large"),
        (b"PK\x03\x04\x00\x00", "row 1: this is a binary file"),
        (CLEAN.encode() + b"\xe9,0,1,1\n", "row 4: .*UTF-8"),
        (CLEAN.encode("utf-16"), "row 1: .*UTF-8"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_bad_trace_is_refused_with_its_row_and_cause(write, content, message):
    with pytest.raises(ob.InvalidInputError, match=f"trace.csv, {message}"):
        ob.read_trace(write(content))


def test_fault_of_no_one_row_names_the_file(write):
    with pytest.raises(ob.InvalidInputError, match=r"trace\.csv: The sizes.*overflow"):
        ob.read_trace(write(CLEAN + f"c,0,1,{2**62}\n"))


def test_trace_is_not_taken_for_a_plan(write):
    with pytest.raises(ob.InvalidInputError, match='"b" has no offset'):
        ob.load_plan(write("id,lower,upper,size,offset\na,0,2,64,0\nb,1,3,48,\n"))


def test_rows_past_the_limit_are_refused_before_they_are_parsed(write):
    with pytest.raises(ob.InvalidInputError, match="limit of 10,000,000"):
        ob.read_trace(write(b"id,lower,upper,size\n" + b"x\n" * 10_000_001))


def test_file_past_the_size_limit_is_refused(write):
    path = write(CLEAN)
    with path.open("r+b") as file:
        file.truncate(2**31 + 1)
    with pytest.raises(ob.InvalidInputError, match="larger than the limit"):
        ob.read_trace(path)


def test_gaps_count_as_live_with_a_warning(write, caplog):
    path = write("id,lower,upper,size,gaps\na,0,9,4,2-7\nb,3,5,4,\n")
    assert ob.plan(ob.read_trace(path)).size == 8
    assert "live throughout" in caplog.text


@given(problems())
def test_problem_reads_back_unchanged(tmp_path, problem):
    ob.write_trace(problem, tmp_path / "t.csv")
    assert ob.read_trace(tmp_path / "t.csv") == problem


@given(st.lists(st.text("=+-@' \t\r\n\",;aé1", min_size=1, max_size=5), min_size=1, unique=True))
def test_any_id_stays_text_and_reads_back(tmp_path, ids):
    problem, path = problem_of(*[(0, 1, 1)] * len(ids), ids=ids), tmp_path / "t.csv"
    ob.write_trace(problem, path)
    with path.open(newline="", encoding="utf-8") as file:
        assert not any(row[0].startswith(tuple("=+-@\t\r")) for row in csv.reader(file))
    assert ob.read_trace(path).ids == tuple(ids)


def test_written_plan_is_in_minimalloc_format(tmp_path):
    plan = ob.Plan(problem_of((0, 2, 4), (1, 3, 8), ids=["=A1", "b"]), [8, 0])
    ob.save_plan(plan, tmp_path / "p.csv")
    expected = "id,lower,upper,size,offset\n'=A1,0,2,4,8\nb,1,3,8,0\n"
    assert (tmp_path / "p.csv").read_text() == expected
