"""Each remedy fits the host: one cause on CPU 2 of a made-up machine, under many settings."""

import json
import subprocess

import pytest

from harness import BUILD, run
from made_up import CPU_DIR, IRQ_FILE, MACHINE, WORK_MASK, cause, diagnoser
from remedies import HINT, actions, boot, setting
from trees import members, thread, write

pytestmark = pytest.mark.shared
KERNEL_THREAD, BOUND = 0x00200000, 0x04000000


def task(name, cpus="0-3", flags=0, tid=77, start=10**10):
    stat = f"{tid} ({name}) S 1 0 0 0 -1 {flags}" + " 0" * 12 + f" {start}" + " 0" * 22
    return {f"proc/{tid}/stat": stat, f"proc/{tid}/task/{tid}/stat": stat,
            f"proc/{tid}/task/{tid}/status": f"Cpus_allowed_list:\t{cpus}"}


@pytest.fixture
def diagnose(tmp_path, sample):
    return diagnoser(tmp_path, sample)


APP = cause("thread", "app")
NIC = cause("irq", "eth0", device=True, irq=40)
DISK = cause("irq", "nvme0q3", device=True, irq=40)
TICK = cause("irq", "local_timer", "tick_sched_timer")
VMSTAT = cause("thread", "kworker/2:1", "vmstat_update")
UNBOUND = cause("thread", "kworker/u8:1")
STEERED = cause("ipi", "call_function_single", "rps_trigger_softirq")
QUEUE = {"sys/class/net/e;x/queues/rx-0/rps_cpus": "00,00000006"}
HUGE_PAGES = "sys/kernel/mm/transparent_hugepage/enabled"
RELEASE = "proc/sys/kernel/osrelease"
PMU = cause("irq", "arm-pmu", device=True, irq=40)
SENT = cause("ipi", "call_function", "do_nothing", "app")
CLOCK_CHECK = cause("softirq", "TIMER", "clocksource_watchdog")
NO_MIGRATION = {"proc/sys/kernel/timer_migration": "0"}
GRUBBY = "grubby --update-kernel=DEFAULT --args="
IRQ_MOVED = [("irq-affinity", "40", "0-3", "0-1,3")]


def moved(old, new):
    return [("thread-affinity", "77", old, new)]


