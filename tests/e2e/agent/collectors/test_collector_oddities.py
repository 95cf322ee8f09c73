"""Counters that wrap, reset or jump, devices that are replaced, and names that are shared."""

import contextlib
import os
import subprocess

import pytest

from agents import configure, once, parse, running, values
from collecting import CPUS, port, replace, sample, script, stat, table
from harness import QUIETCORE, needs_root, started, wait_for
from trees import machine, write

pytestmark = pytest.mark.shared
WRAP = 2**32


def through(folder, name, options, first, *later, interval="40ms"):
    """All samples of a run in which the collector has read each of these states of its files."""
    def wait_for_samples(count):
        wanted = len(agent.samples()) + count
        wait_for(lambda: len(agent.samples()) >= wanted, "more samples")
    root = write(machine(folder / "root"), first)
    with running(configure(folder, {name: options}, interval=interval, duration=interval),
                 "--root", root) as agent:
        wait_for_samples(1)
        for files in later:
            replace(root, files)
            wait_for_samples(3)
    return agent.samples()


def moves(samples, name, **tags):
    """A series' values other than 0."""
    return [value for lines in samples if (value := table(lines, **tags).get(name))]


def gaps(samples, name, **tags):
    return sum(name not in table(lines, **tags) for lines in samples)


def cpu_row(**ticks):
    return [10_000 + ticks.get(state, 0) for state in
            "user nice system idle iowait irq softirq steal guest guest_nice".split()]


def busy_interval(folder, **ticks):
    """The values of CPU 0 and of the node, in units of CPU 0's user time of two ticks."""
    samples = through(folder, "cpustat", {}, stat(cpu_row(), cpu_row()),
                      stat(cpu_row(user=2, **ticks), cpu_row(irq=4)))
    [lines] = [lines for lines in samples if table(lines, type="node")["cpu_user"]]
    first, node = table(lines, **{"type-id": "0"}), table(lines, type="node")
    return [{name: round(2 * value / first["cpu_user"], 6) for name, value in found.items()}
            for found in (first, node)]


@pytest.mark.parametrize("steal", [-9000, 10**9])
def test_cpustat_leaves_out_steal_that_runs_back_or_jumps(tmp_path, steal):
    first, node = busy_interval(tmp_path, system=1, steal=steal)
    assert (first["cpu_used"], node["cpu_used"]) == (3, 7)
    assert "cpu_steal" not in first and "cpu_steal" not in node


def test_cpustat_keeps_steal_that_is_possible(tmp_path):
    first, node = busy_interval(tmp_path, steal=2)
    assert (first["cpu_steal"], first["cpu_used"], node["cpu_steal"]) == (2, 4, 2)


@pytest.mark.parametrize("state, ticks", [("system", 10**6), ("irq", -1)])
def test_cpustat_keeps_one_cpus_fault_out_of_the_nodes_sum(tmp_path, state, ticks):
    for found in busy_interval(tmp_path, **{state: ticks}):
        assert not {f"cpu_{state}", "cpu_used"} & set(found) and found["cpu_idle"] == 0


@pytest.mark.parametrize("idle, iowait, right", [(9, -6, (3, 0)), (-6, 9, (0, 3))])
def test_cpustat_counts_sleep_once_when_the_kernel_rebooks_it(tmp_path, idle, iowait, right):
    for found in busy_interval(tmp_path, idle=idle, iowait=iowait):
        assert (found["cpu_idle"], found["cpu_iowait"]) == right


def test_cpustat_sees_a_rebooked_sleep_that_the_nodes_sum_masks(tmp_path):
    samples = through(tmp_path, "cpustat", {}, stat(cpu_row(), cpu_row()),
                      stat(cpu_row(user=2, idle=9, iowait=-6), cpu_row(iowait=7)))
    [node] = [node for lines in samples if (node := table(lines, type="node"))["cpu_user"]]
    assert [2 * node[name] / node["cpu_user"] for name in ("cpu_idle", "cpu_iowait")] == [
        pytest.approx(3), pytest.approx(7)]


