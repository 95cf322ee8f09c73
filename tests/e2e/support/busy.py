"""What keeps a test's outcome the same on a busy machine."""

import os

import pytest

from harness import disturbing, user_ticks, wait_for


@pytest.fixture
def ahead_of_other_work():
    """For runs of milliseconds, which other work could take whole, and for checks of time itself.

    All that the test starts inherits the priority, so they share the CPUs as on an idle machine.
    """
    before = os.getpriority(os.PRIO_PROCESS, 0)
    if os.geteuid() == 0:
        os.setpriority(os.PRIO_PROCESS, 0, -20)
    yield
    os.setpriority(os.PRIO_PROCESS, 0, before)


def let_run(pid, ticks=2):
    """Returns once the process has run for about that many more hundredths of a second."""
    before = user_ticks(pid)
    wait_for(lambda: user_ticks(pid) >= before + ticks, f"process {pid} to run")


def separate_bursts(victim, count, length_us, **options):
    """The victim runs before and after each, so that each is a gap of its own."""
    for _ in range(count):
        let_run(victim)
        with disturbing("bursts", 1, length_us, length_us, **options):
            let_run(victim)