@pytest.mark.parametrize("planted, files, name, words, command, expected", [
    (APP, task("app"), "thread-on-core", "Move the thread", "taskset -pc 0-1,3 77",
     moved("0-3", "0-1,3")),
    (APP, task("app", "1-2"), "thread-on-core", "Move the thread", "taskset -pc 1 77",
     moved("1-2", "1")),
    (APP, task("app", "2") | {f"{CPU_DIR}/isolated": "2-3"}, "thread-on-core", "pinned",
     "taskset -pc 0-1 77", moved("2", "0-1")),
    (APP, task("app", "0"), "thread-on-core", "since been moved", None, []),
    (APP, task("another"), "thread-on-core", "has exited", GRUBBY + "isolcpus=domain,2",
     boot("isolcpus", "", "domain,2")),
    (APP, {f"{CPU_DIR}/isolated": "2"}, "thread-on-core", "taskset -c 0-1,3", None, []),
    (APP, task("app", "2") | {f"{CPU_DIR}/online": "2"}, "thread-on-core", "no other CPU", None,
     []),
    (APP, task("app", "2") | {"proc/77/cgroup": "0::/job", "sys/fs/cgroup/cgroup.controllers": "",
                              "sys/fs/cgroup/job/cpuset.cpus.effective": "2"},
     "thread-on-core", "/sys/fs/cgroup/job, allows it only CPU 2", None, []),
    (cause("thread", "ksoftirqd/2"), task("ksoftirqd/2", "2", KERNEL_THREAD | BOUND),
     "kernel-thread", "cannot be moved", None, []),
    (cause("thread", "rcuop/2"), task("rcuop/2", flags=KERNEL_THREAD), "thread-on-core", "Move",
     "taskset -pc 0-1,3 77", moved("0-3", "0-1,3")),
    (NIC, {}, "device-irq", "Move the IRQ", f"sh -c echo 0-1,3 > /{IRQ_FILE}", IRQ_MOVED),
    (NIC, task("irqbalance"), "device-irq", "IRQBALANCE_BANNED", f"sh -c echo 0-1,3 > /{IRQ_FILE}",
     setting("irqbalance-ban", "", "2") + IRQ_MOVED),
    (NIC, {IRQ_FILE: "0"}, "device-irq", "since been moved", None, []),
    (NIC, {IRQ_FILE: "read-only 2"}, "device-irq", "cannot be moved", None, []),
    (NIC, {IRQ_FILE: "2", "sys/kernel/debug/irq/irqs/40": "IRQD_AFFINITY_MANAGED"}, "device-irq",
     "cannot be moved", None, []),
    (DISK, {"proc/cmdline": "isolcpus=3"}, "device-irq", "cannot be moved",
     GRUBBY + "isolcpus=domain,managed_irq,2-3", boot("isolcpus", "3", "domain,managed_irq,2-3")),
    (DISK, {"proc/cmdline": "isolcpus=managed_irq,2"}, "device-irq", "I/O that is submitted", None,
     []),
    (cause("thread", "irq/40-eth0"), {}, "device-irq", "Move",
     f"sh -c echo 0-1,3 > /{IRQ_FILE}", IRQ_MOVED),
    (TICK, {"proc/cmdline": "nohz_full=3 -- nohz_full=1"}, "tick", "in place of",
     GRUBBY + "nohz_full=2-3", boot("nohz_full", "3", "2-3")),
    (TICK, {"usr/sbin/grubby": None}, "tick", "Boot with nohz_full=2", None,
     boot("nohz_full", "", "2")),
    (TICK, {f"{CPU_DIR}/nohz_full": "2"}, "tick", "nohz_full is set",
     "perf record -g -e timer:tick_stop -C 2 sleep 10", HINT),
    (TICK, {f"{CPU_DIR}/nohz_full": None}, "tick", "CONFIG_NO_HZ_FULL", None, []),
    (cause("irq", "local_timer", "watchdog_timer_fn"), {"proc/sys/kernel/watchdog_cpumask": "0-7"},
     "timer", "watchdog", "sysctl -w kernel.watchdog_cpumask=0-1,3",
     setting("watchdog-mask", "0-7", "0-1,3")),
    (VMSTAT, {"proc/sys/vm/stat_interval": "1"}, "kworker", "cannot be moved",
     "sysctl -w vm.stat_interval=10", setting("stat-interval", "1", "10")),
    (VMSTAT, {"proc/sys/vm/stat_interval": "10"}, "kworker", "cannot be moved",
     "sysctl -w vm.stat_interval=120", setting("stat-interval", "10", "120")),
    (VMSTAT, {"proc/sys/vm/stat_interval": "300"}, "kworker", "memory counters", None, []),
    (UNBOUND, {}, "kworker", "unbound", f"sh -c echo b > /{WORK_MASK}",
     setting("workqueue-mask", "f", "b")),
    (UNBOUND, {WORK_MASK: "3"}, "kworker", "already", None, []),
    (cause("softirq", "RCU"), {}, "rcu-callbacks", "rcu_nocbs=2", GRUBBY + "rcu_nocbs=2",
     boot("rcu_nocbs", "", "2")),
    (cause("thread", "rcuc/2"), {"proc/cmdline": "rcu_nocbs=all"}, "rcu-callbacks", "already",
     None, []),
    (cause("ipi", "call_function", "flush_tlb_func", "kernel thread kcompactd0"),
     {"proc/sys/vm/compaction_proactiveness": "20"}, "tlb-shootdown", "compacting",
     "sysctl -w vm.compaction_proactiveness=0", setting("compaction", "20", "0")),
    (cause("ipi", "call_function", "flush_tlb_func", "khugepaged"), {HUGE_PAGES: "[always] never"},
     "tlb-shootdown", "keep its mappings",
     "perf record -ag -e ipi:ipi_send_cpu,ipi:ipi_send_cpumask sleep 10", HINT),
    (cause("ipi", "call_function", "flush_tlb_func", "kernel thread khugepaged"),
     {HUGE_PAGES: "[always] never"}, "tlb-shootdown", "huge", f"sh -c echo never > /{HUGE_PAGES}",
     setting("transparent-hugepages", "always", "never")),
    (STEERED, QUEUE | {"sys/class/net/a/queues/rx-0/rps_cpus": "4",
                       "sys/class/net/a/operstate": "down"},
     "softirq", "RPS", "sh -c echo 2 > '/sys/class/net/e;x/queues/rx-0/rps_cpus'",
     [("rps-mask", "e;x/queues/rx-0", "00,00000006", "2")]),
    (STEERED, QUEUE | {"sys/class/net/a/queues/rx-0/rps_cpus": "4"}, "softirq", "2 queues", None,
     []),
    (cause("softirq", "NET_RX"), QUEUE, "softirq", "where it is raised",
     "perf record -g -e irq:softirq_raise -C 2 sleep 10", HINT),
    (APP, task("renamed", start=0), "thread-on-core", "Move the thread", "taskset -pc 0-1,3 77",
     moved("0-3", "0-1,3")),
    (cause("irq", "local_timer"), {}, "tick", "nohz_full=2", GRUBBY + "nohz_full=2",
     boot("nohz_full", "", "2")),
    (TICK, {"proc/cmdline": "nohz_full=3-N"}, "tick", "in place", GRUBBY + "nohz_full=2-3",
     boot("nohz_full", "3-N", "2-3")),
    (TICK, {"proc/cmdline": "nohz_full=1-7:1/3"}, "tick", "in place", GRUBBY + "nohz_full=1-2,4,7",
     boot("nohz_full", "1-7:1/3", "1-2,4,7")),
    (TICK, {"proc/cmdline": "nohz_full=3;reboot"}, "tick", "Add the latency-critical", None, []),
    (cause("thread", "migration/2", details=[dict(relation="woken_by", name="local_timer", count=9,
                                                  total_ns=9)]),
     {"proc/sys/kernel/watchdog_cpumask": "2"}, "timer", "watchdog", "sysctl -w kernel.watchdog=0",
     setting("watchdog", None, "0")),
    (cause("unexplained", "unexplained"), {"proc/cpuinfo": "Features\t: fp"}, "firmware",
     "If this is a virtual machine", "hwlatdetect --duration=30 --threshold=1 --cpu-list 2", HINT),
    (cause("softirq", "SCHED"), {f"{CPU_DIR}/isolated": "2"}, "softirq", "No further setting", None,
     []),
    (cause("nmi", "nmi"), {"proc/sys/kernel/nmi_watchdog": "1"}, "nmi", "watchdog",
     "sysctl -w kernel.nmi_watchdog=0", setting("nmi-watchdog", "1", "0")),
    (cause("nmi", "nmi"), {"proc/sys/kernel/nmi_watchdog": "0"}, "nmi", "is off", None, []),
    (cause("unexplained", "unexplained"), {"proc/cpuinfo": "flags\t: fpu hypervisor"},
     "hypervisor", "virtual machine", None, []),
    (cause("unexplained", "unexplained"), {}, "firmware", "low-latency profile",
     "hwlatdetect --duration=30 --threshold=1 --cpu-list 2", HINT),
    (NIC, task("irqbalance") | {f"{CPU_DIR}/isolated": "3"}, "device-irq",
     "IRQBALANCE_BANNED_CPULIST=2-3", f"sh -c echo 0-1 > /{IRQ_FILE}",
     setting("irqbalance-ban", "3", "2-3") + [("irq-affinity", "40", "0-3", "0-1")]),
    (PMU, {}, "device-irq", "32-bit counter", None, []),
    (PMU, {IRQ_FILE: "read-only 0-3"}, "device-irq", "32-bit counter", None, []),
    (NIC, {"sys/kernel/irq/40/chip_name": "GICv3", "sys/kernel/irq/40/hwirq": "27"}, "device-irq",
     "the CPU's own", None, []),
    (NIC, {IRQ_FILE: "read-only 0-3", "sys/kernel/irq/40/chip_name": "intel-gpio"}, "device-irq",
     "cannot steer", None, []),
    (NIC, {IRQ_FILE: "read-only 0-3", "sys/kernel/irq/40/chip_name": "IR-PCI-MSIX-0000:01:00.0"},
     "device-irq", "manages", GRUBBY + "isolcpus=managed_irq,2",
     boot("isolcpus", "", "managed_irq,2")),
    (cause("nmi", "nmi", "ghes_notify_nmi"),
     {"proc/sys/kernel/nmi_watchdog": "1", "proc/sys/kernel/watchdog_cpumask": "0-1"}, "nmi",
     "firmware's event log", None, []),
    (cause("irq", "threshold_apic"), {}, "cpu-interrupt", "hardware errors", None, []),
    (cause("irq", "deferred_error_apic"), {}, "cpu-interrupt", "hardware errors", None, []),
    (cause("irq", "thermal_apic"), {}, "cpu-interrupt", "temperature", None, []),
    (cause("irq", "spurious_apic"), {}, "cpu-interrupt", "delivery", None, []),
    (cause("irq", "a_new_vector"), {}, "cpu-interrupt", "cannot be moved", None, []),
    (CLOCK_CHECK, NO_MIGRATION, "timer", "on every CPU", GRUBBY + "tsc=nowatchdog",
     boot("tsc", "", "nowatchdog")),
    (CLOCK_CHECK, {"proc/cmdline": "tsc=noirqtime"}, "timer", "Boot with tsc=nowatchdog", None, []),
    (CLOCK_CHECK, {"proc/cmdline": "tsc=nowatchdog"}, "timer", "already", None, []),
    (CLOCK_CHECK, {RELEASE: "6.1.0", "boot/loader/entries/a-6.1.0.conf": "options tsc=nowatchdog"},
     "timer", "pending", None, []),
    (cause("softirq", "TIMER", "mce_timer_fn"), NO_MIGRATION, "timer", "failing memory", None, []),
    (cause("softirq", "TIMER", "tcp_write_timer"), NO_MIGRATION, "softirq", "not pinned",
     "sysctl -w kernel.timer_migration=1", setting("timer-migration", "0", "1")),
    (cause("irq", "arch_timer", "perf_mux_hrtimer_handler"), {}, "timer", "stat --multiplex", None,
     []),
    (cause("irq", "local_timer", "dl_task_timer"), {RELEASE: "6.12.0"}, "timer", "fair server",
     None, []),
    (SENT, {RELEASE: "6.1.0-arm64"}, "ipi", "stop the sender",
     "perf record -ag -e ipi:ipi_raise sleep 10", HINT),
    (SENT, {RELEASE: "5.14.0-el9", "sys/kernel/tracing/events/ipi/ipi_send_cpu/id": "1"}, "ipi",
     "stop the sender", "perf record -ag -e ipi:ipi_send_cpu,ipi:ipi_send_cpumask sleep 10", HINT),
    (cause("ipi", "call_function", "flush_tlb_func", "kernel thread khugepaged"),
     {HUGE_PAGES: "[madvise] never"}, "tlb-shootdown", "nor through madvise",
     f"sh -c echo never > /{HUGE_PAGES}", setting("transparent-hugepages", "madvise", "never")),
    (cause("irq", "local_timer", "watchdog_timer_fn"),
     {"proc/sys/kernel/watchdog": "0", "proc/sys/kernel/watchdog_cpumask": "2"}, "timer",
     "since been switched off", None, []),
    (TICK, {RELEASE: "6.1.0", "proc/cmdline": "nohz_full=3",
            "boot/loader/entries/a-6.1.0.conf": "options quiet $tuned_params"}, "tick",
     "Boot with nohz_full=2-3", None, boot("nohz_full", "3", "2-3")),
])
def test_remedy(diagnose, planted, files, name, words, command, expected):
    [found] = diagnose([planted], files)
    assert actions(found) == expected
    assert (found["id"], found["cpus"]) == (name, "2")
    assert "900 us of CPU 2" in found["evidence"] and words in found["remedy"]
    assert (" ".join(found["command"]) if "command" in found else None) == command


