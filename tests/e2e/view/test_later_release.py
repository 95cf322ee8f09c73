"""A result from a later release opens and is not misread. A damaged one is still refused."""

import copy
import html
import json
import re

import pytest

from harness import check_page, refusal, run

pytestmark = pytest.mark.shared
WORD = "io_wait<b>'\"\x1b"
SHOWN = "io_wait<b>'\"\\x1b"


def views(result, *flags):
    """The words of the text report and of the page."""
    text, page = (run("report", "-", *flags, *more, input=json.dumps(result)).stdout
                  for more in ([], ["--html", "-"]))
    assert "<b>" not in page and "\x1b" not in page
    words = html.unescape(re.sub("<[^>]*>", "", page.split("<body>")[1]))
    return check_page(text), " ".join(words.split())


def with_kind(result, kind):
    """A copy in which the thread "backup" is of that kind."""
    return json.loads(re.sub('"kind": "thread"(?=, "name": "backup")',
                             lambda _: f'"kind": {json.dumps(kind)}', json.dumps(result)))


def test_a_kind_is_shown_as_it_is_written(sample):
    later = with_kind(sample, WORD)
    for view in views(later):
        assert f"mostly to {SHOWN} backup (pid 5953)" in view and "thread backup" not in view
        assert f'does not know: "{SHOWN}". Upgrade' in view
    events = json.loads(run("report", "-", "--timeline", "-", input=json.dumps(later)).stdout)
    assert {event["cat"] for event in events["traceEvents"]
            if "backup" in event["name"]} == {SHOWN}


def test_kinds_are_compared_by_their_words(sample, tmp_path):
    (tmp_path / "before.json").write_text(json.dumps(with_kind(sample, "io_wait")))
    flags = "--compare", tmp_path / "before.json", "--all"
    for view in views(with_kind(sample, "io_wait"), *flags):
        assert re.search(r"io_wait backup ?36.1 ms ?36.1 ms ?same", view)
    for view in views(with_kind(sample, "reclaim"), *flags):
        assert re.search(r"io_wait backup ?36.1 ms ?none ?gone", view)
        assert re.search(r"reclaim backup ?none ?36.1 ms ?new", view)


def test_a_verdict_is_never_taken_for_a_known_one(sample):
    for view in views(sample | {"verdict": WORD, "verdict_reason": "a stall", "max_gap_ns": 10**9}):
        assert f'The verdict is "{SHOWN}", which this release does not know' in view
        assert "a stall" in view and not re.search("PASS|FAIL|INCONCLUSIVE", view)


def test_a_failure_by_another_limit_blames_no_gap(sample):
    for view in views(sample | {"verdict": "fail", "max_gap_ns": 10**9}):
        assert "FAIL: the run broke a limit that this release does not know." in view


def test_a_basis_and_a_relation(sample):
    sample["findings"][0]["basis"] = "modelled"
    sample["cpus"][0]["causes"][0]["details"][0]["relation"] = "blocked_by"
    text, page = views(sample)
    assert "Basis: modelled" in text and "181 ms modelled" in page and "181 ms measured" not in page
    assert all('"blocked_by", "modelled"' in view for view in (text, page))


@pytest.mark.parametrize("of_run", ["sleeping-probe-with-a-timer", "mixed"])
def test_an_engine(sample, of_run):
    sample["cpus"][0]["engine"] = "sleeping-probe-with-a-timer"
    for view in views(sample | {"engine": of_run, "pid": 7}):
        assert 'the engine "sleeping-probe-with-a-timer", which this release does not know' in view
        assert not re.search("with the probe|busy loop|by watching", view)


def test_an_event(sample):
    sample["cpus"][0]["events"] = [
        {"at_ns": 5, "event": "page_fault_in_the_kernel", "kind": "fault", "name": "major"}]
    trace = run("report", "-", "--timeline", "-", input=json.dumps(sample)).stdout
    assert json.loads(trace)["traceEvents"][-1]["name"] == "page_fault_in_the_kernel fault major"


def test_reasons(sample):
    sample["missing"] = {"stacks": "no frame pointers"}
    sample["cpus"][0]["absent"]["latency"] = "the thread never slept"
    for view in views(sample, "--all"):
        assert "stacks: no frame pointers" in view


def test_more_keys_and_columns_change_nothing(sample):
    def grown(node):
        if isinstance(node, dict):
            return {key: value if key == "absent" else grown(value)
                    for key, value in node.items()} | {"stalls": [{"reason": "lock"}], "odd": None}
        if isinstance(node, list):
            return [*node, "odd"] if node and isinstance(node[0], int) else list(map(grown, node))
        return node
    assert views(grown(sample)) == views(sample)


@pytest.mark.parametrize("damage, reason", [
    (lambda r: r["cpus"][0]["causes"][0].update(kind=7), '"kind": expected a string'),
    (lambda r: r["cpus"][0]["causes"][0].update(kind=""), "'' is not a valid value"),
    (lambda r: r["cpus"][0]["causes"][0].pop("kind"), '"kind" is missing'),
    (lambda r: r["cpus"][0]["causes"][0].update(kind="io_wait", total_ns=1), "do not add up"),
    (lambda r: r.update(verdict="pass\0ed over"), "without a NUL"),
    (lambda r: r["cpus"][0].update(timeline_causes=[{"kind": "irq", "name": "x", "steps": [125]}]),
     'names step 125, which "timeline" lacks'),
])
def test_damage_is_refused(sample, damage, reason):
    damaged = copy.deepcopy(sample)
    damage(damaged)
    line = refusal("report", "-", input=json.dumps(damaged))
    assert "the result is damaged" in line and reason in line
