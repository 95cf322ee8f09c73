"""quietcore rdt and the rdt collector, on the simulator and on captured trees."""

import csv
import fcntl
import json
import os
import signal
import time

import pytest

import trees
from agents import FAKE_PMU, configure, once, running, values
from harness import PROJECT, check_page, refusal, run, wait_for
from resctrl import (BANDWIDTHS, MIB, SIMULATOR, column, machine, named_process, needs_simulator,
                     occupancy, traffic, watching)
from trees import SAMPLES, needs_samples, write

pytestmark = [needs_simulator, pytest.mark.shared]
THREAD_BYTES, THREAD_TRAFFIC = 65536, 4_000_000


def totals(reading, name="mem_bw_total"):
    return column(reading, name, "total_bytes")


def one_reading(*flags, **options):
    done = run("rdt", "-d", "50ms", "--json", "-", *flags, **options)
    return {(line["tags"]["group"], line["name"]): line
            for line in map(json.loads, done.stdout.splitlines())}, done.stderr


def test_the_simulator_keeps_the_kernels_rules():
    assert "FAIL" not in run(program=SIMULATOR / "selftest").stdout


@pytest.mark.parametrize("cpus, domains, options", [
    (2, 1, []), (8, 2, ["--interleave", "--id-step", 7]), (12, 2, ["--snc", 3]),
    (192, 4, ["--rmids", 49]), (512, 32, [])])
def test_values_are_exact_with_a_group_for_each_cpu(tmp_path, cpus, domains, options):
    with machine(*options, cpus=cpus, domains=domains) as sim, watching(
            sim, tmp_path, interval=f"{max(20, cpus)}ms",
            prefix=["prlimit", "--nofile=1024:1024"]) as watcher:
        sim.do("step 2")
        reading = watcher.fresh()
        assert column(reading, "llc_occupancy") == {str(n): occupancy(n) for n in range(cpus)}
        for name, share in zip(BANDWIDTHS, (1, 0.75, 0.25)):
            assert totals(reading, name) == {str(n): 2 * share * traffic(n) for n in range(cpus)}
        assert len(sim.ours()) == cpus // domains


def test_a_reading_stays_within_its_budget_and_changes_nothing(tmp_path):
    with machine() as sim:
        with watching(sim, tmp_path) as watcher:
            before = sim.stats()
            watcher.fresh()
            after = sim.stats()
        assert {name for name in after if after[name] != before[name]} == {
            "reads", "reads_L3_00", "reads_L3_01"}
        # The first reading gives no line, and the last is not listed.
        assert sim.stats()["reads"] == (len(watcher.readings()) + 2) * 8 * 3


def test_a_rate_is_the_bytes_over_the_time_and_the_table_shows_it(tmp_path):
    began_ns = time.monotonic_ns()
    with machine() as sim:
        sim.do("pace 1")
        table = run("rdt", "--cores", "0-2", "--cores", "[6-7]", "-d", 1, "--json",
                    tmp_path / "lines", prefix=sim.prefix, env=FAKE_PMU).stdout
    check_page(table)
    rows = {name: list(map(float, row)) for name, *row in map(str.split, table.splitlines()[1:4])}
    assert list(rows) == ["0-2", "6", "7"]
    [interval_ns] = [line["interval_ns"] for line in map(json.loads, open(tmp_path / "lines"))
                     if (line["tags"]["group"], line["name"]) == ("0-2", "mem_bw_total")]
    assert 1e9 <= interval_ns < time.monotonic_ns() - began_ns
    rates = [megabytes * 1e9 / interval_ns for megabytes in (600, 450, 150)]
    assert rows["0-2"][:5] == pytest.approx([6144, *rates, 1], abs=0.1)


