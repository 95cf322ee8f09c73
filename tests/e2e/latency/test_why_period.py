"""why --period, and the wake-ups of a watched program."""

import json
import re
from pathlib import Path

import pytest

from harness import (CPU, OTHER, check_page, disturbing, each_source, load_result, needs_bpf,
                     needs_root, needs_two_cpus, refusal, run, watch, why)
from planted import planting
from wakeups import CHECKS, ids, read_status

pytestmark = [needs_two_cpus, pytest.mark.usefixtures("off_the_measured_cpu")]
NO_CAPABILITIES = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
RUNS_UNPREEMPTED = bool(re.search(r"preempt=(none|voluntary)", Path("/proc/cmdline").read_text()))


def fifo_thread():
    """It takes 8 ms of every 40."""
    return disturbing("ticker", 99, 40000, 8000)


@needs_root
@each_source
def test_every_period_is_counted_and_split(source):
    result = why("--period", 500, "-d", "500ms", "--source", source)
    latency = result["cpus"][0]["latency"]
    parts = {part["name"]: part["total_ns"] for part in latency["parts"]}
    assert result["engine"] == "latency" and result["priority"] == "f:95"
    assert 950 <= latency["count"] + latency["missed"] <= 1001
    assert latency["split"] >= 0.99 * latency["count"]
    assert parts["slack"] == 0 and min(parts["irq_delay"], parts["irq_handler"],
                                       parts["return_to_user"]) > 0


@needs_root
@pytest.mark.timing
def test_at_the_shortest_period_the_probe_does_not_give_way_to_itself():
    cpu = watch("-c", CPU, "--period", 10, "-d", "300ms")["cpus"][0]
    assert "caveat" not in cpu and cpu["count"] > 1000


@pytest.mark.shared
def test_without_root_there_are_totals_and_a_warning():
    result = why("--period", 1000, "-d", "200ms", prefix=NO_CAPABILITIES)
    latency = result["cpus"][0]["latency"]
    assert latency["count"] and "split" not in latency
    assert any("no real-time priority" in note for note in result["notes"])


@needs_root
def test_an_ordinary_probe_has_its_slack_as_a_part_and_a_finding():
    result = why("--period", 5000, "-d", "200ms", "-P", "o:0", "--max-latency", 1, status=2,
                 prefix=["sh", "-c", 'echo 2000000 >/proc/$$/timerslack_ns; exec "$@"', "sh"])
    slack = result["cpus"][0]["latency"]["parts"][0]
    assert slack["name"] == "slack" and 0 < slack["max_ns"] <= 2_000_000
    assert "timer-slack" in ids(result)


@needs_root
@pytest.mark.timing
@pytest.mark.parametrize("load, source", [
    *[pytest.param(load, "bpf", marks=needs_bpf) for load in CHECKS], ("fifo", "perf"),
    *[pytest.param(load, "perf", marks=pytest.mark.long) for load in list(CHECKS)[1:]]])
def test_a_planted_delay_leads_the_worst_wakeups(load, source):
    if load == "groups" and not RUNS_UNPREEMPTED:
        pytest.skip("this kernel was not booted with preempt=none or preempt=voluntary")
    with fifo_thread() if load == "fifo" else planting(load, 500 if load == "wakeall" else 1000):
        CHECKS[load](why("--period", 1000, "-d", "900ms", "--source", source))


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    """A run beside a FIFO thread, with every kind of output."""
    folder = tmp_path_factory.mktemp("latency")
    files = [word for flag in ("json", "html", "timeline")
             for word in (f"--{flag}", folder / f"run.{flag}")]
    with fifo_thread():
        done = run("why", "--force", "-c", CPU, "-H", OTHER, "--period", 1000, "-d", "300ms",
                   "--max-latency", 5000, "--record-above", 5000, "--out", folder / "spikes",
                   "--on-spike", f"echo $QUIETCORE_SPIKE_KIND >{folder}/kind", *files, status=2)
    (folder / "report").write_text(done.stdout)
    return folder


