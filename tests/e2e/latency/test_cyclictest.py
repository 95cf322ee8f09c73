"""quietcore cyclictest, beside the real one and as its consumers run it."""

import json
import os
import re
import signal
from pathlib import Path

import pytest

from harness import (CPU, CPUS, OTHER, QUIETCORE, check_page, descendants, disturbing, needs_root,
                     needs_two_cpus, refusal, run, started, wait_for)
from wakeups import read_histogram, read_status, shape

pytestmark = [pytest.mark.shared, needs_two_cpus]
BOTH = f"{OTHER},{CPU}"


def cyclictest(*arguments, **options):
    return run("cyclictest", *arguments, **options)


@pytest.fixture
def link(tmp_path):
    (tmp_path / "cyclictest").symlink_to(QUIETCORE)
    return tmp_path / "cyclictest"


def sleepers(process, count):
    """The threads' ids, once each has woken a few times."""
    def awake():
        assert process.poll() is None, process.communicate()
        found = descendants(process.pid)
        runs = [int(Path(f"/proc/{pid}/schedstat").read_text().split()[2]) for pid in found]
        return len(found) == count and min(runs) > 20 and found
    return wait_for(awake, "the threads")


@needs_root
@pytest.mark.parametrize("flags", [
    "-q -S -p90 -l20", "-q -N -l20", "-q -S -p90 -h9 -l20", "-q -t2 -p90 -H9 -l20", "-v -p90 -l3",
    "-q -p90 -N -b1 -l20", "-q -p90 -b100000000 -l3", "-q -p90 -N --spike=1 -l3",
    "-q -l3 --laptop"])
def test_the_layout_is_that_of_cyclictest(link, flags):
    assert shape(run(*flags.split(), program=link).stdout) == shape(
        run(*flags.split(), program="cyclictest").stdout)


@needs_root
def test_the_json_has_every_key_of_cyclictest(tmp_path, link):
    def layout(program):
        run("-q", "-p90", f"-a{CPU}", "-l5", f"--json={tmp_path}/out.json", program=program)
        return json.loads((tmp_path / "out.json").read_text())
    theirs, ours = layout("cyclictest"), layout(link)
    assert list(ours) == list(theirs) and ours["sysinfo"] == theirs["sysinfo"]
    assert ours["cmdline:"] == theirs["cmdline:"]
    for key, value in theirs["thread"]["0"].items():
        assert type(ours["thread"]["0"][key]) is type(value)
        assert key in ("min", "avg", "max") or ours["thread"]["0"][key] == value


@needs_root
def test_frames_replace_each_other():
    text = cyclictest("-t2", "-p90", "--priospread", "-l", 50).stdout
    frames = text.split("\n", 1)[1].split("\033[4A")
    assert len(frames) > 1 and all(frame.count("\n") == 4 for frame in frames)
    assert re.match(r"policy: fifo: loadavg: [\d./ ]+\n\n", frames[0])
    first, second = read_status(text)
    assert (first["priority"], second["priority"], second["interval"]) == (90, 89, 1500)
    assert max(first["count"], second["count"]) == 50


@needs_root
def test_rtevals_command(link):
    with started(link, "-i100", "-qmu", "-h 3500", "", "-p95", "-t2", "", f"-a{BOTH}") as process:
        threads = sleepers(process, 2)
        assert [os.sched_getaffinity(pid) for pid in threads] == [{OTHER}, {CPU}]
        assert {os.sched_getparam(pid).sched_priority for pid in threads} == {95}
        for _ in range(3):
            process.send_signal(signal.SIGINT)
        out, _ = process.communicate(timeout=60)
    columns, summary = read_histogram(out)
    assert process.returncode == 0 and [len(column) for column in columns] == [3500, 3500]
    assert [sum(column) for column in columns] == summary["Total"] and min(summary["Total"]) > 10
    assert len(summary["Max Latencies"]) == 2


@needs_root
def test_osadls_command(link):
    out = run("-l100", "-m", "-Sp90", "-i200", "-h400", "-q", program=link).stdout
    columns, summary = read_histogram(out)
    assert len(columns) == len(os.sched_getaffinity(0)) and len(columns[0]) == 400
    assert max(map(sum, zip(summary["Total"], summary["Histogram Overflows"]))) == 100
    for column, lowest in zip(columns, summary["Min Latencies"]):
        assert not any(column[:lowest]) and (lowest >= 400 or column[lowest])


@needs_root
def test_lavas_command(tmp_path, link):
    run("-q", "-p", 98, "-i", 1000, "-t", 1, "-a", OTHER, "-D", "0.1", "-m",
        f"--json={tmp_path}/out.json", program=link)
    result = json.loads((tmp_path / "out.json").read_text())
    thread = result["thread"]["0"]
    assert result["num_threads"] == 1 and result["return_code"] == 0
    assert thread["min"] <= thread["avg"] <= thread["max"] and thread["p50"] <= thread["max"]
    assert thread["cycles"] <= 100 and thread["cycles"] + thread["missed"] >= 90


@needs_root
def test_openshifts_command_gives_a_true_maximum_past_the_histogram(link):
    with started(link, "--duration", 60, "--priority", 95, "--threads", 1, "--affinity", CPU,
                 "--histogram", 30, "--interval", 1000, "--mlockall", "--mainaffinity", OTHER,
                 "--quiet", env={}) as process:
        [thread] = sleepers(process, 1)
        assert os.sched_getaffinity(process.pid) == {OTHER}
        # The thread is kept from waking up to the end of the run.
        os.kill(thread, signal.SIGSTOP)
        run("0.3", program="sleep")
        process.terminate()
        out, err = process.communicate(timeout=60)
    assert process.returncode == 0 and read_histogram(out)[1]["Max Latencies"][0] > 290_000
    assert int(re.search(r"(\d+) periods missed", err)[1]) > 290