def test_cpustat_calls_no_cpu_unused_whose_time_is_not_booked(tmp_path):
    root = write(machine(tmp_path / "root"), stat(cpu_row(), cpu_row()))
    lines, _ = once(configure(tmp_path, {"cpustat": {}}, interval="3500ms"), "--root", root)
    assert [line.name for line in lines] == ["num_cpus"]


def test_iostat_keeps_a_device_whose_weighted_time_runs_backwards(tmp_path):
    def disk(reads, weighted_ms):
        return {"proc/diskstats": f"8 0 sda {reads} 0 0 0 0 0 0 0 {WRAP - 1} 0 {weighted_ms}\n"}
    samples = through(tmp_path, "iostat", {}, disk(100, 9000), disk(200, 8000))
    assert moves(samples, "io_reads") == [100]
    assert gaps(samples, "io_ioops_weighted_ms") == len(samples)


def test_schedstat_is_not_bounded_by_a_containers_own_proc_stat(tmp_path):
    def run_for(ns):
        return {"proc/schedstat": f"cpu0 0 0 0 0 0 0 {ns} 0 0\n"}
    (tmp_path / "root/proc").mkdir(parents=True)
    # This machine's stands for it. Beside its busy CPU, a run of 0 would not be believed.
    (tmp_path / "root/proc/stat").symlink_to("/proc/stat")
    with started("taskset", "-c", 0, "sha1sum", "/dev/zero"):
        samples = through(tmp_path, "schedstat", {}, run_for(5), run_for(5), interval="200ms")
    assert not moves(samples, "cpu_load_core") and not gaps(samples, "cpu_load_core")


def disks(**devices):
    return {"proc/diskstats": "".join(
        f"253 {minor} {name} {reads} 0 0 0 {writes} 0 0 {ms} {in_flight} {ms} {ms} "
        f"0 0 0 {ms} 0 {ms}\n"
        for name, (minor, reads, writes, ms, in_flight) in devices.items())}


def test_iostat_distinguishes_a_wrap_from_a_new_device(tmp_path):
    samples = through(
        tmp_path, "iostat", {},
        disks(wraps=(0, 5, 100, WRAP - 30, 7), fewer=(1, 9000, 400, 50, 0),
              moved=(2, 1, 400, 50, 0), quicker=(3, 1, 400, 50, 0),
              negative=(4, 1, 1, 1, WRAP - 1)),
        disks(wraps=(0, 5, 190, 20, 2), fewer=(1, 12, 1000, 90, 0),
              moved=(9, 2, 1000, 90, 0), quicker=(3, 2, 1000, 9, 0),
              negative=(4, 1, 1, 1, WRAP - 1)))
    assert moves(samples, "io_writes", device="wraps") == [90]
    for name in "writes_ms ioops_ms ioops_weighted_ms discards_ms flushes_ms".split():
        assert moves(samples, f"io_{name}", device="wraps") == [50]
    for device in "fewer", "moved", "quicker":
        assert not moves(samples, "io_writes", device=device)
        assert gaps(samples, "io_writes", device=device) == 1
        assert gaps(samples, "io_ioops", device=device) == 0
    assert gaps(samples, "io_ioops", device="negative") == len(samples)


def interfaces(**devices):
    return {"proc/net/dev": "".join(f"{name}: {size} {size} 0 {drops} 0 0 0 0 {size} {size} 0 0\n"
                                    for name, (size, drops) in devices.items())}


