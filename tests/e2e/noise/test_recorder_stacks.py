"""Stacks in the flight recorder's files, and in the result beside a timeline."""

import signal

import pytest

from busy import ahead_of_other_work, let_run  # noqa: F401
from harness import (BUILD, CPU, causes, each_source, load_result, measuring, needs_root,
                     needs_two_cpus, run, started, stop, wait_for)

pytestmark = [needs_root, needs_two_cpus,
              pytest.mark.usefixtures("off_the_measured_cpu", "ahead_of_other_work")]


def planted_frames(result, gaps):
    """The frames that the gaps have for the planted thread."""
    return [result["gap_stacks"][link["stack"] - 1]["frames"] for gap in gaps
            for link in gap["chain"] if link["name"] == "planted" and "stack" in link]


def save_with_stacks(process, folder):
    """Asks for a file. Returns it unless the machine was too busy to name its stacks in time."""
    before = set(folder.glob("now-*.json"))
    process.send_signal(signal.SIGUSR1)
    [path] = wait_for(lambda: set(folder.glob("now-*.json")) - before, "the file")
    result = load_result(path)
    return path if len(planted_frames(result, result["cpus"][0]["gaps"])) >= 2 else None


@each_source
def test_each_kind_of_file_names_the_code_that_made_its_gaps(tmp_path, source):
    folder = tmp_path / "spikes"
    with measuring(tmp_path / "r.json", "--source", source, "--record-above", "15ms", "--out",
                   folder, "--timeline", tmp_path / "t.json") as process:
        with started("chrt", "-f", 1, BUILD / "tests/planted", "burn", CPU, 25000) as load:
            let_run(load.pid, 10)
            on_demand = wait_for(lambda: save_with_stacks(process, folder), "the first names")
            let_run(load.pid, 15)
        stop(process)
    spikes = [path for path in folder.glob("gap-*.json")
              if planted_frames(result := load_result(path), result["cpus"][0]["gaps"])]
    assert len(spikes) >= 2
    for path in [on_demand, max(spikes), tmp_path / "r.json"]:
        result = load_result(path)
        [cpu] = result["cpus"]
        [cause] = causes(cpu, name="planted")
        assert (result["source"], result["stacks_above_ns"] > 0) == (source, True)
        assert "planted_burn" in cause["stacks"][0]["frames"]
        assert any("planted_burn" in frames for frames in planted_frames(result, cpu["worst"]))
        own_ns = sum(stack["total_ns"] for stack in cause["stacks"] if "relation" not in stack)
        assert 20e6 < own_ns <= cause["total_ns"]
        used = {link.get(key) for gap in cpu["worst"] + cpu.get("gaps", [])
                for link in gap["chain"] for key in ("stack", "origin_stack")}
        assert used - {None} == set(range(1, len(result["gap_stacks"]) + 1))
        assert "planted_burn" in run("report", path).stdout
