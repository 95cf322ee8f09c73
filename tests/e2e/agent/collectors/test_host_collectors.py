"""The host's collectors: on trees that change between two readings, and against this machine."""

import ctypes
import itertools
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from agents import check, configure, counts, once, running, values
from collecting import CPUS, NODES, port, replace, sample, script, stat, table
from harness import is_gone, needs_root, wait_for
from trees import machine, write

pytestmark = pytest.mark.shared


def across(folder, name, options, before, after, root=None):
    """The lines of the interval in which one file changed, and what makes a rate of a change."""
    def has_changed(lines):
        return [line[:3] for line in lines] != [line[:3] for line in quiet]

    def per_second(amount):
        return pytest.approx(amount * 1e9 / (lines[0].time_ns - earlier[0].time_ns), rel=0.6)
    root = write(root or machine(folder / "root"), before)
    with running(configure(folder, {name: options}, interval="250ms"), "--root", root) as agent:
        quiet = wait_for(agent.samples, "the first sample")[0]
        replace(root, after)
        wait_for(lambda: any(map(has_changed, agent.samples())), "the change")
    earlier, lines = next(pair for pair in itertools.pairwise(agent.samples())
                          if has_changed(pair[1]))
    return lines, per_second


def typed(found):
    return {name: (type(value), value) for name, value in found.items()}


def test_cpustat_counts_guests_once_and_sums_the_node(tmp_path):
    lines, per_second = across(tmp_path, "cpustat", {"exclude_metrics": ["cpu_steal"]},
                               stat([9] * 10, [9] * 10),
                               stat([19, 9, 14, 17, 9, 9, 9, 11, 13, 9],
                                    [9, 9, 9, 34, 8, 8, 9, 9, 9, 9]))
    first, second, node = (table(lines, **tags) for tags in (
        {"type-id": "0"}, {"type-id": "1"}, {"type": "node"}))
    assert first["cpu_user"] == per_second(10) and "cpu_steal" not in first
    assert (first["cpu_used"], first["cpu_guest"]) == pytest.approx(
        (1.5 * first["cpu_user"], 0.4 * first["cpu_user"]))
    assert node["cpu_idle"] == pytest.approx(first["cpu_idle"] + second["cpu_idle"])
    assert second["cpu_iowait"] == 0
    assert not {"cpu_irq", "cpu_used"} & set(second) and typed(node)["num_cpus"] == (int, 2)
    assert {line.tags.get("unit") for line in lines if line.name != "num_cpus"} == {"Percent"}


def test_cpustat_has_no_sum_across_hotplug_and_no_used_without_idle(tmp_path):
    lines, _ = across(tmp_path, "cpustat", {"exclude_metrics": "cpu_idle"}, stat([9] * 10, None),
                      stat([9] * 10, [9000] * 10))
    assert table(lines, type="node") == {"num_cpus": 2} and not table(lines, **{"type-id": "1"})
    assert len(table(lines, type="hwthread")) == 9


def test_memstat_sends_only_what_is_there(tmp_path):
    settings = {"numa_stats": True, "exclude_metrics": ["mem_free", "Slab"]}
    lines, _ = sample(tmp_path, "memstat", settings, {
        "proc/meminfo": "MemTotal: 1000 kB\nMemFree: 100 kB\nBuffers: 20 kB\nCached: 300 kB\n"
                        "SwapCached: 7 kB\nShmem: 50 kB\nSlab: 1 kB\nActive(anon): 9 kB\n"
                        "HugePages_Total: 4",
        f"{NODES}/node1/meminfo": "Node 1 MemTotal: 500 kB\nNode 1 MemFree: 50 kB\n"
                                  "Node 1 FilePages: 60 kB"})
    assert typed(table(lines, type="node", unit="kB")) == typed(dict(
        mem_total=1000.0, mem_buffers=20.0, mem_cached=300.0, mem_shared=50.0, mem_used=580.0))
    assert [line.value for line in lines if "unit" not in line.tags] == [4]
    assert table(lines, **{"type": "memoryDomain", "type-id": "1"}) == dict(mem_total=500,
                                                                            mem_used=390)