def test_debians_boot_command_adds_to_the_options(diagnose, tmp_path):
    [found] = diagnose([TICK], {"usr/sbin/grubby": None, "usr/sbin/update-grub": "",
                                "etc/default/grub.d/init-select.cfg": ""})
    script = found["command"][2].replace("/etc/", f"{tmp_path}/etc/").replace("update-grub", (
        f'GRUB_CMDLINE_LINUX=old && . {tmp_path}/etc/default/grub.d/quietcore-nohz_full.cfg && '
        'echo "$GRUB_CMDLINE_LINUX"'))
    assert subprocess.check_output(["sh", "-c", script], text=True) == "old nohz_full=2\n"


@pytest.mark.parametrize("cpus, by_default", [(range(1, 9), True), (range(1, 64), False)])
def test_no_command_isolates_most_of_a_machine_or_cpus_that_nobody_picked(diagnose, cpus,
                                                                          by_default):
    found = diagnose([TICK, UNBOUND, cause("softirq", "SCHED")],
                     {f"{CPU_DIR}/online": "0-63", WORK_MASK: "ffffffff,ffffffff"}, cpus,
                     by_default)
    assert len(found) == 3
    assert all("command" not in one and "with -c" in one["remedy"] for one in found)


def test_boot_options_agree_across_findings(diagnose):
    found = diagnose([cause("softirq", "SCHED"), DISK, APP], {}, cpus=(2, 3))
    assert [" ".join(one["command"]) for one in found] == [
        GRUBBY + "isolcpus=domain,managed_irq,2-3"] * 3


