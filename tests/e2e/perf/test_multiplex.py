"""Which counters a CPU gets, on a simulated PMU with four. test_arm64.py has a kernel's own."""

import json

import pytest

import resctrl
from agents import FAKE_PMU, configure, once, running, values
from harness import CPU, OTHER, needs_root, needs_two_cpus, run, wait_for, watch
from trees import machine, pmu, write

pytestmark = [needs_root, needs_two_cpus, pytest.mark.shared]
SWITCH = '"multiplex": true allows that'
TOPDOWN = {"format/event": "config:0-7", "format/umask": "config:8-15",
           "events/slots": "event=0x00,umask=0x4",
           "events/topdown-retiring": "event=0x00,umask=0x80",
           "events/topdown-bad-spec": "event=0x00,umask=0x81"}


def small_pmu(held=0):
    return FAKE_PMU | {"FAKE_PMU_COUNTERS": "4", "FAKE_PMU_HELD": str(held)}


@pytest.fixture
def root(tmp_path):
    """CPU 0 is isolated, and CPU 1 is not."""
    return write(machine(tmp_path / "root", 2, 2, 2),
                 pmu("cpu", type=4, **TOPDOWN) | {"sys/devices/system/cpu/isolated": 0})


def reasons(root, events, *flags, cpu=0, held=0, status=0):
    """Each event's reason; None if it has a value."""
    done = run("stat", "-e", events, "-c", cpu, "-d", "20ms", "--json", "-", "--root", root, *flags,
               env=small_pmu(held), status=status)
    return {line["name"]: line.get("reason") for line in map(json.loads, done.stdout.splitlines())}


@pytest.mark.parametrize("events, held, counted", [
    ("r1,r2,r3,r4", 0, "r1 r2 r3 r4"), ("r1,r2,r3,r4,r5,r6", 0, "r1 r2 r3 r4"),
    ("r1,r2,r3,r4,cs", 1, "r1 r2 r3 cs"), ("{r1,r2,r3},{r4,r5},r6", 0, "r1 r2 r3 r6"),
    ("{r1,r2,r3},{r4,r5}:W", 0, "r1 r2 r3 r4"), ("r1,r2,r3,r4,r5:D", 0, "r1 r2 r3 r5:D"),
    ("r1,r2,slots", 3, "r1 slots"), ("r1,cs", 4, "cs")])
def test_a_quiet_cpu_gets_only_what_fits(root, events, held, counted):
    found = reasons(root, events, "--read", "interrupt", held=held)
    assert [name for name in found if not found[name]] == counted.split()
    assert all(reason.endswith("--multiplex allows that") for reason in found.values() if reason)


@pytest.mark.parametrize("cpu, flags", [(0, ["--multiplex"]), (1, [])])
def test_all_is_opened_if_allowed_or_the_cpu_is_not_quiet(root, cpu, flags):
    # The simulated PMU gives no turn to a group that does not fit.
    found = reasons(root, "r1,r2,r3,r4,r5", "--read", "interrupt", *flags, cpu=cpu)
    assert "never got a hardware counter" in found.pop("r5") and not any(found.values())


def test_nothing_that_fits_is_an_error(root):
    assert "--multiplex" in reasons(root, "r1", "--read", "interrupt", held=4, status=1)["r1"]


def five_events(**keys):
    return {"perf_event": {"events": [{"name": f"r{n}", "event": f"r{n}", "cpus": 0}
                                      for n in range(1, 6)]} | keys}


@pytest.mark.parametrize("keys, main, is_allowed", [
    ({}, {}, False), ({"multiplex": False}, {}, False), ({"multiplex": True}, {}, True),
    ({}, {"multiplex": True}, True)])
def test_the_agent_names_its_switch(tmp_path, root, keys, main, is_allowed):
    lines, log = once(configure(tmp_path, five_events(**keys), quiet_max_age="1ms", **main),
                      "--root", root, env=small_pmu())
    names = {line.name for line in lines}
    assert names >= {"r1", "r2", "r3", "r4"} and (SWITCH in log) == (not is_allowed)
    assert ("r5" in names or "r5 has no value: it never got" in log) == is_allowed


