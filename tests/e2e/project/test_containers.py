"""The Kubernetes examples, with their namespaces, mounts and capabilities but without an engine."""

import json
import os
from pathlib import Path

import pytest
import yaml

from agents import SINKS, running
from harness import (CPU, FAVOURED, PROJECT, QUIETCORE, causes, check_result, disturbing,
                     each_source, needs_bpf, needs_root, needs_two_cpus, run)

pytestmark = [pytest.mark.lengthy, needs_root, needs_two_cpus]


def manifest(name):
    *others, workload = yaml.safe_load_all((PROJECT / f"examples/kubernetes/{name}").read_text())
    pod = workload["spec"]["template"]["spec"]
    return pod, pod["containers"][0], *others


def confinement(pod, container):
    """What a container engine makes of them. The limit on locked memory is containerd's."""
    security = container["securityContext"]
    assert security["capabilities"]["drop"] == ["ALL"] and "privileged" not in security
    kept = "".join(f",+{name.lower()}" for name in security["capabilities"]["add"])
    mounts = ["mount -t sysfs -o ro none /sys", "mount -o remount,bind,ro /"] + [
        f"mount -t tracefs none {mount['mountPath']}; mount -o remount,bind,ro {mount['mountPath']}"
        for mount in container["volumeMounts"] if mount["name"] == "tracing"]
    return ["unshare", "--mount", "--net", "--uts", "--ipc", "--cgroup",
            *["--pid", "--kill-child", "--mount-proc"] * (not pod.get("hostPID")),
            "sh", "-ec", "; ".join([*mounts, 'exec "$@"']), "sh", "prlimit", "--memlock=65536",
            "setpriv", "--no-new-privs", "--inh-caps=-all", f"--bounding-set=-all{kept}"]


def qualify(pod, container):
    """The reader is favoured, so that other work cannot make it lose events."""
    with disturbing("switches") as load:
        done = run(*container["args"], "--force", "-c", CPU, "-d", "300ms", "--json", "-", status=2,
                   prefix=FAVOURED + confinement(pod, container))
    result = check_result(json.loads(done.stdout))
    return result, causes(result["cpus"][0], name="planted", pid=load.pid)


@pytest.fixture(autouse=True)
def kernel_that_heeds_perfmon():
    if int(open("/proc/sys/kernel/perf_event_paranoid").read()) > 2:
        pytest.skip("with perf_event_paranoid above 2, CAP_PERFMON may not be enough")


def drop(container, *capabilities):
    for name in capabilities:
        container["securityContext"]["capabilities"]["add"].remove(name)


@pytest.mark.timing
@each_source
def test_the_job_fails_a_disturbed_node_and_names_the_thread(source):
    """Each source gets only what it needs. A sanitized reader is too slow for this storm."""
    pod, container = manifest("qualify.yaml")
    drop(container, "IPC_LOCK" if source == "bpf" else "BPF")
    if source == "bpf":
        container["volumeMounts"].clear()
    result, named = qualify(pod, container)
    assert result["verdict"] == "fail" and named and not result["cpus"][0]["lost_events"]
    assert result["source"] == source and ("fallback_reason" in result) == (source == "perf")


def test_the_job_passes_a_node_within_its_limit():
    """It probes as on a free node. Beside other work, it would find no thread to stay with."""
    pod, container = manifest("qualify.yaml")
    result = json.loads(run(*container["args"], "--force", "-d", "100ms", "--max-gap", "10s",
                            "--json", "-", prefix=FAVOURED + confinement(pod, container)).stdout)
    assert result["verdict"] == "pass"


@pytest.mark.parametrize("take_away", [
    lambda pod, container: pod.pop("hostPID"),
    lambda pod, container: (container["volumeMounts"].clear(), drop(container, "BPF")),
    lambda pod, container: drop(container, "PERFMON")],
    ids=["hostPID", "tracefs and BPF", "PERFMON"])
def test_with_less_the_job_still_judges_but_cannot_name_it(take_away):
    parts = manifest("qualify.yaml")
    take_away(*parts)
    result, named = qualify(*parts)
    assert result["verdict"] == "fail" and not named


def daemonset(tmp_path, *dropped):
    """Runs it until it has collected. Returns its log, and the sizes of its perf rings."""
    pod, container, config_map = manifest("agent.yaml")
    drop(container, *dropped)
    config = json.loads(config_map["data"]["config.json"])
    (tmp_path / "config.json").write_text(json.dumps(config | {
        "main": {"interval": "200ms"}, "sinks": config["sinks"] | SINKS}))
    with running(tmp_path / "config.json", prefix=confinement(pod, container)) as agent:
        for name in "cpu_user", "load_one", "mem_used", "agent_memory", "noise_runtime":
            agent.more(name)
        assert os.readlink(f"/proc/{agent.pid}/exe") == str(QUIETCORE)
        rings = [line.split()[0].split("-") for line in
                 Path(f"/proc/{agent.pid}/maps").read_text().splitlines() if "perf_event" in line]
    assert "error" not in agent.log()
    return agent.log(), [int(end, 16) - int(start, 16) for start, end in rings]


@needs_bpf
def test_the_daemonset_collects_with_bpf(tmp_path):
    log, sizes = daemonset(tmp_path)
    assert sizes == [] and "BPF" not in log


@pytest.mark.parametrize("dropped", [[], ["IPC_LOCK"]])
def test_without_bpf_the_daemonset_says_so_and_needs_ipc_lock_for_whole_rings(tmp_path, dropped):
    log, sizes = daemonset(tmp_path, "BPF", *dropped)
    assert (min(sizes) > 2 << 20) == (not dropped) and log.count("BPF source cannot be used") == 1