@pytest.mark.parametrize("order", [1, -1])
def test_the_longest_run_is_stated_only_if_every_part_knows_its_own(diagnose, order):
    whole = cause("irq", "local_timer", "hrtimer_wakeup")
    part = whole | dict(name="arch_timer", total_ns=901_000, max_ns=500_000)
    assert "the longest 100 us" in diagnose([whole], {})[0]["evidence"]
    [found] = diagnose([whole, part][::order], {})
    assert "18 interrupts" in found["evidence"] and "longest" not in found["evidence"]


def test_a_cpu_that_irqbalance_already_avoids_gets_no_word_about_it(diagnose):
    [found] = diagnose([NIC], task("irqbalance") | {f"{CPU_DIR}/isolated": "2-3"})
    assert found["remedy"] == "Move the IRQ to CPUs 0-1."


def watch(sample, *threads):
    """Makes the result one of `why -p`. Each thread has its CPU, load and wake-ups."""
    sample["pid"] = 100
    sample["threads"] = [dict(
        pid=100, tid=100 + number, host_tid=100 + number, name=f"worker{number}", cpu=cpu,
        run_ns=int(load * sample["duration_ns"]), noise_ns=0, count=0, max_ns=0, wakeups=wakeups,
        wakeup_ns=0, wakeup_max_ns=0, migrations=0, minor_faults=0, major_faults=0, fault_ns=0)
        for number, (cpu, load, wakeups) in enumerate(threads)]


