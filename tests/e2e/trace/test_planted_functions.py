"""Live runs name the planted function, and whoever asked for the work."""

import contextlib
import os

import pytest

import planted
from harness import CPU, FAVOURED, causes, needs_root, needs_two_cpus, watch, why
from planted import planted_frame, planting, stacks

pytestmark = [pytest.mark.lengthy, needs_root, needs_two_cpus,
              pytest.mark.usefixtures("off_the_measured_cpu")]

REAL_TIME = ["chrt", "-f", "10"]
ORIGINS = ["timer", "periodic", "work", "softirq"]


def measure(*arguments, duration="1s"):
    return why("--source", "bpf", "-d", duration, *arguments)["cpus"][0]


def measure_origins(*arguments):
    with contextlib.ExitStack() as loads:
        for load in ORIGINS:
            loads.enter_context(planting(load, prefix=FAVOURED))
        return measure(*arguments)


@pytest.fixture(scope="module")
def with_origins():
    return measure_origins()


def test_a_burst_far_shorter_than_a_tick_is_found_and_not_its_sleep():
    with planting("burn", 300, prefix=REAL_TIME):
        planted.check_burn(measure())


def test_a_thread_has_its_own_stack_and_its_wakers():
    with planting("wake", 2000, prefix=FAVOURED):
        planted.check_wake(measure())


def test_a_shootdown_has_the_call_that_sent_it():
    with planting("shootdown"):
        planted.check_shootdown(measure())


@pytest.mark.parametrize("load", ORIGINS)
def test_the_origin_has_its_stack(with_origins, load):
    planted.CHECKS[load](with_origins)


def test_origins_are_named_without_stacks():
    cpu = measure_origins("--no-stacks")
    assert not [cause for cause in cpu["causes"] if "stacks" in cause]
    assert list(planted.origins(cpu, "armed_by", "timerfd_tmrproc")) == ["planted"]
    assert list(planted.origins(cpu, "queued_by", "refresh_vm_stats")) == ["planted"]


def test_a_thread_below_the_threshold_has_no_stack():
    with planting("burn", 2000, prefix=REAL_TIME):
        cpu = measure("--stacks-above", "10s", duration="300ms")
    assert not stacks(causes(cpu, name="planted")[0])


def test_watched_threads_are_never_sampled_but_what_preempts_them_is():
    """The two watched threads take turns, so each is a cause of the other's gaps."""
    with planting("burn", 2000, prefix=REAL_TIME), planting("rivals") as rivals:
        cpu = watch("--source", "bpf", "-p", rivals.pid, "-c", CPU, "-d", "1s")["cpus"][0]
    planted.check_burn(cpu)
    victims = causes(cpu, name="planted-spin")
    assert victims and not [cause for cause in victims if stacks(cause)]


def test_a_real_time_sender_pays_for_at_most_one_stack_a_second():
    with planting("work", prefix=REAL_TIME):
        cpu = measure()
    queued = planted.origin_stacks(cpu, "queued_by", "planted")
    assert planted.origins(cpu, "queued_by", "refresh_vm_stats")["planted"] > 20
    assert {planted_frame(stack) for stack in queued} <= {"planted_queue"}
    assert sum(stack["count"] for stack in queued) <= 3


def test_stacks_seldom_delay_the_wakeup_of_a_real_time_thread():
    """An ordinary thread wakes it. Both of its stacks would be taken before the IPI goes out."""
    with planting("wake", 2000, prefix=FAVOURED) as load:
        os.sched_setscheduler(load.pid, os.SCHED_FIFO, os.sched_param(10))
        cpu = measure()
    assert planted.origins(cpu, "sent_by", None)["planted-waker"] > 20
    assert not planted.origin_stacks(cpu, "sent_by", "planted-waker")
    woken = planted.origin_stacks(cpu, "woken_by", "planted-waker")
    assert 0 < sum(stack["count"] for stack in woken) <= 3