def test_loadavg(tmp_path):
    lines, _ = sample(tmp_path, "loadavg", {"exclude_metrics": ["load_five"]},
                      {"proc/loadavg": "0.52 1.00 2.25 3/456 789"})
    assert typed(table(lines, type="node")) == typed(
        dict(load_one=0.52, load_fifteen=2.25, proc_run=3, proc_total=456))


def test_netstat_has_aliases_and_no_rate_across_a_reset(tmp_path):
    def devices(**counts):
        return {"proc/net/dev": "Inter-|\n face |\n" + "\n".join(
            f"{name:>6}:{count} 2 0 0 0 0 0 0 3 4 0 0 0 0 0 0" for name, count in counts.items())}
    options = {"include_devices": ["eno1", "ib0"], "send_derived_values": True,
               "interface_aliases": {"eno1": ["eth0"]}}
    lines, per_second = across(tmp_path, "netstat", options, devices(eth0=1000, ib0=1000, lo=1),
                               devices(eth0=6000, ib0=5, lo=2))
    assert table(lines, stype="network", unit="bytes/sec") == {
        "net_bytes_in_bw": per_second(5000), "net_bytes_out_bw": 0}
    assert typed(table(lines, **{"stype-id": "ib0"})) == typed(dict(
        net_bytes_in=5, net_pkts_in=2, net_bytes_out=3, net_pkts_out=4))
    assert {line.tags["stype-id"] for line in lines} == {"eno1", "ib0"}


def test_diskstat_agrees_with_statvfs_and_has_each_device_once(tmp_path):
    lines, log = sample(tmp_path, "diskstat", {"exclude_mounts": ["skip"]}, {
        "a b/file": "", "boot/file": "", "x/skip/file": "", "proc/self/mounts":
        "/dev/sda /a\\040b ext4\n/dev/sda /x ext4\n/dev/sdb /boot vfat\n/dev/loop0 /x squashfs\n"
        "/dev/sdc /x/skip xfs\ntmpfs /x tmpfs\n/dev/sdd /gone xfs"})
    usage = shutil.disk_usage(tmp_path)
    assert [(line.name, line.tags.get("device"), line.tags["unit"]) for line in lines] == [
        ("disk_total", "/dev/sda", "GBytes"), ("disk_free", "/dev/sda", "GBytes"),
        ("part_max_used", None, "percent")]
    assert lines[0].value == usage.total // 10**9 and "/gone" in log
    assert lines[2].value == pytest.approx(100 * usage.used / usage.total, abs=2)


def test_iostat_has_changes_and_one_gauge(tmp_path):
    def disks(step):
        counts = " ".join(str(1000 + step * i) for i in range(17))
        return {"proc/diskstats": f"8 0 sda {counts}\n7 0 loop0 {counts}\n8 16 sdb {counts}\n"
                                  f"8 32 old {' '.join(counts.split()[:11])}"}
    lines, _ = across(tmp_path, "iostat", {"exclude_devices": ["sdb"]}, disks(0), disks(1))
    assert list(table(lines, device="sda").values()) == [*range(8), 1008, *range(9, 17)]
    assert table(lines, device="sda")["io_writes_sectors"] == 6
    assert len(table(lines, device="old")) == 11 and len(lines) == 28


