"""The collectors of Slurm's cgroups, the BMC, disks, parallel file systems and processes."""

import pytest

from agents import SINKS, configure, once, running, values
from cluster import SCOPE, job, process, programs
from collecting import CPUS, sample, table
from harness import run
from trees import machine, write

pytestmark = pytest.mark.shared
MOUNTS = {"proc/self/mounts": "beegfs_ondemand /mnt/bee\\040ond beegfs rw 0 0\n"
                              "beegfs_nodev /mnt/beegfs beegfs rw 0 0"}


def from_programs(folder, name, options=None, **replaced):
    config = configure(folder, {name: options or {}}, interval="50ms", duration="5ms")
    return once(config, "--root", write(machine(folder / "root"), MOUNTS),
                env=programs(folder / "bin", **replaced))


def with_units(lines):
    return {line.name: (line.value, line.tags.get("unit")) for line in lines}


def test_a_jobs_figures_are_shared_out_over_its_cpus(tmp_path):
    files = (job("job_7", "0-1") | job("sEKNKTV3WPV500", "1", 500, "max") | job("system", "2")
             | {f"{SCOPE}/job_9/cpuset.cpus": "3"})
    lines, log = sample(tmp_path, "slurm_cgroup", {}, files)
    assert [list(table(lines, **{"type-id": cpu}).values()) for cpu in "0123"] == [
        [2000, 3000, 4000, 40, 10], [2500, 9000, 4000, 120, 30], [0] * 5, []]
    assert all(isinstance(line.value, float) for line in lines) and "lacks memory.peak" in log
    assert [(line.name, line.tags["unit"]) for line in lines[:5]] == [
        ("job_mem_used", "Bytes"), ("job_max_mem_used", "Bytes"), ("job_mem_limit", "Bytes"),
        ("job_user_cpu", "%"), ("job_sys_cpu", "%")]


def test_slurms_scope_is_found_under_its_other_name_or_said_to_be_missing(tmp_path):
    lines, log = sample(tmp_path, "slurm_cgroup", {}, {})
    assert lines == [] and "slurmstepd.scope is missing" in log
    lines, _ = sample(tmp_path, "slurm_cgroup", {},
                      job("job_1", "", scope=SCOPE.replace("slurmstepd", "n1_slurmstepd")))
    assert values(lines, "job_mem_used") == dict.fromkeys("01234567", 500)


@pytest.mark.parametrize("kernel, expected", [("6.1.0", {"0": 2400.5, "4": 800.0}),
                                              ("5.14.0", {"0": 1000.0})])
def test_cpuinfo_is_not_read_where_that_would_interrupt_a_quiet_cpu(tmp_path, kernel, expected):
    lines, _ = sample(tmp_path, "cpufreq_cpuinfo", {}, {
        "proc/cpuinfo": "".join(f"processor\t: {cpu}\ncpu MHz\t\t: {mhz}\n\n"
                                for cpu, mhz in [(0, "2400.500"), (1, "1.000"), (4, "800.000")]),
        "proc/sys/kernel/osrelease": kernel, f"{CPUS}/isolated": 4,
        **{f"{CPUS}/cpu{cpu}/topology/thread_siblings": 3 for cpu in (0, 1)},
        **{f"{CPUS}/cpu{cpu}/cpufreq/scaling_cur_freq": 1000000 for cpu in (0, 1, 4)}})
    assert values(lines, "cpufreq") == expected and isinstance(lines[0].value, float)
    assert lines[0].tags.items() >= {"unit": "MHz", "package_id": "0", "type": "hwthread"}.items()


def test_processes_are_ranked_as_by_ps_and_their_names_stay_text(tmp_path):
    root = write(machine(tmp_path / "root"),
                 {"proc/uptime": "100.00 1"} | process(1, "old", 5000, 0)
                 | process(20, 'a) "b\n', 900, 9000) | process(300, "idle", 0, 0))
    printed = run("agent", "--once", "--root", root, "--config",
                  configure(tmp_path, {"topprocs": {}}, SINKS, interval="50ms")).stdout
    assert [(line.split(",")[0], line.split("value=")[1].rsplit(" ", 1)[0])
            for line in printed.splitlines()] == [("topproc1", r'"a) \"b\\x0a"'),
                                                  ("topproc2", '"old"')]
    assert "from 1 to 10" in run("agent", "--check", "--config", configure(
        tmp_path, {"topprocs": {"num_procs": 11}}), status=1).stderr


