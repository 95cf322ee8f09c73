"""quietcore rdt and the rdt collector for real cgroups, on the simulated resctrl."""

import os
import pwd

import pytest

from agents import FAKE_PMU, configure, once, values
from harness import refusal, wait_for
from jobs import SCOPE, as_top, job, move, top, worker  # noqa: F401
from resctrl import column, machine, needs_simulator, watching

pytestmark = [needs_simulator, pytest.mark.shared]
THREAD_BYTES, THREAD_TRAFFIC = 65536, 4_000_000
DAEMON = pwd.getpwuid(1).pw_name


def test_a_job_has_a_monitor_group_for_as_long_as_it_runs(top, tmp_path):  # noqa: F811
    with machine() as sim, job(top, 7), watching(sim, tmp_path, "--job", "all",
                                                 prefix=as_top(top)) as watcher:
        assert column(watcher.first, "llc_occupancy") == {"job 7": THREAD_BYTES}
        with job(top, 8, uid=1) as second:
            second.tell("[threading.Thread(target=end.wait).start() for _ in 'ab']")
            watcher.fresh()
            sim.do("tick 1")
            reading = watcher.fresh()
        wait_for(lambda: len(os.listdir(sim.resctrl / "mon_groups")) == 1,
                 "the job's monitor group to be removed")
        assert watcher.fresh().keys() == {"job 7"}
    assert column(reading, "mem_bw_total", "total_bytes") == {"job 7": THREAD_TRAFFIC,
                                                              "job 8": 3 * THREAD_TRAFFIC}
    assert reading["job 8"]["llc_occupancy"]["tags"] == {
        "group": "job 8", "cgroup": f"/{SCOPE}/job_8", "job": "8", "user": DAEMON}
    first = next(one["job 8"] for one in watcher.readings() if "job 8" in one)
    assert {line["value"] for line in first.values()} == {None}


def test_a_thread_that_leaves_is_moved_out_and_keeps_its_allocation(top, tmp_path):  # noqa: F811
    with machine() as sim, worker(top / "a"), worker(top / "a") as leaver:
        sim.make("gold", tasks=[leaver.pid])
        with watching(sim, tmp_path, "--cgroup", "/a", prefix=as_top(top)) as watcher:
            assert column(watcher.first, "llc_occupancy") == {"cgroup /a": 2 * THREAD_BYTES}
            move(leaver, top / "b")
            assert column(watcher.fresh(), "llc_occupancy") == {"cgroup /a": THREAD_BYTES}
            assert sim.read("gold/tasks") == [str(leaver.pid)]


def test_of_two_cgroups_that_overlap_the_later_gets_a_reason(top, tmp_path):  # noqa: F811
    with machine() as sim, worker(top / "a/b"), worker(top / "a"):
        assert "there is no cgroup /c" in refusal("rdt", "--cgroup", "/c",
                                                  prefix=[*sim.prefix, *as_top(top)])
        with watching(sim, tmp_path, "--cgroup", "/a/b", "--cgroup", "/a",
                      prefix=as_top(top)) as watcher:
            assert len(sim.ours()) == 1
    assert column(watcher.first, "llc_occupancy") == {"cgroup /a/b": THREAD_BYTES,
                                                      "cgroup /a": None}
    assert 'shares a thread with "cgroup /a/b"' in watcher.log()


def test_the_collector_tags_jobs_and_cgroups(top, tmp_path):  # noqa: F811
    config = configure(tmp_path, {"rdt": {"cores": "1", "jobs": [7, 9], "cgroups": "/a"}})
    with machine() as sim, job(top, 7, uid=1), worker(top / "a"):
        lines, log = once(config, prefix=[*sim.prefix, *as_top(top)], env=FAKE_PMU)
        assert not sim.ours()
    assert {(line.tags["type"], line.tags["type-id"], line.tags.get("user"))
            for line in lines if line.name == "llc_occupancy"} == {
        ("hwthread", "1", None), ("slurm_job", "7", DAEMON), ("cgroup", "/a", None)}
    assert values(lines, "llc_misses").keys() == {"1", "7", "/a"}
    assert "Slurm job 9 is not on this machine now" in log
