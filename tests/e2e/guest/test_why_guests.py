"""`why` and `stat` on four Debian kernels, and with CPU hotplug and cgroups. See guest/why.sh."""

import json

import pytest

from agents import parse
from comparing import EXPECTED, Expected, find_load, identity
from guests import KERNELS, Boot
from harness import IS_LONG, causes, check_page, details, finding
from layouts import read_top

pytestmark = pytest.mark.guest
FULL = ["6.12", "6.1-rt"] if IS_LONG else []
BOOTS = [Boot("why.sh", kernel, ("-c", 3, "-a", "isolcpus=1 nohz_full=1"),
              110 if kernel in FULL else 55, kernel in FULL)
         for kernel in KERNELS if IS_LONG or kernel == "6.1"]
thorough = pytest.mark.parametrize(
    "guest", [pytest.param(kernel, marks=pytest.mark.long) for kernel in ("6.12", "6.1-rt")],
    indirect=True)


@pytest.fixture(params=[pytest.param(kernel, marks=[pytest.mark.long] * (kernel != "6.1"))
                        for kernel in KERNELS])
def guest(booted, request):
    return booted["why.sh", request.param]


def test_the_isolated_cpu_is_the_default_and_its_disturber_is_named(guest):
    [cpu] = guest["bursts"].result()["cpus"]
    top, planted_ns = causes(cpu, kind="thread")[0], int(guest["bursts"].read("said"))
    assert (cpu["cpu"], top["name"]) == (1, "planted")
    assert abs(top["count"] - 10) <= 5
    # Emulated interrupts are slow, and are rightly taken off the thread that they interrupt.
    assert 0.5 * planted_ns < top["total_ns"] < 1.2 * planted_ns
    check_page(guest["bursts"].out)


def test_osnoise_uses_the_tracer_or_works_where_rtla_fails(guest):
    engine = "tracer" if guest.kernel.endswith("-rt") else "probe"
    assert guest["osnoise"].status == 0 and f"with the {engine} engine" in guest["osnoise"].err
    assert read_top(guest["osnoise"].out)[0][1]["irq"] is not None
    assert engine == "tracer" or guest["rtla"].status != 0


@pytest.mark.parametrize("step", ["occupied", "followed"])
def test_an_endless_fifo_loop_is_watched_and_all_ends_on_time(guest, step):
    result = guest[step].result()
    [cpu] = result["cpus"]
    assert (cpu["cpu"], cpu["engine"], cpu["runtime_ns"]) == (1, "passive", 1e9)
    assert not (guest.folder / "outlasted-load").exists() and guest[step].milliseconds < 30_000
    assert step == "occupied" or result["threads"][0]["name"] == "planted" and cpu["busy_ns"] == 1e9


def test_a_forced_run_beside_it_ends_on_time(guest):
    result = guest["forced"].result()
    [cpu] = result["cpus"]
    assert result["duration_ns"] == 1e9 and not (guest.folder / "outlasted-load").exists()
    assert "starved" in cpu.get("not_measured", "") or cpu["causes"][0]["name"] == "planted"


@thorough
def test_a_starved_probe_ends_on_time_and_does_not_pass(guest):
    result = guest["starved"].result(status=1)
    assert "starved" in result["cpus"][0]["not_measured"] and result["verdict"] == "inconclusive"
    assert result["duration_ns"] == 1e9 and guest["starved"].read("left") == ""


@thorough
def test_a_starved_osnoise_ends_and_fails_with_either_engine(guest):
    step = guest["osnoise-starved"]
    assert step.status == 1 and "was starved" in step.err and step.read("left") == ""
    assert guest["resize"].status == 1 and "may never yield CPU 1" in guest["resize"].err


@pytest.mark.long
def test_the_reader_shares_the_measured_cpu_rather_than_wait_for_a_real_time_loop(booted):
    notes = booted["why.sh", "6.12"]["beside-hog"].result()["notes"]
    assert "quietcore itself shared CPU 0" in notes[0]


def test_a_device_is_named_and_its_remedy_works(guest):
    [irq] = causes(guest["device"].result()["cpus"][0], kind="irq", name="virtio1-requests")
    assert irq["count"] > 100
    assert guest["device-remedy"].out == "0\n"


