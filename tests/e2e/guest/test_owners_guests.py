"""Owners that real systemd, Slurm, Docker and Podman have made. See guest/owners.sh."""

import functools
import json
import re
import shutil

import pytest

from guests import Step
from harness import PROJECT, QUIETCORE, needs_root, run, wait_for
from roots import bootstrap, inside
from servers import ask, free_port, query, serving

pytestmark = [needs_root, pytest.mark.guest, pytest.mark.long]
PACKAGES = """systemd dbus libpam-systemd dbus-user-session jq slurmd slurmctld slurm-client podman
    curl procps crun docker.io busybox-static libjson-c5 libtraceevent1 libpfm4 libncursesw6
    libbpf1 libdw1 libmicrohttpd12"""
# The guest starts these when it needs them. Some would switch the cpuset controller on at boot.
IDLE = ["slurmd", "slurmctld", "munge", "docker", "docker.socket", "containerd", "podman",
        "podman.socket", "podman-restart", "podman-auto-update"]
# The root has neither udev, for which the console's getty would wait, nor AppArmor's tools.
OPTIONS = "systemd.mask=serial-getty@ttyS0.service apparmor=0"
GUESTS = {"v2": ["6.12", "", "unit", "user", "slurm", "containers"],
          "site": ["6.12", "", "site"],
          "old": ["6.1", "", "unit"],
          "v1": ["6.1", "systemd.unified_cgroup_hierarchy=0", "unit", "slurm"]}
UNIT = dict(kind="unit", name=r"noisy\x2dloop.service")


@pytest.fixture(scope="module")
def debian(tmp_path_factory):
    root = bootstrap(tmp_path_factory.mktemp("debian"))
    inside(root, "apt-get", "install", "-y", "--no-install-recommends", *PACKAGES.split())
    inside(root, "systemctl", "disable", *IDLE)
    yield root
    shutil.rmtree(root)


@pytest.fixture(scope="module")
def boot(debian, tmp_path_factory):
    @functools.cache
    def boot(name):
        kernel, options, *parts = GUESTS[name]
        folder = tmp_path_factory.mktemp(name)
        for file in [QUIETCORE, *(PROJECT / "tests/e2e/guest").glob("*.sh"),
                     *(PROJECT / "examples/slurm").iterdir()]:
            shutil.copy(file, folder)
        done = run("-k", kernel, "-a", f"{OPTIONS} {options}", "-m", 2048, "-t", 1500,
                   "--systemd", debian, "./owners.sh", *parts, cwd=folder,
                   program=PROJECT / "tests/lab/in-vm", timeout=1600)
        (folder / "log").write_text(done.stdout + done.stderr)
        return folder
    return boot


def owned(result, **owner):
    return [cause for cpu in result["cpus"] for cause in cpu.get("causes", [])
            if owner.items() <= cause.get("owner", {}).items()]


def about(result, words):
    return next(found for found in result["findings"] if words in found["evidence"])


def knobs(found):
    return {action["knob"]: action["new"] for action in found.get("actions", [])}


@pytest.mark.parametrize("step", ["unit", "unit-perf"])
@pytest.mark.parametrize("guest", ["v2", "v1"])
def test_a_units_short_lived_processes_are_one_cause(boot, guest, step):
    [summed] = [cause for cause in owned(Step(boot(guest), step).result(), **UNIT)
                if cause.get("threads")]
    assert {"true", "echo"} <= set(summed["name"].split(", "))
    assert summed["cgroup"] == "/system.slice/" + UNIT["name"]


def test_the_remedy_for_a_unit_outlasts_a_restart_and_unpins_nobody(boot):
    folder = boot("v2")
    assert knobs(about(Step(folder, "unit").result(), UNIT["name"])) == {"unit-cpus": "0"}
    assert Step(folder, "unit-followed").status == 0
    assert not owned(Step(folder, "unit-again").result(), **UNIT)
    assert (folder / "bystander.after").read_text() == "1\n"


def test_allowed_cpus_is_not_advised_where_it_unpins_another_unit(boot):
    folder = boot("old")
    found = about(Step(folder, "unit").result(), UNIT["name"])
    assert "unit-cpus" not in knobs(found) and knobs(found)["unit-affinity"] == "0"
    assert (folder / "bystander.before").read_text() == "1\n"
    assert (folder / "bystander.after").read_text() == "0-1\n"


def test_cpu_affinity_is_advised_on_cgroup_v1(boot):
    found = about(Step(boot("v1"), "unit").result(), UNIT["name"])
    assert "unit-cpus" not in knobs(found) and "set CPUAffinity=0 in unit" in found["remedy"]


def test_the_remedy_for_a_users_unit_goes_to_that_users_systemd(boot):
    folder = boot("v2")
    found = about(Step(folder, "user").result(), "unit indexer.service of alice")
    assert knobs(found) == {"user-unit-cpus": "0"}
    assert (folder / "user.allowed").read_text() == "0\n"


def test_a_user_cannot_pass_for_a_job(boot):
    result = Step(boot("v2"), "forged").result()
    [cause] = [cause for cause in owned(result, user="alice") if cause["name"] == "spin"]
    assert cause["cgroup"].endswith("/job_5") and not owned(result, kind="job")
    assert "has no cgroup on this machine" in Step(boot("v2"), "forged-job").err


