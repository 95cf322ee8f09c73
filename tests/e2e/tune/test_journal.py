"""apply, status and undo on the files of a made-up machine, and the journal that they share."""

import json
import os
import shutil
import subprocess

import pytest

from harness import BUILD, FIXTURES, check_page, refusal, run, words
from trees import write
from tunable import KERNEL, changes, irq, untuned

pytestmark = pytest.mark.shared
JOURNAL = "run/quietcore/tune.json"
APPLY = ["apply", "-c", "2-3", "--without", "partition,thread-affinity"]
INTERVAL = "proc/sys/vm/stat_interval"


@pytest.fixture
def root(tmp_path):
    return write(tmp_path / "root", untuned())


def tune(root, *arguments, status=0):
    return json.loads(run("tune", *arguments, "--root", root, "--json", "-", status=status).stdout)


def states(answer):
    return {(one["knob"], one["target"]): one["state"] for one in answer["actions"]
            if not one["reboot"]}


def files(root):
    return {str(path.relative_to(root)): path.read_text() for path in root.rglob("*")
            if path.is_file() and path.parent.name != "quietcore"}


def test_apply_and_undo(root):
    before = files(root)
    applied = states(tune(root, *APPLY))
    assert applied["irq-affinity", "31"] == "pending" and applied["irq-affinity", "30"] == "applied"
    assert files(root)[INTERVAL] == "10\n" and states(tune(root, "status")) == applied
    assert "is in force" in check_page(run("tune", "status", "--root", root).stdout)
    assert states(tune(root, *APPLY)) == {}
    assert states(tune(root, "undo")) == dict.fromkeys(applied, "undone")
    assert files(root) == before and not (root / JOURNAL).exists()
    assert "nothing to undo" in run("tune", "undo", "--root", root).stdout


def test_a_second_apply_keeps_the_first_old_values(root):
    before = files(root)
    tune(root, *APPLY)
    write(root, {INTERVAL: 5})
    assert changes(tune(root, *APPLY), "stat-interval") == [("", "5", "10")]
    assert "undo" in refusal("tune", "apply", "-c", 3, "--root", root)
    tune(root, "undo")
    assert files(root) == before


def test_drift_is_left_alone_and_a_mask_is_compared_as_a_set(root):
    tune(root, *APPLY)
    write(root, {INTERVAL: 5, "proc/irq/default_smp_affinity": "00000000,00000003"})
    for mode, status in ("status", 2), ("undo", 0):
        assert [(one["knob"], one["found"]) for one in tune(root, mode, status=status)["actions"]
                if one["state"] == "drifted"] == [("stat-interval", "5")]
    assert files(root)[INTERVAL] == "5\n"


def test_an_irq_number_that_another_device_has_taken_is_left_alone(root):
    tune(root, *APPLY)
    write(root, irq(31, "usb", "0-1"))
    assert ("irq-affinity", "31") not in states(tune(root, "undo"))
    assert files(root)["proc/irq/31/smp_affinity_list"] == "0-1\n"


def test_an_unused_irq_is_undone_if_it_has_taken_the_default_meanwhile(root):
    write(root, irq(33, "", "0-3") | irq(34, "", "3"))
    moved = changes(tune(root, *APPLY), "irq-affinity")
    assert [target for target, _, _ in moved] == ["30", "31", "34"]
    write(root, irq(33, "ttyS1", "0-1"))
    tune(root, "status")
    tune(root, "undo")
    assert files(root)["proc/irq/33/smp_affinity_list"] == "0-3\n"


def test_a_write_that_does_not_hold_rolls_back_only_its_own_apply(root):
    tune(root, *APPLY, "--without", "stat-interval")
    (root / KERNEL / "numa_balancing").symlink_to("/dev/null")
    before, journal = files(root), (root / JOURNAL).read_text()
    done = run("tune", *APPLY, "--with", "numa-balancing", "--root", root, "--json", "-", status=1)
    assert "numa-balancing: it reads '' after 0" in done.stderr and "rolled back" in done.stderr
    assert list(states(json.loads(done.stdout)).values()) == ["undone", "failed"]
    assert files(root) == before and (root / JOURNAL).read_text() == journal


@pytest.mark.parametrize("variable, mode", [("FAIL_CHANGE", APPLY), ("KILL_CHANGE", APPLY),
                                            ("FAIL_CHANGE", ["undo"]), ("KILL_CHANGE", ["undo"])])
def test_a_fault_at_any_step_can_be_undone(root, tmp_path, variable, mode):
    before, mark = files(root), tmp_path / "mark"
    for number in range(1, 100):
        mark.unlink(missing_ok=True)
        if mode != APPLY:
            tune(root, *APPLY)
        kept = files(root)
        subprocess.run(words(BUILD / "tests/failing", "tune", *mode, "--root", root),
                       env=os.environ | {variable: str(number), "FAIL_MARK": str(mark)},
                       capture_output=True)
        # Opening a plain file for the write has emptied it, which a kernel's file survives.
        write(root, {path: kept[path].strip() for path, text in files(root).items() if not text})
        tune(root, "undo")
        assert files(root) == before, number
        if not mark.exists():
            break
    assert 8 < number < 99


def test_a_journal_of_version_1_is_undone(root):
    before = files(root)
    tune(root, *APPLY)
    shutil.copyfile(FIXTURES / "journal-v1.json", root / JOURNAL)
    assert "stat-interval" in changes(tune(root, "status"))
    tune(root, "undo")
    assert files(root) == before


def test_a_journal_of_an_earlier_boot_counts_as_none(root):
    tune(root, *APPLY)
    write(root, {f"{KERNEL}/random/boot_id": "second"})
    assert tune(root, "undo")["actions"] == [] and files(root)[INTERVAL] == "10\n"


@pytest.mark.parametrize("old, new, message", [
    ('"version": 1', '"version": 2', "newer than this quietcore"),
    ("stat-interval", "of-a-later-release", "cannot set the knob 'of-a-later-release'"),
    ("\n}", "", "not a whole JSON object"), ('"cpus"', '"other"', "cpus")])
def test_a_journal_that_cannot_be_followed_is_kept(root, old, new, message):
    tune(root, *APPLY)
    text = (root / JOURNAL).read_text().replace(old, new)
    (root / JOURNAL).write_text(text)
    assert message in refusal("tune", "undo", "--root", root)
    assert (root / JOURNAL).read_text() == text and files(root)[INTERVAL] == "10\n"


@pytest.mark.parametrize("path", [JOURNAL, "run/quietcore"])
def test_a_journal_that_others_can_write_is_not_trusted(root, path):
    tune(root, *APPLY)
    (root / path).chmod(0o777)
    assert "does not trust" in refusal("tune", "undo", "--root", root)


def test_no_thread_is_moved_for_a_tree(root):
    assert "only files" in refusal("tune", "apply", "-c", "2-3", "--root", root)
