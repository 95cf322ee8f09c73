"""What `tune plan` makes of made-up machines. Real kernels are in guest/test_tune_guests.py."""

import pytest

from harness import check_page, refusal, run
from trees import thread, write
from tunable import CGROUPS, CPUS, KERNEL, KERNEL_THREAD, changes, irq, plan, untuned

pytestmark = pytest.mark.shared


def notes(answer):
    return " ".join(answer.get("notes", []))


def test_the_default_plan(tmp_path):
    assert changes(plan(tmp_path)) == {
        "cpuset-controller": [("", "off", "on")], "cpuset": [("", "", "2-3")],
        "partition": [("", "member", "isolated")], "thread-affinity": [("1", "0-3", "0-1")],
        "default-irq-affinity": [("", "0000000f", "3")],
        "irq-affinity": [("30", "0-3", "0-1"), ("31", "3", "0-1")],
        "workqueue-mask": [("", "0000000f", "3")], "watchdog-mask": [("", "0-3", "0-1")],
        "stat-interval": [("", "1", "10")],
        "boot-option": [("isolcpus", "", "domain,managed_irq,2-3"), ("nohz_full", "", "2-3"),
                        ("rcu_nocbs", "", "2-3"), ("irqaffinity", "", "0-1")]}
    assert "Cannot move: 1 per-CPU kernel thread; 1 managed IRQ: 32 (nvme0q2)" in check_page(
        run("tune", "plan", "-c", "2-3", "--root", tmp_path).stdout)


def test_a_dangerous_knob_is_used_only_by_name_and_with_its_danger(tmp_path):
    assert changes(plan(tmp_path, "--with", "transparent-hugepages"), "transparent-hugepages") == [
        ("", "always", "never")]
    page = run("tune", "plan", "-c", 2, "--root", tmp_path, "--with", "transparent-hugepages,ksm")
    assert "No program then gets new huge pages" in check_page(page.stdout)
    assert "This machine does not have the knob ksm" in page.stdout


@pytest.mark.parametrize("files, flags, knob, expected", [
    ({"proc/sys/vm/stat_interval": 120}, [], "stat-interval", []),
    ({"sys/devices/virtual/workqueue/cpumask": 3,
      "sys/devices/virtual/workqueue/cpumask_requested": "e"}, [], "workqueue-mask",
     [("", "e", "2")]),
    ({f"{CPUS}/cpu2/power/pm_qos_resume_latency_us": "n/a",
      f"{CPUS}/cpu3/power/pm_qos_resume_latency_us": 0}, ["--with", "idle-latency"], "idle-latency",
     [("3", "0", "10")]),
    ({"sys/class/net/eth0/queues/rx-0/rps_cpus": "c"}, ["--with", "rps-mask"], "rps-mask",
     [("eth0/queues/rx-0", "c", "0")]),
    ({}, ["--without", "irq-affinity"], "irq-affinity", []),
    ({}, ["--balance"], "partition", [("", "member", "root")])])
def test_each_knob_starts_from_its_present_value(tmp_path, files, flags, knob, expected):
    assert changes(plan(tmp_path, *flags, **files), knob) == expected


def test_no_work_goes_to_cpus_that_someone_else_has_isolated(tmp_path):
    found = plan(tmp_path, cpus=3, **{f"{CPUS}/isolated": 2, "proc/cmdline": "isolcpus=2"},
                 **thread(50, "backup", 3))
    assert {new for _, _, new in changes(found, "irq-affinity")} == {"0-1"}
    assert ("50", "3", "0-1") in changes(found, "thread-affinity")
    assert ("isolcpus", "2", "domain,managed_irq,2-3") in changes(found, "boot-option")


@pytest.mark.parametrize("files, reason", [
    ({f"{CGROUPS}/cgroup.controllers": "cpu"}, "not on cgroup v2"),
    ({f"{KERNEL}/osrelease": "5.15.0"}, "came with Linux 6.1"),
    ({f"{KERNEL}/osrelease": "6.12.29", "sys/devices/virtual/workqueue/cpumask": 1},
     "would let them back on"),
    ({f"{CGROUPS}/db/cpuset.cpus": "1-2"}, "db/cpuset.cpus has some of these CPUs"),
    ({f"{CGROUPS}/quiet.slice/cpuset.cpus": "1"}, "exists already"),
    ({f"{CPUS}/isolated": 3}, "isolcpus= has isolated")])
def test_where_no_partition_can_be_made_threads_are_moved(tmp_path, files, reason):
    found = plan(tmp_path, **files)
    assert changes(found, "partition", "cpuset") == [] and reason in notes(found)
    assert changes(found, "thread-affinity") == [("1", "0-3", "0-1")]
    if f"{KERNEL}/osrelease" not in files:
        assert reason in refusal("tune", "plan", "-c", "2-3", "--root", tmp_path, "--with",
                                 "partition")


def test_a_thread_that_its_cpuset_holds_is_named_and_an_irqs_thread_is_left(tmp_path):
    files = thread(50, "held", 3) | thread(51, "irq/30-eth0", 3, flags=KERNEL_THREAD) | {
        "proc/50/cgroup": "0::/db", f"{CGROUPS}/db/cpuset.cpus": 3,
        f"{CGROUPS}/db/cpuset.cpus.effective": 3}
    assert changes(plan(tmp_path, **files), "thread-affinity") == [("1", "0-3", "0-1")]
    assert "1 confined thread: 50 (held)" in check_page(
        run("tune", "plan", "-c", "2-3", "--root", tmp_path).stdout)


