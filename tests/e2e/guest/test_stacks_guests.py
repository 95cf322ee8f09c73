"""The planted functions on Debian's kernels. See guest/stacks.sh."""

import pytest

import planted
from guests import KERNELS, Boot
from harness import IS_LONG, details

pytestmark = [pytest.mark.guest, pytest.mark.long]
BOOTS = [Boot("stacks.sh", kernel, ("-a", "nohz_full=1"), 80) for kernel in KERNELS if IS_LONG]


@pytest.fixture(params=KERNELS)
def guest(request, booted):
    return booted["stacks.sh", request.param]


@pytest.mark.parametrize("step, load", [
    ("wake", "wake"), ("shootdown", "shootdown"), ("timers", "timer"), ("timers", "periodic"),
    ("requests", "work"), ("requests", "softirq")])
def test_the_planted_function_is_on_top(guest, step, load):
    planted.CHECKS[load](guest[step].result()["cpus"][0])


def test_a_second_runnable_thread_keeps_the_tick(guest):
    cpu = guest["shootdown"].result()["cpus"][0]
    assert "sched" in [name for cause in cpu["causes"] for name in details(cause, "kept_by")]
