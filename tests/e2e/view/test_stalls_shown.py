"""Stalls in the views, from made-up results, and the flags that go with them."""

import json
import re
import shutil

import pytest

from harness import HOSTILE_SHOWN, check_page, needs_root, refusal, run, started, wait_for, watch

pytestmark = pytest.mark.shared
MARKUP = "<b>\"'\x1b[31m"


def party(name, tid):
    return {"kind": "thread", "name": name, "tid": tid, "host_tid": tid}


def with_stall(sample, name="poller", reason="lock", **link):
    """The sample as a run that has watched one thread, which stalled once for 30 ms."""
    link = {"reason": reason, "name": "mutex", "address": 64, "ended_by": party(name, 8)} | link
    sums = dict.fromkeys(["run_ns", "noise_ns", "count", "max_ns", "wakeups", "wakeup_ns",
                          "wakeup_max_ns", "migrations", "minor_faults", "major_faults",
                          "fault_ns"], 0)
    stall = {"at_ns": 0, "duration_ns": 30_000_000, "reason": reason, "cpu": 1, "chain": [
        link | {"duration_ns": 30_000_000},
        {"reason": "io", "duration_ns": 29_000_000, "depth": 1, "thread": party(name, 8),
         "device": name, "mapping": name}]}
    lengths = dict.fromkeys(["total_ns", "p50_ns", "p99_ns", "p999_ns", "max_ns"], 30_000_000)
    thread = sums | {"name": name, "tid": 7, "host_tid": 7, "cpu": 1, "policy": name, "priority": 1,
                     "stalled": lengths | {"count": 1}, "worst": [stall],
                     "stalls": [link | lengths | {"count": 1}]}
    return sample | {"pid": 7, "threads": [thread],
                     "stall_sight": {"followed": True, "sleeps": True}}


def report(folder, result, *arguments, **options):
    (folder / "r.json").write_text(json.dumps(result))
    return run("report", folder / "r.json", *arguments, **options)


def test_names_stay_text_in_every_view(tmp_path, sample):
    result = with_stall(sample, MARKUP)
    for arguments in ["--all"], ["--compare", tmp_path / "r.json"]:
        assert HOSTILE_SHOWN[:12] in check_page(report(tmp_path, result, *arguments).stdout)
        page = report(tmp_path, result, "--html", "-", *arguments).stdout
        assert "&#60;b&#62;" in page and "<b>\"" not in page and "\x1b" not in page

    thread = result.pop("threads")[0]
    recording = {"above_ns": 1, "spikes": 1, "saved": 1, "trigger_ns": 30_000_000, "of_stall": True}
    report(tmp_path, result | {"recording": recording, "victim": party(MARKUP, 7),
                               "stall": thread["worst"][0]})
    (tmp_path / "r.json").rename(tmp_path / f"{MARKUP}.json")
    assert HOSTILE_SHOWN[:12] in check_page(run("report", tmp_path, "--all").stdout)
    page = run("report", tmp_path, "--html", "-").stdout
    assert "&#60;b&#62;" in page and "<b>\"" not in page and "\x1b" not in page


def test_a_reason_of_a_later_release_is_shown_as_written(tmp_path, sample):
    text = check_page(report(tmp_path, with_stall(sample, reason="gpu")).stdout)
    assert "stalled for 30.0 ms" in text and 'stalled by "gpu"' in text and "gpu: mutex" in text


@pytest.mark.parametrize("damage, complaint", [
    ({"stack": 9}, 'a stack that "gap_stacks" lacks'), ({"depth": 1}, "without a chain")])
def test_a_damaged_stall_is_refused(tmp_path, sample, damage, complaint):
    assert complaint in report(tmp_path, with_stall(sample, **damage), status=1).stderr


def test_what_passed_the_limit_is_shown_first(tmp_path, sample):
    cpu = sample["cpus"][0]
    rare = cpu["causes"][-1] | {"name": "rare", "kind": "thread", "over_limit": 2,
                                "over_limit_ns": 5000}
    cpu["causes"][-1] = rare
    sample["findings"].append(sample["findings"][0] | {"evidence": "It is rare.",
                                                       "over_limit_ns": 5000})
    text = check_page(report(tmp_path, sample).stdout)
    assert " 1. It is rare." in text
    assert re.search(r"max share thread rare [^%]*% led 2 gaps over the limit", text)


@pytest.mark.parametrize("arguments, complaint", [
    ("--max-stall 50", "--max-stall is about a real program's threads"),
    ("--syscalls", "--syscalls is about a real program's threads"),
    ("--passive --thread a", "--thread picks among a workload's threads"),
    ("-p 1 --syscalls --source perf", "--syscalls needs the BPF source"),
    ("-p 1 --on-spike true", "--on-spike needs a length"),
    ("-p 1 --max-stall 1 -T 5", "--max-stall is below the threshold"),
    ("-p no-such-program", "no process is called 'no-such-program'"),
    ("-p 1" + " --thread a" * 33, "at most 32 times")])
def test_flags_that_do_not_go_together_are_refused(arguments, complaint):
    assert complaint in refusal("why", *arguments.split())


@needs_root
def test_a_process_is_found_by_a_name_that_no_other_has(tmp_path):
    program = shutil.copy(shutil.which("sleep"), tmp_path / "a-long-name-of-a-program")

    def has_started(process):
        with open(f"/proc/{process.pid}/comm") as name:
            return name.read() == "a-long-name-of-\n"
    with started(program, 100) as first:
        wait_for(lambda: has_started(first), "the program")
        assert watch("-p", program.name, "-d", "10ms")["pid"] == first.pid
        with started(program, 100) as second:
            wait_for(lambda: has_started(second), "the second program")
            complaint = refusal("why", "-p", program.name)
    assert "2 processes are called" in complaint and str(second.pid) in complaint
