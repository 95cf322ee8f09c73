"""The rapl collector, on made-up and captured trees."""

import pytest

from agents import comes_to, configure, once, running, values
from harness import needs_root, needs_two_cpus, wait_for
from trees import machine, needs_samples, pmu, unpack, write

pytestmark = [needs_root, needs_two_cpus, pytest.mark.shared]
ZONES = "sys/class/powercap"
NOT_ROOT = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]


def zone(number, name, energy=0, wrap=10**12):
    return {f"{ZONES}/intel-rapl{number}/{file}": text for file, text in
            [("name", name), ("energy_uj", energy), ("max_energy_range_uj", wrap)]
            if text is not None}


def set_energy(root, number, energy):
    """In place and in one write, as the agent keeps the file open."""
    with open(root / ZONES / f"intel-rapl:{number}/energy_uj", "r+") as file:
        file.write(f"{energy:020}\n")


def joules(agent, zone_id):
    lines = [line for line in agent.lines() if line.tags["id"] == zone_id]
    return sum(late.value * (late.time_ns - early.time_ns) / 1e9
               for early, late in zip(lines, lines[1:]))


def test_each_zone_wraps_by_its_own_range_87(tmp_path):
    def measure():
        write(machine(tmp_path, 2, 2, 2), zone(":0", "package-0", 5 * 10**6)
              | zone(":0:0", "dram", 64 * 10**6, 65 * 10**6) | zone(":0:1", "core", 10**6, None)
              | zone(":0:2", "uncore", 5 * 10**6))
        with running(configure(tmp_path, {"rapl": {}}, interval="200ms"), "--root",
                     tmp_path) as agent:
            agent.more("rapl_average_power", 3)
            for number, energy in ("0", 25 * 10**6), ("0:0", 2 * 10**6), ("0:1", 5), ("0:2", 100):
                set_energy(tmp_path, number, energy)
            agent.more("rapl_average_power", 12)
        assert "its counter went back" in agent.log() and "its counter was reset" in agent.log()
        return [joules(agent, name) for name in ("0", "0:0", "0:1", "0:2")]
    comes_to(measure, pytest.approx([20, 3, 0, 0], rel=0.1))


def test_a_reset_late_in_the_range_and_a_jump_give_no_value(tmp_path):
    wrap = 262_143 * 10**6
    write(machine(tmp_path, 2, 2, 2), zone(":0", "package-0", 140_000 * 10**6, wrap)
          | zone(":0:0", "dram", 0, 100 * wrap))
    with running(configure(tmp_path, {"rapl": {}}), "--root", tmp_path) as agent:
        agent.more("rapl_average_power")
        set_energy(tmp_path, "0", 5)
        set_energy(tmp_path, "0:0", 90 * wrap)
        agent.says("its counter was reset")
        agent.says("its counter jumped")
        agent.more("rapl_average_power", 2)
    assert {line.value for line in agent.lines()} == {0}


def test_a_zone_whose_number_went_to_another_package_is_not_read(tmp_path):
    write(machine(tmp_path, 2, 1, 1), zone(":0", "package-0") | zone(":1", "package-8", None)
          | zone(":2", "psys", None))
    with running(configure(tmp_path, {"rapl": {}}), "--root", tmp_path) as agent:
        agent.more("rapl_average_power")
        write(tmp_path, zone(":1", "package-9") | zone(":2", "psys"))
        wait_for(lambda: "2" in values(agent.lines(), "rapl_average_power", "id"), "the zone")
        agent.more("rapl_average_power", 4)
    assert {line.tags["id"] for line in agent.lines()} == {"0", "2"}


def test_tags_keep_zones_apart_and_exclusions_keep_sub_zones_1808(tmp_path):
    write(machine(tmp_path, 2, 2, 2), zone(":a", "package-15") | zone(":a:0", "dram")
          | zone(":1", "psys") | zone(":2", "package-0-die-1") | zone(":3", "package-3")
          | zone(":3:0", "core") | zone(":3:1", "uncore") | zone("-mmio:0", "package-15"))
    lines, told = once(configure(tmp_path, {"rapl": {
        "exclude_device_by_id": [3], "exclude_device_by_name": ["uncore"]}}, hostname="h"),
        "--root", tmp_path)
    keys = "id zone_name sub_zone_name type type-id stype-id".split()
    assert {tuple(line.tags.get(key) for key in keys) for line in lines} == {
        ("a", "package-15", None, "socket", "15", None), ("1", "psys", None, "node", None, None),
        ("a:0", "package-15", "dram", "socket", "15", "dram"),
        ("2", "package-0-die-1", None, "socket", "0", "die-1"),
        ("3:0", "package-3", "core", "socket", "3", "core")}
    assert {(line.name, line.tags["unit"]) for line in lines} == {("rapl_average_power", "Watt")}
    assert len(lines) == 5 and not told