def test_pqos_agrees(tmp_path):
    with machine("--closids", 0) as sim:
        sim.do("pace 1")
        run("--iface=os", "--disable-mon-ipc", "--disable-mon-llc_miss", "-m", "all:[0-2,5],7",
            "-t", 2, "-u", "csv", "-o", tmp_path / "csv", program="/usr/sbin/pqos",
            prefix=sim.prefix)
        ours, _ = one_reading("--cores", "0-2,5", "--cores", 7, prefix=sim.prefix)
    rows = list(csv.DictReader(open(tmp_path / "csv")))[-2:]
    for group, row in zip(["0-2,5", "7"], rows, strict=True):
        assert ours[group, "llc_occupancy"]["value"] == float(row["LLC[KB]"]) * 1024
        assert ours[group, "mem_bw_local"]["total_bytes"] / MIB == pytest.approx(
            float(row["MBL[MB/s]"]), abs=0.05)


@pytest.mark.parametrize("text, groups", [
    ("0-2", {"0-2": [0, 1, 2]}), ("3,4,6", {"3,4,6": [3, 4, 6]}),
    ("[8-9,3]", {"3": [3], "8": [8], "9": [9]}), ("20-18", {"20-18": [18, 19, 20]}),
    ("0x10-12", {"0x10-12": range(12, 17)}), ("010", {"010": [8]}), (" 2", {"2": [2]}),
    ("1,,2, 2", {"1,,2, 2": [1, 2]}), ("", {str(n): [n] for n in range(24)})])
def test_core_groups_in_collectds_syntax(text, groups):
    with machine(cpus=24) as sim:
        lines, log = one_reading("--cores", text, prefix=sim.prefix)
    assert {group: line["value"] for (group, name), line in lines.items()
            if name == "llc_occupancy"} == {name: occupancy(*cpus) for name, cpus in groups.items()}
    assert ("means CPUs 12-16" in log) == (text == "0x10-12")


def test_bad_groups_are_refused_by_name():
    with machine() as sim:
        for flags, words in [
                (["--cores", "0-2", "--cores", "2,3"], '"0-2" and "2,3" both have CPU 2'),
                (["--cores", "7-8"], "CPU 8"), (["--cores", "4294967297"], "4294967297"),
                (["--cores", "[0-1]x"], "must end with its ]"), (["--cores", "1 ,2"], "a comma"),
                (["--cores", "08"], "octal"), (["--cores", "1-"], "number was expected"),
                (["--processes", "a,,b"], "empty name"),
                (["--processes", "a", "--processes", "b,a"], '"a" is named twice'),
                (["--processes", "x" * 17], "15 bytes")]:
            assert words in refusal("rdt", *flags, prefix=sim.prefix)
        assert sim.stats()["mkdirs"] == 0


def test_the_three_ways_of_having_no_monitoring(tmp_path):
    write(tmp_path, {"proc/filesystems": "nodev\tsysfs", "sys/devices/system/cpu/online": 0})
    assert "does not support resctrl" in refusal("rdt", "--root", tmp_path)
    write(tmp_path, {"proc/filesystems": "nodev\tresctrl"})
    assert "mount -t resctrl" in refusal("rdt", "--root", tmp_path)
    write(tmp_path, {"sys/fs/resctrl/info/L3_MON/mon_features": "mbm_total_bytes_config"})
    assert "no monitoring" in refusal("rdt", "--root", tmp_path)


@pytest.mark.parametrize("option, present", [
    ("--no-llc", BANDWIDTHS), ("--no-total", ["llc_occupancy", "mem_bw_local"]),
    ("--no-local", ["llc_occupancy", "mem_bw_total"])])
def test_only_the_events_that_exist_are_given(option, present):
    with machine(option) as sim:
        lines, _ = one_reading("--cores", 1, prefix=sim.prefix)
    assert {name for (_, name), line in lines.items() if line["value"] is not None
            and name in ("llc_occupancy", *BANDWIDTHS)} == set(present)