POLLER, TICKER, IDLER, UNSEEN = (1, 1, 0), (1, 0.02, 1000), (1, 0.001, 3), (-1, 0, 0)


@pytest.mark.parametrize("other, its_files, online, target", [
    (POLLER, thread(101, "poller", "1"), "0-3", "0,3"),
    (TICKER, thread(101, "ticker", "1"), "0-3", "0,3"),
    (IDLER, thread(101, "idler", "1"), "0-3", "0,3"),
    (TICKER, thread(101, "roamer", "0-3"), "0-3", "0-1,3"),
    (TICKER, {}, "0-3", "0,3"),
    (POLLER, thread(101, "poller", "1"), "1-2", None),
    (UNSEEN, thread(101, "dormant", "1", sleeps=3), "1-2", "1"),
    (UNSEEN, thread(101, "lively", "1", sleeps=9000), "1-2", None),
    (TICKER, thread(101, "ticker", "1"), "1-2", None),
    (IDLER, thread(101, "urgent", "1", priority=80, policy=1), "1-2", None),
    (TICKER, thread(101, "roamer", "1-2"), "1-2", "1")])
def test_no_remedy_moves_noise_to_a_watched_thread(diagnose, sample, other, its_files, online,
                                                   target):
    watch(sample, (2, 1, 0), other)
    files = task("app") | thread(100, "main", "2") | its_files | {f"{CPU_DIR}/online": online}
    app, irq, work = diagnose([APP, NIC, UNBOUND | dict(pid=78, tid=78, host_tid=78)], files)
    if target:
        mask = sum(1 << cpu for cpu in members(target))
        assert app["command"][2] == target and irq["command"][2].split()[1] == target
        assert work["command"][2].split()[1] == f"{mask:x}"
    else:
        assert not [found for found in (app, irq, work) if "command" in found]
        assert "the workload needs CPU 1" in irq["remedy"]


@pytest.mark.parametrize("other, affinity, busy, target", [
    (IDLER, "1", 0, "1"), (TICKER, "1", 0, None), (POLLER, "1-2", 0.9, None)])