def test_cpufreq_reads_each_core_once_and_spares_quiet_cpus(tmp_path):
    files = {f"{CPUS}/cpu{cpu}/cpufreq/scaling_cur_freq": 2_000_000 + cpu for cpu in range(6)} | {
        f"{CPUS}/cpu{cpu}/topology/thread_siblings": 3 for cpu in (0, 1)}
    lines, log = sample(tmp_path, "cpufreq", {}, files, quiet_cpus="2-3")
    assert values(lines, "cpufreq") == {"0": 2_000_000, "4": 2_000_004, "5": 2_000_005}
    assert (lines[1].tags["package_id"], lines[1].tags["unit"]) == ("8", "Hz") and "quiet" in log
    lines, _ = sample(tmp_path, "cpufreq", {"true_unit": True}, files, quiet_cpus="2-3",
                      quiet_max_age="1m")
    assert len(lines) == 5 and lines[0].tags["unit"] == "kHz"


def test_tempstat_names_tags_and_spares_quiet_cores(tmp_path):
    files = {f"sys/class/hwmon/{path}": text for path, text in {
        "hwmon1/name": "coretemp", "hwmon1/temp1_label": "Package id 0",
        "hwmon1/temp1_input": 41900,
        "hwmon1/temp1_max": 90000, "hwmon1/temp2_label": "Core 1", "hwmon1/temp2_input": 42000,
        "hwmon1/temp3_label": "Core 2", "hwmon1/temp3_input": 43000, "hwmon10/name": "nvme",
        "hwmon10/temp1_label": "Sensor 1", "hwmon10/temp1_input": -5000,
        "hwmon10/temp1_crit": 80000,
        "hwmon2/name": "k10temp", "hwmon2/temp1_input": 50000, "hwmon2/temp1_max": 70000,
        "hwmon3/name": "gone", "hwmon3/temp1_input": 1}.items()}
    lines, _ = sample(tmp_path, "tempstat", {
        "report_max_temperature": True, "report_critical_temperature": True,
        "exclude_metrics": ["temp_gone"],
        "tag_override": {"hwmon1": {"type": "socket", "type-id": 0}}},
        files, quiet_cpus="2,5")
    assert typed(table(lines, type="socket", unit="degC")) == typed(dict(
        temp_package_id_0=41, max_temp_package_id_0=90, temp_core_1=42))
    assert table(lines, type="node") == dict(temp_nvme_sensor_1=-5, crit_temp_nvme_sensor_1=80,
                                             k10temp=50, k10max_temp=70)


def test_numastats(tmp_path):
    path = f"{NODES}/node2/numastat"
    lines, per_second = across(tmp_path, "numastats", {"send_derived_values": True},
                               {path: "numa_hit 100\nother_node 5"},
                               {path: "numa_hit 300\nother_node 5"})
    assert table(lines, **{"type": "memoryDomain", "type-id": "2"}) == dict(
        numastats_numa_hit=300, numastats_numa_hit_rate=per_second(200), numastats_other_node=5,
        numastats_other_node_rate=0)


def test_schedstat(tmp_path):
    def text(run_ns, wait_ns):
        return {
            "proc/schedstat": f"version 15\ncpu3 0 0 0 0 0 0 {run_ns} {wait_ns} 9\ndomain0 03 1 2"}
    lines, per_second = across(tmp_path, "schedstat", {}, text(5, 5),
                               text(250_000_005, 500_000_005))
    assert values(lines, "cpu_load_core") == {"3": per_second(0.75)}


@pytest.mark.parametrize("version, names", [(3, ["getattr", "read", "commit"]),
                                            (4, ["read", "open_noat", "remove"])])
def test_nfs_counts_the_clients_calls_under_nfsstats_names(tmp_path, version, names):
    def calls(count):
        counts = [count * i * (i in (1, 6, 21) or i > 60) for i in range(69)]
        return {"proc/net/rpc/nfs": f"rpc 1 0 0\nproc3 22 {' '.join(map(str, counts[:22]))}\n"
                                    f"proc4 69 {' '.join(map(str, counts))}"}
    lines, _ = across(tmp_path, f"nfs{version}stat",
                      {"exclude_metrics": [names[1]], "nfsstat": "x"}, calls(1), calls(11))
    assert typed(table(lines, type="node")) == typed({
        f"nfs{version}_{names[0]}": 10, f"nfs{version}_{names[2]}": 210,
        f"nfs{version}_total": 280 + (10 * sum(range(61, 69)) if version == 4 else 0)})