@pytest.mark.parametrize("flags", ["-n", "-r", "-s", "-x", "-xs", "-c1", "-A100 -t2", "-M"])
def test_each_way_to_sleep_keeps_its_interval(flags):
    out = cyclictest("-i2000", "-d0", "-D0.2", "--default-system", *flags.split()).stdout
    assert all(1 <= row["count"] <= 100 and row["min"] < 200_000 for row in read_status(out))


def test_verbose_rows_are_the_samples_and_oscope_keeps_the_longest(tmp_path):
    out = cyclictest("-v", "-o", 5, "-N", "-l20", "--spike=1", "--default-system").stdout
    samples = [int(found) for found in re.findall(r"Spike: *(\d+):", out)]
    rows = [tuple(map(int, row)) for row in re.findall(r"^ +0: *(\d+): *(\d+)$", out, re.M)]
    assert rows == [max(list(enumerate(samples))[first:first + 5], key=lambda row: row[1])
                    for first in range(0, 20, 5)]


def test_the_status_is_given_on_sigusr1_and_on_the_pipe(tmp_path):
    with started(QUIETCORE, "cyclictest", "-q", "-F", tmp_path / "pipe", "--laptop") as process:
        sleepers(process, 1)
        assert read_status((tmp_path / "pipe").read_text())[0]["count"]
        process.send_signal(signal.SIGUSR1)
        assert read_status(next(line for line in process.stderr if line.startswith("T:")))
        process.terminate()
        assert process.wait(60) == 0 and not (tmp_path / "pipe").exists()


def test_a_break_is_no_failure_but_max_latency_is(tmp_path):
    flags = ["-q", "-N", "-b1", "--default-system", "--json", tmp_path / "out.json"]
    assert re.search(r"^# Break value: \d+$", cyclictest(*flags).stdout, re.M)
    assert "above --max-latency" in cyclictest(*flags, "--max-latency", "0.1", status=2).stderr
    assert json.loads((tmp_path / "out.json").read_text())["return_code"] == 2


def test_a_break_does_not_hide_another_threads_wait():
    with started(QUIETCORE, "cyclictest", "-q", "-t2", "-b", 900000, "--laptop") as process:
        first, second = sleepers(process, 2)
        for thread in second, first:
            os.kill(thread, signal.SIGSTOP)
        run(1, program="sleep")
        os.kill(first, signal.SIGCONT)
        out, _ = process.communicate(timeout=60)
    assert f"# Break thread: {first}\n" in out and read_status(out)[1]["max"] > 900_000


def test_a_run_without_a_sample_has_valid_json_and_cannot_pass(tmp_path):
    done = cyclictest("-q", "-i5000000", "-D0.01", "--default-system", "--max-latency", 50,
                      "--json", tmp_path / "out.json", status=1)
    assert json.loads((tmp_path / "out.json").read_text())["thread"]["0"]["avg"] is None
    assert "had no wake-up" in done.stderr and "ordinary ones" in done.stderr


def test_a_killed_thread_ends_the_run_with_its_results():
    with started(QUIETCORE, "cyclictest", "-q", "--default-system") as process:
        os.kill(sleepers(process, 1)[0], signal.SIGKILL)
        out, err = process.communicate(timeout=60)
    assert process.returncode == 1 and "was killed" in err and read_status(out)[0]["count"]


@pytest.mark.parametrize("cpus, expected", [
    ("+0", [CPUS[0]]), (f"!{OTHER}", CPUS[1:]), ("all", CPUS)])
def test_affinity_has_the_syntax_of_libnuma(tmp_path, cpus, expected):
    if len(CPUS) != os.cpu_count():
        pytest.skip("needs every CPU of the machine")
    cyclictest("-q", "-l1", "-t", "-a", cpus, "--laptop", "--json", tmp_path / "out.json")
    threads = json.loads((tmp_path / "out.json").read_text())["thread"]
    assert [thread["cpu"] for thread in threads.values()] == expected


@needs_root
def test_explain_names_the_cause_and_leaves_standard_output_alone():
    with disturbing("ticker", 99, 40000, 4000):
        done = cyclictest("-q", "-p90", f"-a{CPU}", "-l200", "--explain", "--default-system")
    [row] = read_status(done.stdout)
    assert done.stdout.count("\n") == 1 and row["count"] == 200
    assert "thread planted" in check_page(done.stderr) and "200 wake-ups" in done.stderr


@pytest.mark.parametrize("flags, words", [
    ("-i abc", "-i/--interval"), ("-i 0", "from 1"), ("-c 2", "-c/--clock"), ("-p 100", "to 99"),
    ("--policy=nonsense", "not other"), ("-h 1000001", "to 1000000"), ("-Z", "unknown flag -Z"),
    ("-a 9999", "9999"), ("-o 5", "needs -v"), ("--smi", "pinned"), ("-a 0 -t2 --explain", "each"),
    ("-A --secaligned", "not both"), ("-p1 -h5 --histfile /nowhere/h", "--histfile")])
def test_a_bad_value_is_refused_before_measuring(flags, words):
    assert words in run("cyclictest", *flags.split(), status=1).stderr.splitlines()[-1]


def test_an_unwritable_json_has_status_2_and_no_privilege_has_1():
    assert not cyclictest("--json", "/nowhere/out.json", status=2).stdout
    said = refusal("cyclictest", "-p90", "--default-system",
                   prefix=["setpriv", "--bounding-set=-all", "--inh-caps=-all"])
    assert "CAP_SYS_NICE" in said
