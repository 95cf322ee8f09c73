"""The page in headless Chromium, and the timeline."""

import json
import re
from pathlib import Path

import pytest

from browser import needs_chromium, render
from busy import separate_bursts
from harness import (FAVOURED, HOSTILE, HOSTILE_SHOWN, FIXTURES, check_page, disturbing,
                     load_result, measuring, needs_bpf, needs_root, needs_two_cpus, run, stop,
                     wait_for, watching)
from planted import planting


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """A run in which both the victim and the disturber have that name."""
    folder = tmp_path_factory.mktemp("hostile")
    files = [word for flag in ("json", "html", "timeline")
             for word in (f"--{flag}", folder / f"page.{flag}")]
    with disturbing("spin", name=HOSTILE) as work, watching("-p", work.pid, *files) as process:
        separate_bursts(work.pid, 3, 20000, name=HOSTILE)
        (folder / "report").write_text(stop(process))
    return folder


@needs_root
@needs_two_cpus
@needs_chromium
def test_the_page_shows_the_run_and_a_name_stays_text(hostile):
    page = render(hostile)
    assert HOSTILE_SHOWN in check_page((hostile / "report").read_text())
    assert page["text"].count(HOSTILE_SHOWN) >= 5 and not {"b", "script"} & set(page["tags"])
    assert page["links"] == page["loads"] == 0 and page["wide"] <= 1100
    assert len(page["bars"]) == 2 and min(page["bars"]) >= 2
    assert page["paper"] == "rgb(255, 255, 255)" and "Worst gaps" in page["text"]


@needs_root
@needs_two_cpus
def test_the_timeline_has_every_gap_with_its_chain_inside(hostile):
    [cpu] = load_result(hostile / "page.json")["cpus"]
    events = json.loads((hostile / "page.timeline").read_text())["traceEvents"]
    slices = [(round(event["ts"] * 1000), round(event["dur"] * 1000), event["name"])
              for event in events if event["ph"] == "X"]
    gaps = [(at, length) for at, length, name in slices if name == "gap"]
    assert len(gaps) == cpu["count"] and sum(length for _, length in gaps) == cpu["noise_ns"]
    assert sum(length for _, length, _ in slices) == 2 * cpu["noise_ns"] and "gaps" not in cpu
    assert all(one[0] + one[1] <= next_[0] for one, next_ in zip(gaps, gaps[1:]))
    assert sum(HOSTILE_SHOWN in name for _, _, name in slices) >= 3


@needs_root
@needs_two_cpus
@needs_bpf
def test_a_planted_function_is_in_every_view_of_a_real_run(tmp_path, off_the_measured_cpu):
    def ran_ns(pid):
        return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])

    files = [word for flag in ("folded", "html", "timeline")
             for word in (f"--{flag}", tmp_path / flag)]
    with planting("burn", 20000, prefix=FAVOURED) as load, \
            measuring(tmp_path / "json", *files) as process:
        start_ns = ran_ns(load.pid)
        wait_for(lambda: ran_ns(load.pid) > start_ns + 500_000_000, "the load")
        report = check_page(stop(process))
    assert re.search(r"% in (\S+ <- )?planted_burn <- ", report)
    folded = (tmp_path / "folded").read_text()
    rows = [line.rsplit(" ", 1) for line in folded.splitlines()]
    [cpu] = load_result(tmp_path / "json")["cpus"]
    assert sum(int(weight) for _, weight in rows) == cpu["noise_ns"]
    assert re.search(rf"(?m)^thread;/[^;]*;planted \(pid {load.pid}\);.*;planted_burn", folded)
    assert run("report", tmp_path / "json", "--folded", "-").stdout == folded
    assert "<title>planted_burn: " in (tmp_path / "html").read_text()
    assert any("planted_burn" in event.get("args", {}).get("stack", [])
               for event in json.loads((tmp_path / "timeline").read_text())["traceEvents"])


@needs_chromium
@pytest.mark.shared
def test_before_against_after_in_the_dark(sample, tmp_path):
    cpu = sample["cpus"][0]
    gone = cpu["causes"].pop(0)
    cpu["noise_ns"] -= gone["total_ns"]
    sample["cpus"] = [cpu | {"cpu": cpu["cpu"] + i} for i in range(40)]
    (tmp_path / "after.json").write_text(json.dumps(sample))
    run("report", tmp_path / "after.json", "--compare", FIXTURES / "result-v1.json", "--html",
        tmp_path / "page.html")
    page = render(tmp_path, "--force-dark-mode", "--blink-settings=preferredColorScheme=0")
    assert page["paper"] == "rgb(18, 22, 27)" and page["bars"][0] > 40
    assert re.search(rf"{gone['name']}\s+[\d.]+ ms\s+none\s+gone", page["text"])


@needs_root
@needs_two_cpus
def test_each_step_with_a_gap_has_its_cause_in_the_file(hostile):
    [cpu] = load_result(hostile / "page.json")["cpus"]
    leaders = {step: cause for cause in cpu["timeline_causes"] for step in cause["steps"]}
    assert set(leaders) == {step for step, (_, _, max_ns) in enumerate(cpu["timeline"]) if max_ns}
    longest = max(cpu["worst"][0]["chain"], key=lambda link: link["duration_ns"])
    assert leaders[cpu["worst"][0]["at_ns"] // cpu["step_ns"]]["name"] == longest["name"]


@needs_chromium
@pytest.mark.shared
def test_the_chart_has_each_steps_longest_gap_in_its_causes_colour(sample, tmp_path):
    """Two threads of one name lead the first steps. Of the other steps, `worst` explains some."""
    cpu = sample["cpus"][0]
    cpu["timeline"][0][2], cpu["timeline"][1][2] = 10_000, 1_000_000
    cpu["timeline_causes"] = [
        {"kind": "thread", "name": "backup", "pid": pid, "tid": pid, "host_tid": pid,
         "steps": [step]} for step, pid in enumerate([5953, 77])]
    run("report", "-", "--html", tmp_path / "page.html",
        input=json.dumps(sample | {"utc_offset_s": 5 * 3600 + 1800}))
    page = render(tmp_path, width=400)

    legend = dict(page["legend"])
    assert list(legend) == ["thread backup (pid 5953)", "thread backup (pid 77)",
                            "cause not recorded"]
    first, second, grey = legend.values()
    assert len({first, second, grey}) == 3
    certain = {gap["at_ns"] // cpu["step_ns"] for gap in cpu["worst"]}
    assert [colour for colour, _ in page["steps"]] == [first, second] + [
        first if step in certain else grey for step in range(2, len(cpu["timeline"]))]
    # The axis runs from 1 us to 10 ms, so these two are one and three decades high.
    assert page["steps"][1][1] == pytest.approx(3 * page["steps"][0][1], rel=0.01)
    assert page["labels"] == ["1 us", "10 us", "100 us", "1 ms", "10 ms",
                              *(f"14:04:{second}" for second in range(35, 40))]
    chains = dict(page["chains"])
    assert chains.pop("thread backup (pid 5953), woken by local_timer") == first
    assert chains and not {first, second, grey} & set(chains.values())
    assert len(set(page["durations"])) == 1 and page["wide"] <= 400
    heading, top = page["headings"][0]
    assert heading.startswith("What to do") and top < 400