@pytest.mark.parametrize("guest", ["v2", "v1"])
def test_a_job_that_delays_another_is_named_with_its_user(boot, guest):
    folder = boot(guest)
    alice, bob = ((folder / f"{name}.job").read_text().strip() for name in ["alice", "bob"])
    step = Step(folder, "job")
    result = step.result()
    assert result["owner"] == dict(kind="job", name=alice, user="alice")
    assert all(thread["owner"] == result["owner"] for thread in result["threads"])
    assert f"Slurm job {bob} of bob" in " ".join(step.out.split())
    found = about(result, f"Slurm job {bob} of bob")
    assert found["hint"] and "OverSubscribe=NO" in found["remedy"]
    assert "UserId=bob" in Step(folder, "job-hint").out


@pytest.mark.parametrize("guest", ["v2", "v1"])
def test_a_job_keeps_its_user_after_it_has_ended(boot, guest):
    bob = (boot(guest) / "bob.job").read_text().strip()
    causes = owned(Step(boot(guest), "ended").result(), kind="job", name=bob, user="bob")
    assert any("spin" in cause["name"].split(", ") for cause in causes)


@pytest.mark.parametrize("runtime", ["docker", "podman"])
def test_a_container_is_named_and_confined(boot, runtime):
    folder = boot("v2")
    found = about(Step(folder, runtime).result(), f"container in-{runtime}")
    assert knobs(found) == {f"{runtime}-cpus": "0"}
    assert (folder / f"{runtime}.allowed").read_text() == "0\n"


def jobs_of(site):
    return {user: f"job {(site / f'{user}.job').read_text().strip()}" for user in ("alice", "bob")}


def test_one_srun_measures_the_nodes_of_a_fleet(boot):
    assert Step(boot("site"), "fleet").status == 0
    [host] = json.loads(run("report", boot("site") / "srun-n1.json", "--json", "-").stdout)["hosts"]
    assert host["name"] == "n1"


def test_the_health_check_drains_only_for_a_fault_of_the_node(boot):
    site = boot("site")
    states = {name: (site / f"{name}.state").read_text().strip()
              for name in ("healthy", "own", "stray-first", "stray", "shared")}
    assert {Step(site, name).status for name in ("healthy", "own", "stray")} == {0}
    assert (states["healthy"], states["own"]) == ("idle none", "allocated none")
    assert states["stray-first"] == "idle none"
    assert re.fullmatch(r"drained quietcore: CPU 1 loses \d+% to thread sha1sum in miner.service",
                        states["stray"])
    pair = re.fullmatch(r"draining quietcore: (.*) on CPU 1 loses \d+% to thread "
                        r"spin in (.*)", states["shared"])
    assert set(pair.groups()) == {f"{job} of {user}" for user, job in jobs_of(site).items()}


def test_the_report_and_the_store_name_victim_and_culprit(boot, tmp_path):
    site, port = boot("site"), free_port()
    jobs = jobs_of(site)
    [host] = json.loads(run("report", site / "shared.json", "--json", "-").stdout)["hosts"]
    assert host["victim"] == f"Slurm {jobs['alice']} of alice"
    assert host["leading_cause"] == f"thread spin in Slurm {jobs['bob']} of bob"

    lines = (site / "lines").read_text()
    with serving(tmp_path, port, "victoria-metrics", f"-httpListenAddr=127.0.0.1:{port}",
                 f"-storageDataPath={tmp_path}/data", "-search.latencyOffset=0s"):
        def largest():
            ask(port, "/internal/force_flush")
            return query(port, "/api/v1/query", time=lines.split()[-1][:-9], nocache=1, query=(
                'topk(1, max_over_time(noise_culprit_time_value{victim=~"job.*"}[1h]))'))[
                    "data"]["result"]
        assert ask(port, "/write", lines.encode())[0] == 204
        tags = wait_for(largest, "the series")[0]["metric"]
    assert {tags[f"{role}_user"]: tags[role] for role in ("victim", "culprit")} == jobs

    summary = Step(site, f"{tags['victim_user']}-reads").out.splitlines()
    assert summary[1].endswith(f" s to {tags['culprit']} of {tags['culprit_user']}")
    *parts, total = [float(line.split()[0]) for line in summary if line.startswith(" ")]
    assert total == pytest.approx(sum(parts), abs=1e-4)
    assert "while another job waited" in Step(site, f"{tags['culprit_user']}-reads").out
    assert "Permission denied" in Step(site, "bob-pries").err


def test_each_job_is_counted_for_its_share_of_the_cpu(boot):
    counts = [json.loads(line) for line in Step(boot("site"), "counted").out.splitlines()]
    jobs = jobs_of(boot("site"))
    assert {count["tags"]["user"]: f"job {count['tags']['job']}" for count in counts} == jobs
    assert all(0.3 < count["value"] / count["interval_ns"] < 0.6 for count in counts)
    sent = re.findall(r"(?m)^ran,.*type=slurm_job,type-id=(\d+),user=(\w+)",
                      (boot("site") / "lines").read_text())
    assert {user: f"job {job}" for job, user in sent} == jobs


def test_aligned_ticks_follow_a_step_of_the_clock(boot):
    ticks = [int(line.split()[-1]) / 1e9 for line in (boot("site") / "lines").open()
             if line.startswith("noise_node_percent")]
    [step] = [at for at in range(1, len(ticks)) if ticks[at] - ticks[at - 1] > 90]
    for part in ticks[:step], ticks[step + 1:]:
        assert min(tick % 2 for tick in part) < 0.1
