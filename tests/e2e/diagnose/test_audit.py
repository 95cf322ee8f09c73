"""The audit, on a made-up machine: first fully tuned, and then with one bad setting at a time."""

import json

import pytest

from harness import CPU, check_page, disturbing, finding, needs_two_cpus, refusal, run
from remedies import actions, boot, setting
from trees import thread, write

pytestmark = pytest.mark.shared
CPUS, KERNEL = "sys/devices/system/cpu", "proc/sys/kernel"
CLOCK = "sys/devices/system/clocksource/clocksource0"
MACHINE_CHECK = "sys/devices/system/machinecheck/machinecheck0"


def irq(number, name, allowed, effective):
    return {f"proc/irq/{number}/smp_affinity_list": allowed,
            f"sys/kernel/irq/{number}/actions": name,
            f"proc/irq/{number}/effective_affinity_list": effective}


def irqbalance(banned):
    return thread(77, "irqbalance", "0-1") | {
        "proc/77/environ": f"A=b\0IRQBALANCE_BANNED_CPULIST={banned}\0"}


TUNED = {
    f"{CPUS}/online": "0-3", f"{CPUS}/present": "0-3", f"{CPUS}/isolated": "2-3",
    f"{CPUS}/nohz_full": "2-3", "proc/cmdline": "isolcpus=2-3 nohz_full=2-3",
    f"{KERNEL}/pid_max": 32768, f"{KERNEL}/watchdog": 1, f"{KERNEL}/nmi_watchdog": 1,
    f"{KERNEL}/watchdog_cpumask": "0-1", f"{KERNEL}/sched_rt_runtime_us": -1,
    f"{KERNEL}/numa_balancing": 0, "sys/devices/virtual/workqueue/cpumask": 3,
    "sys/kernel/mm/transparent_hugepage/enabled": "always [madvise] never",
    f"{CLOCK}/current_clocksource": "tsc", f"{CLOCK}/available_clocksource": "tsc hpet",
    "proc/irq/default_smp_affinity": 3, "proc/sys/vm/stat_interval": 10, "sys/kernel/mm/ksm/run": 0,
    f"{MACHINE_CHECK}/check_interval": 300, f"{MACHINE_CHECK}/ignore_ce": 1,
    "sys/fs/cgroup/cgroup.controllers": "cpuset",
    "sys/fs/cgroup/system.slice/cpuset.cpus.effective": "0-3",
    **irq(30, "eth0", "0-3", 0), **irq(31, "", "0-3", 2), **irq(32, "nvme0q3", 2, 2),
    **thread(1, "init", "0-3"), **thread(9, "ksoftirqd/2", 2, 2, 0x04200000), **irqbalance("2-3"),
    **{f"{CPUS}/cpu{cpu}/{path}": text for cpu in range(4) for path, text in {
        "topology/thread_siblings_list": f"{cpu & 2}-{cpu | 1}",
        "topology/thread_siblings": f"{3 << (cpu & 2):x}", "topology/core_id": cpu // 2,
        "cpufreq/scaling_governor": "performance", "cpuidle/state0/latency": 2,
        "cpuidle/state1/latency": 133, "cpuidle/state1/disable": 1}.items()}}


def audit(root, *flags, **changes):
    write(root, TUNED | changes)
    check_page(run("check", "--root", root, *flags).stdout)
    return json.loads(run("check", "--root", root, "--json", "-", *flags).stdout)


def test_a_tuned_machine_has_no_finding_and_its_isolated_cpus_are_the_default(tmp_path):
    found = audit(tmp_path)
    assert found["findings"] == [] and [check["outcome"]
                                        for check in found["checks"]] == ["ok"] * 23


