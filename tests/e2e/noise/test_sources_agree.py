"""The BPF source and the perf source name the same causes, and give them the same time."""

import contextlib
import os
import signal
from pathlib import Path

import pytest

from busy import let_run
from comparing import EXPECTED, find_load, identity
from harness import (FAVOURED, OTHER, causes, details, disturbing, each_source, load_result,
                     measuring, needs_bpf, needs_root, needs_two_cpus, stat_fields, stop, wait_for,
                     watching)

pytestmark = [needs_root, needs_two_cpus]
SOURCES = ["bpf", "perf"]


def plant_each_load(victim):
    """Returns the loads that this kernel can make."""
    planted = []
    for load in EXPECTED:
        arguments = [8, 1000, 8000] if load == "bursts" else []
        with contextlib.suppress(pytest.skip.Exception), \
                disturbing(load, *arguments, name=load, prefix=FAVOURED):
            # The perf source may know a sender by its name before exec for 0.2 s.
            let_run(victim, {"bursts": 2, "tlb": 40}.get(load, 15))
            planted.append(load)
    let_run(victim)
    return planted


def cpu_of(path, source):
    result = load_result(path)
    [cpu] = result["cpus"]
    assert result["source"] == source and not cpu["lost_events"]
    return cpu


def watch_with_both(folder, order):
    """
    Two runs at once, so that a busy machine disturbs both alike. Each load is within both. The
    threshold is low, as a shootdown's handler can take less than a microsecond.
    """
    with contextlib.ExitStack() as stack:
        work = stack.enter_context(disturbing("spin", name="work", prefix=FAVOURED))
        runs = [stack.enter_context(watching("-p", work.pid, "-H", OTHER, "--source", source,
                                             "-T", "100ns", "--json", folder / source,
                                             prefix=FAVOURED))
                for source in order]
        planted = plant_each_load(work.pid)
        for process in reversed(runs):
            stop(process)
    return planted, [cpu_of(folder / source, source) for source in SOURCES]


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """
    The run that starts first sees the IPIs that attach the second. A tracepoint also serves it
    first, so its time for a handler includes the other's record. Each source gets a turn at that.
    """
    return [watch_with_both(tmp_path_factory.mktemp("watched"), order)
            for order in (SOURCES, SOURCES[::-1])]


@pytest.fixture(scope="module")
def probed(tmp_path_factory):
    """Two probes would disturb each other, so these runs take turns."""
    folder = tmp_path_factory.mktemp("probed")
    for source in SOURCES:
        with measuring(folder / source, "--source", source, prefix=FAVOURED) as process:
            planted = plant_each_load(process.probe)
            stop(process)
    return planted, [cpu_of(folder / source, source) for source in SOURCES]


def found_by_each(runs, load):
    planted, cpus = runs
    if load not in planted:
        pytest.skip("this kernel cannot make the load")
    return [find_load(cpu, EXPECTED[load]) for cpu in cpus]


def sums_of(turns, loads, key):
    """For each source, the sum over these loads in all turns."""
    found = [found_by_each(runs, load) for runs in turns for load in loads]
    return [sum(sums[key] for _, sums in by_source) for by_source in zip(*found)]


def check_same_details(by_bpf, by_perf, load):
    if load == "tlb":
        assert details(by_bpf, "function")[:1] == details(by_perf, "function")[:1]
        assert ("tlb" in details(by_bpf, "sent_by")) == ("tlb" in details(by_perf, "sent_by"))


@needs_bpf
@pytest.mark.timing
@pytest.mark.parametrize("load", EXPECTED)
def test_a_watched_load_has_the_same_cause_count_and_total(watched, load):
    for runs in watched:
        (by_bpf, _), (by_perf, _) = found_by_each(runs, load)
        assert identity(by_bpf) == identity(by_perf)
        check_same_details(by_bpf, by_perf, load)
    bpf_count, perf_count = sums_of(watched, [load], "count")
    assert bpf_count == pytest.approx(perf_count, rel=0.05)
    bpf_ns, perf_ns = sums_of(watched, [load], "total_ns")
    # These handlers take a few microseconds, of which each source's own records are a part.
    own_cost_ns = 500 * perf_count if load in ("timers", "tlb") else 0
    assert abs(bpf_ns - perf_ns) <= 0.05 * perf_ns + own_cost_ns


@needs_bpf
@pytest.mark.timing
def test_all_watched_loads_together_have_the_same_total(watched):
    planted, _ = watched[0]
    bpf_ns, perf_ns = sums_of(watched, planted, "total_ns")
    assert bpf_ns == pytest.approx(perf_ns, rel=0.05)


@needs_bpf
@pytest.mark.timing
@pytest.mark.parametrize("load", EXPECTED)
def test_a_probed_load_has_the_same_cause(probed, load):
    (by_bpf, bpf_sums), (by_perf, perf_sums) = found_by_each(probed, load)
    assert (by_bpf["kind"], by_bpf["name"]) == (by_perf["kind"], by_perf["name"])
    check_same_details(by_bpf, by_perf, load)
    assert min(bpf_sums["count"], perf_sums["count"]) >= (8 if load == "bursts" else 100)


@contextlib.contextmanager
def cgroup(folder):
    folder.mkdir()
    try:
        yield ["sh", "-c", f'echo 0 >{folder}/cgroup.procs && exec "$@"', "sh"]
    finally:
        folder.rmdir()


@each_source
def test_a_cgroup_is_named_after_its_process_or_it_too_has_gone(tmp_path, source):
    """The reader is stopped meanwhile, so it cannot learn the cgroups from /proc."""
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    top = next((Path(mount[1]) for mount in mounts if mount[2] == "cgroup2"), None)
    if not top or not os.access(top, os.W_OK) or (top / "cgroup.events").exists() or any(
            mount[2] == "cgroup" and "perf_event" in mount[3] for mount in mounts):
        pytest.skip("needs to write to the root of cgroup v2, with perf_event not on v1")
    older, newer = (f"quietcore-test-{os.getpid()}-{age}" for age in ("older", "newer"))

    with cgroup(top / older) as in_older, \
            measuring(tmp_path / "r.json", "--source", source, prefix=FAVOURED) as process:
        process.send_signal(signal.SIGSTOP)
        wait_for(lambda: stat_fields(process.pid)[0] == "T", "the reader to stop")
        with disturbing("bursts", 1, 5000, 5000, name="older", prefix=in_older):
            pass
        with cgroup(top / newer) as in_newer, \
                disturbing("bursts", 1, 5000, 5000, name="newer", prefix=in_newer):
            pass
        process.send_signal(signal.SIGCONT)
        stop(process)
    [cpu] = load_result(tmp_path / "r.json")["cpus"]
    assert causes(cpu, name="older")[0]["cgroup"] == f"/{older}"
    assert causes(cpu, name="newer")[0]["cgroup"] == f"/{newer}"
