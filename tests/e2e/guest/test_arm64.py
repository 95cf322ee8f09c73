"""An emulated arm64 machine with a PMU. Its CPU runs one instruction a nanosecond."""

import json
import os

import pytest

from agents import parse, values
from harness import PROJECT, causes, check_result, run

pytestmark = [pytest.mark.guest, pytest.mark.skipif(
    "QUIETCORE_ARM64" not in os.environ, reason="a cross build; QUIETCORE_ARM64=1 runs it")]


def boot(script, *arguments):
    out = run(PROJECT / "tests/e2e/guest" / script, *arguments, timeout=900,
              program=PROJECT / "tests/lab/in-arm64").stdout
    return dict(part.split("\n", 1) for part in out.split("== ")[1:])


@pytest.fixture(scope="module")
def steps():
    return boot("arm64.sh", 1) | boot("arm64.sh", 2)


@pytest.fixture(scope="module")
def quiet():
    """Each step's output, and the interrupts that the isolated CPU took meanwhile."""
    parts = {name: text.rpartition("-- ") if "-- {" in text else (text, "", "{}")
             for name, text in boot("arm64-quiet.sh", 2, "isolcpus=1 nohz_full=1").items()}
    return {name: (text, json.loads(interrupts)) for name, (text, _, interrupts) in parts.items()}


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def assert_one_a_nanosecond(counts):
    assert sum(line["value"] for line in counts) == pytest.approx(
        sum(line["interval_ns"] for line in counts), rel=0.01)


@pytest.mark.parametrize("mode", ["interrupt", "tick"])
@pytest.mark.parametrize("event", ["cycles", "instructions"])
def test_hardware_events_count(steps, mode, event):
    counts = [line for line in lines(steps[mode]) if line["name"] == event and line["value"]]
    assert len(counts) >= 3
    assert_one_a_nanosecond(counts)


@pytest.mark.parametrize("name", ["multiplexed", "weak"])
def test_multiplexed_counts_are_scaled(steps, name):
    assert min(line["running"] for line in lines(steps[name])) < 0.95
    for line in lines(steps[name]):
        assert_one_a_nanosecond([line])


def test_a_group_that_never_runs_is_absent(steps):
    pinned, *group = lines(steps["whole"])
    assert pinned["value"] and len(group) == 6
    assert all("never got a hardware counter" in line["reason"] for line in group)


def test_one_pinned_event_too_many_is_absent(steps):
    [absent] = [line for line in lines(steps["pinned"]) if line["value"] is None]
    assert "pinned" in absent["reason"]


def test_the_agent_gives_ipc_or_says_which_pinned_event_lacks_a_counter(steps):
    assert values(parse(steps["agent"]), "ipc")["0"] == pytest.approx(1, rel=0.01)
    assert "instructions has no value: it is pinned" in steps["crowded"]
    assert "ipc," not in steps["crowded"] and "cycles," in steps["crowded"]


def test_why(steps):
    result = check_result(json.loads(steps["why"]))
    [cpu] = result["cpus"]
    assert result["clock"] == "cntvct"
    assert "the tick" in causes(cpu, name="arch_timer")[0]["detail"]
    assert causes(cpu, kind="thread", name="true") and causes(cpu, kind="ipi")


# Multiplexing costs 750 timer interrupts in a step's 3 s. Opening and closing counters cost a few.
FEW = 25


@pytest.mark.parametrize("name, fitting, crowded_out", [
    ("crowded", 4, 4), ("beside-pinned", 3, 1), ("beside-another", 1, 1)])
def test_a_quiet_cpu_counts_only_what_fits_and_takes_no_timer(quiet, name, fitting, crowded_out):
    text, interrupts = quiet[name]
    counts = sorted(lines(text), key=lambda line: line["value"] is None)
    assert [line.get("running") for line in counts] == [1] * fitting + [None] * crowded_out
    assert all("--multiplex allows" in line["reason"] for line in counts[fitting:])
    assert interrupts["timer"] < FEW


def test_the_first_events_are_those_that_are_counted(quiet):
    counts = lines(quiet["crowded"][0])[:4]
    assert [line["name"] for line in counts] == ["r11", "r011", "r0011", "r00011"]
    assert_one_a_nanosecond(counts)


def test_multiplexing_can_be_allowed(quiet):
    counts = lines(quiet["allowed"][0])
    assert len(counts) == 8 and min(line["running"] for line in counts) < 0.95
    assert_one_a_nanosecond(counts)
    assert quiet["allowed"][1]["timer"] > 700 and quiet["agent-true"][1]["timer"] > 700
    assert "multiplex" not in quiet["agent-true-said"][0]


def test_the_agent_names_its_switch_for_what_does_not_fit(quiet):
    assert quiet["agent-false"][1]["timer"] < FEW
    assert quiet["agent-false-said"][0].count('"multiplex": true allows') == 4


def test_the_agent_gives_way_to_another_program_and_comes_back(quiet):
    assert quiet["displaced"][1]["timer"] < FEW
    assert "r11 has no value: no hardware counter is free" in quiet["displaced-said"][0]
    assert [line["value"] is None for line in lines(quiet["returned"][0])] == [False, False, True]


def test_why_multiplexes_nothing_on_the_cpu_that_it_watches(quiet):
    text, interrupts = quiet["why-beside-another"]
    assert "none is free for IPC on CPU 1" in json.loads(text)["missing"]["counters"]
    assert interrupts["timer"] < FEW


def test_counters_are_64_bits_wide_and_so_never_overflow(quiet):
    assert quiet["narrow"][1]["pmu"] == 3, "32 bits overflow every 2.1 s"
    assert [quiet[name][1]["pmu"] for name in ("wide", "chained", "why")] == [0, 0, 0]
    for name in "wide", "chained", "narrow":
        assert_one_a_nanosecond(lines(quiet[name][0]))
    assert "ipc" in json.loads(quiet["why"][0])["cpus"][0]["surroundings"]