@pytest.mark.parametrize("changes, ids, cpus, words, expected", [
    ({f"{CPUS}/isolated": 2, "proc/cmdline": "isolcpus=2"}, "isolcpus cpuset stray-threads", "3",
     "isolcpus=domain,2-3", boot("isolcpus", "2", "domain,2-3")),
    ({f"{CPUS}/nohz_full": 3}, "nohz-full rcu-nocbs skew-tick", "2", "nohz_full=2-3", []),
    ({f"{CPUS}/nohz_full": 3, "proc/cmdline": "rcu_nocbs=2 skew_tick=1"}, "nohz-full", "2", "tick",
     boot("nohz_full", "", "2-3")),
    ({"sys/fs/cgroup/rt/cpuset.cpus.partition": "isolated invalid (no room)",
      "sys/fs/cgroup/rt/cpuset.cpus": 3}, "cpuset", "3", "no room", []),
    (irq(30, "eth0", "0-3", 3), "irq-affinity", "3", "for n in 30; do echo 0-1 >",
     [("irq-affinity", "30", "0-3", "0-1")]),
    (irq(32, "nvme0q3", "1-2", 2), "managed-irq", "2", "managed_irq,2-3",
     boot("isolcpus", "2-3", "domain,managed_irq,2-3")),
    (irqbalance(2), "irqbalance", "3", "IRQBALANCE_BANNED_CPULIST",
     setting("irqbalance-ban", "2", "2-3")),
    ({"sys/devices/virtual/workqueue/cpumask": 7}, "workqueue-mask", "2", "echo 3 >",
     setting("workqueue-mask", "7", "3")),
    (thread(50, "backup", 3, 3), "stray-threads", "3", '"backup" (50) of user root', []),
    (thread(50, "stranded", "0-3", 2), "stray-threads", "2", '"stranded" (50)', []),
    ({f"{CPUS}/cpu3/cpufreq/scaling_governor": "schedutil"}, "governor", "3", "echo performance",
     [("governor", "3", "schedutil", "performance")]),
    ({f"{CPUS}/cpu2/cpuidle/state1/disable": 0}, "idle-states", "2", "133 us",
     [("idle-latency", "2", None, "10")]),
    ({f"{KERNEL}/watchdog_cpumask": "0-2"}, "watchdog nmi-watchdog", "2", "watchdog_cpumask=0-1",
     setting("watchdog-mask", "0-2", "0-1")),
    ({f"{KERNEL}/sched_rt_runtime_us": 950000}, "rt-throttling", "2-3", "50 ms of every 1 s",
     setting("rt-throttling", "950000", "-1")),
    ({"sys/kernel/mm/transparent_hugepage/enabled": "[always] never"}, "transparent-hugepages",
     "2-3", "echo never", setting("transparent-hugepages", "always", "never")),
    ({f"{KERNEL}/numa_balancing": 1}, "numa-balancing", "2-3", "kernel.numa_balancing=0",
     setting("numa-balancing", "1", "0")),
    ({"proc/irq/default_smp_affinity": "b"}, "default-irq-affinity", "3", "echo 3 >",
     setting("default-irq-affinity", "b", "3")),
    ({"proc/sys/vm/stat_interval": 1}, "stat-interval", "2-3", "every 1 s",
     setting("stat-interval", "1", "10")),
    ({f"{MACHINE_CHECK}/ignore_ce": 0}, "machine-check-poll", "2-3", "failing memory",
     setting("machine-check-poll", "300", "0")),
    ({"sys/kernel/mm/ksm/run": 1}, "ksm", "2-3", "echo 0 >", setting("ksm", "1", "0")),
    ({f"{CLOCK}/current_clocksource": "hpet"}, "clock-source", "2-3", "echo tsc",
     setting("clock-source", "hpet", "tsc"))])
def test_each_bad_setting_is_found(tmp_path, changes, ids, cpus, words, expected):
    findings = audit(tmp_path, "-c", "2-3", **changes)["findings"]
    first = findings[0]
    assert [found["id"] for found in findings] == ids.split() and first["cpus"] == cpus
    assert words in " ".join([first["evidence"], first["remedy"], *first.get("command", [])])
    assert actions(first) == expected


def test_a_sibling_counts_unless_it_is_isolated_too(tmp_path):
    def ids(**changes):
        return [found["id"] for found in audit(tmp_path, "-c", 2, **changes)["findings"]]
    assert ids() == [] and ids(**{f"{CPUS}/isolated": 2}) == ["smt-sibling"]


def advice(root, cpus, files):
    """Each finding by its id, on a bare machine of 64 CPUs that has grubby."""
    write(root, {f"{CPUS}/online": "0-63", f"{CPUS}/nohz_full": "", "usr/sbin/grubby": ""} | files)
    done = run("check", "--root", root, *(["-c", cpus] if cpus else []), "--json", "-")
    return {found["id"]: found for found in json.loads(done.stdout)["findings"]}