def test_unreadable_zones_cost_one_notice_and_the_rest_runs_1892(tmp_path):
    write(machine(tmp_path, 2, 2, 2), zone(":0", "package-0") | zone(":0:0", "core"))
    for path in tmp_path.glob(f"{ZONES}/*/energy_uj"):
        path.chmod(0)
    config = configure(tmp_path,
                       {"rapl": {}, "perf_event": {"events": [{"name": "cs", "event": "cs"}]}})
    with running(config, "--root", tmp_path, prefix=NOT_ROOT) as agent:
        agent.more("cs", 8)
    [notice] = [line for line in agent.log().splitlines() if "longer than the interval" not in line]
    assert "only root may" in notice
    assert not agent.lines("rapl_average_power")


def test_the_power_pmu_serves_where_powercap_does_not(tmp_path):
    # The software PMU's type makes each count nanoseconds, so its scale sets the watts.
    events = {f"events/energy-{name}{ending}": text for name,
              watts in [("pkg", 50), ("ram", 7), ("psys", 90)]
              for ending, text in [("", "config=0"), (".scale", f"{watts}e-9")]}
    write(machine(tmp_path, 2, 1, 1), pmu("power", type=1, cpumask="0-1", **events)
          | zone(":0", "package-8") | zone(":1", "package-0"))
    (tmp_path / ZONES / "intel-rapl:0/energy_uj").chmod(0)

    def watts():
        lines, _ = once(configure(tmp_path, {"rapl": {}}), "--root", tmp_path, prefix=NOT_ROOT)
        return values(lines, "rapl_average_power", "id")
    comes_to(watts, pytest.approx({"0": 50, "1": 0, "0:0": 7, "1:0": 7, "2": 90}, rel=0.1))
    (tmp_path / "pause").touch()
    lines, _ = once(configure(tmp_path, {"rapl": {}}, pause_file=f"{tmp_path}/pause"), "--root",
                    tmp_path, prefix=NOT_ROOT)
    assert values(lines, "rapl_average_power", "id") == {"1": 0}


def test_a_package_led_by_a_quiet_cpu_is_read_only_if_allowed(tmp_path):
    write(machine(tmp_path, 2, 1, 1), zone(":0", "package-0") | zone(":1", "package-8"))
    for main, ids in ({}, {"0"}), ({"quiet_max_age": "100ms"}, {"0", "1"}):
        lines, told = once(configure(tmp_path, {"rapl": {}}, quiet_cpus=1, **main), "--root",
                           tmp_path)
        assert {line.tags["id"] for line in lines} == ids and ("quiet CPU 1" in told) == (not main)


def sockets_of_zones(root):
    lines, _ = once(configure(root, {"rapl": {}}), "--root", root)
    return {line.tags["id"]: line.tags.get("type-id") for line in lines}


def test_a_zones_socket_comes_from_its_name_and_not_from_its_number(tmp_path):
    write(machine(tmp_path), zone(":0", "package-8") | zone(":0:0", "dram")
          | zone(":1", "psys") | zone(":c", "package-0") | zone(":c:1", "uncore"))
    assert sockets_of_zones(tmp_path) == {"0": "8", "0:0": "8", "1": None, "c": "0", "c:1": "0"}


@pytest.mark.parametrize("has_links", [True, False])
def test_sub_zones_lie_inside_their_package(tmp_path, has_links):
    devices = machine(tmp_path) / "sys/devices/virtual/powercap/intel-rapl"
    (tmp_path / ZONES).mkdir(parents=True)
    for path, name in ("intel-rapl:0", "package-8"), ("intel-rapl:0/intel-rapl:0:0", "core"):
        write(devices / path, {"name": name, "energy_uj": 5, "max_energy_range_uj": 10**9})
        if has_links:
            (tmp_path / ZONES / (devices / path).name).symlink_to(devices / path)
    assert sockets_of_zones(tmp_path) == {"0": "8", "0:0": "8"}


@needs_samples
@pytest.mark.parametrize("name, sockets", [
    ("procfs-fixture", {"0": "0", "0:0": "0", "a": "10"}),
    ("two-sockets-swapped", {"0": "1", "0:0": "1", "1": "0", "1:0": "0"}),
    ("laptop-psys", {"0": "0", "0:0": "0", "0:1": "0", "0:2": "0", "1": None})])
def test_captured_trees(tmp_path, name, sockets):
    unpack(machine(tmp_path, 2, 2, 2), f"powercap/{name}")
    assert sockets_of_zones(tmp_path) == sockets
