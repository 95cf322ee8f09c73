"""The remedy for a thread's owner: a thread on CPU 2 of a made-up machine of four CPUs."""

import json
import time

import pytest

from harness import BUILD, run
from remedies import HINT, actions
from trees import thread, write

pytestmark = pytest.mark.shared
MOUNT = "sys/fs/cgroup"
ID = "0123456789abcdef" * 4
CRON = "/system.slice/cron.service"
ALICE = "/user.slice/user-1000.slice/user@1000.service"
VM = r"/machine.slice/machine-qemu\x2d7\x2dvm1.scope/libvirt"
POD_UID = "01042b28-179d-446a-954a-7266557e12cd"
RELEASE = "proc/sys/kernel/osrelease"
MACHINE = {"sys/devices/system/cpu/online": "0-3", RELEASE: "6.12.0", "proc/cmdline": "",
           f"{MOUNT}/cgroup.controllers": "cpuset cpu", f"{MOUNT}/cgroup.procs": "",
           "etc/passwd": "alice:x:1000:1000::/:", f"var/log/pods/shop_web_{POD_UID}/log": ""}
MOVED = [("thread-affinity", "77", "0-3", "0-1,3")]
OTHER_THREAD = {f"{MOUNT}{CRON}/cgroup.threads": "77\n78"}


def cgroup(path, allowed="0-3"):
    parts = path.split("/")
    return thread(77, "app", allowed) | {
        f"{MOUNT}{'/'.join(parts[:end])}/{file}": "" for end in range(2, len(parts) + 1)
        for file in ["cgroup.procs", "cgroup.threads"]} | {
        f"{MOUNT}{path}/cgroup.threads": 77, "proc/77/task/77/cgroup": f"0::{path}"}


def cause(**more):
    return dict(kind="thread", name="app", count=9, total_ns=900_000, max_ns=100_000) | (
        more or dict(pid=77, tid=77, host_tid=77))


@pytest.fixture
def diagnose(tmp_path, sample):
    def diagnose(files, *causes, **more):
        causes = list(causes) or [cause()]
        sample.update(more, findings=[], start_unix_ns=time.time_ns(), cpus=[
            sample["cpus"][0] | dict(cpu=2, causes=causes, max_ns=100_000, steal_ns=0,
                                     noise_ns=sum(one["total_ns"] for one in causes))])
        return json.loads(run(write(tmp_path, MACHINE | files), input=json.dumps(sample),
                              program=BUILD / "tests/rediagnose").stdout)["findings"]
    return diagnose


def by_affinity(unit="cron.service"):
    return MOVED + [("unit-affinity", unit, None, "0-1,3")]


@pytest.mark.parametrize("files, words, command, expected", [
    (cgroup(CRON), "confine unit cron.service",
     "systemctl set-property cron.service AllowedCPUs=0-1,3",
     [("unit-cpus", "cron.service", "", "0-1,3")]),
    (cgroup(CRON) | {"run/systemd/transient/cron.service": ""}, "this transient unit", None,
     [("unit-cpus", "cron.service", "", "0-1,3")]),
    # A limit is only ever narrowed.
    (cgroup(CRON, "1-2") | {f"{MOUNT}{CRON}/cpuset.cpus": "1-2"}, "to CPU 1", None,
     [("unit-cpus", "cron.service", "1-2", "1")]),
    (cgroup(CRON, "2"), "change what pins them", None, [("thread-affinity", "77", "2", "0-1,3")]),
    (cgroup(CRON) | OTHER_THREAD | thread(78, "loop", "2"), "do not confine", None, MOVED),
    (cgroup(CRON) | OTHER_THREAD | thread(78, "loop", "0-3", priority=50, policy=1),
     "do not confine", None, MOVED),
    (cgroup(CRON) | {f"{MOUNT}/cgroup.controllers": "cpu"}, "no effect", None, by_affinity()),
    (cgroup(CRON) | {RELEASE: "6.1.0"}, "would unpin", None, by_affinity()),
    (cgroup(CRON) | {RELEASE: "6.1.0", f"{MOUNT}{CRON}/cgroup.controllers": "cpuset"}, "confine",
     None, [("unit-cpus", "cron.service", "", "0-1,3")]),
    # The same path, but not the thread's cgroup, as in a container with its own systemd.
    (cgroup(CRON) | {f"{MOUNT}{CRON}/cgroup.threads": 78} | thread(78, "cron", "0-3"),
     "cannot be seen", None, MOVED),
    (cgroup("/user.slice/user-1000.slice/session-3.scope"), "Move the thread", None, MOVED),
    (cgroup("/system.slice/slurmd.service"), "Move the thread", None, MOVED),
    (cgroup("/system.slice/supervisor.service"), "Move the thread", None, MOVED),
    (cgroup("/system.slice/--now.service"), "Move the thread", None, MOVED),
    (cgroup(f"{ALICE}/system.slice/sshd.service"), "Move the thread", None, MOVED),
    (cgroup(f"{ALICE}/app.slice/cron.service"), "no effect", None,
     by_affinity("alice/cron.service")),
    (cgroup(f"{ALICE}/app.slice/cron.service") | {f"{MOUNT}{ALICE}/cgroup.controllers": "cpuset"},
     "unit cron.service of alice",
     "systemctl --user --machine=alice@.host set-property cron.service AllowedCPUs=0-1,3",
     [("user-unit-cpus", "alice/cron.service", "", "0-1,3")]),
    (cgroup(f"/docker/{ID}"), "container 0123456789ab", f"docker update --cpuset-cpus=0-1,3 {ID}",
     [("docker-cpus", ID, None, "0-1,3")]),
    (cgroup(f"/machine.slice/libpod-{ID}.scope/container"), "confine", None,
     [("podman-cpus", ID, None, "0-1,3")]),
    (cgroup(f"{ALICE}/user.slice/docker-{ID}.scope"), "Move the thread", None, MOVED),
    (cgroup(f"{VM}/vcpu1"), "this vCPU of virtual machine vm1", None,
     [("vcpu-pin", "7/1", "0-3", "0-1,3")]),
    (cgroup(f"{VM}/emulator"), "emulator", None, [("emulator-pin", "7", "0-3", "0-1,3")]),
    (cgroup("/slurm/uid_1000/job_211/step_0"), "CpuSpecList=", "scontrol --details show job 211",
     HINT),
    (cgroup(f"/kubepods/pod{POD_UID}/{ID}"), "reservedSystemCPUs",
     "kubectl describe pod --namespace shop web", HINT),
])
def test_the_remedy_fits_the_owner(diagnose, files, words, command, expected):
    [found] = diagnose(files)
    assert "It belongs to " in found["evidence"] and words in found["remedy"]
    assert actions(found) == expected
    assert command in (None, " ".join(found["command"]))