@pytest.mark.parametrize("release, cmdline, isolated, tickless, cpus, expected", [
    ("6.12", "isolcpus=managed_irq,2-63", "", "", 4, {"isolcpus": "cpuset partition"}),
    ("6.12", "isolcpus=managed_irq,2-63 nohz_full=2-63", "", "2-63", 4,
     {"isolcpus": "also ends load balancing on CPUs 2-3,5-63"}),
    ("5.15", "isolcpus=2-15", "2-15", "", 4, {"nohz-full": "--args=nohz_full=2-15"}),
    ("6.1", "isolcpus=2-15", "2-15", "", 4, {"nohz-full": "--args=nohz_full=4"}),
    ("5.15", "nohz_full=2-15", "", "2-15", 4, {"isolcpus": "one list"}),
    ("5.15", "nohz_full=2-3 isolcpus=2-3", "2-3", "2-3", 4,
     dict.fromkeys(["isolcpus", "nohz-full"], "--args=isolcpus=domain,2-4 nohz_full=2-4")),
    ("5.14", "isolcpus=managed_irq,2-63 nohz_full=3", "", "3", 4,
     {"nohz-full": "--args=nohz_full=3-4"}),
    ("6.8", "isolcpus=nohz,domain,2-15", "2-15", "2-15", 16,
     dict.fromkeys(["isolcpus", "nohz-full"], "--args=isolcpus=nohz,domain,2-16")),
    ("6.1", "nohz_full=3 isolcpus=nohz,domain,2-3", "", "3", 3,
     {"isolcpus": "--args=isolcpus=nohz,domain,3"}),
    ("6.8", "isolcpus=managed_irq,2-63 nohz_full=2-63", "", "2-63", None, {"isolcpus": "with -c"}),
    ("6.8", "nohz_full=1-63", "", "1-63", None, {"isolcpus": "with -c"}),
    ("6.8", "nohz_full=2-3", "", "2-3", None, {"isolcpus": "with -c"}),
    ("6.8", "nohz_full=1-63", "", "1-63", "1-63", {"isolcpus": "too few"}),
    ("6.8", "nohz_full=1-63", "", "1-63", "4-63", {"isolcpus": "--args=isolcpus=domain,4-63"}),
    ("6.8", "isolcpus=2-3", "2-3", "", None, {"nohz-full": "--args=nohz_full=2-3"}),
    ("6.1", "isolcpus=domain,4", "", "", 4, {"isolcpus": "already has"}),
    ("6.1", "isolcpus=domain,2 isolcpus=domain,3", "2", "", 4, {"isolcpus": "given twice"}),
    ("6.1", "nohz-full=3", "", "3", 4, {"nohz-full": "nohz_full=3-4 in place"}),
    ("6.1", "x" * 2000, "", "", 4, {"nohz-full": "longer than the kernel reads"})])
def test_boot_options_suit_the_kernel(tmp_path, release, cmdline, isolated, tickless, cpus,
                                      expected):
    found = advice(tmp_path, cpus, {f"{KERNEL}/osrelease": release, "proc/cmdline": cmdline,
                                    f"{CPUS}/isolated": isolated, f"{CPUS}/nohz_full": tickless})
    for name, words in expected.items():
        if words.startswith("--args"):
            assert found[name]["command"][2:] == [words]
        else:
            assert words in found[name]["remedy"] and "command" not in found[name]


def test_what_is_pending_is_read_from_the_entry_that_boots_next(tmp_path):
    found = advice(tmp_path, 4, {
        f"{KERNEL}/osrelease": "6.1.0", "boot/grub2/grubenv": "# GRUB\nsaved_entry=a-6.1.9\n###",
        "boot/loader/entries/a-6.1.0.conf": "options quiet",
        "boot/loader/entries/a-6.1.9.conf": "title New\noptions quiet nohz_full=4 rcu_nocbs=5"})
    assert "pending" in found["nohz-full"]["remedy"] and "command" not in found["nohz-full"]
    assert found["rcu-nocbs"]["command"][2] == "--args=rcu_nocbs=4-5"


@pytest.mark.parametrize("release, flags, isolated, is_advised", [
    ("5.4.0-200-generic", "", "2-15", False), ("5.6.0", "", "2-15", True),
    ("5.4.0", "domain,managed_irq,", "", False), ("4.18.0", "domain,managed_irq,", "2-15", True)])
