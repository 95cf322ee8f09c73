"""`tune` on real kernels, with real systemd, irqbalance and tuned. See guest/tune.sh."""

import functools
import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from guests import Step
from harness import BUILD, PROJECT, QUIETCORE, needs_root, run
from roots import bootstrap, inside
from trees import members

pytestmark = [needs_root, pytest.mark.guest, pytest.mark.long]
PACKAGES = """systemd dbus tuned irqbalance linux-perf procps libjson-c5 libtraceevent1 libpfm4
    libncursesw6 libbpf1 libdw1"""
# The root has no udev, for which the console's getty would wait.
SYSTEMD = "systemd.mask=serial-getty@ttyS0.service"
COMMON = "isolate drift workload faults try"
# The kernel, the boot options if it has systemd, the CPUs, and the parts of the script.
GUESTS = {
    "6.12-systemd": ("6.12", SYSTEMD, 4, f"{COMMON} socket survive export tuned"),
    "6.1-systemd": ("6.1", SYSTEMD, 4, f"{COMMON} survive export"),
    "v1": ("6.1", f"{SYSTEMD} systemd.unified_cgroup_hierarchy=0", 4, COMMON),
    "6.12": ("6.12", None, "1x2x2", f"{COMMON} resets script named"),
    "6.1": ("6.1", None, "1x2x2", f"{COMMON} resets script named")}
QUIET, OTHERS, ALL = members("2-3"), members("0-1"), members("0-3")
# Linux 6.1 gives a rescuer just the name of its workqueue.
RESCUERS = "kworker/R-|(mm_percpu_wq|rcu_gp|rcu_par_gp|kblockd|kintegrityd|slub_flushwq)$"
REBOOT_ONLY = {"nohz-full", "rcu-nocbs", "managed-irq", "skew-tick"}
BY_NAME = {"rt-throttling", "transparent-hugepages", "machine-check-poll", "numa-balancing"}


@pytest.fixture(scope="module")
def debian(tmp_path_factory):
    root = bootstrap(tmp_path_factory.mktemp("debian"))
    inside(root, "apt-get", "install", "-y", "--no-install-recommends", *PACKAGES.split())
    inside(root, "systemctl", "disable", "tuned", "irqbalance")
    yield root
    shutil.rmtree(root)


def boot(folder, root, kernel, options, cpus, parts):
    for file in [QUIETCORE, BUILD / "tests/failing", BUILD / "tests/disturb",
                 *(PROJECT / "tests/e2e/guest").glob("*.sh")]:
        shutil.copy(file, folder)
    done = run("-k", kernel, "-c", cpus, "-m", 2048, "-t", 3000, "-l", folder / "console",
               *(["-a", options, "--systemd", root] if options else []), "./tune.sh",
               *parts.split(), cwd=folder, program=PROJECT / "tests/lab/in-vm", timeout=3100)
    (folder / "log").write_text(done.stdout + done.stderr)
    return folder


@pytest.fixture(scope="module")
def folders(debian, tmp_path_factory):
    places = {name: tmp_path_factory.mktemp(name) for name in GUESTS}
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda name: boot(places[name], debian, *GUESTS[name]), GUESTS))
    return places


class Snapshot:
    def __init__(self, path):
        self.knobs, self.threads = {}, {}
        for line in path.read_text(errors="replace").splitlines():
            file, _, text = line.partition(":")
            if found := re.fullmatch(r"/proc/\d+/task/(\d+)/\w+", file):
                key, value = re.split(r":[\t:]", text, 1)
                self.threads.setdefault(int(found[1]), {})[key] = value
            else:
                self.knobs[file] = text
        # An ending thread may have lost some of its files.
        self.threads = {tid: thread for tid, thread in self.threads.items()
                        if {"Name", "Cpus_allowed_list"} <= set(thread)}

    def thread(self, name):
        [found] = [thread for thread in self.threads.values() if thread["Name"] == name]
        return found

    def cpus(self, name):
        return members(self.thread(name)["Cpus_allowed_list"])

    def irqs(self):
        return {file: members(text) for file, text in self.knobs.items()
                if file.endswith("smp_affinity_list")}

    def differences(self, later):
        """The kernel moves a workqueue's rescuer whenever that has run, and nobody else can."""
        changed = {file: (self.knobs.get(file), later.knobs.get(file))
                   for file in self.knobs | later.knobs
                   if self.knobs.get(file) != later.knobs.get(file)}
        both = {tid for tid, thread in self.threads.items()
                if tid in later.threads and not re.match(RESCUERS, thread["Name"])}
        assert len(both) > 50 and len(self.knobs) > 25
        for tid in both:
            before, after = self.threads[tid], later.threads[tid]
            for key in {"Cpus_allowed_list", "0"} & set(before) & set(after):
                if before[key] != after[key]:
                    changed[before["Name"]] = (before[key], after[key])
        return changed