def test_nfsiostat(tmp_path):
    def mounts(count):
        return {"proc/self/mountstats": "".join(
            f"device {server} mounted on {path} with fstype {kind} statvers=1.1\n\tage: 1\n"
            f"\tbytes:\t{count} 2 3 4 5 6 7 8\n" for server, path, kind in [
                ("s:/a", "/my\\040home", "nfs4"), ("s:/b", "/skip", "nfs"), ("x", "/y", "cifs")])}
    lines, per_second = across(tmp_path, "nfsiostat",
                               {"send_derived_values": True, "send_diff_values": True,
                                "exclude_metrics": ["dread"],
                                "exclude_filesystem": ["/skip"]}, mounts(1), mounts(101))
    found = table(lines, **{"stype": "filesystem", "stype-id": r"/my\ home"})
    assert len(lines) == len(found) == 21 and found["nfsio_nread_bw"] == per_second(100)
    assert (found["nfsio_nread"], found["nfsio_nread_diff"], found["nfsio_pagewrite"]) == (
        101, 100, 8)
    assert len(table(lines, unit="4K_pages/s")) == 2


@pytest.mark.parametrize("count", [600, 5])
def test_ibstat_has_no_rate_across_a_reset(tmp_path, count):
    lines, per_second = across(tmp_path, "ibstat",
                               {"send_derived_values": True, "send_total_values": True},
                               port("mlx0", "0x5", 100) | port("down", "0x0", 1),
                               {"sys/class/infiniband/mlx0/ports/1/counters/port_rcv_data": count})
    found = table(lines, device="mlx0", port="1", lid="0x5")
    assert (found["ib_recv"], found["ib_total"], found["ib_total_pkts"]) == (4 * count, 4 * count
                                                                             + 400, 200)
    assert len(found) == len(lines) == (12 if count > 100 else 6)
    assert found.get("ib_recv_bw") == (per_second(2000) if count > 100 else None)


def test_lustrestat_matches_whole_words_and_finds_a_new_mount(tmp_path):
    def stats(count, *devices):
        return {"stats": "".join(
            f"llite.{device}.stats=\nsnapshot_time 1.5 secs.nsecs\n"
            f"read_bytes {count} samples [bytes] 1 9 {100 * count}\nopen {count} samples [regs]\n"
            "opencount 999 samples [regs]\n" + "write_bytes 1 samples [bytes] 7 7 7\n" * (count > 1)
            for device in devices)}
    lctl = script(tmp_path / "lctl",
                  f'[ "$*" = "get_param llite.*.stats" ] && cat {tmp_path}/root/stats')
    lines, per_second = across(tmp_path, "lustrestat", dict(
        lctl_command=lctl, send_abs_values=True, send_diff_values=True, send_derived_values=True),
        stats(1, "fs-ff01"), stats(4, "fs-ff01", "new-ff02"))
    found = table(lines, device="fs-ff01")
    assert len(found) == 24 and {name: found[name] for name in found if found[name]} == dict(
        lustre_write_requests=1, lustre_write_requests_diff=1, lustre_write_bytes=7,
        lustre_write_requests_rate=per_second(1), lustre_write_bytes_diff=7,
        lustre_write_bw=per_second(7),
        lustre_read_requests=4, lustre_read_requests_diff=3,
        lustre_read_requests_rate=per_second(3),
        lustre_read_bytes=400, lustre_read_bytes_diff=300, lustre_read_bw=per_second(300),
        lustre_open=4, lustre_open_diff=3)
    assert len(table(lines, device="new-ff02")) == 10


