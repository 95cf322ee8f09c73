"""Saved results: showing them, and comparing them."""

import copy
import json
import os
import re
import subprocess

import pytest

from harness import FIXTURES, check_page, run

pytestmark = pytest.mark.shared


@pytest.fixture
def show(tmp_path):
    def show(result, before=None, flags=()):
        (tmp_path / "before.json").write_text(json.dumps(before))
        extra = ["--compare", tmp_path / "before.json"] if before else []
        text = run("report", "-", *extra, *flags, input=json.dumps(result)).stdout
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


def page_of(result, *flags):
    return run("report", "-", "--html", "-", *flags, input=json.dumps(result)).stdout


def cpu_order(view):
    return [int(number) for number in re.findall(r"(?m)(?:^|<summary>)CPU (\d+)(?::| +before)",
                                                 view)]


def test_the_text_and_the_page_rank_cpus_alike(sample, show, tmp_path):
    """CPU 2 loses less time than CPU 1, but a larger share of its own."""
    before = copy.deepcopy(sample)
    short = copy.deepcopy(sample["cpus"][0]) | {"cpu": 2}
    short["runtime_ns"] //= 4
    short["noise_ns"] -= short["causes"].pop(1)["total_ns"]
    sample["cpus"].append(short)
    for view in show(sample), page_of(sample):
        assert "CPU 2, the noisiest of 2" in view and cpu_order(view) == [2, 1]

    before["cpus"] = [sample["cpus"][0] | {"runtime_ns": 10**9}, short]
    for view in show(sample, before), page_of(sample, "--compare", tmp_path / "before.json"):
        assert "On CPU 1, which changed most of 2" in view and cpu_order(view) == [1, 2]


@pytest.fixture
def crowded(sample):
    """A result with more of everything than a report has room for. Each last item is "last-..."."""
    def names(kind, count):
        return [f"{kind}-{n}" for n in range(count - 1)] + [f"last-{kind}"]

    cpu = sample["cpus"][0]
    cpu["causes"] = [{"kind": "irq", "name": name, "count": 1, "total_ns": 100 - n, "max_ns": 1}
                     for n, name in enumerate(names("cause", 20))]
    cpu["noise_ns"] = sum(cause["total_ns"] for cause in cpu["causes"])
    cpu["worst"][-1]["chain"][0]["name"] = "last-gap"
    cpu["interrupts"] = [{"name": name, "label": "1", "count": 1} for name in names("irq", 9)]
    sample["cpus"] = [cpu | {"cpu": n} for n in range(66)] + [
        {"cpu": 70 + n, "engine": "probe", "absent": {}, "not_measured": name}
        for n, name in enumerate(names("reason", 4))]
    sums = dict.fromkeys("host_tid cpu run_ns noise_ns count total_ns max_ns wakeups wakeup_ns "
                         "wakeup_max_ns migrations minor_faults major_faults fault_ns".split(), 1)
    return sample | {
        "max_gap_ns": 1000, "verdict": "fail",
        "threads": [sums | {"name": name} for name in names("thread", 9)],
        "kept_waiting": [sums | {"name": name} for name in names("delayed", 5)],
        "findings": [sample["findings"][0] | {"evidence": name} for name in names("finding", 8)],
        "audit": [sample["findings"][0] | {"id": "nohz-full", "basis": "setting"}],
        "missing": dict.fromkeys(["counters", "frequency", "thermal limits", "power", "SMT sibling",
                                  "cache"], "last-source")}


def test_the_verdict_and_what_to_do_come_first(crowded, show):
    for view in show(crowded), page_of(crowded).split("<body>")[1]:
        places = [view.index(words) for words in (
            "FAIL: ", "the noisiest of 66", "What to do", "Failed isolation checks",
            "CPU 0: ", "Watched threads", "Not measured: counters")]
        assert places == sorted(places)


def test_each_cut_says_how_to_lift_it(crowded, show):
    text = show(crowded)
    assert "last-" not in text
    assert all("--all" in line for line in text.splitlines() if re.search(r"\d more\b", line))
    assert set(re.findall(r"(\d+ more [a-z ]+) \(--all lists", text)) == {
        "2 more findings", "12 more causes", "7 more long gaps", "1 more interrupt",
        "1 more thread"}
    assert text.endswith(
        "\n\nNot measured: counters, frequency, thermal limits, 3 more (--all says why)\n")
    page = page_of(crowded)
    assert page.count("<details open>") == 4 and page.count("--all draws this CPU") == 2
    assert "4 more causes (--all" in page and "5 more long gaps (--all" in page


