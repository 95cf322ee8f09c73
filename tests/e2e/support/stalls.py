"""The stalls that tests/tools/staller.c plants, and what a result must say of each."""

import contextlib
import json
import os
import time
from pathlib import Path

import pytest

from harness import BUILD, CPU, FAVOURED, OTHER, check_result, started, wait_for, watching

STALLER = BUILD / "tests/staller"
CLOCK_MONOTONIC_COARSE = 6
TICK_NS = time.clock_getres(CLOCK_MONOTONIC_COARSE) * 1e9


def thread_of(result, name):
    return next(thread for thread in result["threads"] if thread["name"] == name)


def frames_of(result, link, key="stack"):
    assert key in link, link
    return result["gap_stacks"][link[key] - 1]["frames"]


def deeper(stall):
    return [link for link in stall["chain"] if link.get("depth")]


def check_lock(result, link, name, holder, function):
    assert (link["reason"], link["name"], link["ended_by"]["name"]) == ("lock", name, holder)
    assert function in frames_of(result, link, "ended_by_stack")


def check_mutex(result, stall):
    check_lock(result, stall["chain"][0], "mutex", "holder", "hold_first")
    assert "take_lock" in frames_of(result, stall["chain"][0])
    assert stall["chain"][0]["ended_by"]["class"] == "ordinary"
    assert "priority_inversion" not in stall["chain"][0]


def check_chain(result, stall):
    check_lock(result, stall["chain"][0], "mutex", "middle", "hold_both")
    check_lock(result, deeper(stall)[0], "mutex", "root", "hold_second")


def check_inversion(result, stall):
    check_lock(result, stall["chain"][0], "mutex", "low", "hold_briefly")
    assert stall["chain"][0]["priority_inversion"]
    root = deeper(stall)[0]
    assert (root["reason"], root["cause"]["name"], root["cause"]["priority"]) == (
        "preempted", "medium", 10)


def check_pi(result, stall):
    check_lock(result, stall["chain"][0], "PI mutex", "sleeper", "hold_pi")
    assert (deeper(stall)[0]["reason"], deeper(stall)[0]["name"]) == ("sleep", "clock_nanosleep")


def check_rwlock(result, stall):
    check_lock(result, stall["chain"][0], "read-write lock", "writer", "hold_shared")


def check_faults(result, stall):
    assert (stall["reason"], stall["chain"][0]["mapping"]) == ("page_fault", "anonymous memory")
    assert "touch_pages" in frames_of(result, stall["chain"][0])


def check_major(result, stall):
    link = stall["chain"][0]
    assert (link["reason"], link["name"]) == ("io", "page fault")
    assert link["mapping"].endswith("/cold")
    assert link["device"] and "touch_pages" in frames_of(result, link)


def check_fsync(result, stall):
    link = stall["chain"][0]
    assert (link["reason"], link["name"]) == ("io", "fsync")
    assert link["device"] and "plant_fsync" in frames_of(result, link)


def check_munmap(result, stall):
    assert (stall["reason"], stall["chain"][0]["name"]) == ("syscall", "munmap")
    assert "plant_munmap" in frames_of(result, stall["chain"][0])


def check_mmap_lock(result, stall):
    link = stall["chain"][0]
    assert (link["reason"], link["name"], link["ended_by"]["name"]) == (
        "kernel_lock", "mmap_lock", "populator")
    assert "populate" in frames_of(result, link, "ended_by_stack")


def check_reclaim(result, stall):
    assert stall["reason"] == "reclaim"


def check_quota(result, stall):
    assert stall["reason"] == "throttled"
    assert result["quota_value"].startswith("20000")


def check_burst(result, stall):
    assert (stall["reason"], stall["chain"][0]["cause"]["name"]) == ("preempted", "burster")
    assert thread_of(result, "ticker")["wakeups"] > 20


