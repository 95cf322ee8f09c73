"""Saved results: showing them, and comparing them."""

import copy
import json
import os
import subprocess

import pytest

from harness import FIXTURES, check_page, run

pytestmark = pytest.mark.shared


@pytest.fixture
def show(tmp_path):
    def show(result, before=None):
        (tmp_path / "before.json").write_text(json.dumps(before))
        extra = ["--compare", tmp_path / "before.json"] if before else []
        text = run("report", "-", *extra, input=json.dumps(result)).stdout
        check_page(text)
        return text
    return show


def test_format_version_1_reads_the_same_in_any_time_zone():
    done = run("report", FIXTURES / "result-v1.json", env=os.environ | {"TZ": "JST-9"})
    assert done.stdout == (FIXTURES / "result-v1.txt").read_text()


def test_a_file_saved_on_windows_or_by_a_later_release(sample, show):
    text = "\ufeff" + json.dumps(sample | {"new key": [1]}, indent=1).replace("\n", "\r\n")
    assert run("report", "-", input=text).stdout == show(sample)


def test_many_cpus_show_the_worst_and_sum_up_the_rest(sample, show):
    template = sample["cpus"][0]
    sample["cpus"] = [template | {"cpu": 2 * n, "runtime_ns": template["runtime_ns"] * (2 + n)}
                      for n in range(1100)]
    sample["cpus"][700]["runtime_ns"] = template["runtime_ns"]
    sample["cpus"][900]["max_ns"] = 50_000_000
    text = show(sample)
    assert text.startswith("CPU 1400, the noisiest of 1100,")
    assert "50.0 ms on CPU 1800" in check_page(text) and "\nCPU 1800: " in text
    assert "1088 more" in text and text.count("\n") < 300


def test_a_long_command_can_still_be_pasted(sample, show):
    argument = "it's $(long) " * 20
    sample["findings"] = [sample["findings"][0] | {"command": ["printf", "%s|", argument, "*"]}]
    text = show(sample)
    pasted = text[text.index("printf"):].split("\n\n")[0]
    assert subprocess.check_output(["sh", "-c", pasted], text=True) == argument + "|*|"


def test_compare_shows_what_went_and_what_stayed(sample, show):
    after = copy.deepcopy(sample)
    cpu = after["cpus"][0]
    cpu["noise_ns"] -= cpu["causes"].pop(0)["total_ns"]
    after["host"]["cmdline"] += " nohz_full=1"
    text = show(after, sample)
    rows = {line[:40].strip(): line[40:].split() for line in text.splitlines()}
    assert rows["thread backup"][-2:] == ["none", "gone"]
    assert rows["irq local_timer"][-1] == "same"
    assert "Boot options added: nohz_full=1" in text and "Warning" not in text


@pytest.mark.parametrize("change, warning", [
    (lambda r: r.update(threshold_ns=5000), "threshold was 1 us before and 5 us after"),
    (lambda r: r.update(engine="tracer"), "engine was probe"),
    (lambda r: r.update(priority="f:1"), "priority was the default before"),
    (lambda r: r.update(duration_ns=r["duration_ns"] * 10), "maxima are not comparable"),
    (lambda r: r.update(not_traced="no root"), "had no tracing"),
    (lambda r: r.update(start_unix_ns=1), "swapped"),
    (lambda r: r["host"].update(name="other"), "the host was"),
    (lambda r: r["host"].update(kernel="9"), "the kernel was"),
    (lambda r: r["cpus"][0].update(cpu=7), "only the run after measured CPU 7"),
    (lambda r: r["cpus"][0].update(lost_events=7), "lost events"),
])
def test_compare_warns(sample, show, change, warning):
    after = copy.deepcopy(sample)
    change(after)
    assert warning in check_page(show(after, sample))