def test_without_other_cpus_the_cpu_of_an_idle_thread_is_offered(diagnose, sample, other, affinity,
                                                                 busy, target):
    watch(sample, (2, 1, 0), other)
    calm = sample["cpus"][0] | dict(cpu=1, engine="passive", causes=[], noise_ns=0,
                                    busy_ns=int(busy * sample["cpus"][0]["runtime_ns"]))
    files = thread(100, "main", "2") | thread(101, "other", affinity) | {f"{CPU_DIR}/online": "1-2"}
    [found] = diagnose([NIC], files, by_default=True, beside=[calm])
    assert found.get("command") == (target and ["sh", "-c", f"echo 1 > /{IRQ_FILE}"])


def test_noise_on_all_cpus_is_sent_to_those_that_the_workload_does_not_need(diagnose, sample):
    watch(sample, (2, 1, 0), TICKER)
    files = thread(100, "poller", "2") | thread(101, "roamer", "1-2") | {f"{CPU_DIR}/online": "1-2"}
    [found] = diagnose([NIC], files, cpus=(1, 2), by_default=True)
    assert found["command"][2] == f"echo 1 > /{IRQ_FILE}"
    assert "command" not in diagnose([NIC], files | {IRQ_FILE: "1"}, cpus=(1, 2),
                                     by_default=True)[0]


def test_the_sibling_that_a_watched_thread_needs_is_not_taken_offline(diagnose, sample):
    sample["cpus"][0]["surroundings"] = dict(sibling_busy=1)
    files = {f"{CPU_DIR}/cpu2/topology/thread_siblings_list": "2-3"}
    [found] = diagnose([], files | {f"{CPU_DIR}/cpu3/online": "1"})
    assert "cpu3/online" in found["command"][2] and "lose their pinning" in found["remedy"]
    assert actions(found) == [("cpu-online", "3", "1", "0")]
    watch(sample, (3, 1, 0))
    assert "command" not in diagnose([], files | thread(100, "poller", "3"))[0]


def woken_by_timer(name, **more):
    return cause("thread", name, total_ns=10, max_ns=10, details=[
        dict(relation="woken_by", name="local_timer", count=9, total_ns=10)], **more)


@pytest.mark.parametrize("sleepers, wakeups, words, has_command", [
    ([woken_by_timer("ticker", own=True)], 0, "nothing needs to be moved", False),
    ([], 9, "nothing needs to be moved", False),
    ([woken_by_timer("quietcore", self=True)], 0, "timers of quietcore itself", False),
    ([woken_by_timer("cron")], 9, 'mostly "cron"', False),
    ([], 1, "unless it is part of your workload", True)])
def test_the_workloads_own_timer_is_no_reason_to_move_it(diagnose, sample, sleepers, wakeups, words,
                                                         has_command):
    watch(sample, (2, 0.1, wakeups))
    [found] = diagnose([cause("irq", "local_timer", "hrtimer_wakeup"), *sleepers], {})
    assert words in found["remedy"] and actions(found) == (HINT if has_command else [])


def test_a_limit_on_idle_states_is_advised_once(diagnose):
    slow, limit = cause("unexplained", "unexplained"), "power/pm_qos_resume_latency_us"
    for value, has_command in ("0", True), ("200", True), ("10", False), ("n/a", False):
        [found] = diagnose([slow], {f"{CPU_DIR}/cpu2/{limit}": value}, engine="passive",
                           busy_ns=0)
        assert (found["id"], "command" in found) == ("slow-wakeup", has_command)
        assert actions(found) == [("idle-latency", "2", value, "10")] * has_command


SERVER = "sys/kernel/debug/sched/fair_server/cpu2"
SERVING = {f"{SERVER}/runtime": "50000000", f"{SERVER}/period": "1000000000"}


@pytest.mark.parametrize("priority, files, by_default, words, command", [
    ("f:80", SERVING, False, "starves every ordinary thread", f"echo 0 > /{SERVER}/runtime"),
    ("f:80", SERVING, True, "pick with -c", None),
    ("f:80", SERVING | {f"{SERVER}/runtime": "0"}, False, "since been switched off", None),
    ("f:80", {RELEASE: "6.12.0"}, False, "cannot be read", None),
    ("f:80", {RELEASE: "6.1.0"}, False, None, None),
    ("f:80", SERVING | thread(77, "app", "2", policy=6), False, None, None),
    ("o:0", SERVING, False, None, None)])