class Tuned:
    def __init__(self, name, folder):
        self.name, self.folder = name, folder
        self.has_partition, self.has_systemd = name != "v1", GUESTS[name][1] is not None

    def __getitem__(self, step):
        return Step(self.folder, step)

    def json(self, step, status=0):
        assert self[step].status == status, self[step].out + self[step].err
        return json.loads(self[step].read("json"))

    def states(self, step, status=0):
        return {(one["knob"], one["state"]) for one in self.json(step, status)["actions"]
                if not one["reboot"]}

    def findings(self, step, status=0):
        return {found["id"] for found in self.json(step, status)["findings"]}

    def text(self, name):
        return (self.folder / name).read_text().strip()

    @functools.cache
    def snapshot(self, name):
        return Snapshot(self.folder / f"{name}.snapshot")

    def changes(self, before, after):
        return self.snapshot(before).differences(self.snapshot(after))


@pytest.fixture(params=GUESTS)
def guest(request, folders):
    return Tuned(request.param, folders[request.param])


def only(*names):
    return pytest.mark.parametrize("guest", names, indirect=True)


def planted(result):
    """Which of the planted causes a run has seen."""
    names = [cause["name"] for cpu in result["cpus"] for cause in cpu["causes"]]
    return {kind for kind, pattern in dict(thread="planted", unit="in-unit", work=r"kworker/u",
                                           irq="virtio1-requests").items()
            if any(re.match(pattern, name) for name in names)}


def test_apply_removes_the_planted_causes(guest):
    assert planted(guest["noisy"].result()) == {"thread", "work", "irq"} | (
        {"unit"} if guest.has_systemd else set())
    assert planted(guest["quiet"].result()) == set()
    assert (("partition", "applied") in guest.states("apply")) == guest.has_partition


def test_check_then_lists_only_what_needs_a_reboot_or_a_name(guest):
    assert guest.findings("check") <= REBOOT_ONLY | BY_NAME | (
        set() if guest.has_partition else {"isolcpus"})


def test_plan_changes_nothing_and_apply_does_what_it_said(guest):
    def settings(step):
        return [(one["knob"], one["target"], one.get("old"), one["new"])
                for one in guest.json(step)["actions"]
                if one["knob"] not in ("thread-affinity", "irq-affinity")]
    assert guest.changes("before", "planned") == {} and settings("plan") == settings("apply")
    assert {state for _, state in guest.states("plan")} == {"planned"}


def test_pins_outside_the_quiet_cpus_are_kept(guest):
    applied = guest.snapshot("applied")
    assert [applied.cpus(name) for name in ("on-1", "boxed", "on-1-2", "on-3")] == [
        {1}, {1}, {1}, OTHERS]


def test_undo_restores_everything_also_after_a_second_apply(guest):
    assert ("compaction", "applied") in guest.states("again")
    assert {state for _, state in guest.states("status")} <= {"applied", "pending"}
    assert {state for _, state in guest.states("undo")} == {"undone"}
    assert guest.changes("before", "undone") == {}
    assert guest.json("undo-again")["actions"] == []


def test_newcomers_are_widened_and_keep_their_own_pins(guest):
    during, after = guest.snapshot("in-use"), guest.snapshot("undone")
    names = ("newcomer", "pinned-later", "launched")
    assert [during.cpus(name) for name in names] == [OTHERS, {0}, {3}]
    assert [after.cpus(name) for name in names] == [ALL, {0}, {3}]
    assert ("quiet.slice" in during.thread("launched").get("0", "")) == guest.has_partition
    assert after.thread("launched").get("0") == after.thread("newcomer").get("0")


def test_drift_is_reported_and_left_alone(guest):
    for step, status in ("drift", 2), ("undo-drift", 0):
        assert {knob for knob, state in guest.states(step, status) if state == "drifted"} == {
            "stat-interval", "thread-affinity"}
        assert "stat-interval is now 5" in guest[step].out
    assert guest.changes("before-drift", "after-drift") == {
        "/proc/sys/vm/stat_interval": ("1", "5"), "moved": ("0-3", "1")}