@pytest.mark.parametrize("word", ["Unavailable", "Error", "Unassigned", "12abc"])
def test_unavailable_or_error_gives_no_zero_and_no_spike(tmp_path, word):
    with machine() as sim, watching(sim, tmp_path, "--cores", "0,4", "--cores", 1) as watcher:
        sim.do(f"fault {word} all 1", "tick 1")
        reading = watcher.fresh()
        assert column(reading, "llc_occupancy") == {"0,4": None, "1": occupancy(1)}
        assert totals(reading) == {"0,4": None, "1": traffic(1)}
        assert word.replace("12abc", "no number") in watcher.log()
        sim.do("heal")
        assert totals(watcher.fresh()) == {"0,4": traffic(0, 4), "1": traffic(1)}
        assert {line["value"] for line in watcher.lines("0,4", "llc_occupancy")} == {
            None, occupancy(0, 4)}


@pytest.mark.parametrize("commands", [["reset"], [f"fault {1 << 62} mbm_total_bytes"]])
def test_a_counter_that_drops_or_jumps_only_sets_a_new_base(tmp_path, commands):
    with machine() as sim, watching(sim, tmp_path, "--cores", 3) as watcher:
        for step in ["tick 5"], commands, ["heal"], ["tick 1"]:
            sim.do(*step)
            reading = watcher.fresh()
        assert totals(reading) == {"3": 6 * traffic(3)}
        assert any("started again" in line.get("reason", "")
                   for line in watcher.lines("3", "mem_bw_total"))


def test_hotplug_leaves_a_gap_and_then_right_values(tmp_path):
    with machine(cpus=4) as sim, watching(sim, tmp_path, "--cores", "0,2", "--cores", 3) as watcher:
        sim.do("tick 1")
        watcher.fresh()
        sim.do("offline 2", "offline 3")
        assert column(watcher.fresh(), "llc_occupancy") == {"0,2": occupancy(0), "3": None}
        sim.do("online 2", "online 3")
        assert column(watcher.fresh(), "llc_occupancy") == {"0,2": occupancy(0, 2),
                                                            "3": occupancy(3)}
        sim.do("tick 1")
        assert totals(watcher.fresh()) == {"0,2": 2 * traffic(0, 2), "3": 2 * traffic(3)}
        assert {line["value"] for line in watcher.lines("3", "llc_occupancy")} == {None,
                                                                                   occupancy(3)}


def test_default_groups_have_the_real_numbers_when_a_cpu_is_offline():
    with machine(cpus=4) as sim:
        sim.do("offline 1")
        lines, _ = one_reading(prefix=sim.prefix)
    assert {group: lines[group, "llc_occupancy"]["value"] for group, _ in lines} == {
        str(n): occupancy(n) for n in (0, 2, 3)}


def test_amd_without_a_free_counter_keeps_occupancy(tmp_path):
    with machine("--counters", 8, domains=1) as sim, watching(sim, tmp_path) as watcher:
        sim.do("tick 1")
        reading = watcher.fresh()
        assert totals(reading) == {str(n): traffic(n) if n < 3 else None for n in range(8)}
        assert column(reading, "llc_occupancy")["7"] == occupancy(7)
        assert "Unassigned" in watcher.log()


def test_groups_that_do_not_fit_are_named_and_tried_again(tmp_path):
    with machine("--rmids", 5, "--limbo-ms", 0, cpus=4, domains=1, frozen=False) as sim:
        sim.make("mon_groups/other")
        with watching(sim, tmp_path) as watcher:
            assert column(watcher.first, "llc_occupancy") == {
                "0": MIB, "1": 2 * MIB, "2": 3 * MIB, "3": None}
            assert watcher.log().count('for "3": the machine is out of RMIDs') == 1
            (sim.resctrl / "mon_groups/other").rmdir()
            wait_for(lambda: column(watcher.fresh(), "llc_occupancy")["3"] == 4 * MIB, "CPU 3")
            assert sim.stats()["rmdirs"] == 1


