"""The agent's noise collector."""

import os
import signal
from pathlib import Path

import pytest

from agents import configure, once, running, values
from harness import (CPU, FAVOURED, HOSTILE, HOSTILE_SHOWN, disturbing, each_source, needs_root,
                     needs_two_cpus, run, started, wait_for)

pytestmark = [needs_root, needs_two_cpus, pytest.mark.usefixtures("off_the_measured_cpu")]
CPU_SERIES = ["noise_" + name for name in ["runtime", "time", "gap_bucket", "gap_count", "gap_sum",
                                           "max_gap", "percent", "spikes", "lost_events"]]


@pytest.mark.timing
def test_a_disturber_shows_in_sums_histogram_and_events_of_a_cpu(tmp_path):
    config = configure(tmp_path, {"noise": {"spike_above": "15ms"}}, quiet_cpus=str(CPU),
                       user="nobody")
    with disturbing("spin", name="work", prefix=FAVOURED), running(config) as agent:
        agent.more("noise_runtime")
        with disturbing("bursts", 10, 20000, 20000, name=HOSTILE) as load:
            agent.more("noise_runtime", 3)
        lines = agent.lines()
    ticks = sorted({line.time_ns for line in lines if line.name == "noise_runtime"})
    first, last = ([line for line in lines if line.time_ns == tick and line.name in CPU_SERIES]
                   for tick in (ticks[0], ticks[-2]))
    assert [line[:2] for line in first] == [line[:2] for line in last] and len(last) == 28
    kinds, buckets = values(last, "noise_time", "stype-id"), values(last, "noise_gap_bucket",
                                                                    "stype-id")
    assert 0.95 < kinds["thread"] * 1e9 / int(load.said) < 1.5
    assert sum(kinds.values()) == pytest.approx(values(last, "noise_gap_sum")[str(CPU)])
    assert buckets["0.1"] - buckets["0.01"] >= 10
    assert buckets["+Inf"] == values(last, "noise_gap_count")[str(CPU)]
    assert max(line.value for line in lines if line.name == "noise_max_gap") > 0.02
    assert sum(f"by thread {HOSTILE_SHOWN} (tid {load.pid})" in line.value for line in lines
               if line.name == "noise_spike") == 10
    longest = max((line for line in lines if line.name == "noise_spike_duration"),
                  key=lambda line: line.value * ("<b>" in line.tags["cause"]))
    assert longest.tags["cause"] == "thread\\ <b>\"'%x1b[31m%xff&\\,\\=" and longest.value > 0.02


def reader_sleeps(agent):
    threads = map(Path.read_text, Path(f"/proc/{agent.pid}/task").glob("*/status"))
    [status] = [text for text in threads if "qc-noise-reader" in text]
    return int(status.split("\nvoluntary_ctxt_switches:")[1].split()[0])


@pytest.mark.timing
@pytest.mark.parametrize("quiet", [{}, {"quiet_cpus": str(CPU)}])
@each_source
def test_the_reader_sleeps_long_and_a_sudden_storm_wakes_it(tmp_path, quiet, source):
    config = configure(tmp_path, {"noise": {"source": source}}, interval="2s", **quiet)
    with running(config, prefix=FAVOURED) as agent:
        agent.more("noise_runtime")
        before = reader_sleeps(agent)
        agent.more("noise_runtime")
        # A hundred a second would be 200. A busy machine fills a few rings meanwhile.
        assert reader_sleeps(agent) - before < 40
        with disturbing("switches") as load:
            # At this rate, a ring is full within the reader's sleep.
            runs = Path(f"/proc/{load.pid}/schedstat")
            wait_for(lambda: int(runs.read_text().split()[2]) > 30_000, "the storm")
        agent.more("noise_runtime")
        assert {line.value for line in agent.lines("noise_lost_events")} == {0}


