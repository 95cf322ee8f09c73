"""The stalls of a real program that times itself."""

import json
import re
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness import (FAVOURED, QUIETCORE, check_page, disturbing, finding, load_result, needs_bpf,
                     needs_root, needs_two_cpus, run, started, stop, wait_for, watch, watching)
from stalls import PLANTS, check_length, check_plant, new_cgroup, staller, thread_of, watch_plants

pytestmark = [pytest.mark.timing, needs_root, needs_two_cpus, needs_bpf]
# A quota or a memory limit would hold back the other plants of the same process.
TOGETHER = [plant for plant in PLANTS if plant not in ("quota", "reclaim")]
# Far above what a busy machine's other work takes from a favoured thread.
GENEROUS_LIMIT = "250ms"


@pytest.fixture
def disk():
    """A folder whose files have a device, which /tmp need not have."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        kind = subprocess.check_output(["stat", "-f", "-c", "%T", folder], text=True).strip()
        if kind not in ("ext2/ext3", "xfs", "btrfs"):
            pytest.skip(f"/var/tmp is on {kind}, and not directly on a disk")
        yield Path(folder)


def despite_the_host(check):
    """A hypervisor can stop the program unseen, and so split a stall or add to its own figure."""
    for attempts_left in 3, 2, 1, 0:
        try:
            return check()
        except AssertionError:
            if not attempts_left:
                raise


@pytest.mark.parametrize("plant", PLANTS)
def test_the_first_stall_has_the_programs_own_length_and_the_right_reason(disk, plant):
    def check():
        result, _, own = watch_plants(disk, [plant], "--max-stall", 1000, status=2)
        check_length(check_plant(result, plant), own[plant])
    despite_the_host(check)


@pytest.mark.parametrize("flags", [[], ["--syscalls"]], ids=["sampled", "exact"])
def test_all_plants_in_one_run(disk, flags):
    def check():
        result, report, own = watch_plants(disk, TOGETHER, "--max-stall", 1000, *flags, status=2)
        for plant in TOGETHER:
            stall = check_plant(result, plant)
            check_length(stall, own[plant])
            assert not (flags and stall.get("sampled"))
        victim = max(result["threads"], key=lambda thread: thread["stalled"]["max_ns"])
        assert check_page(report).startswith(
            f"FAIL: a stall was longer than 1 ms. Thread {victim['name']} ({victim['tid']}, ")
        assert run("report", disk / "r.json").stdout == report
    despite_the_host(check)


def test_a_loop_of_short_calls_is_no_long_call(tmp_path):
    result, _, own = watch_plants(tmp_path, ["short_calls"])
    thread = thread_of(result, "short_calls")
    assert result["stall_sight"]["calls"] == "sampled" and thread["run_ns"] > 100e6
    assert thread["stalled"]["max_ns"] <= own["short_calls"] + 10e6
    assert thread["time"]["own_ns"] > 0.8 * thread["run_ns"]


def test_a_deadlock_from_before_the_run_fails(tmp_path):
    with staller(tmp_path, "deadlock") as program:
        result = watch("-p", program.pid, "-d", "400ms", "--max-stall", GENEROUS_LIMIT, status=2)
    stall = thread_of(result, "stuck")["worst"][0]
    assert (stall["reason"], stall["duration_ns"], stall["unfinished"]) == ("lock", 400e6, True)
    assert "deadlock" in finding(result, "lock-wait")["remedy"]


def test_a_frozen_poller_is_stalled_and_a_killed_program_is_not(tmp_path):
    with new_cgroup(None) as folder, disturbing("spin") as poller:
        (folder / "cgroup.procs").write_text(str(poller.pid))
        with watching("-p", poller.pid, "--json", tmp_path / "r.json") as process:
            (folder / "cgroup.freeze").write_text("1")
            wait_for(lambda: "frozen 1" in (folder / "cgroup.events").read_text(), "the freezer")
            stop(process)
    groups = load_result(tmp_path / "r.json")["threads"][0]["stalls"]
    assert ("unknown", "stopped") in [(group["reason"], group.get("name")) for group in groups]

    with staller(tmp_path, "munmap", "mutex") as program, \
            watching("-p", program.pid, "--json", tmp_path / "r.json") as process:
        program.kill()
        process.communicate(timeout=60)
    threads = load_result(tmp_path / "r.json")["threads"]
    assert not [group for thread in threads for group in thread.get("stalls", [])
                if group["reason"] in ("syscall", "unknown")]


def passes(*command):
    done = run("why", "--max-stall", GENEROUS_LIMIT, "--", *command, prefix=FAVOURED, input="\n")
    assert "\nPASS: no stall was longer than 250 ms. Not judged: waits for work" in done.stdout
    return check_page(done.stdout)


def test_an_idle_pool_in_c_passes(tmp_path):
    report = passes(QUIETCORE.parent / "tests/staller", 0, 0, tmp_path, "pool")
    assert "; longer futex waits that may have been for work" in report


def test_an_idle_pool_in_python_passes():
    passes(sys.executable, "-c",
           "import concurrent.futures, time\n"
           "with concurrent.futures.ThreadPoolExecutor(8) as pool:\n"
           "    for _ in range(2):\n"
           "        list(pool.map(time.sleep, [0.01] * 8))\n"
           "        time.sleep(0.4)\n"
           "print('done')")


def ask(folder, command):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(folder / "socket"))
        connection.sendall(command.encode() + b"\r\n")
        return connection.recv(65536).decode()


@pytest.fixture
def redis(tmp_path):
    with started(*FAVOURED, "redis-server", "--port", 0, "--unixsocket", tmp_path / "socket",
                 "--dir", tmp_path, "--save", "", "--enable-debug-command", "yes") as server:
        wait_for((tmp_path / "socket").exists, "Redis")
        yield server
        ask(tmp_path, "SHUTDOWN NOSAVE")


def test_an_idle_redis_passes(redis):
    result = watch("-p", redis.pid, "-d", "600ms", "--max-stall", GENEROUS_LIMIT, prefix=FAVOURED)
    assert result["verdict"] == "pass" and len(result["threads"]) > 2
    assert all(thread["time"]["idle_ns"] > 300e6 for thread in result["threads"])


def test_the_fork_of_redis_has_the_length_that_redis_gives(tmp_path, redis):
    def check():
        with watching("-p", redis.pid, "--thread", redis.pid, "--syscalls", "--json",
                      tmp_path / "r.json", prefix=FAVOURED) as process:
            assert ask(tmp_path, "BGSAVE").startswith("+")
            stop(process)
        wait_for(lambda: "rdb_bgsave_in_progress:0" in ask(tmp_path, "INFO persistence"), "Redis")
        own_us = int(re.search(r"latest_fork_usec:(\d+)", ask(tmp_path, "INFO stats"))[1])
        result = load_result(tmp_path / "r.json")
        [thread] = result["threads"]
        group = next(group for group in thread["stalls"] if group.get("name") == "clone")
        assert group["reason"] == "syscall" and "redisFork" in group["stacks"][0]["frames"]
        check_length({"duration_ns": group["max_ns"]}, own_us * 1000)
        assert "A fork copies the page tables" in finding(result, "long-syscall")["remedy"]
    assert ask(tmp_path, "DEBUG POPULATE 20000 key 40000") == "+OK\r\n"
    despite_the_host(check)


def test_max_gap_keeps_its_meaning_and_says_that_a_stall_was_longer(tmp_path):
    with staller(tmp_path, "deadlock", "short_calls") as program:
        print(file=program.stdin, flush=True)
        report = run("why", "-p", program.pid, "-d", "400ms", "--max-gap", GENEROUS_LIMIT,
                     prefix=FAVOURED).stdout
    assert re.match(r"PASS: no gap was longer than 250 ms\..* But a thread stalled for 400 ms\.",
                    check_page(report))


def test_perf_gives_what_it_can_know_and_does_not_pass_a_lock(tmp_path):
    done = run("why", "--source", "perf", "--max-stall", GENEROUS_LIMIT, "--json",
               tmp_path / "r.json", "--", "sleep", "0.4", status=1, prefix=FAVOURED)
    assert "only the BPF source" in check_page(done.stdout)
    result = load_result(tmp_path / "r.json")
    assert {"lock waits", "long system calls"} <= set(result["missing"])
    assert result["threads"][0]["time"]["unclassified_ns"] > 350e6

    def check():
        result, _, own = watch_plants(tmp_path, ["burst", "faults"], "--source", "perf")
        for plant, reason in ("burst", "preempted"), ("faults", "page_fault"):
            stall = thread_of(result, plant)["worst"][0]
            assert stall["reason"] == reason
            check_length(stall, own[plant])
    despite_the_host(check)


def test_picked_threads_are_judged_alone_and_their_chains_lead_to_the_others(tmp_path):
    result, report, _ = watch_plants(tmp_path, ["chain", "munmap"], "--thread", "cha*")
    assert [thread["name"] for thread in result["threads"]] == ["chain"]
    links = result["threads"][0]["worst"][0]["chain"]
    assert [link["ended_by"]["name"] for link in links if link["reason"] == "lock"] == [
        "middle", "root"]
    assert "(only the threads cha*)" in check_page(report)


def test_a_name_that_no_thread_has_cannot_pass(tmp_path):
    with staller(tmp_path, "mutex") as program:
        result = watch("-p", program.pid, "--thread", "mutex", "--thread", "muttex", "-d", "100ms",
                       "--max-stall", GENEROUS_LIMIT, status=1)
    assert result["verdict_reason"] == 'no thread was called "muttex"'


def test_a_rare_burst_is_shown_above_many_short_faults(tmp_path):
    script = ("import mmap, sys\n"
              "sys.stdin.readline()\n"
              "for _ in range(300):\n"
              "    with mmap.mmap(-1, 1000 * 4096) as memory:\n"
              "        for at in range(0, len(memory), 4096):\n"
              "            memory[at] = sum(range(600)) % 2\n")
    command = ('"$0" -c "$1" <&0 & printf "\\n" | "$2" "$3" "$4" "$5" mutex; wait')
    done = run("why", "--max-stall", "40ms", "--json", tmp_path / "r.json", "--", "sh", "-c",
               command, sys.executable, script, QUIETCORE.parent / "tests/staller", 0, 0, tmp_path,
               input="\n", status=2, prefix=FAVOURED)
    result = load_result(tmp_path / "r.json")
    ids = [found["id"] for found in result["findings"]]
    assert result["faults"] > 300_000 and ids.index("page-faults") < ids.index("lock-wait")
    assert re.search(r" 1\. Thread mutex \(\d+, nice -?\d+\) stalled", check_page(done.stdout))


def test_a_nights_stalls_are_one_table_and_each_runs_the_command(tmp_path):
    out, said = tmp_path / "spikes", tmp_path / "said"
    with staller(tmp_path, "mutex") as program, \
            watching("-p", program.pid, "--thread", "mutex", "--max-stall", "1s", "--record-above",
                     "30ms", "--out", out, "--on-spike",
                     f"env | grep ^QUIETCORE_SPIKE_ >{said}.new; mv {said}.new {said}",
                     prefix=FAVOURED) as process:
        own = [program.plant()["mutex"] for _ in range(3)]
        wait_for(said.exists, "the command")
        assert "3 stalls were over 30 ms" in check_page(stop(process, status=1))
    facts = dict(line.removeprefix("QUIETCORE_SPIKE_").split("=", 1)
                 for line in said.read_text().splitlines())
    assert {"KIND": "stall", "THREAD": "mutex", "REASON": "lock", "CAUSE": "holder",
            "PID": str(program.pid)}.items() <= facts.items()

    (out / "torn.json").write_text("{")
    night = json.loads(run("report", out, "--json", "-").stdout)
    assert night["format"] == "quietcore-spikes" and night["unread"][0]["file"] == "torn.json"
    assert [(cause["cause"], cause["count"]) for cause in night["causes"]] == [("lock: mutex", 3)]
    assert int(facts["NS"]) in [spike["duration_ns"] for spike in night["spikes"]]
    for spike, own_ns in zip(night["spikes"], own, strict=True):
        assert (spike["victim"], spike["ended_by"]) == ("mutex", "holder")
        assert 30e6 < spike["duration_ns"] < 1.05 * own_ns + 10e6
    table = check_page(run("report", out, "--html", tmp_path / "night.html").stdout)
    assert len(re.findall(r"\d ms mutex \(\d+\) lock: mutex", table)) == 3
    assert (tmp_path / "night.html").read_text().count("<td class='name'>holder") == 3

    first = out / night["spikes"][0]["file"]
    assert load_result(first)["stall"]["chain"][0]["ended_by"]["name"] == "holder"
    page = run("report", first, "--html", "-").stdout
    assert page.count("Events on CPU") == 2 and "(the waker&#39;s)" in page


def test_a_comparison_has_rows_for_threads(tmp_path):
    watch_plants(tmp_path, ["mutex"])
    (tmp_path / "r.json").rename(tmp_path / "before.json")
    with staller(tmp_path, "mutex") as program:
        run("why", "-p", program.pid, "-d", "100ms", "--json", tmp_path / "after.json")
    report = check_page(run("report", tmp_path / "after.json", "--compare",
                            tmp_path / "before.json").stdout)
    assert re.search(r"Thread mutex before after change longest stall [\d.]+ ms none gone .*"
                     r"longest of reason lock [\d.]+ ms none gone", report)