def test_a_group_is_summed_over_control_groups_and_follows_their_changes(tmp_path):
    with machine() as sim:
        sim.make("gold", "1-2")
        with watching(sim, tmp_path, "--cores", "0-1") as watcher:
            for path, cpus in ("gold/cpus_list", "1-2"), ("gold/cpus_list", "0-2"):
                (sim.resctrl / path).write_text(cpus + "\n")
                assert column(watcher.fresh(), "llc_occupancy") == {"0-1": occupancy(0, 1)}
            (sim.resctrl / "gold").rmdir()
            watcher.fresh()
            sim.do("tick 1")
            assert totals(watcher.fresh()) == {"0-1": traffic(0, 1)}


def test_a_cpu_that_another_program_takes_is_left_to_it(tmp_path):
    with machine() as sim, watching(sim, tmp_path, "--cores", "0-1", "--cores", 2) as watcher:
        sim.make("mon_groups/pqos-1-0", 1)
        assert column(watcher.fresh(), "llc_occupancy") == {"0-1": None, "2": occupancy(2)}
        assert "pqos-1-0" in watcher.log() and sim.read("mon_groups/pqos-1-0/cpus_list") == ["1"]
        (sim.resctrl / "mon_groups/pqos-1-0").rmdir()
        assert column(watcher.fresh(), "llc_occupancy")["0-1"] == occupancy(0, 1)


def test_foreign_groups_are_unchanged_by_start_stop_and_kill(tmp_path):
    with machine() as sim, named_process(tmp_path) as classed, named_process(tmp_path) as held:
        sim.make("gold", "6-7", [classed.pid])
        sim.make("mon_groups/cadvisor-1", 5, [held.pid])
        sim.make("mon_groups/quietcore-by-hand")
        before, flags = sim.groups(), ["--cores", "", "--processes", classed.name, "--processes",
                                       held.name]
        with watching(sim, tmp_path, *flags) as watcher:
            assert column(watcher.first, "llc_occupancy")[classed.name] == THREAD_BYTES
            assert column(watcher.first, "llc_occupancy")[held.name] is None
            assert before.items() <= sim.groups().items()
            watcher.process.kill()
            watcher.process.wait()
        left = set(sim.groups()) - set(before)
        assert left and before.items() <= sim.groups().items()
        with watching(sim, tmp_path, *flags) as watcher:
            assert "killed run" in watcher.log() and not left & set(sim.groups())
            assert column(watcher.first, "llc_occupancy")["7"] == occupancy(7)
        assert sim.groups() == before


def test_a_second_run_leaves_the_groups_of_a_living_one(tmp_path):
    with machine() as sim, watching(sim, tmp_path / "a", "--cores", 1) as first:
        with watching(sim, tmp_path / "b", "--cores", "[1-2]") as second:
            assert column(second.first, "llc_occupancy") == {"1": None, "2": occupancy(2)}
        assert column(first.fresh(), "llc_occupancy") == {"1": occupancy(1)}


def test_a_held_lock_is_named_and_waited_out(tmp_path):
    with machine() as sim:
        fcntl.flock(lock := os.open(sim.resctrl, os.O_RDONLY), fcntl.LOCK_EX)
        with watching(sim, tmp_path, "--cores", 1) as watcher:
            assert "holds resctrl's lock" in watcher.log() and not sim.ours()
            fcntl.flock(lock, fcntl.LOCK_UN)
            assert column(watcher.fresh(), "llc_occupancy") == {"1": occupancy(1)}
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.close(lock)


def test_a_process_group_follows_threads_and_short_lived_children(tmp_path):
    with machine() as sim, named_process(tmp_path) as one, named_process(tmp_path) as two:
        group = f"{one.name},{two.name},absent"
        with watching(sim, tmp_path, "--processes", group, "--processes", "nobody") as watcher:
            assert column(watcher.first, "llc_occupancy") == {group: 2 * THREAD_BYTES,
                                                              "nobody": None}
            one.tell(
                "t = [threading.Thread(target=end.wait) for _ in 'abc']; [x.start() for x in t]")
            assert column(watcher.fresh(), "llc_occupancy")[group] == 5 * THREAD_BYTES
            one.tell("end.set(); [x.join() for x in t]")
            two.tell("for _ in range(200): os.waitpid(os.fork() or os._exit(0), 0)")
            watcher.fresh()
            sim.do("tick 1")
            assert totals(watcher.fresh())[group] == 2 * THREAD_TRAFFIC