def test_a_running_workload_moves_in_with_its_pins(guest):
    during = guest.snapshot("with-workload")
    assert [during.cpus(name) for name in ("parent", "child", "on-3")] == [{2}, {3}, OTHERS]
    assert ("quiet.slice" in during.thread("child").get("0", "")) == guest.has_partition
    assert not guest.findings("check-workload") & {"stray-threads", "program-pins"}
    assert guest.changes("before-workload", "after-workload") == {}


def test_a_workloads_unpinned_threads_stay_off_the_quiet_cpus(guest):
    during = guest.snapshot("with-split")
    assert [during.cpus(name) for name in ("parent", "child", "on-3")] == [OTHERS, {3}, OTHERS]
    assert "No partition is made" in guest["split"].out


def test_a_real_time_loop_is_not_moved_to_the_housekeeping_cpus(guest):
    for step in guest["loop"], guest["wide-loop"]:
        assert step.status == 1 and "never sleeps" in step.err


@only("6.12-systemd", "6.1-systemd")
def test_a_service_stays_in_its_unit_and_can_restart(guest):
    assert "would leave its unit service.service" in " ".join(guest["service"].out.split())
    assert guest["service"].status == guest["restart"].status == 0


@only("6.12", "6.1")
def test_kworkers_that_were_confined_stay_so(guest):
    assert guest.changes("before-narrow", "after-narrow") == {}


@only("6.12", "6.1")
def test_a_partition_that_someone_has_broken_takes_no_pin_with_it(guest):
    assert "invalid" in guest.text("broken.txt")
    assert guest["run-broken"].status == 1 and "no longer in force" in guest["run-broken"].err
    assert guest["undo-broken"].status == 0
    assert guest.changes("before-broken", "after-broken") == {}


@only("6.12")
def test_a_new_task_gets_the_cpus_that_it_has_asked_for(guest):
    assert guest.snapshot("after-request").cpus("asks-1-3") == members("1-3")


def test_a_fault_at_any_step_can_be_undone(guest):
    rounds = [(name, int(number), int(status)) for name, number, status in
              map(str.split, guest.text("sweeps.txt").splitlines())]
    assert not (guest.folder / "undo-failed.txt").exists()
    for sweep, ending in ("apply-failed", 1), ("apply-killed", 137), ("undo-killed", 137):
        statuses = [status for name, _, status in rounds if name == sweep]
        assert statuses.count(ending) >= 8 and statuses[-1] == 0 and set(statuses) == {0, ending}
    for name, number, _ in rounds:
        assert guest.changes("before-faults", f"{name}-{number}") == {}, (name, number)


def test_a_failed_apply_rolls_itself_back(guest):
    """The last failure is that of printing the report, after which the changes stand."""
    failed = re.findall(r"apply-failed (\d+) 1", guest.text("sweeps.txt"))[:-1]
    for number in failed:
        assert guest.changes("before-faults", f"failed-{number}") == {}, number


def test_a_trial_shows_the_gain_and_undoes_itself(guest):
    trial = guest.json("try")
    effects = {step["knob"]: step["effect"] for step in trial["steps"][1:]}
    assert effects["partition"] == effects["irq-affinity"] == "helped"
    assert trial["steps"][-1]["lost_share"]["max"] < trial["steps"][0]["lost_share"]["min"]
    assert trial["command"] in guest["try"].out and "--without partition" not in trial["command"]
    assert "The tick, which nohz_full= stops" in guest["try"].out
    assert guest.changes("before-try", "after-try") == {}


def test_a_killed_trial_undoes_itself(guest):
    assert guest["killed-try"].status == 137
    assert json.loads(guest.text("killed-try.journal"))["trial"]
    assert guest.changes("before-killed-try", "after-killed-try") == {}


@only("6.1", "6.12")
def test_the_knobs_that_need_a_name_are_undone_too(guest):
    during = guest.snapshot("with-named").knobs
    assert during["/sys/devices/system/cpu/online"] == "0-2"
    assert guest.snapshot("with-named").cpus("boxed") == {1}
    assert {knob for knob, _ in guest.states("named")} >= {
        "cpu-online", "idle-latency", "machine-check-poll", "machine-check-ignore", "ksm",
        "rps-mask", "rt-throttling" if guest.name == "6.1" else "fair-server"}
    assert guest.json("undo-named") and guest.changes("before-named", "after-named") == {}