def test_all_lifts_every_cut(crowded, show):
    crowded["cpus"][0]["causes"][0]["name"] = "x" * 50
    text, page = show(crowded, flags=["--all"]), page_of(crowded, "--all")
    lifted = {"cause", "gap", "reason", "thread", "delayed", "finding", "source", "irq"}
    for view in text, page:
        assert set(re.findall(r"last-([a-z]+)", view)) == lifted and "--all" not in view
        assert cpu_order(view) == list(range(66)) and "x" * 50 in view
    assert "<details>" not in page and page.count("<figure class='time'>") == 66

    cut, whole = show(crowded, crowded), show(crowded, crowded, flags=["--all"])
    assert "58 more CPUs (--all lists them)" in check_page(cut) and "8 more causes (--all" in cut
    assert len(cpu_order(whole)) == whole.count("last-cause") == 66 and "--all" not in whole


@pytest.mark.parametrize("marks, label, style", [
    ({"hint": True}, "Hint (not a fix):", "hint"),
    ({"actions": [{"knob": "rt-throttling", "target": "", "new": "-1", "reboot": False}]},
     "Fix (weigh the cost or risk above first):", "risky"),
    ({"actions": [{"knob": "k", "target": "", "new": "1", "reboot": False}]}, "Fix:", "fix"),
    ({"actions": [{"knob": "k", "target": "", "new": "1", "reboot": True}]},
     "Fix (it needs a reboot):", "fix")])
def test_a_hint_looks_different_from_a_fix(sample, show, marks, label, style):
    sample["findings"][0] |= marks
    assert f"     {label}\n       taskset -pc 0 5953\n" in show(sample)
    assert f"{label}</p><pre class='{style}'>taskset" in page_of(sample)


@pytest.mark.parametrize("counts, words", [
    ((0, 0, 0), "No gap was over 15 ms, so none was recorded."),
    ((1, 1, 0), "1 gap was over 15 ms. The recorder saved 1 file."),
    ((9, 5, 2), "9 gaps were over 15 ms. The recorder saved 5 files (it keeps only the longest "
                "gaps); 2 could not be written.")])
def test_the_recorders_line(sample, show, counts, words):
    recording = dict(zip(["spikes", "saved", "unwritten"], counts), above_ns=15_000_000)
    assert words in check_page(show(sample | {"recording": recording}))


def flat(text):
    return " ".join(text.split())


def test_a_cause_is_the_main_one_of_a_gap_only_if_it_took_over_half(sample, show):
    assert "8.13 ms, mainly due to thread backup" in flat(show(sample))
    gap = sample["cpus"][0]["worst"][0]
    link, third = gap["chain"][-1], gap["duration_ns"] // 3
    gap["chain"] = [link | dict(duration_ns=gap["duration_ns"] - 2 * third + 2), *(
        link | dict(name="other", host_tid=tid, duration_ns=third - 1) for tid in (1, 2))]
    assert "8.13 ms, with the largest part due to thread backup" in flat(show(sample))


@pytest.mark.parametrize("verdict", ["pass", "fail", "inconclusive"])
def test_a_verdict_on_a_limit_of_a_later_release_invents_no_limit(sample, show, verdict):
    sample |= dict(verdict=verdict, max_joules=20)
    assert flat(show(sample)).startswith(
        f'The verdict is "{verdict}", against a limit that this release does not know. CPU 1')


def test_a_failed_check_without_a_time_is_not_called_harmless(sample, show):
    check = sample["findings"][0] | dict(basis="setting")
    sample["audit"] = [check | dict(id="governor", total_ns=0)]
    assert "\n  Failed: governor\n" in show(sample)
    assert "<span class='tag'>setting</span>" in page_of(sample)
    sample["audit"].insert(0, check | dict(id="isolcpus", total_ns=5000))
    assert "allowed: isolcpus (5.00 us)\n  Also failed: governor\n" in show(sample)


def test_the_page_has_the_interrupt_counts_of_the_text(sample, show):
    sample["cpus"][0]["interrupts"] = [dict(name="<b>", label="LOC", count=253)]
    assert "LOC <b> 253" in flat(show(sample))
    assert "LOC &#60;b&#62;<td>253" in page_of(sample)