def test_managed_irq_needs_a_kernel_that_knows_it(tmp_path, release, flags, isolated, is_advised):
    found = advice(tmp_path, 16, irq(40, "nvme0q1", "0-63", 16) | {
        f"{KERNEL}/osrelease": release, "proc/cmdline": f"isolcpus={flags}2-15",
        f"{CPUS}/isolated": isolated})
    assert ("5.6" in found["managed-irq"]["remedy"]) != is_advised
    assert ("managed_irq" in str([one.get("command") for one in found.values()])) == is_advised


def entry(options, environment=""):
    return {"boot/loader/entries/a.conf": f"options {options}",
            "boot/grub2/grubenv": f"# GRUB\nsaved_entry=a\n{environment}\n###"}


def grub(defaults, **more):
    return {"usr/sbin/update-grub": "", "etc/default/grub": defaults} | {
        f"etc/default/grub.d/{name}.cfg": text for name, text in ({"a": ""} | more).items()}


RUNNING = {"proc/cmdline": "isolcpus=2-5", f"{CPUS}/isolated": "2-5"}
VARIABLES = "$kernelopts ${tuned_params}"
RESET = 'GRUB_CMDLINE_LINUX="console=ttyS0"'
OURS = {"quietcore-isolcpus": 'GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX isolcpus=domain,6"'}


@pytest.mark.parametrize("files, words, has_command", [
    (RUNNING | entry(VARIABLES, "kernelopts=ro\ntuned_params=isolcpus=2-5"), "domain,2-6", False),
    (RUNNING | entry(VARIABLES, "kernelopts=ro isolcpus=2-5"), "domain,2-6", True),
    (RUNNING | entry(VARIABLES), "domain,2-6", False),
    (entry(VARIABLES, "kernelopts=ro isolcpus=6"), "pending", False),
    (entry(VARIABLES, "tuned_params=isolcpus=7"), "domain,6-7", False),
    (RUNNING | entry("isolcpus=2-3"), "again ends load balancing on CPUs 4-5", True),
    (grub('GRUB_CMDLINE_LINUX="quiet \\\n isolcpus=2-5"'), "domain,2-6", False),
    (grub('MORE=isolcpus=2-5\nGRUB_CMDLINE_LINUX="$MORE"'), "Boot with", False),
    (grub("# It's off.\nGRUB_CMDLINE_LINUX=ro # isolcpus=2-5"), "domain,6", True),
    (grub('GRUB_CMDLINE_LINUX="isolcpus=$ISO"'), "from a variable", False),
    (grub("", **OURS, zz=RESET), "/etc/default/grub.d/zz.cfg", False),
    (grub("", cloud=RESET), "domain,6", True)])
def test_the_saved_settings_decide_the_command(tmp_path, files, words, has_command):
    write(tmp_path, {f"{CPUS}/online": "0-63"} | files)
    if "usr/sbin/update-grub" not in files:
        write(tmp_path, {"usr/sbin/grubby": ""})
    done = run("check", "--root", tmp_path, "-c", 6, "--json", "-")
    found = finding(json.loads(done.stdout), "isolcpus")
    assert words in found["remedy"] and ("command" in found) == has_command


def test_isolcpus_is_not_advised_for_the_cpus_of_a_partition(tmp_path):
    found = advice(tmp_path, "4-5", {"sys/fs/cgroup/cgroup.controllers": "cpuset",
                                     "sys/fs/cgroup/rt/cpuset.cpus.partition": "isolated",
                                     "sys/fs/cgroup/rt/cpuset.cpus.effective": 4})["isolcpus"]
    assert "CPU 4 from a cpuset partition" in found["remedy"] and "command" not in found


@pytest.mark.parametrize("cmdline, is_offloaded", [
    ('rcu_nocbs="2-3"', True), ('"rcu_nocbs=2-3"', True), ("rcu-nocbs=2-3", True),
    ('rcu_nocbs="2 3"', True), ("rcu_nocbs=2-x", True), ("rcu_nocbs=2-3 rcu_nocbs=4", False),
    ('init="a rcu_nocbs=2-3"', False), ("-- rcu_nocbs=2-3", False), ("rcu_nocbs", False)])
def test_options_are_read_as_the_kernel_reads_them(tmp_path, cmdline, is_offloaded):
    assert ("rcu-nocbs" not in advice(tmp_path, "2-3", {"proc/cmdline": cmdline})) == is_offloaded