@pytest.fixture
def idle_machine(tmp_path):
    """A root whose CPU has idled for an hour more at each reading, however busy this machine is."""
    root = tmp_path / "root"
    (root / "proc").mkdir(parents=True)
    (root / "sys").symlink_to("/sys")
    os.mkfifo(root / "proc/stat")
    # A reader gets the FIFO that was there as it opened it, so it sees one line and the end.
    serve = f"""cd {root}/proc; for idle in $(seq 360000 360000 36000000); do
        mkfifo next; {{ mv next stat; echo cpu{CPU} 1 0 0 $idle 0 0 0 0; }} >stat; done"""
    with started("sh", "-c", serve):
        yield root


def test_a_probe_keeps_to_its_duty(tmp_path, idle_machine):
    noise = {"mode": "probe", "cpus": CPU, "runtime": "5ms", "period": "50ms"}
    lines, _ = once(configure(tmp_path, {"noise": noise}, interval="1s"), "--root", idle_machine,
                    prefix=FAVOURED)
    assert 0.03 < values(lines, "noise_runtime")[str(CPU)] < 0.15


def test_latency_mode_sends_wakeups_by_part_and_keeps_its_priority(tmp_path, idle_machine):
    noise = {"mode": "latency", "cpus": CPU, "latency_period": "2ms"}
    lines, log = once(configure(tmp_path, {"noise": noise}, interval="500ms", user="nobody"),
                      "--root", idle_machine)
    parts = values(lines, "noise_latency_time", "stype-id")
    count, total, missed = (values(lines, f"noise_latency_{name}")[str(CPU)]
                            for name in ("count", "sum", "missed"))
    assert len([line for line in lines if line.name not in ("noise_spike", "noise_spike_duration")
                and line.tags["type"] == "hwthread"]) == 26
    assert [*values(lines, "noise_node_max_latency").values()] == [
        *values(lines, "noise_max_latency").values()]
    assert 0 < count + missed <= 500 and sum(parts.values()) == pytest.approx(total)
    assert values(lines, "noise_latency_bucket", "stype-id")["+Inf"] == count
    assert parts["slack"] == 0 < parts["irq_handler"] and "real-time" not in log


@each_source
def test_no_reload_switches_the_tracepoints_off(tmp_path, source):
    config = configure(tmp_path, {"noise": {"cpus": CPU, "source": source}})
    with running(config, "--loglevel", "info") as agent:
        agent.more("noise_runtime")
        held, seen = agent.counters(), []
        for _ in range(3):
            agent.process.send_signal(signal.SIGHUP)
            wait_for(lambda: seen.append(agent.counters()) or seen[-1] > held,
                     "the new tracepoints beside the old")
            wait_for(lambda: seen.append(agent.counters()) or seen[-1] == held,
                     "the old ones to go")
            agent.more("noise_runtime")
    assert min(seen) == held


@each_source
def test_a_reload_that_removes_the_collector_closes_its_tracepoints(tmp_path, source):
    config = configure(tmp_path, {"noise": {"cpus": CPU, "source": source}})
    with running(config, "--loglevel", "info") as agent:
        agent.more("noise_runtime")
        agent.reload()
        agent.more("noise_runtime", 2)
        assert agent.counters()
        configure(tmp_path, {"loadavg": {}})
        agent.reload()
        agent.more("load_one")
        wait_for(lambda: not agent.counters() and not agent.children(), "the tracepoints to go")


@pytest.mark.shared
@pytest.mark.parametrize("noise, words", [
    ({"mode": "loop"}, "not passive, probe or latency"),
    ({"mode": "timerlat"}, "not passive, probe or latency"),
    ({"mode": "latency", "latency_period": 1000}, "a bare number is seconds"),
    ({"threshold": 5}, "a bare number is seconds"),
    ({"mode": "probe", "runtime": "2s"}, "runtime must be")])
def test_bad_options_are_named(tmp_path, noise, words):
    config = configure(tmp_path, {"noise": noise})
    assert words in run("agent", "--config", config, "--check", status=1).stderr


@pytest.mark.shared
def test_without_tracing_it_logs_why_and_sends_nothing(tmp_path):
    lines, log = once(configure(tmp_path, {"noise": {}}),
                      prefix=["setpriv", "--bounding-set=-all", "--inh-caps=-all"])
    assert lines == [] and log.count("needs tracing") == 1