def test_counters_follow_a_cpu_into_and_out_of_a_partition(tmp_path, root):
    write(root, {"sys/devices/system/cpu/isolated": ""})
    with running(configure(tmp_path, five_events()), "--root", root, env=small_pmu()) as agent:
        agent.says("r5 has no value: it never got")
        write(root, {"sys/fs/cgroup/cpuset.cpus.isolated": 0})
        agent.says(SWITCH)
        write(root, {"sys/fs/cgroup/cpuset.cpus.isolated": ""})
        agent.says("no longer holds: r5 has no value: no hardware counter is free")
        assert agent.more("r4") and agent.counters() == 5


@resctrl.needs_simulator
@pytest.mark.parametrize("is_allowed", [False, True])
def test_two_collectors_on_one_cpu_count_as_one(tmp_path, is_allowed):
    collectors = {"perf_event": {"events": [{"name": "c", "event": "cycles", "cpus": 0}]},
                  "rdt": {"cores": ["0"], "multiplex": is_allowed}}
    with resctrl.machine() as sim, running(
            configure(tmp_path, collectors, quiet_cpus=0, quiet_max_age="1ms"), prefix=sim.prefix,
            env=small_pmu()) as agent:
        assert agent.more("c") and agent.more("ipc")
    log = agent.log()
    assert (SWITCH in log) == (not is_allowed)
    assert is_allowed or 'no llc_misses for "0"' in log


@resctrl.needs_simulator
def test_a_thread_loses_its_counters_while_it_is_on_a_quiet_cpu(tmp_path):
    with resctrl.machine(cpus=CPU + 1, domains=1) as sim, resctrl.named_process(tmp_path) as thread:
        config = configure(tmp_path, {"rdt": {"processes": thread.name}}, quiet_cpus=CPU)
        with running(config, prefix=sim.prefix, env=small_pmu()) as agent:
            for cpu, count in (OTHER, 4), (CPU, 0), (OTHER, 4):
                thread.tell(f"os.sched_setaffinity(0, {{{cpu}}})")
                wait_for(lambda: agent.counters() == count, f"{count} counters")
            assert agent.more("llc_misses")


@pytest.mark.parametrize("held, lacking", [(1, None), (2, "cache misses"), (3, "IPC")])
def test_why_multiplexes_nothing_on_a_watched_cpu_even_if_it_is_not_isolated(held, lacking):
    result = watch("--passive", "-c", CPU, "-H", OTHER, "-d", "50ms", env=small_pmu(held))
    reason = result["missing"].get("counters")
    assert reason.startswith(f"none is free for {lacking} on CPU {CPU}") if lacking else not reason
    assert ("ipc" in result["cpus"][0].get("surroundings", {})) == (held < 3)


@pytest.mark.parametrize("events", [
    "{slots,topdown-retiring}", "cycles,slots,topdown-retiring,topdown-bad-spec,instructions",
    "topdown-retiring,slots", "topdown-retiring", "{cycles,topdown-retiring,slots}",
    "{cycles,topdown-retiring}", "{cycles,slots,topdown-bad-spec}:W,r8000"])
@pytest.mark.parametrize("cpu", [0, 1])
def test_slots_leads_the_top_down_events(root, events, cpu):
    found = reasons(root, events, "--read", "interrupt", cpu=cpu)
    assert list(found.values()) == [None] * (events.count(",") + 1)


def test_top_down_events_on_a_quiet_cpu_name_the_way_to_read_them(tmp_path, root):
    found = reasons(root, "{slots,topdown-retiring},cs")
    assert "use --read interrupt" in found["topdown-retiring"] and not found["slots"]
    collectors = {"perf_event": {"events": [{"name": "t", "event": "topdown-retiring"}]}}
    for main, cpus in ({}, {"1"}), ({"quiet_max_age": "1ms"}, {"0", "1"}):
        lines, log = once(configure(tmp_path, collectors, **main), "--root", root, env=small_pmu())
        assert set(values(lines, "t")) == cpus and ("quiet_max_age allows" in log) == (not main)
