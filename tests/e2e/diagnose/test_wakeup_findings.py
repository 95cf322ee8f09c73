"""The findings on wake-ups, for made-up machines with idle states and preemption models."""

import pytest

from made_up import CPU_DIR, cause, diagnoser

pytestmark = pytest.mark.shared
LIMIT = f"{CPU_DIR}/cpu2/power/pm_qos_resume_latency_us"
STATES = {f"{CPU_DIR}/cpu2/cpuidle/state{number}/{file}": text
          for number, state in enumerate([("C1", "2", "0"), ("C6", "133", "0"), ("C8", "900", "1")])
          for file, text in zip(("name", "latency", "disable"), state)} | {LIMIT: "0"}
IDLE = cause("wakeup", "late interrupt in idle")
BLOCKER = cause("thread", "loader", max_ns=900_000)


@pytest.fixture
def diagnose(tmp_path, sample):
    def findings(causes, files, **more):
        found = diagnoser(tmp_path, sample)(causes, files, engine="latency", **{"worst": []} | more)
        return {finding["id"]: finding for finding in found}
    return findings


def test_a_deep_idle_state_is_named_and_limited(diagnose):
    found = diagnose([IDLE], STATES)["deep-idle"]
    assert "C6, takes 133 us" in found["evidence"] and "firmware" not in found["evidence"]
    assert [(action["target"], action["new"]) for action in found["actions"]] == [("2", "10")]


@pytest.mark.parametrize("files", [{}, STATES | {LIMIT: "10"},
                                   STATES | {f"{CPU_DIR}/cpu2/cpuidle/state1/disable": "1"}])
def test_no_limit_is_advised_without_a_deep_state_in_use(diagnose, files):
    found = diagnose([IDLE], files)["deep-idle"]
    assert "no deep idle state" in found["remedy"] and not found.get("actions")


def test_a_late_interrupt_without_a_stack_blames_no_code(diagnose):
    found = diagnose([cause("wakeup", "late interrupt")], {})["interrupts-off"]
    assert found["remedy"].startswith("Either kernel code") and not found.get("actions")


def test_the_probes_own_timer_is_no_finding(diagnose):
    assert diagnose([cause("irq", "local_timer", "hrtimer_wakeup")], {}, count=9) == {}


@pytest.mark.parametrize("version, options, name, advice", [
    ("PREEMPT_DYNAMIC", "preempt=voluntary", "preemption-model", "boot with preempt=full"),
    ("", "", "preemption-model", "CONFIG_PREEMPT"),
    ("PREEMPT_DYNAMIC", "", "preemption-off", "could not be read"),
    ("PREEMPT_DYNAMIC", "preempt=full", "preemption-off", "A PREEMPT_RT kernel"),
    ("PREEMPT_RT", "", "preemption-off", "Keep that thread off CPU 2.")])
def test_the_advice_for_a_thread_that_did_not_yield_fits_the_model(diagnose, version, options, name,
                                                                   advice):
    link = {key: BLOCKER[key] for key in ("kind", "name", "pid", "tid", "host_tid")}
    wakeup = dict(at_ns=0, duration_ns=900_000, unpreempted_ns=900_000,
                  parts=dict(blocking_thread=900_000), chain=[link | dict(duration_ns=900_000)])
    found = diagnose([BLOCKER], {"proc/version": f"Linux version 6.1.0 #1 SMP {version} Debian",
                                 "proc/cmdline": options}, worst=[wakeup], max_ns=900_000)
    assert list(found) == ["thread-on-core", name] and advice in found[name]["remedy"]
    assert [action["new"] for action in found[name].get("actions", [])] == (
        ["full"] if options == "preempt=voluntary" else [])