# Each plant's check of its thread's first stall, and the finding that it must get.
PLANTS = {
    "mutex": (check_mutex, "lock-wait"),
    "chain": (check_chain, "lock-wait"),
    "inversion": (check_inversion, "priority-inversion"),
    "pi": (check_pi, "priority-inversion"),
    "rwlock": (check_rwlock, "lock-wait"),
    "faults": (check_faults, "page-faults"),
    "major": (check_major, "io-wait"),
    "fsync": (check_fsync, "io-wait"),
    "munmap": (check_munmap, "long-syscall"),
    "mmap_lock": (check_mmap_lock, "kernel-lock"),
    "burst": (check_burst, "thread-on-core"),
    "quota": (check_quota, "throttled"),
    "reclaim": (check_reclaim, "reclaim"),
}


def check_plant(result, plant):
    """Returns the first stall of the plant's thread."""
    check, finding_id = PLANTS[plant]
    stall = thread_of(result, plant)["worst"][0]
    check(result, stall)
    assert finding_id in [found["id"] for found in result["findings"]]
    return stall


def check_length(stall, own_ns):
    slack_ns = 0.05 * own_ns + 50_000 + (TICK_NS if stall.get("sampled") else 0)
    assert abs(stall["duration_ns"] - own_ns) <= slack_ns, (stall, own_ns)


@contextlib.contextmanager
def new_cgroup(controller):
    """A cgroup of v1 or v2 in which the controller is on. With None, any cgroup of v2."""
    top = Path("/sys/fs/cgroup")
    enabled = top / "cgroup.subtree_control"
    if controller and (top / controller / "tasks").exists():
        top /= controller
    elif not controller and (top / "unified").exists():
        top /= "unified"
    elif not enabled.exists() or (controller and controller not in enabled.read_text().split()):
        pytest.skip(f"there is no cgroup hierarchy with {controller or 'v2'}")
    if not os.access(top, os.W_OK):
        pytest.skip(f"{top} is not writable")
    folder = top / f"stalled{os.getpid()}"
    folder.mkdir()

    def is_removed():
        with contextlib.suppress(OSError):
            folder.rmdir()
        return not folder.exists()
    try:
        yield folder
    finally:
        wait_for(is_removed, f"{folder} to be empty")


def set_quota(folder, pid):
    """Gives the process a fifth of a CPU."""
    if (folder / "cpu.max").exists():
        (folder / "cpu.max").write_text("20000 100000")
    else:
        (folder / "cpu.cfs_quota_us").write_text("20000")
    (folder / "cgroup.procs").write_text(str(pid))


@contextlib.contextmanager
def staller(folder, *plants):
    """The program, once it is ready. Its plant() runs the plants, and returns their own figures."""
    with contextlib.ExitStack() as stack:
        prefix, environment = list(FAVOURED), dict(os.environ)
        if "reclaim" in plants:
            memory = stack.enter_context(new_cgroup("memory"))
            limits = [memory / "memory.high", memory / "memory.limit_in_bytes"]
            environment["STALLER_LIMIT"] = str(next(filter(Path.exists, limits)))
            prefix += ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', memory]
        quota = stack.enter_context(new_cgroup("cpu")) if "quota" in plants else None
        process = stack.enter_context(
            started(*prefix, STALLER, CPU, OTHER, folder, *plants, env=environment))
        assert process.stdout.readline() == "ready\n", process.stderr.read()
        if quota:
            set_quota(quota, process.pid)

        def plant():
            print(file=process.stdin, flush=True)
            lines = [process.stdout.readline().split() for _ in plants]
            assert all(lines), process.stderr.read()
            return {name: int(ns) for name, ns in lines}
        process.plant = plant
        yield process


def watch_plants(folder, plants, *arguments, status=0):
    """Runs the plants under `why`. Returns its result, its report and the program's own figures."""
    with staller(folder, *plants) as program, \
            watching("-p", program.pid, "--json", folder / "r.json", *arguments,
                     prefix=FAVOURED) as process:
        own = program.plant()
        process.terminate()
        out, err = process.communicate(timeout=60)
        assert process.returncode == status, out + err
    return check_result(json.loads((folder / "r.json").read_text())), out, own
