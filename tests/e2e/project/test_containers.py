"""The Kubernetes examples, with their namespaces, mounts and capabilities but without an engine."""

import json
import os
import subprocess

import pytest
import yaml

from agents import SINKS, running
from harness import (CPU, FAVOURED, PROJECT, QUIETCORE, causes, check_result, disturbing,
                     needs_root, needs_two_cpus, run)

pytestmark = [needs_root, needs_two_cpus]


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


def test_the_job_fails_a_disturbed_node_and_names_the_thread():
    result, named = qualify(*manifest("qualify.yaml"))
    assert result["verdict"] == "fail" and named and not result["cpus"][0]["lost_events"]


def test_the_job_passes_a_node_within_its_limit():
    pod, container = manifest("qualify.yaml")
    result = json.loads(run(*container["args"], "-d", "100ms", "--max-gap", "10s", "--json", "-",
                            prefix=confinement(pod, container)).stdout)
    assert result["verdict"] == "pass"


@pytest.mark.parametrize("take_away", [
    lambda pod, container: pod.pop("hostPID"),
    lambda pod, container: container["volumeMounts"].clear(),
    lambda pod, container: container["securityContext"]["capabilities"]["add"].remove("PERFMON")],
    ids=["hostPID", "tracefs", "PERFMON"])
def test_with_less_the_job_still_judges_but_cannot_name_it(take_away):
    parts = manifest("qualify.yaml")
    take_away(*parts)
    result, named = qualify(*parts)
    assert result["verdict"] == "fail" and not named


@pytest.mark.parametrize("capability", [None, "IPC_LOCK"])
def test_the_daemonset_collects_and_needs_ipc_lock_for_whole_rings(tmp_path, capability):
    pod, container, config_map = manifest("agent.yaml")
    if capability:
        container["securityContext"]["capabilities"]["add"].remove(capability)
    config = json.loads(config_map["data"]["config.json"])
    (tmp_path / "config.json").write_text(json.dumps(config | {
        "main": {"interval": "200ms"}, "sinks": config["sinks"] | SINKS}))
    with running(tmp_path / "config.json", prefix=confinement(pod, container)) as agent:
        for name in "cpu_user", "load_one", "mem_used", "agent_memory", "noise_runtime":
            agent.more(name)
        assert os.readlink(f"/proc/{agent.pid}/exe") == str(QUIETCORE)
        rings = subprocess.check_output(f"grep perf_event /proc/{agent.pid}/maps", shell=True)
    sizes = [int(end, 16) - int(start, 16) for start, end in
             (line.split()[0].split("-") for line in rings.decode().splitlines())]
    assert (min(sizes) > 2 << 20) == (not capability) and "error" not in agent.log()
