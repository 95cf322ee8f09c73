"""The CPU topology of made-up machines, as `check` shows it."""

import json

import pytest

from harness import check_page, run
from trees import cpu_mask, cpu_text, members, write

pytestmark = pytest.mark.shared
CPUS, NODES = "sys/devices/system/cpu", "sys/devices/system/node"


def level(mask_file, id_file, objects):
    """The files by which each CPU describes its object. `objects` pairs ids with CPU lists."""
    files = {}
    for number, cpus in objects:
        for cpu in members(cpus):
            files[f"{CPUS}/cpu{cpu}/{mask_file}"] = cpu_mask(members(cpus))
            if number is not None:
                files[f"{CPUS}/cpu{cpu}/{id_file}"] = number
    return files


def cores(*objects):
    return level("topology/thread_siblings", "topology/core_id", objects)


def dies(*objects):
    return level("topology/die_cpus", "topology/die_id", objects)


def sockets(*objects):
    return level("topology/core_siblings", "topology/physical_package_id", objects)


def caches(index, depth, kind, *objects):
    directory = f"cache/index{index}"
    return level(f"{directory}/shared_cpu_map", f"{directory}/id", objects) | {
        f"{CPUS}/cpu{cpu}/{directory}/{name}": text for _, cpus in objects for cpu in members(cpus)
        for name, text in [("level", depth), ("type", kind)]}


def nodes(*objects):
    return {f"{NODES}/node{number}/cpumap": cpu_mask(members(cpus)) for number, cpus in objects}


def topology(root, online, files):
    """For each level, the pairs of id and CPU list."""
    write(root, {f"{CPUS}/online": online} | files)
    check_page(run("check", "--root", root).stdout)
    shown = json.loads(run("check", "--json", "-", "--root", root).stdout)["topology"]
    return {name: [(one["id"], one["cpus"]) for one in objects] for name, objects in shown.items()}


def test_smt_siblings_and_interleaved_sockets_with_two_nodes_each(tmp_path):
    packages = (0, "0,2,4,6"), (1, "1,3,5,7")
    siblings = "0,4", "1,5", "2,6", "3,7"
    found = topology(tmp_path, "0-7", cores(*zip((0, 0, 5, 5), siblings)) | sockets(*packages)
                     | caches(2, 2, "Unified", *enumerate(siblings))
                     | caches(3, 3, "Unified", *packages) | nodes(*zip((0, 2, 1, 3), siblings)))
    assert found["hwthread"] == [(cpu, str(cpu)) for cpu in range(8)]
    # Each socket repeats the core ids, so the cores are numbered in order instead.
    assert found["core"] == list(enumerate(siblings))
    assert found["llc"] == found["die"] == found["socket"] == list(packages)
    assert found["memoryDomain"] == list(zip((0, 2, 1, 3), siblings))


def test_a_socket_with_several_dies_and_more_caches(tmp_path):
    slices = [(0, "0-1"), (2, "2-3"), (16, "4-5"), (18, "6-7")]
    found = topology(tmp_path, "0-7", sockets((0, "0-7")) | dies((0, "0-3"), (1, "4-7"))
                     | caches(3, 3, "Unified", *slices))
    assert found["llc"] == slices
    assert found["die"] == [(0, "0-3"), (1, "4-7")] and found["socket"] == [(0, "0-7")]
    assert found["memoryDomain"] == [(0, "0-7")]


def test_offline_cpus_are_in_no_object(tmp_path):
    found = topology(tmp_path, "1,4-5", cores((0, "0-1"), (1, "2-3"), (2, "4-5"))
                     | sockets((0, "0-1"), (1, "2-3"), (2, "4-5")) | nodes((0, "0-3"), (1, "4-5")))
    assert found["hwthread"] == [(1, "1"), (4, "4"), (5, "5")]
    assert found["core"] == found["socket"] == [(0, "1"), (2, "4-5")]
    assert found["memoryDomain"] == [(0, "1"), (1, "4-5")]


def test_sparse_ids_wide_masks_and_nodes_without_cpus(tmp_path):
    far = cpu_text({70, 71, 130})
    found = topology(tmp_path, f"0-1,{far}", sockets((36, "0-1"), (8442, far))
                     | nodes((0, "0-1"), (8, ""), (45, far), (252, "")))
    assert found["socket"] == [(36, "0-1"), (8442, far)]
    assert found["memoryDomain"] == [(0, "0-1"), (45, far)]


def test_a_hybrid_cpu_has_cores_with_and_without_smt(tmp_path):
    mixed = [(0, "0-1"), (4, "2-3"), (24, "4"), (25, "5")]
    found = topology(tmp_path, "0-5", cores(*mixed) | sockets((0, "0-5"))
                     | caches(2, 2, "Unified", (0, "0-1"), (1, "2-3"), (6, "4-5"))
                     | caches(3, 3, "Unified", (0, "0-5")))
    assert found["core"] == mixed and found["llc"] == [(0, "0-5")]


def test_an_arm_machine_without_ids_for_its_dies_and_caches(tmp_path):
    found = topology(tmp_path, "0-3", sockets((-1, "0-3"))
                     | dies(*[(-1, str(cpu)) for cpu in range(4)])
                     | caches(0, 1, "Data", *[(None, str(cpu)) for cpu in range(4)])
                     | caches(1, 2, "Instruction", (None, "0-3"))
                     | caches(2, 2, "Unified", (None, "0-2"), (None, "3")))
    assert found["die"] == found["socket"] == [(0, "0-3")]
    assert found["llc"] == [(0, "0-2"), (1, "3")]
