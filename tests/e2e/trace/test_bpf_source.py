"""Choosing the BPF source or doing without it, namespaces, and what a run leaves in the kernel."""

import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness import (BUILD, CPU, causes, disturbing, measuring, needs_bpf, needs_root,
                     needs_two_cpus, refusal, run, stop, wait_for, why)
from planted import planting, stacks, user_frames

pytestmark = [needs_root, needs_two_cpus, needs_bpf]


def only_capabilities(*names):
    return ["setpriv", "--bounding-set", ",".join(["-all", *(f"+{name}" for name in names)])]


def hiding(mount):
    return ["unshare", "-m", "sh", "-c", f'{mount} && exec "$@"', "sh"]


def libbpf_path():
    return re.search(r"libbpf\.so\.1 .*=> (\S+)",
                     subprocess.check_output(["/sbin/ldconfig", "-p"], text=True))[1]


OBSTACLES = {
    "no-btf": (lambda: hiding("mount -t tmpfs none /sys/kernel/btf"), "CONFIG_DEBUG_INFO_BTF"),
    "no-library": (lambda: hiding(f"mount --bind /dev/null {libbpf_path()}"), "libbpf.so.1"),
    "no-cap-bpf": (lambda: only_capabilities("perfmon"), "needs CAP_BPF"),
    "no-cap-perfmon": (lambda: only_capabilities("bpf"), "needs CAP_PERFMON"),
    "user-namespace": (lambda: ["unshare", "--map-root-user"], "CAP_BPF on the host"),
    "few-files": (lambda: ["prlimit", "--nofile=64", *only_capabilities("bpf", "perfmon")],
                  "ulimit -n"),
}


def test_bpf_is_the_default_and_needs_only_two_capabilities():
    result = why("-d", "100ms", prefix=only_capabilities("bpf", "perfmon"))
    assert result["source"] == "bpf" and not result.get("fallback_reason")
    assert any(cause["kind"] != "unknown" for cause in result["cpus"][0]["causes"])


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_forcing_bpf_fails_with_the_reason(obstacle):
    prefix, reason = OBSTACLES[obstacle]
    said = refusal("why", "--force", "-c", CPU, "-d", "100ms", "--source", "bpf", prefix=prefix())
    assert "the BPF source cannot be used" in said and reason in said


def test_perf_takes_over_and_the_result_says_why():
    prefix, reason = OBSTACLES["no-btf"]
    result = why("-d", "100ms", prefix=prefix())
    assert result["source"] == "perf" and reason in result["fallback_reason"]


def test_a_limit_on_the_size_of_files_is_no_obstacle():
    """It holds for the file in memory that has an excerpt of the kernel's types."""
    limited = ["prlimit", "--fsize=500"]
    assert why("-d", "100ms", prefix=limited)["source"] == "bpf"
    assert run("check", prefix=limited).stdout


def renaming_types(folder, names):
    """A prefix under which the kernel's BTF has other names. None may be longer than the old."""
    types = Path("/sys/kernel/btf/vmlinux").read_bytes()
    for old, new in names.items():
        types = types.replace(f"\0{old}\0".encode(), f"\0{new:\0<{len(old)}}\0".encode())
    (folder / "vmlinux").write_bytes(types)
    return hiding(f"mount --bind {folder}/vmlinux /sys/kernel/btf/vmlinux")


def test_a_ring_whose_lock_sleeps_is_not_used(tmp_path):
    """Older real-time kernels give the ring a spinlock_t, and that has no raw lock in it."""
    names = {"raw_spinlock_t": "spinlock_t", "rqspinlock_t": "spinlock_t"}
    result = why("-d", "100ms", prefix=renaming_types(tmp_path, names))
    assert result["source"] == "perf" and "a lock that may sleep" in result["fallback_reason"]


@pytest.mark.skipif(Path("/proc/sys/kernel/osrelease").read_text().startswith(("5.", "6.1.")),
                    reason="on this kernel, the renamed type does not decide")
def test_no_user_stack_is_copied_where_that_may_hang(tmp_path):
    prefix = renaming_types(tmp_path, {"bpf_iter_num": "other"})
    with planting("burn", 2000, prefix=["chrt", "-f", "10"]):
        result = why("-d", "500ms", "--source", "bpf", prefix=prefix)
    taken = [stack for cause in result["cpus"][0]["causes"] for stack in stacks(cause)]
    assert not [stack for stack in taken if user_frames(stack)]
    assert "may hang this kernel" in str(result["missing"])


@pytest.mark.parametrize("count", [256, pytest.param(8192, marks=pytest.mark.long)])
def test_a_large_machine_needs_few_files(tmp_path, count):
    """The kernel has fewer CPUs, but it checks the programs and makes the rings for that many."""
    (tmp_path / "possible").write_text(f"0-{count - 1}\n")
    (tmp_path / "present").write_text("0-255\n")
    mounts = " && ".join(f"mount --bind {tmp_path}/{name} /sys/devices/system/cpu/{name}"
                         for name in ("possible", "present"))
    result = why("-d", "100ms", "--source", "bpf", prefix=[
        *hiding(mounts), "prlimit", "--nofile=160", *only_capabilities("bpf", "perfmon")])
    assert any(cause["kind"] != "unknown" for cause in result["cpus"][0]["causes"])


def held_objects(pid):
    """The ids of the process's programs, links and maps."""
    texts = [path.read_text() for path in Path(f"/proc/{pid}/fdinfo").iterdir()
             if path.exists()]
    return {pair for text in texts for pair in re.findall(r"(prog|link|map)_id:\s*(\d+)", text)}


def objects_in_kernel():
    def ids(kind):
        listing = subprocess.run(["/usr/sbin/bpftool", kind], capture_output=True, text=True).stdout
        return re.findall(r"(?m)^(\d+):", listing)
    return {(kind, number) for kind in ("prog", "link", "map") for number in ids(kind)}


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_nothing_stays_in_the_kernel(tmp_path, ending):
    with measuring(tmp_path / "result.json", "--source", "bpf") as process:
        process.send_signal(signal.SIGSTOP)
        ours = held_objects(process.pid)
        assert {kind for kind, _ in ours} == {"prog", "link", "map"}
        assert ours <= objects_in_kernel()
        process.send_signal(signal.SIGCONT)
        if ending == signal.SIGKILL:
            process.kill()
        else:
            stop(process)
        wait_for(lambda: not ours & objects_in_kernel(), "the kernel to free the objects")


NAMESPACES = ["unshare", "--pid", "--fork", "--mount-proc", "--time", "--monotonic", "5000"]


def test_a_thread_outside_our_pid_namespace_has_only_its_host_id():
    with disturbing("switches") as load:
        [cpu] = why("-d", "300ms", "--source", "bpf", prefix=NAMESPACES)["cpus"]
    [planted] = causes(cpu, host_tid=load.pid)
    assert planted["name"] == "planted" and not planted.get("pid")


@pytest.mark.lengthy
def test_events_equal_those_of_perf_in_pid_and_time_namespaces():
    run(program=BUILD / "tests/unit/trace/test_bpf_source", prefix=NAMESPACES)
