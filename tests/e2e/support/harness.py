"""Running quietcore and the known loads, and checks that every result must pass."""

import contextlib
import json
import os
import subprocess
import time
from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parents[3]
BUILD = PROJECT / os.environ.get("QUIETCORE_BUILD", "build")
QUIETCORE = BUILD / "quietcore"
DISTURB = BUILD / "tests/disturb"
FIXTURES = PROJECT / "tests/fixtures"
IS_LONG = bool(os.environ.get("QUIETCORE_LONG"))

CPUS = sorted(os.sched_getaffinity(0))
OTHER, CPU = CPUS[0], CPUS[-1]
# The system call in which `why` sleeps between its polls, and never during its setup.
RT_SIGTIMEDWAIT = "128" if os.uname().machine == "x86_64" else "137"

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="tracing and real-time loads need root")
needs_two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="needs a CPU to measure and another")
needs_bpf = pytest.mark.skipif(not Path("/sys/kernel/btf/vmlinux").exists(),
                               reason="the BPF source needs a kernel with BTF")
each_source = pytest.mark.parametrize("source", [pytest.param("bpf", marks=needs_bpf), "perf"])

# In front of a command, this makes it outweigh a busy machine's other work about 90 times. The
# scheduler may weigh whole sessions first, so the command gets a favoured session too.
FAVOURED = ["setsid", "sh", "-c",
            'test -e /proc/self/autogroup && echo -20 >/proc/self/autogroup; exec nice -n -40 "$@"',
            "sh"]


def words(*arguments):
    return [word if isinstance(word, bytes) else str(word) for word in arguments]


def run(*arguments, status=0, prefix=(), program=QUIETCORE, **options):
    """Runs the program to its end, and asserts its exit status."""
    done = subprocess.run(words(*prefix, program, *arguments), capture_output=True,
                          encoding="utf-8", **{"timeout": 120} | options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def refusal(*arguments, **options):
    """The one line with which quietcore refuses these arguments."""
    done = run(*arguments, status=1, **options)
    assert done.stdout == ""
    assert done.stderr.startswith("quietcore: ") and done.stderr.count("\n") == 1, done.stderr
    return done.stderr


def described():
    """The commands, each with its flags."""
    return json.loads(run("--describe").stdout)["commands"]


def check_thread_time(thread, duration_ns):
    times = dict(thread.get("time", {}))
    lifetime_ns = times.pop("lifetime_ns", 0)
    groups = thread.get("stalls", [])
    assert sum(times.values()) + sum(group["total_ns"] for group in groups) == lifetime_ns
    assert lifetime_ns <= duration_ns
    assert groups == sorted(groups, key=lambda group: -group["max_ns"])
    for stall in thread.get("worst", []):
        own_ns = [link["duration_ns"] for link in stall["chain"] if "depth" not in link]
        assert sum(own_ns) == stall["duration_ns"]


def check_latency(latency):
    """The parts and the causes add up, over all wake-ups and in each of the worst."""
    assert sum(part["total_ns"] for part in latency["parts"]) == latency["total_ns"]
    assert sum(cause["total_ns"] for cause in latency["causes"]) == latency["total_ns"]
    assert sum(count for _, _, count in latency["histogram"]) == latency["count"]
    assert latency["min_ns"] <= latency["avg_ns"] <= latency["max_ns"]
    for wakeup in latency["worst"]:
        assert sum(wakeup["parts"].values()) == wakeup["duration_ns"]
        assert sum(link["duration_ns"] for link in wakeup["chain"]) == wakeup["duration_ns"]


def check_result(result):
    """Asserts the rules that hold for every result, and returns the result."""
    for cpu in result["cpus"]:
        if "not_measured" in cpu:
            assert "noise_ns" not in cpu and cpu["absent"]["noise_ns"] == cpu["not_measured"]
            continue
        totals = [cause["total_ns"] for cause in cpu["causes"]]
        assert sum(totals) == cpu["noise_ns"] <= cpu["runtime_ns"] <= result["duration_ns"]
        assert totals == sorted(totals, reverse=True)
        assert sum(count for _, _, count in cpu["histogram"]) == cpu["count"]
        assert sum(noise for _, noise, _ in cpu["timeline"]) == cpu["noise_ns"]
        # Every wake-up counts, however short it is.
        assert not cpu["count"] or "latency" in cpu or cpu["min_ns"] >= result["threshold_ns"]
        assert not set(cpu["absent"]) & set(cpu)
        led = [step for cause in cpu.get("timeline_causes", []) for step in cause["steps"]]
        assert len(set(led)) == len(led) and all(cpu["timeline"][step][2] for step in led)
        for gap in cpu["worst"]:
            assert sum(link["duration_ns"] for link in gap["chain"]) == gap["duration_ns"]
    for holder in result["cpus"] + result.get("threads", []):
        if "latency" in holder:
            check_latency(holder["latency"])
    for thread in result.get("threads", []):
        check_thread_time(thread, result["duration_ns"])
    return result


def check_page(text):
    """Asserts that text is printable and fits 80 columns. Returns its words on one line."""
    assert max(len(line) for line in text.splitlines()) <= 80, text
    assert all(letter == "\n" or letter.isprintable() for letter in text)
    return " ".join(text.split())


def load_result(path):
    return check_result(json.loads(Path(path).read_text(encoding="utf-8")))


def why(*arguments, **options):
    """Measures CPU, whatever else runs there, and returns the result."""
    done = run("why", "--force", "-c", CPU, "--json", "-", *arguments, **options)
    return check_result(json.loads(done.stdout))


def causes(cpu, **wanted):
    return [cause for cause in cpu["causes"] if wanted.items() <= cause.items()]


def details(cause, relation):
    return [detail["name"] for detail in cause.get("details", []) if detail["relation"] == relation]


def controlled_causes(cpu, *names):
    """The causes that a test controls: not a hypervisor, and of user threads only those named."""
    return [cause for cause in cpu["causes"] if cause["kind"] != "unexplained" and (
        cause["kind"] != "thread" or cause["name"] in names or "/" in cause["name"])]


def controlled_findings(result, *names):
    """The findings, except those about user threads that the test has not named."""
    return [found for found in result["findings"] if found["id"] != "thread-on-core"
            or any(f'Thread "{name}"' in found["evidence"] for name in names)]


def finding(result, name):
    return next(found for found in result["findings"] if found["id"] == name)


def tracing_state():
    """What a run must leave as it found it: the state of tracefs, and the mounts."""
    script = ("mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing; "
              "cd /sys/kernel/tracing && ls instances && cat set_event tracing_on current_tracer")
    return (subprocess.check_output(["unshare", "-m", "sh", "-c", script]),
            Path("/proc/self/mountinfo").read_text())


def wait_for(condition, what):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.005)
    return value