def siblings(*cores):
    return {f"{CPUS}/cpu{cpu}/topology/thread_siblings_list": f"{core[0]},{core[1]}"
            for core in cores for cpu in core}


def test_a_sibling_is_named_or_emptied_before_it_goes_offline(tmp_path):
    assert "CPU 3 shares cores" in notes(plan(tmp_path, cpus=2, **siblings((0, 1), (2, 3))))
    found = plan(tmp_path, "--with", "cpu-online", cpus=2, **siblings((0, 1), (2, 3)),
                 **{f"{CPUS}/cpu3/online": 1})
    assert ("31", "3", "0-1") in changes(found, "irq-affinity")
    assert [one["knob"] for one in found["actions"] if not one["reboot"]][-1] == "cpu-online"
    assert "CPU 0 is the boot CPU" in notes(plan(tmp_path, cpus="0,1"))


def irqbalance(environment):
    return thread(77, "irqbalance", "0") | {"proc/77/environ": environment + "\0"}


def test_irqbalances_ban_keeps_what_it_had_and_comes_before_the_irqs(tmp_path):
    found = plan(tmp_path, **irqbalance("IRQBALANCE_BANNED_CPULIST=1"))
    assert changes(found, "irqbalance-ban", "irq-affinity")[0] == ("", "1", "1-3")
    assert "without a CPU" in plan(tmp_path, **irqbalance("IRQBALANCE_BANNED_CPUS=3"))["refusal"]


def tuned(**profiles):
    return thread(88, "tuned", "0") | {"etc/tuned/active_profile": "site"} | {
        path: text for name, (folder, text) in profiles.items()
        for path in [f"{folder}/{name.rstrip('_')}/tuned.conf"]}


@pytest.mark.parametrize("files, owned", [
    (tuned(site=("etc/tuned", "[cpu]\ngovernor=performance\n[scheduler]\nruntime=0")), []),
    (tuned(site=("etc/tuned/profiles", "[main]\r\ninclude = base, -gone\r\n"),
           base=("usr/lib/tuned", "[sysctl]\n# vm.stat_interval=1\nvm.stat_interval = 5")),
     ["stat-interval"]),
    (tuned(site=("etc/tuned", "[main]\ninclude=site"),
           site_=("usr/lib/tuned", "[mine]\n/sys/devices/virtual/work*/cpumask=1\ntype=sysfs")),
     ["workqueue-mask"]),
    (tuned(site=("etc/tuned", "[main]\ninclude=other\n[scheduler]\nisolated_cores=${x}"),
           other=("etc/tuned", "[main]\ninclude=site")),
     ["partition", "thread-affinity", "default-irq-affinity", "irq-affinity"])])
def test_what_tuned_owns_is_refused(tmp_path, files, owned):
    assert plan(tmp_path, **files).get("refusal", "").split(" --without ")[1:] == owned
    assert "refusal" not in plan(tmp_path, *[f"--without={knob}" for knob in owned], **files)


@pytest.mark.parametrize("files", [thread(88, "kubelet", "0"), {f"{CGROUPS}/kubepods.slice/a": ""}])
def test_a_kubernetes_node_is_only_planned_and_exported(tmp_path, files):
    assert "kubelet" in plan(tmp_path, **files)["refusal"]
    assert "kubelet" in refusal("tune", "apply", "-c", "2-3", "--root", tmp_path)
    run("tune", "export", "openshift", "-c", "2-3", "--root", tmp_path)


@pytest.mark.parametrize("arguments, words", [
    ("", "one of the modes"), ("isolate", "one of the modes"), ("plan", "with -c"),
    ("plan -c 0-3", "no CPU would be left"), ("plan -c 4", "CPU 4 does not exist"),
    ("plan -c 2 --with govenor", "did you mean governor"), ("plan -c 2 --with=", "no knob ''"),
    ("plan -c 2 --with unit-cpus", "no knob"), ("plan -c 2 --with ksm --without ksm", "both"),
    ("try -c 2 --runs 2", "--runs"), ("export -c 2", "name a format"),
    ("export yaml -c 2", "not 'yaml'"), ("run", "after --")])
def test_a_bad_request_names_its_cause(tmp_path, arguments, words):
    assert words in refusal("tune", *arguments.split(), "--root", write(tmp_path, untuned()))


def test_a_name_stays_text(tmp_path):
    write(tmp_path, untuned() | thread(50, "\033[2J\r", 3) | irq(33, "\033]0;x\a", 3))
    for flags in [], ["--all"]:
        page = run("tune", "plan", "-c", "2-3", "--root", tmp_path, *flags).stdout
        assert "\\x1b[2J" in page and all(letter == "\n" or letter.isprintable() for letter in page)


def test_the_plan_for_a_large_machine_fits_a_screen(tmp_path):
    files = untuned(1024)
    for number in range(100, 2100):
        files |= irq(number, f"eth-{number}", number % 1024)
    quiet = ",".join(f"{first}-{first + 59}" for first in range(4, 1024, 64))
    page = run("tune", "plan", "-c", quiet, "--root", write(tmp_path, files)).stdout
    assert "1877 IRQs" in check_page(page) and len(page.splitlines()) <= 30