def test_a_process_that_was_counted_elsewhere_gives_no_false_zero(tmp_path):
    with machine() as sim, named_process(tmp_path) as process:
        sim.do("pace 1")
        with watching(sim, tmp_path, "--processes", process.name, "--processes", "nobody",
                      interval="100ms") as watcher:
            for _ in range(3):
                (sim.resctrl / "tasks").write_text(f"{process.pid}\n")
                watcher.fresh()
    steps = [line["value"] and round(line["value"] * line["interval_ns"] / 1e9)
             for line in watcher.lines(process.name, "mem_bw_total")]
    assert steps.count(None) == 3 and 'no process is named "nobody"' in watcher.log()
    assert set(steps) == {None, THREAD_TRAFFIC}


def test_a_part_of_a_core_group_is_never_given_as_the_whole():
    with machine() as sim:
        sim.do("fault Unavailable all 1")
        lines, _ = one_reading("--cores", "0,4", "--cores", 1, prefix=sim.prefix)
    assert [lines[group, "llc_occupancy"]["value"] for group in ("0,4", "1")] == [None, 2 * MIB]


def test_what_changes_under_anothers_lock_is_neither_counted_nor_undone(tmp_path):
    with machine() as sim, watching(sim, tmp_path, "--cores", 0, "--cores", 4) as watcher:
        with sim.locked():
            (sim.resctrl / sim.ours()[0] / "cpus_list").write_text("0,3\n")
            assert column(watcher.fresh(), "llc_occupancy") == {"0": None, "4": None}
            sim.make("mon_groups/other", "0")
        assert column(watcher.fresh(), "llc_occupancy") == {"0": None, "4": occupancy(4)}
        assert sim.read("mon_groups/other/cpus_list") == ["0"]


def test_a_stalled_reading_is_named_and_waited_out(tmp_path):
    with machine() as sim, watching(sim, tmp_path, "--cores", 1) as watcher:
        with sim.stalled():
            wait_for(lambda: "has not finished a reading" in watcher.log(), "the notice")
        assert column(watcher.fresh(), "llc_occupancy") == {"1": occupancy(1)}


def test_a_reading_that_stands_still_ends_the_run_and_blames_no_thread(tmp_path):
    with machine() as sim, watching(sim, tmp_path, "--cores", 1) as watcher:
        with sim.stalled():
            wait_for(lambda: "has not finished a reading" in watcher.log(), "the notice")
            watcher.process.terminate()
            wait_for(lambda: "the next start removes" in watcher.log(), "it to give up")
        assert watcher.process.wait(60) == 1 and "real-time" not in watcher.log()


def test_slow_groups_are_waited_for_past_the_duration():
    """Making these takes 4 s, which is more than a reading may stand still."""
    with machine(domains=1) as sim:
        lines, log = one_reading(prefix=[
            *sim.prefix, "strace", "-f", "-o", "/dev/null", "-e", "trace=?mkdir,mkdirat", "-e",
            "inject=?mkdir,mkdirat:delay_enter=500000"],
            env=os.environ | {"ASAN_OPTIONS": "detect_leaks=0"})
    assert lines["7", "llc_occupancy"]["value"] == occupancy(7) and "not finished" not in log


def test_a_pause_brings_no_burst_of_readings(tmp_path):
    with machine() as sim, watching(sim, tmp_path, "--cores", 1, interval="100ms") as watcher:
        watcher.process.send_signal(signal.SIGSTOP)
        time.sleep(1)
        resumed_ns = time.time_ns()
        watcher.process.send_signal(signal.SIGCONT)
        watcher.fresh()
        times = [line["time_ns"] for line in watcher.lines("1", "ipc")]
        assert len([at for at in times if resumed_ns <= at < resumed_ns + 99e6]) <= 3


