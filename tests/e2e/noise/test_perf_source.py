"""The stacks that the perf source takes at ticks, and the process that releases tracepoints."""

import contextlib
import ctypes
import os
import signal
import subprocess
from pathlib import Path

import pytest

from busy import let_run
from harness import (CPU, FAVOURED, OTHER, QUIETCORE, causes, descendants, disturbing, each_source,
                     load_result, measuring, needs_root, needs_two_cpus, run, started, stop,
                     wait_for, watching)
from planted import check_burn, planting

pytestmark = [needs_root, needs_two_cpus, pytest.mark.usefixtures("off_the_measured_cpu")]
LIBC = ctypes.CDLL(None, use_errno=True)
PR_SET_CHILD_SUBREAPER, SYS_PIDFD_GETFD = 36, 438


def files_of(pid):
    """What each descriptor is, by its number."""
    found = {}
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                found[int(link.name)] = os.readlink(link)
    return found


def perf_fds(pid):
    return {fd for fd, target in files_of(pid).items() if "perf_event" in target}


def stacks_taken(pid):
    """The kernel's count of the samples that passed the filter. Their event is opened last."""
    process = os.pidfd_open(pid)
    with open(process), open(LIBC.syscall(SYS_PIDFD_GETFD, process, max(perf_fds(pid)), 0),
                             "rb", buffering=0) as event:
        return int.from_bytes(event.read(8), "little")


@pytest.mark.parametrize("is_probed", [True, False])
def test_the_culprits_stacks_are_taken_and_not_the_measured_threads(tmp_path, is_probed):
    with contextlib.ExitStack() as stack:
        if is_probed:
            process = stack.enter_context(measuring(tmp_path / "r.json", "--source", "perf",
                                                    prefix=FAVOURED))
            measured = process.probe
        else:
            measured = stack.enter_context(disturbing("spin", name="work", prefix=FAVOURED)).pid
            process = stack.enter_context(watching("-p", measured, "-H", OTHER, "--source", "perf",
                                                   "--json", tmp_path / "r.json", prefix=FAVOURED))

        def taken_while(action):
            before = stacks_taken(process.pid)
            action()
            return stacks_taken(process.pid) - before

        # Each runs for 0.2 s. A busy machine's other threads get a small share of the first.
        while_measured = taken_while(lambda: let_run(measured, 20))
        with planting("burn", 20000, prefix=["chrt", "-f", 50]) as load:
            assert while_measured < taken_while(lambda: let_run(load.pid, 20)) / 2
        stop(process)
    result = load_result(tmp_path / "r.json")
    check_burn(result["cpus"][0])
    cause = causes(result["cpus"][0], name="planted")[0]
    assert sum(one["total_ns"] for one in cause["stacks"]) > 0.8 * cause["total_ns"]
    assert not result["cpus"][0]["lost_events"]
    assert "only at timer ticks" in result["missing"]["some stacks"]


@pytest.mark.lengthy
def test_it_stops_taking_stacks_of_a_thread_that_joins_the_workload(tmp_path):
    with started(*FAVOURED, "taskset", "-c", CPU, "sh", "-c",
                 "echo ready; read _; timeout 60 sha1sum /dev/zero") as shell:
        assert shell.stdout.readline() == "ready\n"
        with watching("-p", shell.pid, "-c", CPU, "-H", OTHER, "--source", "perf") as process:
            sampler = max(perf_fds(process.pid))
            print(file=shell.stdin, flush=True)
            try:
                wait_for(lambda: sampler not in perf_fds(process.pid), "the event to be closed")
            finally:
                os.kill(wait_for(lambda: descendants(shell.pid), "the child")[0], signal.SIGTERM)
            assert "sha1sum" in stop(process)


@pytest.fixture
def orphans():
    """Makes the test adopt orphans. Gives a function that lists those that release tracepoints."""
    def releasers():
        return [pid for pid in descendants(os.getpid())
                if Path(f"/proc/{pid}/comm").read_text() == "qc-release\n"]

    LIBC.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    yield releasers
    LIBC.prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
    for pid in releasers():
        assert os.waitpid(pid, 0)[1] == 0


@each_source
def test_the_release_is_left_to_an_orphan_off_the_measured_cpu(orphans, source):
    """It is quick while another program uses the tracepoints, so only a guest can watch it work."""
    run("why", "--source", source, "--force", "-c", CPU, "-d", "10ms", "-H", OTHER,
        prefix=["taskset", "-c", f"{OTHER},{CPU}"])
    [pid] = orphans()
    assert os.sched_getaffinity(pid) == {OTHER} and os.getsid(pid) != os.getsid(0)


def test_the_first_process_of_a_container_is_left_no_zombie(tmp_path):
    with started("unshare", "--pid", "--fork", "--kill-child", "--mount-proc", QUIETCORE, "why",
                 "--source", "perf", "-c", CPU, "-d", "10ms", "--json", tmp_path / "r.json", "--",
                 "cat", stderr=subprocess.STDOUT) as process:
        assert process.stdout.readline()
        [reader, *_] = descendants(process.pid)
        wait_for(lambda: not perf_fds(reader), "the events to be closed")
        assert [Path(f"/proc/{pid}/comm").read_text() for pid in descendants(reader)] == ["cat\n"]
        process.communicate(timeout=60)