def test_ipmi_sensors_comes_first_and_ipmitool_second(tmp_path):
    lines, log = from_programs(tmp_path, "ipmistat")
    assert (with_units(lines), log) == ({"cpu1_temp": (41, "C"), "12v": (12.06, "V")}, "")
    lines, log = from_programs(tmp_path, "ipmistat", **{"ipmi-sensors": "exit 1"})
    assert (with_units(lines), log) == ({"cpu1_temp": (41, "degC"),
                                         "pw_consumption": (230, "Watts")}, "")
    assert list(table(from_programs(tmp_path, "ipmistat",
                                    {"include_metrics": ["12v"]})[0])) == ["12v"]


def test_gpfs_has_totals_changes_rates_and_sums(tmp_path):
    lines, log = from_programs(tmp_path, "gpfs", {"exclude_filesystem": ["home"], **{
        f"send_{form}_values": True for form in ("diff", "derived", "total")}})
    steps = dict(num_opens=1, num_closes=2, num_reads=3, num_writes=4, num_readdirs=5, iops=7,
                 num_inode_updates=6, bytes_read=100, bytes_written=200, bytes_total=300,
                 metaops=14)
    rates = {"bytes_read": "bw_read", "bytes_written": "bw_write", "bytes_total": "bw_total"}
    found = with_units(lines)
    per_second = found["gpfs_opens_rate"][0]
    for name, step in steps.items():
        unit = "bytes" if name in rates else "requests"
        rate = rates.get(name, name.removeprefix("num_") + "_rate")
        assert [found.pop(f"gpfs_{one}") for one in (name, f"{name}_diff", rate)] == [
            (2 * step, unit), (step, unit), (pytest.approx(step * per_second), f"{unit}/sec")]
    assert (found, log) == ({}, "") and {line.tags["filesystem"] for line in lines} == {"scratch"}
    lines, _ = from_programs(tmp_path, "gpfs", {"send_abs_values": False, "send_bandwidths": True})
    assert set(table(lines)) == {"gpfs_bw_read", "gpfs_bw_write"}


def test_beegfs_sends_the_sums_of_each_mount_on_demand(tmp_path):
    lines, _ = from_programs(tmp_path, "beegfs_meta", {"exclude_metrics": ["close"]})
    assert table(lines, filesystem="/mnt/bee\\ ond") == {
        "beegfs_cmeta_sum": 10, "beegfs_cmeta_open": 7, "beegfs_cmeta_other": 3}
    assert table(from_programs(tmp_path, "beegfs_storage")[0]) == {
        "beegfs_cstorage_sum": 10, "beegfs_cstorage_ops-rd": 8, "beegfs_cstorage_MiB-rd/s": 2.5}


def test_a_disks_health_is_sent_although_smartctl_fails_for_an_ill_disk(tmp_path):
    lines, log = from_programs(tmp_path, "smartmon")
    assert log == "" and table(lines, stype="disk", **{"stype-id": "/dev/nvme0"}) == {
        f"smartmon_{name}": value for name, value in dict(
            temp=35, percent_used=2, avail_spare=100, data_units_read=11, data_units_write=12,
            host_reads=13, host_writes=14, power_cycles=15, power_on=16 * 3600, unsafe_shutdowns=17,
            media_errors=18, errlog_entries=19, warn_temp_time=20, crit_comp_time=21).items()}
    lines, log = from_programs(tmp_path, "smartmon", {"devices": [
        {"name": "/dev/sdb"}, {"name": "/dev/nvme0", "type": "nvme"}]})
    assert len(lines) == 14 and "/dev/sdb: smartctl ended with status 9" in log


COMMANDS = {"ipmistat": "ipmitool", "gpfs": "mmpmon", "beegfs_meta": "beegfs-ctl",
            "beegfs_storage": "beegfs-ctl", "smartmon": "smartctl"}
NONSENSE = r"""printf '_fs_io_s_ _rc_ 0 _fs_\nSum: 1e999 [sum] x\n{"devices": 3\n\377|,|,\n||\n'"""


@pytest.mark.parametrize("text", ["exec sleep 600", NONSENSE], ids=["hangs", "nonsense"])
def test_a_bad_command_costs_only_its_own_values(tmp_path, text):
    root = write(machine(tmp_path / "root"), MOUNTS | {"proc/loadavg": "1 1 1 1/1 1"})
    env = programs(tmp_path / "bin", **dict.fromkeys(["ipmi-sensors", *COMMANDS.values()], text))
    with running(configure(tmp_path, dict.fromkeys([*COMMANDS, "loadavg"], {})), "--root", root,
                 env=env) as agent:
        for name in COMMANDS:
            agent.says(f" {name}: ")
        agent.more("load_one", 2)
        assert {line.name[:4] for line in agent.lines()} == {"load", "proc"}