def test_a_thread_that_got_ahead_through_the_fair_server(diagnose, sample, priority, files,
                                                         by_default, words, command):
    sample["priority"] = priority
    gap = dict(at_ns=0, duration_ns=50_010_000, chain=[
        dict(kind="unexplained", name="unexplained", duration_ns=1000),
        dict(kind="irq", name="local_timer", function="dl_task_timer", duration_ns=9000),
        dict(kind="thread", name="app", pid=77, tid=77, host_tid=77, duration_ns=50_000_000)])
    found = diagnose([], files, by_default=by_default, worst=[gap] * 2)
    assert [one["id"] for one in found] == ["fair-server"] * bool(words)
    for one in found:
        assert '"app"' in one["evidence"] and one["total_ns"] == 100_020_000
        assert words in one["remedy"] and one.get("command", [None])[-1] == command
        assert actions(one) == [("fair-server", "2", "50000000", "0")] * bool(command)


def turn(duration_ns):
    """A gap on a nohz_full CPU, where the server's timer runs elsewhere."""
    return dict(at_ns=0, duration_ns=duration_ns + 9000, chain=[
        dict(kind="ipi", name="reschedule", duration_ns=9000),
        dict(kind="thread", name="app", pid=77, tid=77, host_tid=77, duration_ns=duration_ns)])


@pytest.mark.parametrize("files, duration_ns, is_found", [
    (task("app"), 50_000_000, True), (task("app"), 2_000_000, False), ({}, 50_000_000, False),
    (task("app") | {f"{SERVER}/runtime": "2000000"}, 2_000_000, True),
    (task("app") | {f"{SERVER}/runtime": "0"}, 50_000_000, False),
    (thread(77, "app", "2", priority=90, policy=1), 50_000_000, False)])
def test_the_fair_server_is_found_without_its_timer(diagnose, sample, files, duration_ns, is_found):
    sample["priority"] = "f:80"
    found = diagnose([], SERVING | files, worst=[turn(duration_ns)])
    assert [one["id"] for one in found] == ["fair-server"] * is_found


@pytest.mark.parametrize("waits_ns, is_found", [((50_009_000, 0), True), ((9, 50_009_000), False)])
def test_the_watched_thread_that_waited_must_be_real_time(diagnose, sample, waits_ns, is_found):
    watch(sample, (2, 1, 0), (2, 0.1, 0))
    for watched, wait_ns in zip(sample["threads"], waits_ns):
        watched["max_ns"] = wait_ns
    files = task("app") | thread(100, "rt", "2", priority=50, policy=1) | thread(101, "aid", "2")
    found = diagnose([], SERVING | files, worst=[turn(50_000_000)], engine="passive", busy_ns=0)
    assert [one["id"] for one in found] == ["fair-server"] * is_found


@pytest.mark.parametrize("isolated", ["", "2-3"])
def test_cpus_that_only_lack_the_tick_keep_balancing_and_server_unless_picked(diagnose, sample,
                                                                              isolated):
    sample["priority"] = "f:80"
    files = SERVING | task("app") | {f"{CPU_DIR}/nohz_full": "2-3", f"{CPU_DIR}/isolated": isolated}
    found = diagnose([cause("softirq", "SCHED")], files, by_default=True,
                     worst=[turn(50_000_000)])
    assert {one["id"]: "command" in one for one in found} == {"fair-server": bool(isolated),
                                                              "softirq": False}


def test_the_watchdogs_command_spares_all_cpus_that_the_audit_does(diagnose, sample):
    calm = sample["cpus"][0] | dict(cpu=1, causes=[], noise_ns=0)
    [found] = diagnose([cause("irq", "local_timer", "watchdog_timer_fn")],
                       {"proc/sys/kernel/watchdog_cpumask": "0-3"}, beside=[calm])
    assert found["command"][2] == "kernel.watchdog_cpumask=0,3" and "CPUs 1-2" in found["remedy"]


def test_no_finding_sends_the_noise_and_the_workload_to_the_same_cpu(diagnose):
    ended, tick = diagnose([APP, TICK], {}, cpus=(0,))
    assert "taskset -c 1-3" in ended["remedy"] and "CPU 0" not in ended["remedy"]
    assert "no boot option" in tick["remedy"] and "another CPU" not in tick["remedy"]


