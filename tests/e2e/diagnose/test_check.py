"""`check`: the topology and the capabilities."""

import json

import pytest

from harness import check_page, needs_root, run
from trees import cpu_mask, machine, members, needs_samples, table, unpack, write

pytestmark = pytest.mark.shared
TREES = ["intel-clx-snc-2s4n", "amd-epyc7451-2s8n", "intel-offline-cpu0", "amd-sparse-nodes",
         "intel-hybrid-1370p", "arm-phone-4-core-types", "power9-gpu-nodes", "qemu-multi-die"]


def check(*flags, **options):
    return json.loads(run("check", "--json", "-", *flags, **options).stdout)


@needs_samples
@pytest.mark.parametrize("tree", TREES)
def test_levels_equal_hwlocs(tmp_path, tree):
    ours = check("--root", unpack(tmp_path, f"topology/{tree}"))["topology"]
    rows = table(f"topology/{tree}.hwloc.tsv")
    die = "Die" if any(row[0] == "Die" for row in rows) else "Package"
    for level, kind in dict(hwthread="PU", core="Core", llc="L3Cache", die=die, socket="Package",
                            memoryDomain="NUMANode").items():
        theirs = {members(cpus) for name, _, cpus in rows if name == kind}
        if (tree, level) == ("power9-gpu-nodes", "memoryDomain"):
            # hwloc lends the CPUs near it to a node that has none.
            theirs = {members(cpus) for name, number, cpus in rows
                      if name == kind and int(number) < 250}
        assert {members(one["cpus"]) for one in ours[level]} == theirs, level
        assert len({one["id"] for one in ours[level]}) == len(theirs)
    nodes = {(int(number), members(cpus)) for name, number, cpus in rows if name == "NUMANode"}
    assert {(one["id"], members(one["cpus"])) for one in ours["memoryDomain"]} <= nodes
    check_page(run("check", "--root", tmp_path).stdout)


def shaped(root, online, nodes, **levels):
    """A tree in which each level is a mapping from CPU lists to ids."""
    system = "sys/devices/system"
    places = dict(core=("topology", "thread_siblings", "core_id"),
                  die=("topology", "die_cpus", "die_id"),
                  socket=("topology", "core_siblings", "physical_package_id"),
                  l2=("cache/index0", "shared_cpu_map", "id"),
                  l3=("cache/index1", "shared_cpu_map", "id"),
                  code=("cache/index2", "shared_cpu_map", "id"))
    caches = dict(l2=(2, "Unified"), l3=(3, "Unified"), code=(4, "Instruction"))
    files = {f"{system}/cpu/online": online} | {
        f"{system}/node/node{number}/cpumap": cpu_mask(members(cpus))
        for number, cpus in nodes.items()}
    for level, objects in levels.items():
        folder, mask, id_file = places[level]
        for cpus, number in objects.items():
            values = {mask: cpu_mask(members(cpus)), id_file: number} | dict(
                zip(["level", "type"], caches.get(level, ())))
            files |= {f"{system}/cpu/cpu{cpu}/{folder}/{name}": value
                      for cpu in members(cpus) & members(online) for name, value in values.items()}
    return write(root, files)


@pytest.mark.parametrize("shape, expected", [
    pytest.param(
        dict(online="0-3", core={"0,2": 0, "1,3": 1}, socket={"0-3": 0}, l2={"0,2": 0, "1,3": 1},
             l3={"0-3": 0}, code={"0-1": 0, "2-3": 1}, nodes={0: "0,2", 1: "1,3"}),
        dict(core={0: "0,2", 1: "1,3"}, llc={0: "0-3"}, memoryDomain={0: "0,2", 1: "1,3"}),
        id="SMT, and two memory nodes under one cache"),
    pytest.param(
        dict(online="0-3", socket={"0-3": 0}, die={"0-1": 0, "2-3": 1}, l3={"0-1": 4, "2-3": 6},
             nodes={}),
        dict(die={0: "0-1", 1: "2-3"}, llc={4: "0-1", 6: "2-3"}, socket={0: "0-3"},
             memoryDomain={0: "0-3"}), id="two dies in a socket, without NUMA"),
    pytest.param(
        dict(online="1-3", core={"0-1": 0, "2-3": 1}, socket={"0-3": 0}, nodes={0: "0-3"}),
        dict(hwthread={1: "1", 2: "2", 3: "3"}, core={0: "1", 1: "2-3"}, socket={0: "1-3"},
             memoryDomain={0: "1-3"}), id="CPU 0 offline"),
    pytest.param(
        dict(online="0,40", socket={"0": 0, "40": 1}, nodes={2: "0", 17: "40", 250: ""}),
        dict(memoryDomain={2: "0", 17: "40"}, socket={0: "0", 1: "40"}),
        id="sparse nodes, one without CPUs"),
    pytest.param(
        dict(online="0-3", core={"0-1": 0, "2": 8, "3": 9}, l2={"0-1": 0, "2-3": 2}, nodes={}),
        dict(core={0: "0-1", 8: "2", 9: "3"}, llc={0: "0-1", 2: "2-3"}),
        id="hybrid cores, without a third cache"),
    pytest.param(
        dict(online="0-2", die={"0": -1, "1": -1, "2": -1}, socket={"0-1": 0, "2": 1}, nodes={}),
        dict(die={0: "0-1", 1: "2"}), id="Arm, where each CPU is a die without an id"),
])
def test_levels_of_made_up_machines(tmp_path, shape, expected):
    ours = check("--root", shaped(tmp_path, **shape))["topology"]
    assert {level: {one["id"]: one["cpus"] for one in ours[level]}
            for level in expected} == expected
    text = check_page(run("check", "--root", tmp_path).stdout)
    assert all(f"{level} {len(objects)} " + (
        shape["online"] if level == "hwthread" else
        " ".join(f"{number}={cpus}" for number, cpus in objects.items())) in text
        for level, objects in expected.items())


def test_the_audit_comes_first_and_counts_its_checks(tmp_path):
    flags = "--root", machine(tmp_path, cpus=12), "-c", 3
    outcomes = [one["outcome"] for one in check(*flags)["checks"]]
    text = check_page(run("check", *flags).stdout)
    assert text.startswith(
        f"Isolation of CPU 3: {outcomes.count('finding')} of {len(outcomes)} checks failed, and "
        f"{outcomes.count('unknown')} could not be made. What to do")
    assert "7=7 ... (--json lists all)" in text
    assert run("check", *flags[:2]).stdout.startswith("No CPU is isolated, so nothing was audited.")


def test_ids_are_kept_unless_they_repeat(tmp_path):
    ours = check("--root", machine(tmp_path))["topology"]
    assert ours["socket"] == ours["die"] == [{"id": 0, "cpus": "0-3"}, {"id": 8, "cpus": "4-7"}]
    assert [core["id"] for core in ours["core"]] == list(range(8))
    assert ours["llc"] == [] and ours["node"] == [{"id": 0, "cpus": "0-7"}]


@needs_root
def test_what_is_missing_comes_with_how_to_get_it():
    assert check()["capabilities"]["tracing"] == {"available": True}
    bare = check(prefix=["setpriv", "--bounding-set=-all", "--inh-caps=-all"])["capabilities"]
    assert not bare["counting"]["available"] and "CAP_PERFMON" in bare["counting"]["reason"]