def test_netstat_sends_a_rate_only_for_real_traffic(tmp_path):
    names = ["drops", "dips", "reset", "jumps"]
    samples = through(
        tmp_path, "netstat", {"include_devices": names, "send_derived_values": True},
        interfaces(drops=(1000, 50), dips=(10**9, 0), reset=(10**9, 0), jumps=(5, 0)),
        interfaces(drops=(2000, 49), dips=(0, 0), reset=(0, 0), jumps=(2**62, 0)),
        interfaces(drops=(2000, 49), dips=(10**9 + 5, 0), reset=(700, 0), jumps=(2**62, 0)))
    assert [(len(moves(samples, "net_bytes_in_bw", **{"stype-id": name})),
             gaps(samples, "net_bytes_in_bw", **{"stype-id": name})) for name in names] == [
        (1, 0), (0, 2), (1, 1), (0, 1)]


def test_netstat_keeps_two_interfaces_with_one_alias_apart(tmp_path):
    lines, _ = sample(tmp_path, "netstat", {"include_devices": ["lan", "ib0"],
                                            "interface_aliases": {"lan": ["eth0", "eno1"]}},
                      interfaces(eth0=(1, 0), eno1=(2, 0), ib0=(3, 0)))
    assert values(lines, "net_bytes_in", "device") == {"eth0": 1, "eno1": 2, None: 3}


def test_nfs_counts_wrap_and_newer_calls_enter_the_total(tmp_path):
    def calls(read, read_plus, future):
        counts = {1: read, 68: read_plus, 99: future}
        row = " ".join(str(counts.get(i, 0)) for i in range(100))
        return {"proc/net/rpc/nfs": f"proc4 100 {row}"}
    samples = through(tmp_path, "nfs4stat", {}, calls(WRAP - 3, 1000, 1), calls(4, 6000, 21),
                      calls(900, 2, 30))
    assert moves(samples, "nfs4_read") == [7] and moves(samples, "nfs4_total") == [5027]


def nfs_mounts(*mounts):
    return {"proc/self/mountstats": "".join(
        f"device {export} mounted on {path} with fstype nfs4 statvers=1.1\n\tage:\t{age}\n"
        f"\tbytes:\t{read} 0 0 0 0 0 0 0\n" for export, path, age, read in mounts)}


def test_nfsiostat_follows_the_mount_on_top_and_has_no_change_between_two(tmp_path):
    lower = ("s:/a", "/a", 900, 10)
    samples = through(tmp_path, "nfsiostat", {"send_diff_values": True},
                      nfs_mounts(lower, ("s:/b", "/b", 900, 10), ("s:/c", "/c", 900, 10)),
                      nfs_mounts(lower, ("s:/a", "/a", 900, 500), ("s:/b", "/b", 1, 600),
                                 ("t:/c", "/c", 900, 700)))
    assert [(line.tags["stype-id"], line.value) for line in samples[-1]
            if line.name == "nfsio_nread"] == [("/a", 500), ("/b", 600), ("/c", 700)]
    assert {line.value for lines in samples for line in lines if "_diff" in line.name} == {0}


def test_nfsiostat_sends_each_set_of_an_exports_counters_once(tmp_path):
    mounts = {"/first": (51, 100), "/bound": (51, 101), "/own": (52, 100)}
    lines, _ = sample(tmp_path, "nfsiostat", {"use_server_as_stype": True}, nfs_mounts(
        *(("s:/a", path, 9, read) for path, (_, read) in mounts.items())) | {
        "proc/self/mountinfo": "".join(f"{i + 2} 1 0:{minor} / {path} rw shared:1 - nfs4 s:/a rw\n"
                                       for i, (path, (minor, _)) in enumerate(mounts.items()))})
    assert [(line.tags["stype-id"], line.tags.get("mount")) for line in lines
            if line.name == "nfsio_nread"] == [("s:/a", None), ("s:/a", "/own")]


def measured_devices(lines):
    return [line.tags["device"] for line in lines if line.name == "disk_total"]


def test_diskstat_goes_by_the_order_of_a_table_without_ids(tmp_path):
    lines, _ = sample(tmp_path, "diskstat", {}, {
        "a/b/file": "", "ab/file": "", "c/file": "", "proc/self/mounts":
        "/dev/near /ab xfs\n/dev/below /a/b xfs\n/dev/twice /a xfs\n/dev/top /a xfs\n"
        "/dev/twice /c xfs\n/dev/root / xfs"})
    assert measured_devices(lines) == ["/dev/near", "/dev/top", "/dev/twice", "/dev/root"]