def test_a_unit_that_holds_the_workload_is_not_confined(diagnose):
    [found] = diagnose(cgroup(CRON) | OTHER_THREAD | thread(78, "loop", "0-3"), pid=78)
    assert actions(found) == MOVED and "AllowedCPUs" not in found["remedy"]


def test_short_lived_processes_of_two_owners_are_two_findings(diagnose):
    running, stopped = diagnose(cgroup(CRON), *(
        cause(threads=40, ended=True, cgroup=f"/system.slice/{name}", total_ns=total_ns,
              owner=dict(kind="unit", name=name))
        for name, total_ns in [("cron.service", 900_000), ("backup.service", 800_000)]))
    assert running["evidence"].startswith("Short-lived processes of unit cron.service took 900 us")
    assert actions(running) == [("unit-cpus", "cron.service", "", "0-1,3")]
    assert actions(stopped) == [] and "backup.service cannot be seen" in stopped["remedy"]


@pytest.mark.parametrize("allowed, totals", [("0-3", [1_701_000]), ("2", [900_000, 800_000])])
def test_an_owners_threads_are_one_finding_if_they_have_one_remedy(diagnose, allowed, totals):
    findings = diagnose(cgroup(CRON) | OTHER_THREAD | thread(78, "app", allowed), *(
        cause(pid=tid, tid=tid, host_tid=tid, total_ns=total_ns, max_ns=1000, cgroup=CRON,
              owner=dict(kind="unit", name="cron.service"))
        for tid, total_ns in [(77, 900_000), (78, 800_000), (79, 1000)]))
    assert [found["total_ns"] for found in findings] == totals
    assert ("systemctl" in findings[0]["command"]) == (len(totals) == 1)


def test_a_sum_whose_cgroup_is_another_units_does_not_confine_that_unit(diagnose):
    """A user can have units of one name in two slices."""
    [found] = diagnose(cgroup(ALICE), cause(threads=40, ended=True, cgroup=ALICE, owner=dict(
        kind="unit", name="a.service", user="alice")))
    assert "a.service" in found["evidence"] and "systemctl" not in found.get("command", [])


@pytest.mark.parametrize("release, is_advised", [("6.1.0", False), ("6.2.0", True)])
def test_a_stopped_unit_is_told_of_allowed_cpus_only_if_that_unpins_nobody(diagnose, release,
                                                                           is_advised):
    [found] = diagnose({RELEASE: release}, cause(threads=40, ended=True, cgroup=CRON, owner=dict(
        kind="unit", name="cron.service")))
    assert "CPUAffinity=" in found["remedy"] and ("AllowedCPUs=" in found["remedy"]) == is_advised
