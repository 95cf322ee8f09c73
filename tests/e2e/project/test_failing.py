"""Each allocation and each write fails in turn: the program says so, or its output is the same."""

import itertools
import json
import os
import re
import subprocess

import pytest

from agents import configure
from harness import BUILD, CPU, FIXTURES, IS_LONG, check_result, each_source, needs_root, words
from servers import Store
from trees import machine, pmu, write

pytestmark = pytest.mark.shared
RESULT = FIXTURES / "result-v1.json"
COMPLAINT = re.compile("out of memory|Cannot allocate memory|No space left")


def failures(folder, variable, *arguments, step=1):
    """Each run in which a call failed; with QUIETCORE_LONG for every call, else for each step's."""
    mark = folder / "mark"
    for number in itertools.count(1, 1 if IS_LONG else step):
        mark.unlink(missing_ok=True)
        done = attempt({variable: str(number), "FAIL_MARK": str(mark)}, *arguments)
        if not mark.exists():
            assert number > 1 and done.returncode == 0, done.stderr
            return
        assert done.returncode in (0, 1), f"call {number}: {done.stderr}"
        assert done.returncode == 0 or done.stderr, f"call {number}"
        done.number = number
        yield done


def attempt(variables, *arguments):
    return subprocess.run(words(BUILD / "tests/failing", *arguments), env=os.environ | variables,
                          capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("arguments, step", [
    (["report", RESULT, "--compare", RESULT], 7), (["report", RESULT, "--html", "-"], 11),
    (["stat", "-e", "{cs,cycles}:u,cpu/loads/", "--dry-run"], 5), (["--describe"], 1),
    (["check", "-c", "1", "--json", "-"], 23), (["tune", "plan", "-c", "1"], 11),
    (["tune", "export", "systemd", "-c", "1"], 29)])
def test_a_failed_allocation_never_changes_an_answer_in_silence(tmp_path, arguments, step):
    root = write(machine(tmp_path / "root", 2, 2, 2), pmu("cpu", **{
        "type": 4, "format/event": "config:0-7", "events/loads": "event=3"}))
    arguments = arguments + ["--root", root] * (arguments[0] in ("stat", "check", "tune"))
    right = attempt({}, *arguments).stdout
    assert [done.number for done in failures(tmp_path, "FAIL_ALLOCATION", *arguments, step=step)
            if done.stdout != right and not COMPLAINT.search(done.stderr + done.stdout)] == []


def test_a_lack_of_memory_is_reported_once_and_not_blamed_on_the_event(tmp_path):
    root = write(machine(tmp_path / "root", 2, 2, 2), pmu("cpu", **{
        "type": 4, "format/event": "config:0-7", "events/loads": "event=3"}))
    logs = {done.stderr for done in failures(
        tmp_path, "FAIL_ALLOCATION", "stat", "--dry-run", "-e", "cpu/loads/", "--root", root)}
    assert "quietcore: -e: out of memory\n" in logs
    assert [log for log in logs if "cpu/loads/: out of memory" in log] == []
    assert [log for log in logs if len(COMPLAINT.findall(log)) > 1] == []


def agent(folder, sinks):
    (folder / "lines").write_text("a,unit=kB value=2000 1000000000\nb value=1 1000000000\n")
    return "agent", "--once", "--config", configure(
        folder, {"customcmd": {"files": [str(folder / "lines")]}}, sinks,
        {"process_messages": {"drop_messages_if": ["name matches '^b'"],
                              "change_unit_prefix": {"name == 'a'": "M"}}},
        interval="5ms", duration="5ms", hostname="here")


@pytest.mark.parametrize("variable, step", [("FAIL_ALLOCATION", 5), ("FAIL_WRITE", 1)])
def test_the_agent_sends_the_right_line_or_says_why_not(tmp_path, variable, step):
    right = "a,hostname=here,unit=MB value=2 1"
    with Store() as store:
        command = agent(tmp_path, {"out": {"type": "stdout"},
                                   "web": store.sink(spool_dir=str(tmp_path / "spool"))})
        for done in failures(tmp_path, variable, *command, step=step):
            assert done.stdout in ("", f"{right}000000000\n"), done.number
            assert set(store.lines) <= {right}, done.number
            assert done.stdout and store.lines or COMPLAINT.search(done.stderr), done
            store.lines.clear()


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path):
    (tmp_path / "out").mkdir()
    page = tmp_path / "out/page.html"
    page.write_text("old")
    outcomes = [(done.returncode, page.read_text()[:3], bool(COMPLAINT.search(done.stderr)))
                for done in failures(tmp_path, "FAIL_WRITE", "report", RESULT, "--html", page)]
    # The last write is the report's.
    assert set(outcomes[:-1]) == {(1, "old", True)} and outcomes[-1] == (1, "<!D", True)
    assert os.listdir(page.parent) == [page.name]


@needs_root
@pytest.mark.long
@pytest.mark.parametrize("engine", ["--force", "--passive", "--cgroup=/"])
@each_source
def test_a_run_without_memory_fails_or_still_adds_up(engine, source):
    for number in range(1, 3000, 37):
        done = attempt({"FAIL_ALLOCATION": str(number)}, "why", engine, "-c", CPU, "-d", "50ms",
                       "--source", source, "--json", "-")
        assert done.returncode in (0, 1), f"call {number}: {done.stderr}"
        assert done.returncode or check_result(json.loads(done.stdout))