@needs_root
def test_diskstat_leaves_out_what_is_covered_among_real_mounts(tmp_path):
    steps = """
        add() { mkdir -p "$2" && mount -t tmpfs "/dev/test-$1" "$2"; }
        add moved early; add lower a; add inside-lower a/x; add upper a; add inside-upper a/x
        add below b/c; add deep b/c/d; add above b; add beside bb; add 'with blank' 'e f'
        add under-moved m; mount --move early m
        exec "$@" """
    text = subprocess.check_output(
        ["unshare", "-m", "sh", "-ec", steps, "sh", QUIETCORE, "agent", "--once", "--config",
         configure(tmp_path, {"diskstat": {}})], cwd=tmp_path, text=True)
    assert {device.removeprefix("/dev/test-") for device in measured_devices(parse(text))
            if device.startswith("/dev/test-")} == {
        "moved", "upper", "inside-upper", "above", "beside", r"with\ blank"}


def hwmon(number, chip, folder="", **files):
    return {f"sys/class/hwmon/hwmon{number}/{folder}{name}": text
            for name, text in (files | {"name": chip}).items()}


def temperatures(lines):
    return sorted((line.value, line.name, line.tags.get("chip"), line.tags.get("sensor"))
                  for line in lines)


def test_tempstat_adds_tags_only_where_series_would_collide(tmp_path):
    root = write(machine(tmp_path / "root"),
                 hwmon(0, "coretemp", temp1_label="Package id 0", temp1_input=1000,
                       temp2_label="Core 0", temp2_input=2000)
                 | hwmon(1, "coretemp", temp2_label="Core 0", temp2_input=3000)
                 | hwmon(2, "acpitz", temp1_input=4000, temp2_input=5000)
                 | hwmon(3, "nic", temp1_input=6000) | hwmon(4, "nic", temp1_input=7000)
                 | hwmon(5, "nvme", temp1_input=8000) | hwmon(6, "nvme", temp1_input=9000)
                 | hwmon(7, "nvme", temp1_input=10000))
    for number, device in enumerate(["coretemp.0", "coretemp.1", "zone", "card", "card"]):
        (root / f"sys/class/hwmon/hwmon{number}/device").symlink_to(f"../../{device}")
    overrides = {"hwmon5": {"type": "socket", "type-id": "0"}, "hwmon6": {"type": "node"}}
    lines, _ = once(configure(tmp_path, {"tempstat": {"tag_override": overrides}}), "--root", root)
    assert temperatures(lines) == [
        (1, "temp_package_id_0", None, None), (2, "temp_core_0", "coretemp.0", None),
        (3, "temp_core_0", "coretemp.1", None), (4, "temp_acpitz", None, "temp1"),
        (5, "temp_acpitz", None, "temp2"), (6, "temp_nic", "hwmon3", None),
        (7, "temp_nic", "hwmon4", None), (8, "temp_nvme", None, None),
        (9, "temp_nvme", "hwmon6", None), (10, "temp_nvme", "hwmon7", None)]


def test_tempstat_reads_older_drivers_and_no_broken_sensor(tmp_path):
    lines, _ = sample(
        tmp_path, "tempstat", {"report_max_temperature": True},
        hwmon(0, "board", "device/", temp1_input=47000)
        | hwmon(1, "both", temp1_input=48000) | hwmon(1, "both", "device/", temp1_input=48000)
        | hwmon(2, "coretemp", temp1_label="Physical id 0", temp1_input=49000,
                temp2_label="Core 1", temp2_input=50000)
        | hwmon(3, "open", temp1_input=127000, temp1_fault=1)
        | hwmon(4, "nvme", temp1_input=-273150, temp1_max=65261850), quiet_cpus="5")
    assert [row[:2] for row in temperatures(lines)] == [
        (47, "temp_board"), (48, "temp_both"), (49, "coretemp_physical_id_0"),
        (49, "temp_physical_id_0"), (50, "temp_core_1")]