def test_a_kernel_that_offloads_all_cpus_unasked_is_not_told_to_offload_fewer(tmp_path):
    assert "rcu-nocbs" not in advice(tmp_path, 2, thread(20, "rcuop/2", "0-63", flags=0x00200000))


@pytest.mark.parametrize("cpus, arguments", [(4, "nohz_full=4 rcu_nocbs=2-15"),
                                             ("2-15", "nohz_full=2-15")])
def test_stopping_the_tick_keeps_the_other_isolated_cpus_offloaded(tmp_path, cpus, arguments):
    found = advice(tmp_path, cpus, thread(20, "rcuop/2", "0-63", flags=0x00200000) | {
        f"{KERNEL}/osrelease": "6.8.0", "proc/cmdline": "isolcpus=2-15",
        f"{CPUS}/isolated": "2-15"})["nohz-full"]
    assert found["command"][2] == f"--args={arguments}" and "same list" not in found["remedy"]


MASK, LIST = "IRQBALANCE_BANNED_CPUS=", "IRQBALANCE_BANNED_CPULIST="


@pytest.mark.parametrize("environment, cpus, variable", [
    ([], "6-7", LIST + "2-7"), ([MASK + "0c", LIST + "2-7"], "4-7", MASK + "fc"),
    ([MASK, LIST + "2-6"], "7", LIST + "2-7"), ([LIST + "-"], "2-7", LIST + "2-7"),
    ([LIST], "2-7", LIST + "2-7"), ([MASK + "1,c"], "4-7", MASK + "1,000000fc")])
def test_irqbalance_is_given_the_whole_value(tmp_path, environment, cpus, variable):
    found = advice(tmp_path, "2-7", thread(77, "irqbalance", "0") | {
        f"{CPUS}/isolated": "2-5", "proc/77/environ": "\0".join(environment) + "\0"})["irqbalance"]
    assert found["cpus"] == cpus and f"Set {variable} in" in found["remedy"]


def test_a_ban_that_versions_of_irqbalance_read_differently_has_no_old_value(tmp_path):
    found = advice(tmp_path, "2-7", irqbalance("") | {f"{CPUS}/isolated": "2-5"})["irqbalance"]
    assert actions(found) == setting("irqbalance-ban", None, "2-7") and "command" not in found


def test_a_danger_is_stated_once_for_all_cpus(tmp_path):
    found = advice(tmp_path, "2-3", fair_servers(0, 0, 50_000_000, 9_000))["rt-throttling"]
    assert actions(found) == [("fair-server", "2", "50000000", "0"),
                              ("fair-server", "3", "9000", "0")]
    assert found["remedy"].count("starves every ordinary thread") == 1


def test_irqbalance_is_kept_off_cpus_whose_isolation_is_pending(tmp_path):
    files = thread(77, "irqbalance", "0") | {"proc/77/environ": "A=b"} | entry("isolcpus=2-5")
    assert f"Set {LIST}2-6 in" in advice(tmp_path, 6, files)["irqbalance"]["remedy"]


def test_a_users_process_of_that_name_is_not_irqbalance(tmp_path):
    status = {"proc/77/task/77/status": "Uid:\t1000\nCpus_allowed_list:\t0"}
    assert "irqbalance" not in advice(tmp_path, 4, irqbalance(2) | status)


def test_an_irq_whose_move_is_pending_is_not_moved_again(tmp_path):
    found = audit(tmp_path, **irq(30, "eth0", "0-1", 3))
    [check] = [check for check in found["checks"] if check["id"] == "irq-affinity"]
    assert found["findings"] == [] and "pending" in check["reason"] and "eth0" in check["reason"]
    assert "pending" in run("check", "--root", tmp_path).stdout
    [other] = audit(tmp_path, **irq(30, "eth0", "0-1", 3), **irq(33, "eth1", "2", 2))["findings"]
    assert other["command"][2].startswith("for n in 33;")