@needs_root
def test_the_report_the_page_and_the_timeline_are_about_wakeups(failed):
    text = check_page((failed / "report").read_text())
    assert text.startswith("FAIL: a wake-up was more than 5 ms late. The probe on CPU")
    assert "periods were missed" in text and "Part of a wake-up" in text
    assert run("report", failed / "run.json").stdout == (failed / "report").read_text()
    page = (failed / "run.html").read_text()
    assert "Part of a wake-up" in page and "limit of 5 ms" in page and "Worst wake-ups" in page
    wakeups = [event for event in json.loads((failed / "run.timeline").read_text())["traceEvents"]
               if event["name"] == "wake-up"]
    assert len(wakeups) == load_result(failed / "run.json")["cpus"][0]["count"]
    for event in wakeups:
        parts_ns = sum(ns for key, ns in event["args"].items() if key != "steal_ns")
        assert parts_ns == round(event["dur"] * 1000)


@needs_root
def test_a_late_wakeup_is_a_spike(failed):
    spikes = json.loads(run("report", failed / "spikes", "--json", "-").stdout)["spikes"]
    assert {spike["kind"] for spike in spikes} == {(failed / "kind").read_text().strip()} == {
        "wakeup"}
    assert "thread planted" in {spike["cause"] for spike in spikes}
    text = run("report", failed / "spikes" / spikes[0]["file"]).stdout
    assert "Recorded for the wake-up of" in text


@needs_root
def test_a_comparison_has_the_parts_and_warns_of_another_period(failed):
    run("why", "--force", "-c", CPU, "--period", 2000, "-d", "100ms",
        "--json", failed / "after.json")
    text = check_page(run("report", failed / "after.json", "--compare", failed / "run.json").stdout)
    assert "the average wake-up went from" in text and "of that, blocking thread" in text
    assert "the period was 1 ms before and 2 ms after" in text


@needs_root
def test_a_cpu_with_a_real_time_thread_gets_no_probe():
    with disturbing("ticker", 50, 1000, 100):
        result = watch("-c", CPU, "--period", 1000, "-d", "100ms", "--max-latency", "1h", status=1)
    assert result["cpus"][0]["engine"] == "passive" and result["verdict"] == "inconclusive"
    assert "was occupied" in result["verdict_reason"]


@needs_root
@pytest.mark.timing
@pytest.mark.parametrize("flags", [pytest.param(["--syscalls"], marks=needs_bpf),
                                   ["--source", "perf"]])
def test_a_real_cyclictest_gets_its_own_figures(tmp_path, flags):
    """The FIFO thread makes the latencies long, so that the return to user space is small."""
    with fifo_thread():
        done = run("why", "-H", OTHER, "--json", tmp_path / "run.json", "--max-latency", 5000,
                   *flags, "--", "cyclictest", "-q", "-N", "-p90", f"-a{CPU}", "-l300",
                   "--default-system", f"--mainaffinity={OTHER}", status=2)
    [own] = read_status(done.stdout.split("FAIL")[0])
    result = load_result(tmp_path / "run.json")
    [ours] = [thread["latency"] for thread in result["threads"] if thread["tid"] == own["tid"]]
    assert ours["count"] == pytest.approx(own["count"], abs=5) and ours["period_ns"] == 1_000_000
    assert ours["avg_ns"] == pytest.approx(own["avg"], rel=0.1)
    assert ours["max_ns"] == pytest.approx(own["max"], rel=0.1)
    assert "planted" in [cause["name"] for cause in ours["causes"] if cause.get("over_limit")]
    assert f"Thread cyclictest ({own['tid']}) was woken up to" in " ".join(done.stdout.split())


@pytest.mark.shared
@pytest.mark.parametrize("arguments, words", [
    ("why --period 5", "10 us to 10 s"), ("why --period 1000 -p 1", "--period cannot be used"),
    ("why --period 1000 --max-gap 5", "give --max-latency"),
    ("why --max-latency 5", "give --period"),
    ("why --period 1s -d 1", "twice as long"), ("top --period 1000 -p 1", "either --period or -p")])
def test_a_bad_flag_is_named(arguments, words):
    assert words in refusal(*arguments.split())
