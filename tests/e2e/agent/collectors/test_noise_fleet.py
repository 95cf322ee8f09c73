"""The noise collector's series for a cluster: gauges, owners and throttling."""

import time

import pytest

from agents import check, configure, running
from harness import CPU, OTHER, needs_root, needs_two_cpus, wait_for
from owned import running_in
from servers import Store

SPIN = "echo done; while :; do :; done"


@needs_root
@needs_two_cpus
@pytest.mark.timing
def test_two_owners_that_share_a_cpu_are_victim_and_culprit(tmp_path, top):
    config = configure(tmp_path, {"noise": {"cpus": f"{OTHER},{CPU}"}}, interval="300ms",
                       housekeeping_cpus=str(OTHER))
    with running_in(top / "one.service", SPIN), running_in(top / "two.service", SPIN), \
            running(config) as agent:
        agent.more("noise_node_percent", 5)
    ticks = sorted(line.time_ns for line in agent.lines("noise_node_percent"))
    lines = agent.lines()

    def total(tick, name, **tags):
        return sum(line.value for line in lines if (line.name, line.time_ns) == (name, ticks[tick])
                   and tags.items() <= line.tags.items())

    def rise(name, **tags):
        return total(3, name, **tags) - total(2, name, **tags)

    shared = {"type-id": str(CPU)}
    pair = max((line for line in lines if line.name == "noise_culprit_time"
                and line.tags["victim"] in ("one.service", "two.service")),
               key=lambda line: line.value).tags
    assert {pair["victim"], pair["culprit"]} == {"one.service", "two.service"}
    assert total(3, "noise_culprit_time", **pair) > 0.5 * total(3, "noise_gap_sum", **shared)
    assert total(3, "noise_victim_time") == pytest.approx(total(3, "noise_gap_sum"))
    assert total(3, "noise_culprit_time") == pytest.approx(total(3, "noise_gap_sum"))
    assert any(line.name == "noise_spike_duration" and line.tags["cause"] == "thread\\ sh" and
               (line.tags["victim"], line.tags["culprit"]) == (pair["victim"], pair["culprit"])
               for line in lines)

    # The gauge has the gap that is still open, and the sum has not.
    open_s = max(total(tick, "noise_max_gap", **shared) for tick in (2, 3))
    lost_s = total(3, "noise_percent", **shared) / 100 * rise("noise_runtime", **shared)
    assert lost_s == pytest.approx(rise("noise_gap_sum", **shared), abs=open_s + 1e-6)
    percents = [total(3, "noise_percent", **{"type-id": str(cpu)}) for cpu in (OTHER, CPU)]
    assert total(3, "noise_node_percent") == pytest.approx(sum(percents) / 2, rel=0.05)
    assert total(3, "noise_node_max_percent") == max(percents)
    assert total(3, "noise_node_max_gap") == max(
        total(3, "noise_max_gap", **{"type-id": str(cpu)}) for cpu in (OTHER, CPU))


@needs_root
@needs_two_cpus
@pytest.mark.timing
def test_a_job_is_the_victim_of_a_busier_process_that_came_first(tmp_path, top):
    config = configure(tmp_path, {"noise": {"cpus": CPU}}, housekeeping_cpus=str(OTHER))
    with running_in(top / "hog.service", SPIN), running(config) as agent:
        agent.more("noise_percent", 2)
        with running_in(top / "slurmstepd.scope/job_7/step_0/user/task_0",
                        f"renice -n -14 $$ >/dev/null; {SPIN}"):
            wait_for(lambda: [line for line in agent.lines("noise_culprit_time") if line.value > 0.3
                              and (line.tags["victim"], line.tags["culprit"]) == (
                                  "job\\ 7", "hog.service")], "the job's lost time")


@needs_root
def test_a_node_can_send_its_gauges_alone_with_its_throttling(tmp_path):
    cpu_folder = tmp_path / "root/sys/devices/system/cpu"
    counters = cpu_folder / f"cpu{CPU}/thermal_throttle"
    counters.mkdir(parents=True)
    (cpu_folder / "online").write_text(f"{CPU}\n")
    (tmp_path / "root/proc").symlink_to("/proc")

    def count(**files):
        for name, value in files.items():
            (counters / "new").write_text(f"{value}\n")
            (counters / "new").rename(counters / name)

    count(core_throttle_count=100, package_throttle_count=7, core_throttle_total_time_ms=5000)
    config = configure(tmp_path, {"noise": {"send_cpu_values": False, "max_owner_series": 0}})
    with running(config, "--root", tmp_path / "root") as agent:
        agent.more("noise_node_percent")
        count(package_throttle_count=10, core_throttle_total_time_ms=5250)
        agent.more("noise_node_percent", 3)
    sums = {}
    for line in agent.lines():
        if line.name != "noise_spike":
            sums[line.name] = sums.get(line.name, 0) + line.value
    assert sums.pop("noise_node_thermal_throttles") == 3
    assert sums.pop("noise_node_thermal_throttle_time") == 0.25
    assert set(sums) == {"noise_node_percent", "noise_node_max_percent", "noise_node_max_gap"}
    assert "at most 1000" in check(tmp_path, 1, {"noise": {"max_owner_series": 1001}})


@pytest.mark.shared
def test_aligned_ticks_are_on_the_wall_clock_and_full_batches_still_wait(tmp_path):
    interval_ns = 500_000_000
    with Store() as store:
        sinks = {"out": {"type": "stdout"}, "far": store.sink(batch_size=1, flush_delay="1h")}
        config = configure(tmp_path, {"loadavg": {}}, sinks, interval="500ms", align_ticks=True)
        began_ns = time.time_ns()
        with running(config) as agent:
            # A busy machine can delay a tick, but hardly two in a row to just that moment.
            wait_for(lambda: sum(line.time_ns % interval_ns < 20_000_000
                                 for line in agent.lines("load_one")) >= 2, "two aligned ticks")
            assert not store.requests
        assert agent.lines()[0].time_ns - began_ns >= interval_ns
        assert len(store.lines) == len(agent.lines())

    config = configure(tmp_path, {"loadavg": {}}, router={"interval_timestamp": True},
                       align_ticks=True)
    with running(config) as agent:
        assert {line.time_ns % 100_000_000 for line in agent.more("load_one", 2)} == {0}