def test_without_root_existing_groups_can_still_be_read():
    with machine() as sim:
        sim.make("mon_groups/db", "1,5")
        user = [*sim.prefix, "setpriv", "--reuid=65534", "--inh-caps=+dac_read_search",
                "--ambient-caps=+dac_read_search"]
        assert "needs root; --existing" in refusal("rdt", "-d", "50ms", prefix=user)
        lines, _ = one_reading("--existing", prefix=user)
    assert lines["/mon_groups/db", "llc_occupancy"]["value"] == occupancy(1, 5)


def test_the_collector_keeps_groups_apart_and_warns_of_a_quiet_reading_cpu(tmp_path):
    with machine() as sim, named_process(tmp_path) as process:
        config = configure(tmp_path, {"rdt": {"cores": ["1-2", "[4-5]"], "processes": process.name,
                                              "exclude_metrics": ["ipc", "llc_mises"]}},
                           quiet_cpus="4")
        lines, log = once(config, prefix=sim.prefix)
        assert not sim.ours()
    assert values(lines, "llc_occupancy") == {"1-2": occupancy(1, 2), "4": occupancy(4),
                                              "5": occupancy(5), process.name: THREAD_BYTES}
    assert values(lines, "mem_bw_remote", "type").keys() == {"group", "hwthread"}
    assert "did you mean llc_misses?" in log
    assert "L3 cache 1 on the quiet CPU 4" in log and not values(lines, "ipc")


def test_the_collector_keeps_occupancy_while_it_is_paused(tmp_path):
    config = configure(tmp_path, {"rdt": {"cores": ["1"]}}, pause_file=str(tmp_path / "pause"))
    with machine() as sim, running(config, prefix=sim.prefix, env=FAKE_PMU) as agent:
        assert agent.more("ipc")[0].value == pytest.approx(1, rel=0.3)
        (tmp_path / "pause").touch()
        wait_for(lambda: not agent.counters(), "the counters to be released")
        assert agent.more("llc_occupancy", 2)[1].value == occupancy(1)