def test_customcmd_keeps_good_lines_and_retries_a_failed_source(tmp_path):
    before = time.time_ns()
    options = {"commands": [f"{tmp_path}/late one  two"], "files": [str(tmp_path / "file")],
               "exclude_metrics": ["no"], "timeout": "1m"}
    (tmp_path / "file").write_text("a value=1 5\nb value=\nno value=1\nc value=3i\n")
    with running(configure(tmp_path, {"customcmd": options})) as agent:
        agent.says("cannot run")
        os.rename(script(tmp_path / "new", 'echo "late value=$#"; exit 3'), tmp_path / "late")
        assert agent.more("late")[0].value == 2 and agent.more("c")[0].time_ns > before
    assert {line.name for line in agent.lines()} == {"a", "c", "late"}
    assert agent.lines("a")[0].time_ns == 5 and agent.log().count(
        "line 2: a field has no value") == 1
    assert "ended with status 3" in agent.log() and "two" not in agent.log()


def test_a_sleeping_command_is_killed_with_its_children_and_holds_up_nothing(tmp_path):
    sleeper = script(tmp_path / "sleeper", f"sleep 9999 & echo $! >>{tmp_path}/pids\n"
                                           "printf 'whole value=1\\ncut value=12'; wait")
    commands = {"commands": [sleeper, "echo quick value=1"]}
    with running(configure(tmp_path, {"customcmd": commands | {"timeout": "1h"},
                                      "loadavg": {}})) as agent:
        wait_for((tmp_path / "pids").exists, "the command")
        assert agent.more("load_one", 4) and "killed" not in agent.log()
    with running(configure(tmp_path, {"customcmd": commands | {"timeout": "1s"}})) as agent:
        assert agent.more("whole") and agent.more("quick") and not agent.lines("cut")
    assert "was killed after 1 s" in agent.log()
    wait_for(lambda: all(map(is_gone, (tmp_path / "pids").read_text().split())), "the children")


def test_a_hung_source_holds_up_no_other_collector(tmp_path):
    root = write(machine(tmp_path / "root"), {"proc/loadavg": "1 1 1 1/1 1", "proc/self/x": ""})
    os.mkfifo(root / "proc/self/mounts")
    with running(configure(tmp_path, {"diskstat": {}, "loadavg": {}}), "--root", root) as agent:
        assert agent.more("load_one", 3)
    assert "diskstat hangs" in agent.log()


def test_this_machine_agrees_with_proc_and_the_standard_tools(tmp_path):
    def tool(*command):
        return subprocess.check_output(command, text=True).split()

    def received():
        return int(Path("/sys/class/net/lo/statistics/rx_bytes").read_text())
    names = ("cpustat memstat loadavg diskstat iostat numastats schedstat self cpufreq "
             "tempstat").split()
    collectors = {name: {} for name in names} | {"netstat": {"include_devices": ["lo"]},
                                                 "self": {"read_rusage": True}}
    before, loads = received(), [os.getloadavg()[2]]
    lines, _ = once(configure(tmp_path, collectors, interval="1s"))
    found = table(lines, type="node")
    assert before <= found["net_bytes_in"] <= received()
    assert found["num_cpus"] == os.cpu_count() and found["mem_total"] == int(tool("free", "-k")[7])
    assert found["cpu_used"] + found["cpu_idle"] == pytest.approx(100 * os.cpu_count(), rel=0.3)
    loads.append(os.getloadavg()[2])
    assert min(loads) - 0.1 < found["load_fifteen"] < max(loads) + 0.1
    assert set(values(lines, "io_reads", "device")) == {
        name for name in os.listdir("/sys/class/block") if not name.startswith("loop")}
    for device, total in values(lines, "disk_total", "device").items():
        assert total == int(tool("df", "-B1", "--output=size",
                                 tool("findmnt", "-no", "target", "-S", device)[0])[1]) // 10**9
    for node, hits in values(lines, "numastats_numa_hit").items():
        assert 0 < hits <= int(Path(f"/{NODES}/node{node}/numastat").read_text().split()[1])
    assert len(values(lines, "cpu_load_core")) == os.cpu_count() * Path("/proc/schedstat").exists()
    assert 0 < found["rusage_user_time"] + found["rusage_system_time"] == found["agent_cpu_time"]
    assert found["agent_memory"] > 500_000 and found["rusage_minor_pgfaults"] > 10