def test_schedstat_spreads_a_run_that_is_booked_at_its_end(tmp_path):
    def schedstat(*cpus):
        return {"proc/schedstat": "".join(f"cpu{cpu} 0 0 0 0 0 0 {run_ns} {wait_ns} 9\n"
                                          for cpu, (run_ns, wait_ns) in enumerate(cpus))}

    def new_pipe():
        os.mkfifo(root / "pipe")
        os.replace(root / "pipe", root / "proc/stat")

    def open_pipe():
        with contextlib.suppress(OSError):
            return open(os.open(root / "proc/stat", os.O_WRONLY | os.O_NONBLOCK), "w")

    # CPU 0 runs a loop, and so does CPU 1 with a thread waiting behind it. CPU 2 is idle.
    hour, unbooked = 3600 * 10**9, schedstat((0, 0), (0, 0), (0, 0))
    booked = schedstat((hour, 0), (hour, hour), (0, 0))
    root = write(machine(tmp_path / "root"), unbooked)
    new_pipe()
    with running(configure(tmp_path, {"schedstat": {}}, interval="300ms"), "--root", root) as agent:
        # The pipe holds the agent between its two files, so that both change in one step.
        for step, next_schedstat in enumerate([unbooked, booked, booked]):
            busy, idle = cpu_row(user=10**5 * step), cpu_row(idle=10**5 * step)
            with wait_for(open_pipe, "the agent to read /proc/stat") as pipe:
                replace(root, next_schedstat)
                if step < 2:
                    new_pipe()
                else:
                    replace(root, stat(busy, busy, idle))
                pipe.write(stat(busy, busy, idle)["proc/stat"])
        wait_for(lambda: len(agent.samples()) >= 2, "two samples")
    assert [values(lines, "cpu_load_core") for lines in agent.samples()[:2]] == [
        {"0": 1, "1": 1, "2": 0}, {"0": 1, "2": 0}]


def test_ibstat_sends_no_counter_that_is_full(tmp_path):
    lines, log = sample(tmp_path, "ibstat",
                        {"send_derived_values": True, "send_total_values": True},
                        port("old0", "0x5", 9) | {
                            "sys/class/infiniband/old0/ports/1/counters/port_rcv_data": WRAP - 1})
    assert not {"ib_recv", "ib_recv_bw", "ib_total", "ib_total_bw"} & set(table(lines))
    assert table(lines)["ib_xmit"] == 36 and "32 bits is full" in log


def test_lustrestat_sees_a_reset_after_which_the_counts_are_higher(tmp_path):
    def stats(elapsed, opens):
        return {"stats": f"llite.fs.stats=\nelapsed_time {elapsed}.5 secs.nsecs\n"
                         f"open {opens} samples [regs]"}
    options = {"lctl_command": script(tmp_path / "lctl", f"cat {tmp_path}/root/stats"),
               "send_abs_values": True, "send_diff_values": True}
    samples = through(tmp_path, "lustrestat", options, stats(900, 5), stats(1, 70), stats(2, 73))
    assert moves(samples, "lustre_open_diff") == [3]


def test_a_clock_of_zero_and_an_impossible_load_are_left_out(tmp_path):
    lines, _ = sample(tmp_path, "cpufreq", {}, {
        f"{CPUS}/cpu{cpu}/cpufreq/scaling_cur_freq": 800_000 * cpu for cpu in range(2)})
    assert values(lines, "cpufreq") == {"1": 800_000}
    lines, log = sample(tmp_path, "loadavg", {}, {"proc/loadavg": "4294967295.00 2.00 1.00 3/45 6"})
    assert table(lines) == dict(load_five=2, load_fifteen=1, proc_run=3, proc_total=45)
    assert "impossible load_one" in log
