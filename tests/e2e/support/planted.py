"""The loads of tests/tools/planted.c, and what a result must say about each of them."""

import contextlib

from harness import BUILD, CPU, OTHER, causes, started

PLANTED = BUILD / "tests/planted"


@contextlib.contextmanager
def planting(load, *arguments, prefix=()):
    with started(*prefix, "taskset", "-c", OTHER, PLANTED, load, CPU, *arguments) as process:
        assert process.stdout.readline(), process.stderr.read()
        yield process


def user_frames(stack):
    return stack["frames"][stack.get("kernel_frames", 0):]


def planted_frame(stack):
    """The innermost of the program's own functions, which may have called the C library."""
    return next((frame for frame in user_frames(stack) if frame.startswith("planted_")), None)


def stacks(cause, relation=None, **wanted):
    return [stack for stack in cause.get("stacks", [])
            if stack.get("relation") == relation and wanted.items() <= stack.items()]


def origin_stacks(cpu, relation, origin, **wanted):
    """The stacks of that origin among all of a CPU's causes, heaviest first."""
    found = [stack for cause in cpu["causes"]
             for stack in stacks(cause, relation, origin=origin, **wanted)]
    return sorted(found, key=lambda stack: -stack["total_ns"])


def origins(cpu, relation, function):
    """How often each origin asked for the function."""
    counts = {}
    for cause in cpu["causes"]:
        for detail in cause.get("details", []):
            if detail["relation"] == relation and detail.get("function") == function:
                counts[detail["name"]] = counts.get(detail["name"], 0) + detail["count"]
    return counts


def check_burn(cpu):
    thread = causes(cpu, name="planted")[0]
    top = thread["stacks"][0]
    assert planted_frame(top) == "planted_burn", thread["stacks"]
    assert user_frames(top)[-1] == "_start" and not top.get("at_sleep")
    # Neither the tick that took the sample nor the tracing is a part of it.
    assert not [frame for frame in top["frames"] if "bpf" in frame or "timer_interrupt" in frame]
    assert sum(stack["total_ns"] for stack in stacks(thread)) <= thread["total_ns"]


def check_wake(cpu):
    check_burn(cpu)
    woken = stacks(causes(cpu, name="planted")[0], "woken_by", origin="planted-waker")
    assert planted_frame(woken[0]) == "planted_wake"
    assert any("pipe_write" in frame for frame in woken[0]["frames"])


def check_shootdown(cpu):
    sent = origin_stacks(cpu, "sent_by", "planted")
    assert planted_frame(sent[0]) == "planted_unmap"
    assert "flush_tlb_mm_range" in sent[0]["frames"]


def check_timer(cpu):
    assert list(origins(cpu, "armed_by", "timerfd_tmrproc")) == ["planted"]
    armed = origin_stacks(cpu, "armed_by", "planted", function="timerfd_tmrproc")
    assert {planted_frame(stack) for stack in armed} == {"planted_arm"}


def check_periodic(cpu):
    """The timer is started four times a second, and re-arms itself in between."""
    counts = origins(cpu, "armed_by", "perf_swevent_hrtimer")
    assert list(counts) == ["planted"] and counts["planted"] > 20
    armed = origin_stacks(cpu, "armed_by", "planted", function="perf_swevent_hrtimer")
    assert planted_frame(armed[0]) == "planted_start" and armed[0]["count"] > 10


def check_work(cpu):
    assert list(origins(cpu, "queued_by", "refresh_vm_stats")) == ["planted"]
    queued = origin_stacks(cpu, "queued_by", "planted", function="refresh_vm_stats")
    assert planted_frame(queued[0]) == "planted_queue"


def check_softirq(cpu):
    raised = stacks(causes(cpu, kind="softirq", name="NET_RX")[0], "raised_by", origin="planted")
    assert planted_frame(raised[0]) == "planted_send"


CHECKS = {"burn": check_burn, "wake": check_wake, "shootdown": check_shootdown,
          "timer": check_timer, "periodic": check_periodic, "work": check_work,
          "softirq": check_softirq}
