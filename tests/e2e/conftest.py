import json
import os
import signal
from collections import Counter, defaultdict

import pytest

pytest.register_assert_rewrite("agents", "harness", "guests", "layouts", "planted", "resctrl",
                               "servers", "stalls", "wakeups")

from guests import boot_all  # noqa: E402
from harness import FIXTURES, IS_LONG, OTHER, PROJECT, started  # noqa: E402
from owned import new_slice  # noqa: E402

# nohup, and a shell's background, would pass these on as ignored.
signal.signal(signal.SIGHUP, signal.SIG_DFL)
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def sample():
    """A real result of format version 1."""
    return json.loads((FIXTURES / "result-v1.json").read_text())


@pytest.fixture
def top():
    with new_slice() as folder:
        yield folder


@pytest.fixture
def off_the_measured_cpu():
    """Keeps the test itself, and what it starts, from being a cause."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {OTHER})
    yield
    os.sched_setaffinity(0, before)


@pytest.fixture(scope="session")
def held_tracepoints():
    with started("unshare", "-m", PROJECT / "tests/tools/hold-tracepoints") as holder:
        assert holder.stdout.readline() == "held\n", holder.stderr.read()
        yield
        holder.communicate()


@pytest.fixture(autouse=True)
def quick_exits(request):
    """Timed tests and guests switch the tracepoints on and off, as a user's run does."""
    if os.geteuid() == 0 and not any(map(request.node.get_closest_marker, ["timing", "guest"])):
        request.getfixturevalue("held_tracepoints")


@pytest.fixture(scope="session")
def booted(request, tmp_path_factory):
    """The BOOTS of every module that has a test to run. One boot serves many tests."""
    return boot_all(tmp_path_factory, {boot for item in request.session.items
                                       if IS_LONG or not item.get_closest_marker("long")
                                       for boot in getattr(item.module, "BOOTS", [])})


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and not IS_LONG:
        pytest.skip("takes minutes; QUIETCORE_LONG=1 runs it")


def pytest_collection_modifyitems(items):
    # Guests load every CPU, so they come after everything that measures the host.
    items.sort(key=lambda item: (item.get_closest_marker("guest") is not None,
                                 item.get_closest_marker("early") is None))


def pytest_terminal_summary(terminalreporter):
    """pytest's own summary gives the place of a skip, and not the tests."""
    by_reason = defaultdict(Counter)
    for report in terminalreporter.stats.get("skipped", []):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        by_reason[reason][report.nodeid.split("[")[0]] += 1
    for reason, tests in by_reason.items():
        terminalreporter.write_line(f"SKIPPED, {reason}:")
        for name, count in tests.items():
            terminalreporter.write_line(f"  {name}" + f" ({count} cases)" * (count > 1))
