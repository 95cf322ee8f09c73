"""What only a guest may do beside a live program. See guest/live.sh and guest/limits.sh."""

import re
import time

import pytest

from guests import Boot
from harness import causes, check_page

pytestmark = [pytest.mark.guest, pytest.mark.long]
# Not a PREEMPT_RT kernel: there, the endless real-time load of live.sh stalls RCU and the guest.
BOOTS = [Boot("live.sh", kernel, ("-c", 3), 70) for kernel in ["6.1", "6.12"]]
BOOTS.append(Boot("limits.sh", "6.1", ("-c", 16), 60))


@pytest.fixture(params=["6.1", "6.12"])
def guest(booted, request):
    return booted["live.sh", request.param]


@pytest.fixture
def large(booted):
    return booted["limits.sh", "6.1"]


def test_step_one_of_the_guide_takes_no_time_from_a_real_time_thread(guest):
    result, pid = guest["guide"].result(), int(guest["guide"].read("pid"))
    [cpu], [thread] = result["cpus"], result["threads"]
    assert (cpu["engine"], thread["tid"]) == ("passive", pid) and thread["wakeups"]
    assert not causes(cpu, self=True) and not {"kept_waiting", "priority"} & set(result)
    assert f'"planted", {pid}, is pinned there and is real-time' in check_page(guest["guide"].out)


def test_free_cpus_are_probed_beside_a_watched_one(guest):
    """Only a guest is sure to have a free CPU."""
    result = guest["mixed"].result()
    assert [cpu["engine"] for cpu in result["cpus"]] == ["passive", "probe"]
    assert result["engine"] == "mixed" and all(cpu["runtime_ns"] == 3e8 for cpu in result["cpus"])


def test_a_forced_real_time_probe_names_the_thread_that_it_froze(guest):
    result = guest["forced"].result()
    waiter = result["kept_waiting"][0]
    assert (waiter["name"], waiter["realtime"], waiter["pinned"]) == ("planted", True, True)
    assert waiter["total_ns"] >= result["cpus"][0]["runtime_ns"] - result["cpus"][0]["noise_ns"] > 0
    assert 'kept pinned real-time thread "planted"' in check_page(guest["forced"].out)


def test_only_a_real_time_probe_keeps_off_a_calm_pinned_thread(guest):
    assert guest["calm"].result()["engine"] == "probe"
    [cpu] = guest["calm-realtime"].result()["cpus"]
    assert cpu["engine"] == "passive" and '"planted"' in cpu["occupied"]


def test_a_real_time_probe_gives_way_to_a_program_that_starts_later(guest):
    result = guest["late"].result(status=1)
    assert guest["late"].read("gave-way") and result["kept_waiting"][0]["name"] == "planted"
    assert 'gave way to thread "planted"' in result["cpus"][0]["caveat"]


def test_without_tracing_it_gives_way_too_or_does_not_start(guest):
    assert guest["untraced"].status == 1 and 'kept thread "planted"' in guest["untraced"].err
    assert guest["hidden"].status == 1 and "could freeze a program" in guest["hidden"].err


def test_real_time_probes_on_every_cpu_leave_one_to_the_other_threads(guest):
    assert any("gave way" in cpu.get("caveat", cpu.get("not_measured", "")) or "occupied" in cpu
               for cpu in guest["everywhere"].result()["cpus"])


@pytest.mark.parametrize("step", ["replugged", "plugged"])
@pytest.mark.parametrize("source", ["bpf", "perf"])
def test_a_wake_up_from_a_cpu_that_came_online_is_seen(guest, step, source):
    result = guest[f"{step}-{source}"].result(status=2)
    assert result["threads"][0]["wakeup_max_ns"] > 200e6


def test_hotplug_of_a_cpu_outside_the_run_is_the_reason_that_it_cannot_pass(guest):
    result = guest["unseen"].result(status=1)
    assert "CPU 2 went offline or came online" in result["verdict_reason"]


def test_a_gaps_time_of_day_follows_a_step_of_the_clock(guest):
    step = guest["stepped"]
    [gap] = [gap for gap in step.result()["cpus"][0]["worst"] if gap["duration_ns"] > 400e6 and
             any(link["name"] == "planted" for link in gap["chain"])]
    assert int(step.read("from")) < gap["unix_ns"] < int(step.read("to"))
    assert time.strftime(" at %T.", time.gmtime(gap["unix_ns"] // 10**9)) in step.out


def test_a_slow_clock_source_is_named_and_is_not_taken_for_firmware(guest):
    result = guest["hpet"].result()
    [cpu] = result["cpus"]
    assert result["clock"] == "syscall" and "clock source hpet is slow" in result["notes"][0]
    assert 0 < cpu["loop_ns"] < result["threshold_ns"]
    assert cpu["count"] < 0.1 * (cpu["runtime_ns"] - cpu["noise_ns"]) / cpu["loop_ns"]
    assert guest["hpet-limit"].status != 0


@pytest.mark.parametrize("step, count", [("systemd", 16), ("older", 4)])
def test_many_cpus_share_the_locked_memory(large, step, count):
    result = large[step].result()
    assert len([cpu for cpu in result["cpus"] if cpu["runtime_ns"]]) == count
    assert re.search(r"each trace ring had (256|512|1024) kB", " ".join(result["notes"]))


def test_the_bpf_source_fits_where_perf_does_not(large):
    result = large["bpf"].result()
    assert len([cpu for cpu in result["cpus"] if cpu["runtime_ns"]]) == 16
    assert "ran short" not in " ".join(result["notes"])


@pytest.mark.parametrize("source", ["auto", "perf"])
def test_two_engines_share_the_limits(large, source):
    result = large[f"mixed-{source}"].result(may_fall_back=True)
    assert result["engine"] == "mixed" and "not_traced" not in result


@pytest.mark.parametrize("step, words", [
    ("too-many", r"16 of this machine's 16 CPUs needs \d+ open files, and the limit is 256"),
    ("strict", r"tracing 1 of this machine's 16 CPUs needs \d+ open files, and the limit is 64"),
    ("no-memory", r"needs at least 128 kB of locked memory.*ulimit -l")])
def test_what_cannot_fit_gets_one_true_message(large, step, words):
    assert large[step].status == 1 and large[step].out == ""
    assert large[step].err.count("\n") == 1 and re.search(words, large[step].err)