def test_tiny_causes_and_unknown_time_get_no_finding(diagnose):
    tiny = NIC | dict(total_ns=1000, max_ns=1000)
    assert diagnose([cause("unknown", "unknown"), tiny], {}) == []


@pytest.mark.parametrize("seen, ids", [
    (dict(frequency_hz=1.2e9, nominal_hz=3e9, ipc=0.3, misses_per_kilo_instruction=20),
     ["low-frequency", "memory-stalls", "thread-on-core"]),
    (dict(frequency_hz=2.9e9, nominal_hz=3e9, ipc=0.3, sibling_busy=0.1, package_watts=100,
          package_limit_watts=200, thermal_throttles=0), ["thread-on-core"])])
def test_what_may_slow_a_core_is_ranked_with_what_took_it(diagnose, sample, seen, ids):
    sample["cpus"][0]["surroundings"] = seen
    assert [found["id"] for found in diagnose([cause("thread", "backup")], task("backup"))] == ids


def test_a_pool_is_moved_as_a_whole_process(diagnose):
    [found] = diagnose([APP | dict(threads=300, tid=0, host_tid=0)], task("app", "1-2"))
    assert found["command"] == ["taskset", "-apc", "1", "77"]
    assert actions(found) == [("process-affinity", "77", "1-2", "1")]


def test_threads_and_irqs_with_one_name_get_a_finding_each(diagnose):
    twin = APP | dict(pid=78, tid=78, host_tid=78)
    found = diagnose([APP, twin, NIC, NIC | dict(irq=41)],
                     task("app") | task("app", tid=78) | {"proc/irq/41/smp_affinity_list": "2"})
    assert sorted(actions(one)[0][:3] for one in found) == [
        ("irq-affinity", "40", "0-3"), ("irq-affinity", "41", "2"),
        ("thread-affinity", "77", "0-3"), ("thread-affinity", "78", "0-3")]


def test_a_reschedule_ipi_is_a_wake_up_and_has_its_own_finding(diagnose):
    reschedule, other = diagnose([cause("ipi", "reschedule", total_ns=901_000),
                                  cause("ipi", "call_function")], {})
    assert reschedule["id"] == other["id"] == "ipi"
    assert "a thread was woken" in reschedule["remedy"] and "is not known" in other["remedy"]


def test_a_cause_of_a_kind_from_a_later_release_is_passed_over(diagnose):
    foreign = woken_by_timer("later") | dict(kind="io_wait", total_ns=900_000)
    [found] = diagnose([foreign, cause("irq", "local_timer", "hrtimer_wakeup")], {})
    assert found["id"] == "timer" and "later" not in found["remedy"]


def test_a_knob_from_a_later_release_is_kept(tmp_path, sample):
    kept = [dict(knob="a-knob-" * 10, target="7", new="1", reboot=True),
            dict(knob="boot-option", target="nohz_full", old="", new="2", reboot=True)]
    sample["audit"] = [dict(id="later", cpus="1", total_ns=1, basis="inferred", evidence="Seen.",
                            remedy="Do it.", actions=kept)]
    write(tmp_path, MACHINE)
    done = run(tmp_path, program=BUILD / "tests/rediagnose", input=json.dumps(sample))
    assert json.loads(done.stdout)["audit"] == sample["audit"]


def test_failed_checks_are_ranked_by_the_noise_that_each_setting_allowed(diagnose):
    def lasting(one, total_ns):
        return one | dict(total_ns=total_ns, details=[
            detail | dict(total_ns=total_ns) for detail in one["details"]])

    found = diagnose([lasting(TICK, 100_000), lasting(cause("irq", "arch_timer"), 200_000),
                      lasting(UNBOUND, 700_000), lasting(VMSTAT, 1), lasting(NIC, 600_000),
                      lasting(cause("softirq", "RCU"), 500_000),
                      lasting(cause("nmi", "nmi"), 400_000)],
                     {"proc/sys/kernel/nmi_watchdog": "1"}, audit=True)
    assert [(one["id"], one["total_ns"]) for one in found] == [
        ("workqueue-mask", 700_000), ("irq-affinity", 600_000), ("rcu-nocbs", 500_000),
        ("nmi-watchdog", 400_000), ("nohz-full", 300_000), ("isolcpus", 0), ("skew-tick", 0)]
