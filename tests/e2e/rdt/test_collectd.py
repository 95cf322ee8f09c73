"""Our intel_rdt plugin in Debian's collectd, beside Debian's own."""

import math
import re
import statistics
import time

import pytest

from agents import comes_to
from harness import BUILD, run, wait_for
from resctrl import (collectd, collectd_config, collectd_prefix, machine, named_process,
                     needs_simulator, occupancy, traffic)

pytestmark = [pytest.mark.lengthy, needs_simulator, pytest.mark.shared]


@pytest.mark.parametrize("block", ['Cores "0-2" "3,4,6" "[8-9]" "0xb-10"', 'cores ""',
                                   'Cores "1"\nProcesses "{}"'])
def test_identifiers_and_values_equal_those_of_debians_plugin(tmp_path, block):
    found = {}
    with named_process(tmp_path) as process:
        for ours in False, True:
            with machine(cpus=12) as sim, collectd(sim, tmp_path / str(ours),
                                                   block.format(process.name), ours) as daemon:
                process.tell("sum(range(100000))")
                sim.do("step 3")
                found[ours] = daemon.fresh()
    theirs, ours = found[False], found[True]
    assert len(theirs) >= 8
    for name, value in theirs.items():
        if name != f"{process.name}/ipc":
            assert ours[name] == (pytest.approx(1, rel=0.3) if name.endswith("/ipc") else value)
    assert {name.split("/")[1]
            for name in ours.keys() - theirs.keys()} == {"memory_bandwidth-total"}


def test_a_steady_load_gives_a_steady_rate(tmp_path):
    with machine(frozen=False) as sim, collectd(sim, tmp_path, 'Cores "0-7"', rates=True) as daemon:
        def median():
            daemon.fresh()
            return statistics.median(daemon.series()["0-7/memory_bandwidth-local"][1:])
        comes_to(median, pytest.approx(0.75 * traffic(*range(8)), rel=0.2))
    assert {name.split("/")[0] for name in daemon.series()} == {"0-7"}


def test_lost_bytes_give_no_false_rate_and_a_stall_holds_up_no_other_plugin(tmp_path):
    with machine() as sim, collectd(sim, tmp_path, 'Cores "0"', rates=True) as daemon:
        def rates():
            return daemon.series()["0/memory_bandwidth-total"]
        with sim.stalled():
            wait_for(lambda: "has not finished a reading" in daemon.log(), "the notice")
            assert not daemon.fresh(is_silent=True)
        wait_for(daemon.fresh, "values")
        before = len(rates())
        (sim.resctrl / "cpus_list").write_text("0-7\n")
        wait_for(lambda: any(map(math.isnan, rates()[before:])), "collectd to start afresh")


def test_the_switches_of_collectds_main_branch(tmp_path):
    block = ('Cores "1" ""\nMonIPCEnabled false\nMonLLCRefEnabled true\n'
             'MonLLCMissEnabled true\nOdd 1')
    began_ns = time.monotonic_ns()
    with machine() as sim, collectd(sim, tmp_path, block) as daemon:
        latest = daemon.first
    lasted_ns = time.monotonic_ns() - began_ns
    assert "1/ipc" not in latest and "Unknown configuration parameter, ignored: Odd" in daemon.log()
    assert latest["1/bytes-llc"] == occupancy(1)
    # The simulated PMU counts nanoseconds, so the counts add up to the time that they span.
    for counts in daemon.series()["1/bytes-llc_ref"], daemon.series()["1/bytes-llc_miss"]:
        assert (len(counts) - 2) * 1e8 < sum(counts) < lasted_ns


@pytest.mark.parametrize("block, words", [
    ('Cores "0-2" "2"', "both have CPU 2"), ("Cores 1", "in quotes"), ('Cores "8"', "CPU 8"),
    ('CoresXYZ "1"', "the keys are"), ('Cores "1"\nCores "2"', "given twice"), ("", "no group"),
    ('Cores "{0}1" "{0}2"'.format("," * 127), "same name once")])
def test_a_bad_block_leaves_the_daemon_running(tmp_path, block, words):
    with machine() as sim:
        config = collectd_config(tmp_path, block)
        run("-t", "-C", config, program="/usr/sbin/collectd", prefix=collectd_prefix(sim))
        with collectd(sim, tmp_path, block, is_silent=True) as daemon:
            assert words in daemon.log() and not daemon.first and sim.stats()["mkdirs"] == 0
            daemon.process.kill()
            daemon.process.wait()


def test_a_test_of_the_configuration_changes_nothing(tmp_path):
    with machine() as sim:
        run("-t", "-C", collectd_config(tmp_path, 'Cores ""'), program="/usr/sbin/collectd",
            prefix=collectd_prefix(sim))
        assert sim.stats()["mkdirs"] == 0


def test_groups_fail_alone_and_others_keep_theirs(tmp_path):
    with machine("--rmids", 5, domains=1) as sim:
        sim.make("gold", 7)
        sim.make("mon_groups/other", "0")
        before = sim.groups()
        with collectd(sim, tmp_path, 'Cores "[0-3]"', pmu=False) as daemon:
            assert {name: value for name, value in daemon.first.items()
                    if name.endswith("llc")} == {
                "1/bytes-llc": occupancy(1), "2/bytes-llc": occupancy(2)}
            assert "out of RMIDs" in daemon.log() and "mon_groups/other" in daemon.log()
            sim.do("fault Unavailable")
            assert not [name for name in daemon.fresh(is_silent=True) if not name.endswith("/ipc")]
            sim.do("heal", "tick 1")
            assert daemon.fresh()["2/memory_bandwidth-total"] == traffic(2)
            caught = re.search(r"SigCgt:\s*(\w+)",
                               open(f"/proc/{daemon.process.pid}/status").read())
            assert not int(caught[1], 16) & 1 << 13, "SIGALRM was taken"
        assert sim.groups() == before


def test_more_than_512_cpus(tmp_path):
    with machine(cpus=640, domains=10) as sim, collectd(sim, tmp_path, 'Cores "0-638" "639"',
                                                        pmu=False) as daemon:
        wait_for(daemon.series, "values")
        assert daemon.fresh()["0-638/bytes-llc"] == occupancy(*range(639))


def test_the_plugin_links_only_the_c_library_and_cannot_exit():
    dynamic = run("-d", "--dyn-syms", "-W", BUILD / "intel_rdt.so", program="readelf").stdout
    assert set(re.findall(r"library: \[lib([\w+-]+)", dynamic)) - {"asan", "ubsan"} == {"c", "m"}
    assert re.findall(r"GLOBAL DEFAULT +\d+ (\w+)", dynamic) == ["module_register"]
    assert not re.findall(r"UND (_?exit|abort|sigaction|signal|fork)\b", dynamic)