def test_tlb_shootdowns_are_named_with_their_sender_where_the_kernel_traces_it(guest):
    [ipi] = [cause for cause in causes(guest["device"].result()["cpus"][0], kind="ipi")
             if "flush_tlb_func" in details(cause, "function")]
    assert "TLB shootdown" in ipi["detail"]
    [flush] = [detail for detail in ipi["details"] if detail["name"] == "flush_tlb_func"]
    assert flush.get("sender") == ("bash" if "6.12" in guest.kernel else None)


LOADS = EXPECTED | {"device": Expected("irq", ["virtio1-requests"]),
                    "tlb": EXPECTED["tlb"]._replace(function="flush_tlb_func")}


@pytest.mark.parametrize("load", LOADS)
def test_both_sources_name_the_same_cause(guest, load):
    results = [guest[f"by-{source}"].result() for source in ("bpf", "perf")]
    assert [result["source"] for result in results] == ["bpf", "perf"]
    expected = LOADS[load]
    if (load, guest.kernel) == ("packets", "6.12-rt"):
        expected = Expected("thread", ["backlog_napi/2"])  # it takes the steered packets there
    (by_bpf, bpf_sums), (by_perf, perf_sums) = (find_load(result["cpus"][0], expected)
                                                for result in results)
    assert identity(by_bpf) == identity(by_perf)
    assert bpf_sums["count"] == pytest.approx(perf_sums["count"], rel=0.2, abs=2)


def test_perfs_tracepoints_are_released_by_a_process_that_holds_nothing_else(guest):
    assert (guest.folder / "releasing").read_text() == "0 0 0\n", "its memory, files and terminal"
    assert (guest.folder / "released").read_text() == "" and guest["after-release"].status == 0


@pytest.mark.parametrize("source", ["bpf", "perf"])
@thorough
def test_measuring_resumes_after_hotplug(guest, source):
    result = guest[f"hotplug-{source}"].result()
    [cpu] = result["cpus"]
    assert "offline" in cpu["caveat"] and cpu["runtime_ns"] < result["duration_ns"]
    assert causes(cpu, name="planted")[0]["total_ns"] > 75e6
    assert any("main" in stack["frames"] for stack in causes(cpu, name="planted")[0]["stacks"])
    assert "CPU 2 is offline" in (guest.folder / "offline.said").read_text()


@pytest.mark.parametrize("mode", ["interrupt", "tick"])
@thorough
def test_hotplug_leaves_a_gap_in_counts_and_no_spike(guest, mode):
    lines = [json.loads(line) for line in guest[f"stat-{mode}"].out.splitlines()]
    gap = [i for i, line in enumerate(lines) if "offline" in line.get("reason", "")]
    after = [line for line in lines[gap[-1]:] if line["value"] is not None]
    assert len(gap) >= 3 and len(after) >= 3
    assert sum(line["value"] for line in after) == pytest.approx(
        sum(line["interval_ns"] for line in after), rel=0.1)
    assert sum(line["value"] for line in after) < 1.1 * (
        lines[-1]["time_ns"] - lines[gap[-1] - 1]["time_ns"])


@thorough
def test_the_agent_follows_hotplug_and_perf_keeps_off_the_isolated_cpu(guest):
    step = guest["agent"]
    lines, back_ns = parse(step.out), int(step.read("back"))
    assert step.status == 0 and "own has no value: the CPU" in step.err
    assert {line.tags["type-id"] for line in lines if line.name == "perfs"} == {"0", "2"}
    after = [line for line in lines if line.time_ns > back_ns and line.tags["type-id"] == "2"]
    assert {line.name for line in after} == {"own_rate", "perfs"}
    assert all(0.8 < line.value < 1.2 for line in lines if line.name == "own_rate")
    assert all(150 < line.value < 1000 for line in after if line.name == "perfs")


@thorough
def test_a_container_with_a_cpuset_a_quota_and_a_pid_namespace(guest):
    assert "our cpuset allows only CPUs 0,2" in guest["outside-cpuset"].err
    result = guest["container"].result()
    [cpu] = result["cpus"]
    assert (cpu["cpu"], cpu["causes"][0]["kind"]) == (2, "throttle")
    assert "cpu.stat" in finding(result, "throttled")["evidence"]


@thorough
def test_an_isolated_cpuset_partition_is_measured(guest):
    cpus = guest["partition"].result()["cpus"]
    assert [(cpu["cpu"], cpu.get("runtime_ns")) for cpu in cpus] == [(1, 500e6), (2, 500e6)]