def stat_fields(pid):
    """The fields of /proc/PID/stat from the state on, or None if the process is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rsplit(b")", 1)[1].decode().split()
    except (FileNotFoundError, ProcessLookupError):
        return None


def is_gone(pid):
    return (stat_fields(pid) or "Z")[0] == "Z"


def descendants(pid):
    try:
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except FileNotFoundError:
        return []
    return [found for child in map(int, children) for found in [child, *descendants(child)]]


def user_ticks(pid):
    return int((stat_fields(pid) or [0] * 12)[11])


def wait_for_probe(process, ticks=10):
    """The probe's PID, once its loop has run for that many hundredths of a second."""
    def spinning():
        assert process.poll() is None, process.communicate()
        return [pid for pid in descendants(process.pid) if user_ticks(pid) >= ticks
                and Path(f"/proc/{pid}/comm").read_text().startswith("quietcore/")]
    return wait_for(spinning, "the probe")[0]


@contextlib.contextmanager
def started(*command, **options):
    streams = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    with subprocess.Popen(words(*command), encoding="utf-8", **streams | options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def measuring(path, *arguments, prefix=()):
    """A run of `why` that lasts until stop() is called on it."""
    with started(*prefix, QUIETCORE, "why", "--force", "-c", CPU, "-d", "1m", "--json", path,
                 *arguments) as process:
        process.probe = wait_for_probe(process)
        yield process


def stop(process, status=0):
    process.terminate()
    out, err = process.communicate(timeout=60)
    assert process.returncode == status, err
    return out


@contextlib.contextmanager
def disturbing(load, *arguments, name="planted", prefix=()):
    """Starts a load of tests/tools/disturb.c on CPU, and waits for its first line."""
    with started(*prefix, "taskset", "-c", OTHER, DISTURB, load, CPU, name, *arguments) as process:
        process.said = process.stdout.readline()
        if not process.said and "memfd_secret" in (problem := process.stderr.read()):
            pytest.skip(f"this kernel cannot make the load: {problem.strip()}")
        assert process.said, problem
        yield process


# Markup, quotes, an escape sequence and a byte that is no UTF-8, in a thread name's 15 bytes.
HOSTILE = b"<b>\"'\x1b[31m\xff&,="
HOSTILE_SHOWN = "<b>\"'\\x1b[31m\\xff&,="


def watch(*arguments, **options):
    """The result of `why` with only these arguments, usually for passive mode."""
    return check_result(json.loads(run("why", "--json", "-", *arguments, **options).stdout))


def is_tracing(pid):
    """Whether the process has woken to read its rings a few times, so its setup is done."""
    if Path(f"/proc/{pid}/syscall").read_text().split()[0] != RT_SIGTIMEDWAIT:
        return False

    def sleeps():
        return int(Path(f"/proc/{pid}/status").read_text().split("voluntary_ctxt_switches:")[1]
                   .split()[0])
    before = sleeps()
    return wait_for(lambda: sleeps() > before + 10, "the reader")


@contextlib.contextmanager
def watching(*arguments, prefix=(), **options):
    """A passive run of `why` that lasts until stop() is called on it."""
    with started(*prefix, QUIETCORE, "why", "-d", "2m", *arguments, **options) as process:
        wait_for(lambda: process.poll() is not None or is_tracing(process.pid), "tracing")
        assert process.poll() is None, process.communicate()
        yield process
