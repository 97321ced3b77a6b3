import gc
import gzip
import json

import pytest
import torch

import onert_backend as ob


def record(path, **options):
    model = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.ReLU(), torch.nn.Linear(256, 8))
    batch = torch.ones(32, 64)
    with torch.profiler.profile(**options) as profile:
        model(batch).sum().backward()
    profile.export_chrome_trace(str(path))
    return path


def change(time, address, size, kind=0, number=-1):
    facts = {"Addr": address, "Bytes": size, "Device Type": kind, "Device Id": number}
    return {"name": "[memory]", "ts": time, "tid": 1, "args": facts}


@pytest.mark.parametrize("name", ["trace.json", "host.pt.trace.json.gz"])
def test_peak_is_the_one_that_the_profiler_counted(cli, tmp_path, name):
    data = record(tmp_path / name, profile_memory=True).read_bytes()
    events = json.loads(gzip.decompress(data) if name.endswith("gz") else data)["traceEvents"]
    memory = sorted((e for e in events if e["name"] == "[memory]"), key=lambda e: e["ts"])
    totals = [event["args"]["Total Allocated"] for event in memory]
    facts = json.loads(cli("plan", tmp_path / name, "--json").out)
    assert facts["lower_bound"] == max(totals)
    makers = {name.split(" #")[0] for name in ob.read_trace(tmp_path / name).ids}
    assert {"aten::linear", "aten::relu", "AddmmBackward0"} <= makers


def test_trace_with_no_memory_events_is_told_how_to_record_them(cli, tmp_path):
    status, _, err = cli("plan", record(tmp_path / "trace.json"))
    assert (status, "profile_memory=True" in err) == (2, True)


def test_unmatched_events_live_from_the_start_or_to_the_end(write):
    events = [change(4, 7, 30), change(1, 7, 10), change(2, 9, -20), change(3, 7, -10)]
    problem = ob.read_trace(write(json.dumps(events), "t.json"))
    rows = zip(problem.lower, problem.upper, problem.size, strict=True)
    assert list(rows) == [(1, 3, 10), (0, 2, 20), (4, 5, 30)]


def test_what_was_allocated_before_the_profile_counts_once(cli, write):
    events = [change(1, 0, 128, 1, 0), change(2, 9, -256, 1, 0), change(3, 5, 640, 1, 0)]
    for event, total in zip(events, (6528, 6272, 6912), strict=True):
        event["args"]["Total Allocated"] = total
    trace = write(json.dumps(events), "t.json")
    assert ob.fit(trace).size == 6912
    assert [cli("plan", trace, "--capacity", size).status for size in (6911, 6912)] == [1, 0]


def test_cpu_profile_fits_only_once_the_weights_that_it_cannot_see_are_reserved(cli, write):
    command = "plan", write(json.dumps([change(1, 0, 64)]), "t.json"), "--capacity", "1MiB"
    status, out, _ = cli(*command)
    assert (status, "Give their bytes with --reserve" in out) == (1, True)
    assert cli(*command, "--reserve", "1KiB").status == 0


def without_addresses(events):
    """As torch 1.9 wrote them."""
    for event in events:
        for key in ("Addr", "Total Allocated", "Total Reserved"):
            event.get("args", {}).pop(key, None)
        if event.get("cat") == "cpu_op":
            event |= {"cat": "Operator", "tid": str(event["tid"])}
    return events


def test_trace_of_a_profiler_that_wrote_no_addresses_has_the_same_peak(cli, write, tmp_path):
    gc.collect()  # or this profile might see what an earlier one left behind being freed
    new = record(tmp_path / "new.json", profile_memory=True)
    events = json.loads(new.read_text())["traceEvents"]
    memory = sorted((e for e in events if e["name"] == "[memory]"), key=lambda e: e["ts"])
    first = memory[0]["args"]
    earlier = first["Total Allocated"] - first["Bytes"]  # left by other profiles in this process
    peak = max(event["args"]["Total Allocated"] for event in memory) - earlier
    old = write(json.dumps(without_addresses(events)), "old.json")
    assert ob.fit(old).plan.lower_bound == peak
    assert "aten::linear #0" in ob.read_trace(old).ids
    said = ["wrote no addresses" in "".join(cli("plan", path)[1:]) for path in (old, new)]
    assert said == [True, False]


def test_gpu_trace_with_no_totals_does_not_fit_until_its_weights_are_reserved(write):
    trace = write(json.dumps(without_addresses([change(1, 0, 512, 1, 0)])), "t.json")
    assert [ob.fit(trace, capacity="1MiB", reserve=size).fits for size in (0, 64)] == [None, True]


@pytest.mark.parametrize(
    ("category", "step"), [("Operator", "train"), ("cpu_op", "ProfilerStep#2")]
)
def test_older_profilers_ranges_do_not_name_every_buffer(write, category, step):
    calls = [(step, 0, 9), ("aten::mm", 1, 2), ("MmBackward", 4, 2), ("aten::empty", 4.5, 1)]
    events = [{"cat": category, "name": n, "tid": 1, "ts": ts, "dur": dur} for n, ts, dur in calls]
    events += [change(2, 0, 8), change(5, 8, 8)]
    assert ob.read_trace(write(json.dumps(events), "t.json")).ids == (
        "aten::mm #0",
        "MmBackward #1",
    )


def test_bare_not_available_of_older_profilers_is_read(write):
    text = json.dumps([{"args": {"occupancy": "?"}}, change(1, 0, 64)]).replace('"?"', "N/A")
    assert ob.fit(write(text, "t.json")).size == 64


def test_request_that_ended_the_run_is_counted(cli, write):
    refused = change(2, None, 4096, 1, 0) | {"name": "[OutOfMemory]"}
    refused["args"] |= {"Total Allocated": 512, "Total Reserved": 2048}
    trace = write(json.dumps([change(1, 0, 512, 1, 0), refused]), "t.json")
    assert ob.fit(trace).size == 4608
    said = "".join(cli("plan", trace)[1:])
    assert ("ended out of memory" in said, "reserved up to 2,048 bytes" in said) == (True, True)


def test_one_device_is_planned(cli, write):
    events = [change(1, 0, 10), change(2, 0, 20, 1, 0), change(3, 0, 40, 1, 1)]
    two, three = (write(json.dumps({"traceEvents": events[:n]}), f"{n}.json") for n in (2, 3))
    assert [ob.fit(two, device=device).size for device in (None, "CPU", "cuda")] == [20, 10, 20]
    assert "only cuda:0" in cli("plan", two).err
    assert "cpu, cuda:0, cuda:1. Choose" in cli("plan", three).err
    assert json.loads(cli("plan", three, "--device", "cuda:1", "--json").out)["size"] == 40


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"traceEvents": [', "not valid JSON"),
        ('{"layers": 3}', "traceEvents"),
        ('[{"name": "[memory]", "args": {}}]', "damaged event"),
        ("[1]", "damaged event"),
        (gzip.compress(b"[]", mtime=0)[:-6], "damaged gzip"),
    ],
)
def test_damaged_trace_exits_with_2(cli, write, content, cause):
    status, _, err = cli("plan", write(content, "t.json"))
    assert (status, cause in err) == (2, True)
