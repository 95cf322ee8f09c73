"""`check`: the topology and the capabilities."""

import json

import pytest

from harness import check_page, needs_root, run
from trees import machine, members, needs_samples, table, unpack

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
