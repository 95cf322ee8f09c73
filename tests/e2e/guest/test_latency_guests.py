"""Wake-up latency on Debian's kernels, and beside the timerlat tracer. See guest/latency.sh."""

import re

import pytest

from guests import KERNELS, Boot
from harness import IS_LONG
from wakeups import CHECKS, read_analysis, read_status, read_timerlat_hist

pytestmark = [pytest.mark.guest, pytest.mark.long]
BOOTS = [Boot("latency.sh", kernel, (), 200) for kernel in KERNELS if IS_LONG]


@pytest.fixture(params=KERNELS)
def guest(booted, request):
    return booted["latency.sh", request.param]


@pytest.fixture(params=[kernel for kernel in KERNELS if kernel.endswith("-rt")])
def realtime(booted, request):
    return booted["latency.sh", request.param]


def latency_of(step):
    return step.result()["cpus"][0]["latency"]


@pytest.mark.parametrize("name", ["bpf", "perf", "ordinary"])
def test_the_wakeups_are_split(guest, name):
    latency = latency_of(guest[name])
    parts = {part["name"]: part for part in latency["parts"]}
    assert latency["split"] >= 0.999 * latency["count"] > 100
    assert all(parts[name]["p50_ns"] for name in ("irq_handler", "return_to_user"))
    assert parts["slack"]["max_ns"] == (50_000 if name == "ordinary" else 0)


@pytest.mark.parametrize("plant", CHECKS)
def test_a_planted_delay_leads_the_worst_wakeups(guest, plant):
    result = guest[plant].result()
    if plant == "fifo" or not guest.kernel.endswith("-rt"):
        CHECKS[plant](result)
    else:
        # PREEMPT_RT preempts all of these, so there is nothing to blame.
        assert result["preemption"] == "rt"
        assert result["cpus"][0]["latency"]["missed"] < 0.1 * result["cpus"][0]["count"]


@pytest.mark.parametrize("kernel", ["6.1", "6.12"])
def test_a_probe_that_cannot_even_start_is_late(booted, kernel):
    result = booted["latency.sh", kernel]["starved"].result(status=2)
    assert result["cpus"][0]["latency"]["missed"] > 50


@pytest.mark.parametrize("source", ["bpf", "perf"])
def test_a_real_cyclictest_has_its_count(guest, source):
    step = guest[f"watched-{source}"]
    [own] = read_status(step.out.split("\nThread ")[0])
    [ours] = [thread["latency"] for thread in step.result()["threads"]
              if thread["tid"] == own["tid"]]
    assert 198 <= ours["count"] <= own["count"] == 200
    # An emulator takes long over the return to user space, which is left out.
    assert own["avg"] / 2 < ours["avg_ns"] <= own["avg"] and ours["max_ns"] <= own["max"]


def test_tracemark_marks_and_stops_ftrace(guest):
    trace = guest["mark"].read("trace")
    assert trace.startswith("0\n") and "hit latency threshold" in trace


def test_the_latency_request_ends_with_a_kill(guest):
    assert guest["request"].read("values").split() == ["7", "2000000000"]


def test_our_split_agrees_with_the_tracers_samples(realtime):
    """The tracer reads the clock in the timer's callback, and in its thread after the switch."""
    latency = latency_of(realtime["tracer"])
    assert latency["split"] >= 0.999 * latency["count"] > 100
    for wakeup in latency["worst"]:
        parts = wakeup["parts"]
        delay_ns = parts.get("irq_delay", 0)
        assert delay_ns <= wakeup["irq_ns"] <= (delay_ns + parts["irq_handler"]
                                                + parts.get("interference", 0))
        assert wakeup["thread_ns"] == wakeup["duration_ns"] and parts["return_to_user"] > 0


def test_both_engines_have_the_columns_of_rtla(realtime):
    tables = [read_timerlat_hist(realtime[f"{name}-hist"].out)
              for name in ("rtla", "tracer", "probe")]
    assert [table["Index"] for table in tables] == [["IRQ-001", "Thr-001"]] * 3
    assert all(list(table)[-5:] == ["over:", "count:", "min:", "avg:", "max:"] for table in tables)


@pytest.mark.parametrize("column, context", enumerate(["irq", "thread"]))
def test_the_table_has_the_kernels_own_samples(realtime, column, context):
    """The trace also has the few from before and after the run."""
    step = realtime["tracer-hist"]
    rows = read_timerlat_hist(step.out)
    samples = [int(ns) for ns in re.findall(rf"context +{context} timer_latency +(\d+) ns",
                                            step.read("trace"))]
    count, summary = rows["count:"][column], [rows[key][column] for key in ("min:", "avg:", "max:")]
    runs = [samples[first:first + count] for first in range(len(samples) - count + 1)]
    assert count > 250 and summary in [[min(run), sum(run) // count, max(run)] for run in runs]


def test_user_threads_come_from_the_tracer_where_it_has_them(realtime):
    step = realtime["user-hist"]
    rows = read_timerlat_hist(step.out)
    assert ("with the timerlat engine" in step.err) == (realtime.kernel == "6.12-rt")
    assert len(rows["Index"]) == 6 and min(rows["count:"]) > 50
    assert rows["min:"][3] < rows["min:"][4] < rows["min:"][5]


def test_a_trigger_counts_the_tracers_events(realtime):
    assert realtime["triggers"].status == 0 and "local_timer" in realtime["triggers"].read("hist")


def test_a_stop_is_analysed_and_its_trace_is_saved(realtime):
    step = realtime["stop"]
    values = read_analysis(step.out)
    assert step.status == 2 and values[f"planted:{step.read('planted').strip()}"] > 50000
    assert "Blocking thread stack trace" in step.out and "timer_latency" in step.read("trace")


def test_the_tracer_is_left_as_it_was_found(realtime):
    assert realtime["killed"].status == 137 and not (realtime.folder / "changed").exists()