def test_many_irqs_make_a_short_command_in_order(tmp_path):
    numbers = [9, *range(95, 1005), 1007, 1008]
    files = {path: text for number in numbers for path, text in irq(number, "eth", 4, 4).items()}
    found = advice(tmp_path, 4, files)["irq-affinity"]
    assert found["command"][2].startswith("for n in 9 $(seq 95 1004) 1007 1008;")
    assert actions(found) == [("irq-affinity", str(number), "4", "0-3,5-63") for number in numbers]
    assert "9 (eth), 95 (eth), 96 (eth)" in found["evidence"]
    run("-c", found["command"][2].replace("/proc", f"{tmp_path}/proc"), program="sh")
    assert "irq-affinity" not in advice(tmp_path, 4, {})


def fair_servers(*runtimes):
    folder = "sys/kernel/debug/sched/fair_server"
    return {f"{folder}/cpu{cpu}/{name}": value for cpu, runtime in enumerate(runtimes)
            for name, value in dict(runtime=runtime, period=10**9).items()}


LIMITED = {f"{KERNEL}/sched_rt_runtime_us": 950000}


@pytest.mark.parametrize("changes, outcome, words", [
    (fair_servers(*[50_000_000] * 3, 0), "finding", "fair_server/cpu2/runtime"),
    (fair_servers(50_000_000, 50_000_000, 0, 0) | LIMITED, "ok", ""),
    (fair_servers(0, 0, 0, 0) | LIMITED | {"proc/kallsyms": "0 T sched_group_set_rt_runtime"},
     "finding", "kernel.sched_rt_runtime_us=-1"),
    (fair_servers(0, 0, 0, 0) | LIMITED | {"boot/config-6.12.0": "CONFIG_RT_GROUP_SCHED=y"},
     "finding", "kernel.sched_rt_runtime_us=-1"),
    (fair_servers(0, 0, 0, 0) | LIMITED | {"boot/config-6.12.0": "CONFIG_SMP=y",
                                           "proc/kallsyms": "0 T sched_group_set_rt_runtime"},
     "ok", ""),
    (LIMITED, "unknown", "fair server")])
def test_from_linux_6_12_the_fair_server_is_the_limit(tmp_path, changes, outcome, words):
    found = audit(tmp_path, **{f"{KERNEL}/osrelease": "6.12.0"}, **changes)
    [check] = [check for check in found["checks"] if check["id"] == "rt-throttling"]
    said = [check.get("reason", "")] + [one["command"][-1] for one in found["findings"]]
    assert check["outcome"] == outcome and words in " ".join(said)


def test_by_default_the_fair_server_is_switched_off_only_on_isolated_cpus(tmp_path):
    files = fair_servers(*[50_000_000] * 64) | {f"{CPUS}/nohz_full": "1-63"}
    assert "command" not in advice(tmp_path, None, files)["rt-throttling"]
    found = advice(tmp_path, None, {f"{CPUS}/nohz_full": "1-63", f"{CPUS}/isolated": 5})
    assert found["rt-throttling"]["command"][2].endswith("fair_server/cpu5/runtime")


def test_an_option_that_the_kernel_lacks_does_not_count(tmp_path):
    write(tmp_path, {f"{CPUS}/online": "0-3", "proc/cmdline": "rcu_nocbs=2"})
    assert "CONFIG_RCU_NOCB_CPU" in run("check", "-c", 2, "--root", tmp_path).stdout


def test_a_limit_on_the_wake_up_time_rules_a_deep_state_out(tmp_path):
    assert not audit(tmp_path, **{f"{CPUS}/cpu2/cpuidle/state1/disable": 0,
                                  f"{CPUS}/cpu2/power/pm_qos_resume_latency_us": 10})["findings"]


def test_what_cannot_be_read_does_not_pass(tmp_path):
    write(tmp_path, {f"{CPUS}/online": "0-3"})
    checks = json.loads(run("check", "-c", 2, "--root", tmp_path, "--json", "-").stdout)["checks"]
    assert [check["id"] for check in checks if check["outcome"] == "ok"] == ["smt-sibling"]
    assert all("cannot be read" in check["reason"] for check in checks
               if check["outcome"] == "unknown")
    assert "CPU 9" in refusal("check", "-c", 9, "--root", tmp_path)


@needs_two_cpus
def test_a_pinned_thread_of_this_machine_is_counted():
    def evidence():
        findings = json.loads(run("check", "-c", CPU, "--json", "-").stdout)["findings"]
        return "".join(found["evidence"] for found in findings if found["id"] == "stray-threads")
    with disturbing("naps"):
        assert f"pinned to CPU {CPU}" in evidence()