@only("6.1", "6.12")
def test_the_exported_script_reaches_the_same_masks_and_undoes_them(guest):
    ours, its = guest.snapshot("applied"), guest.snapshot("with-script")
    assert guest["script"].status == 0 and guest["script"].err == ""
    assert its.irqs() == ours.irqs() and [its.cpus("on-1-2"), its.cpus("on-3")] == [{1}, {3}]
    assert "[never]" in its.knobs["/sys/kernel/mm/transparent_hugepage/enabled"]
    assert guest.changes("before-script", "after-script") == {}


def sampled_irqs(guest, name, fixed):
    lines = [line.split(":") for line in guest.text(f"{name}.irqs").splitlines()]
    return [members(cpus) for file, cpus in lines if file not in fixed]


def fixed_irqs(guest):
    """Those that have no handler, and the timer's."""
    used = set(re.findall(r"(?m)^ *([1-9]\d*):(?!.*cascade)", guest.text("interrupts.txt")))
    assert len(used) > 5
    return {file for file in guest.snapshot("applied").irqs() if file.split("/")[3] not in used}


@only("6.1-systemd", "6.12-systemd")
def test_the_isolation_survives_a_reload_new_units_and_irqbalance(guest):
    masks = sampled_irqs(guest, "survive", fixed_irqs(guest))
    assert len(masks) > 50 and not any(cpus & QUIET for cpus in masks)
    assert {state for _, state in guest.states("survived")} <= {"applied", "pending"}
    assert ("irqbalance-ban", "applied") in guest.states("survived")
    assert guest.findings("check-survived") <= REBOOT_ONLY | BY_NAME
    assert [guest.text(f"{unit}.txt").split()[1] for unit in ("later", "inside")] == ["0-1", "2-3"]
    assert guest["probed"].result()["cpus"][0]["runtime_ns"]


@only("6.1-systemd", "6.12-systemd")
def test_undo_stops_no_unit_and_finishes_once_the_slice_is_empty(guest):
    assert guest["undo-in-use"].status == 1 and "inside.service" in guest["undo-in-use"].err
    assert guest.text("inside-after-undo.txt") == "active"
    assert {state for _, state in guest.states("undo-unused")} == {"undone"}
    assert "BANNED" not in guest.text("irqbalance-environment.txt")
    assert [name for name in guest.changes("before-survive", "after-survive")
            if not name.startswith("/proc/irq/")] == []


@only("6.12-systemd")
def test_an_irqbalance_outside_systemd_is_told_through_its_socket(guest):
    def ban(step):
        return [(one["old"], one["new"]) for one in guest.json(step)["actions"]
                if one["knob"] == "irqbalance-ban"]
    assert ban("socket") == ban("plan-socket") == [("1", "1-3")]
    assert not any(cpus & QUIET for cpus in sampled_irqs(guest, "socket", fixed_irqs(guest)))
    assert "irqbalance" not in guest.findings("check-socket")


@only("6.12-systemd")
def test_tuned_takes_the_profile_and_reaches_the_same_masks(guest):
    assert guest["tuned"].status == 0
    assert set(guest.changes("by-us", "by-tuned")) == {"/run/quietcore/tune.json"}
    assert guest["cmdline"].out.strip() in guest.text("bootcmdline.txt")
    assert guest["beside-tuned"].status == 1 and "tuned's profile" in guest["beside-tuned"].err


@only("6.1-systemd", "6.12-systemd")
@pytest.mark.parametrize("has_options", [True, False])
def test_a_guest_that_boots_with_the_exports_passes_the_check(guest, debian, tmp_path, has_options):
    root, place = tmp_path / "root", tmp_path / "guest"
    run("-al", debian, root, program="cp")
    shutil.copytree(guest.folder / "units", root, dirs_exist_ok=True)
    run("--root", root, "enable", "quietcore-tune.service", program="systemctl")
    place.mkdir()
    shutil.copy(guest.folder / "units.out", place)
    options = f"{SYSTEMD} {guest['cmdline'].out.strip() * has_options}"
    booted = Tuned(guest.name, boot(place, root, GUESTS[guest.name][0], options, 4, "exported"))
    shutil.rmtree(root)

    assert booted.text("service.txt") == "active" and booted["launched"].out.split()[1] == "2-3"
    left = booted.findings("ungated", 2)
    assert left <= BY_NAME | (set() if has_options else REBOOT_ONLY)
    assert booted["gate"].status == (0 if has_options else 2), booted["gate"].out