def test_the_hardware_check_passes_on_known_values_and_fails_on_wrong_ones(tmp_path):
    # pqos takes each of its rounds for a second, however long it was.
    write(tmp_path, {"pqos": "#!/bin/sh\nfor command in freeze 'pace 1'; do\n"
                             "echo $command >/sys/fs/resctrl-sim/control; done\n"
                             'exec /usr/sbin/pqos "$@"'})
    (tmp_path / "pqos").chmod(0o755)
    with machine("--closids", 0, cpus=2, domains=1, frozen=False) as sim:
        done = run(1, "2", program=PROJECT / "scripts/check-rdt", prefix=sim.prefix, status=1,
                   env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    verdicts = {line[5:].split(":")[0]: line[:4] for line in done.stdout.splitlines()}
    # The simulator knows nothing of the real load.
    assert verdicts == {"occupancy, against pqos": "ok  ", "local bandwidth, against pqos": "ok  ",
                        "total bandwidth, against pqos": "ok  ",
                        "total bandwidth, against the load": "FAIL"}


@pytest.mark.parametrize("model, per_node, folder, warns", [
    ("INTEL(R) XEON(R) GOLD 6548Y+", 2, "", True), ("Intel(R) Xeon(R)", 4, "", False),
    ("Intel(R) Xeon(R)", 2, "mon_sub_L3_00/", False), ("AMD EPYC 9654", 2, "", False)])
def test_sub_numa_clustering_that_the_kernel_ignores_is_named(tmp_path, model, per_node, folder,
                                                              warns):
    files = {"proc/cpuinfo": f"model name\t: {model}",
             "sys/fs/resctrl/info/L3_MON/mon_features": "llc_occupancy"}
    for cpu in range(8):
        files |= {f"sys/devices/system/cpu/cpu{cpu}/cache/index3/level": 3,
                  f"sys/devices/system/cpu/cpu{cpu}/cache/index3/id": cpu // 4}
    for place in "mon_L3_00/", "mon_L3_01/", f"mon_L3_00/{folder}":
        files[f"sys/fs/resctrl/mon_data/{place}llc_occupancy"] = 5
    write(trees.machine(tmp_path, 8, 4, per_node), files)
    lines, log = one_reading("--existing", "--root", tmp_path)
    assert lines["/", "llc_occupancy"]["value"] == 10
    assert log.count("sub-NUMA clustering is on") == warns


def made_up_root(tmp_path, files):
    write(tmp_path, {"sys/devices/system/cpu/online": "0-3"})
    write(tmp_path / "sys/fs/resctrl", {"cpus_list": "0-3"} | files)
    return "--existing", "--root", tmp_path


def test_existing_groups_are_summed_over_their_domains(tmp_path):
    events = "llc_occupancy", "mbm_total_bytes", "mbm_local_bytes"
    lines, _ = one_reading(*made_up_root(tmp_path, {
        "info/L3_MON/mon_features": "\n".join(events)} | {
        f"{group}mon_data/mon_L3_{domain:02}/{event}": size * (domain + 1)
        for group, size in [("", 1000), ("mon_groups/web/", 10), ("batch/", 100)]
        for domain in (0, 1, 3) for event in events}))
    assert {group: line["value"] for (group, name), line in lines.items()
            if name == "llc_occupancy"} == {"/": 7000, "/mon_groups/web": 70, "/batch": 700}
    assert [lines["/", name]["value"] for name in BANDWIDTHS] == [0, 0, 0]


def test_a_tree_with_only_allocation_is_refused(tmp_path):
    flags = made_up_root(tmp_path, {"info/L2/cbm_mask": "3f", "schemata": "L2:0=3f"})
    assert "no monitoring" in refusal("rdt", *flags)


def test_a_rate_outside_the_l3_domains_is_not_taken_for_a_byte_count(tmp_path):
    """openEuler's MPAM driver keeps a rate under the name that has a count elsewhere."""
    lines, _ = one_reading(*made_up_root(tmp_path, {
        "info/L3_MON/mon_features": "llc_occupancy", "info/MB_MON/mon_features": "mbm_total_bytes",
        "mon_data/mon_L3_03/llc_occupancy": 4096, "mon_data/mon_L3_250/llc_occupancy": 512,
        "mon_data/mon_MB_00/mbm_total_bytes": 900}))
    assert {key: line["value"] for key, line in lines.items() if line["value"] is not None} == {
        ("/", "llc_occupancy"): 4608}


def sample_root(tmp_path, name):
    write(tmp_path, {"sys/devices/system/cpu/online": "0-191", "sys/fs/placeholder": ""})
    (tmp_path / "sys/fs/resctrl").symlink_to(SAMPLES / "resctrl" / name)
    return "--existing", "--root", tmp_path


@needs_samples
def test_a_captured_intel_tree(tmp_path):
    lines, _ = one_reading(*sample_root(tmp_path, "intel-4-domains"))
    assert lines["/", "llc_occupancy"]["value"] == 127008768
    assert lines["/mon_groups/example", "llc_occupancy"]["value"] == 64
    assert all(lines["/", name]["value"] == 0 for name in BANDWIDTHS)


@needs_samples
def test_a_captured_tree_without_monitoring(tmp_path):
    assert "no monitoring" in refusal("rdt", *sample_root(tmp_path, "intel-l2-no-monitoring"))


@needs_samples
def test_openeulers_rate_is_not_taken_for_a_count(tmp_path):
    lines, _ = one_reading(*sample_root(tmp_path, "arm-openeuler"))
    assert [line["value"] for line in lines.values() if line["value"] is not None] == [85151744]