def test_a_collector_that_hangs_is_named_and_counted_while_it_does(tmp_path):
    root = machine(tmp_path / "root")
    (root / "proc/self").mkdir(parents=True)
    os.mkfifo(root / "proc/self/mounts")
    with running(configure(tmp_path, {"diskstat": {}, "self": {}}), "--root", root) as agent:
        agent.says("diskstat: it hangs")
        assert counts(agent, "collector.diskstat")["failures"] >= 30
        agent.kill()


def test_a_reload_with_a_misspelt_collector_keeps_the_running_one(tmp_path):
    with running(configure(tmp_path, {"loadavg": {}, "memstat": {}})) as agent:
        agent.more("load_one")
        for collectors in {"loadvg": {}, "memstat": {}}, {}:
            configure(tmp_path, collectors)
            agent.reload()
            agent.more("load_one")
    assert "would disable a running collector; did you mean loadavg?" in agent.log()


def test_the_agent_counts_each_parts_messages(tmp_path):
    config = configure(tmp_path, {"loadavg": {}, "self": {}}, router={"drop_metrics": ["proc_run"]})
    began = time.monotonic()
    with running(config) as agent:
        agent.more("agent_memory", 4)
    last = agent.lines("agent_memory")[-1].time_ns
    lines = [line for line in agent.lines() if line.time_ns == last]
    own, router, sink = (table(lines, **{"stype-id": part})
                         for part in ("collector.loadavg", "router", "sink.out"))
    ticks = len(agent.lines("load_one"))
    assert own["agent_messages_in"] == own["agent_messages_out"] == 5 * ticks
    assert router["agent_messages_dropped"] == ticks - 1
    assert 0 < own["agent_collect_time"] < time.monotonic() - began
    assert router["agent_messages_out"] == sink["agent_messages_in"] == (
        sink["agent_messages_out"] + sink["agent_messages_queued"])


def test_check_says_what_to_use_instead(tmp_path):
    said = check(tmp_path, collectors={"cpustats": {}, "memstat": {"numastats": 1}},
                 sinks={"a": {"type": "questdb"}, "b": {"type": "stdout"}},
                 receivers={"r": {"type": "redfish"}})
    for words in ("did you mean cpustat?", "did you mean numa_stats?",
                  "use prometheus", "our http receiver", "collector memstat"):
        assert words in said


@needs_root
def test_a_command_that_cannot_be_killed_is_not_run_again_until_it_has_ended(tmp_path):
    """A parent cannot reap a child whose tracer has not done so, which looks the same to it."""
    seize, starts = 0x4206, tmp_path / "starts"
    (tmp_path / "stuck").write_text(f"#!/bin/sh\necho $$ >>{starts}\nexec sleep 1000\n")
    (tmp_path / "stuck").chmod(0o755)
    starts.touch()

    def trace_latest():
        pids = [int(pid) for pid in starts.read_text().split()]
        return pids and ctypes.CDLL(None).ptrace(seize, pids[-1], None, None) == 0 and pids
    config = configure(tmp_path, {"customcmd": {"commands": [f"{tmp_path}/stuck"]}})
    with running(config) as agent:
        pids = wait_for(trace_latest, "a command to trace")
        agent.says(f"is not run again while its process {pids[-1]} is stuck")
        assert len(starts.read_text().split()) == len(pids)
        os.waitpid(pids[-1], 0)
        wait_for(lambda: len(starts.read_text().split()) > len(pids), "the next copy")
        assert not os.path.exists(f"/proc/{pids[-1]}")
