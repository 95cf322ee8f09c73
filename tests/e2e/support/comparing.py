"""The causes that each load of tests/tools/disturb.c must show as, whichever source traced it."""

from collections import namedtuple

# `function` picks the load's part of a cause that the machine has anyway.
Expected = namedtuple("Expected", "kind names function", defaults=[None])

EXPECTED = {
    "bursts": Expected("thread", ["bursts"]),
    "switches": Expected("thread", ["switches"]),
    "timers": Expected("irq", ["local_timer", "arch_timer"], "perf_swevent_hrtimer"),
    "tlb": Expected("ipi", ["call_function", "call_function_single"]),
    "packets": Expected("softirq", ["NET_RX"]),
}


def find_load(cpu, expected):
    """The largest cause that fits, and the cause or detail that has the load's figures."""
    for cause in cpu["causes"]:
        if cause["kind"] != expected.kind or cause["name"] not in expected.names:
            continue
        if not expected.function:
            return cause, cause
        for detail in cause.get("details", []):
            if detail["name"] == expected.function:
                return cause, detail
    raise AssertionError(f"no cause is {expected}: {cpu['causes']}")


def identity(cause):
    return [cause.get(key) for key in ("kind", "name", "irq", "pid", "tid", "host_tid")]
