"""A reader that stalls holds up neither measuring, nor the end of a run, nor a signal."""

import contextlib
import fcntl
import json
import os
import select
import signal
import struct
import termios
from pathlib import Path

import pytest

from agents import configure
from busy import ahead_of_other_work  # noqa: F401
from harness import (CPU, QUIETCORE, check_result, descendants, disturbing, load_result,
                     needs_root, needs_two_cpus, run, started, tracing_state, wait_for,
                     wait_for_probe)
from layouts import read_hist, read_top
from resctrl import machine, needs_simulator

pytestmark = [pytest.mark.lengthy, needs_root, needs_two_cpus,
              pytest.mark.usefixtures("ahead_of_other_work")]
WHY = ["why", "--force", "-c", CPU]
PROBE = ["--engine", "probe", "-c", CPU]
GAVE_UP = "a signal ended the wait for the reader of"


class FullPipe:
    def __init__(self):
        self.reading, self.writing = os.pipe()
        self.filling = os.write(self.writing, b"x" * fcntl.fcntl(self.writing, fcntl.F_GETPIPE_SZ))

    def read_all(self):
        os.close(self.writing)
        with open(self.reading, "rb") as stream:
            return stream.read()[self.filling:].decode()


class Terminal:
    def __init__(self):
        self.ours, self.theirs = os.openpty()
        fcntl.ioctl(self.ours, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        self.seen = b""

    def start(self, *arguments):
        return started("setsid", "--ctty", QUIETCORE, *arguments, stdin=self.theirs,
                       stdout=self.theirs, stderr=self.theirs, env=os.environ | {"TERM": "xterm"})

    def has_shown(self, text):
        while select.select([self.ours], [], [], 0)[0]:
            self.seen += os.read(self.ours, 65536)
        return text in self.seen

    def press_ctrl_s(self):
        os.write(self.ours, b"\x13")
        wait_for(lambda: not select.select([], [self.theirs], [], 0)[1], "the terminal to stop")


@pytest.fixture
def terminal():
    terminal = Terminal()
    yield terminal
    os.close(terminal.ours)
    os.close(terminal.theirs)


def is_counting(pid):
    """Whether it has any tracepoint, BPF program or counter open."""
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if any(kind in os.readlink(link) for kind in ("perf_event", "bpf")):
                return True
    return False


def writers(pid):
    """The threads that write its output."""
    found = []
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            found += [task] * ((task / "comm").read_text() == "qc-output\n")
    return found


def is_held_up(pid):
    """Whether a writer sleeps in a write to standard output."""
    return any((task / "syscall").read_text().split()[1:2] == ["0x1"] for task in writers(pid))


def wait_until_only_the_output_is_left(process):
    wait_for(lambda: is_held_up(process.pid), "the output to be held up")
    wait_for(lambda: not is_counting(process.pid) and not descendants(process.pid),
             "the probes, tracepoints and counters to go")
    assert process.poll() is None


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


COMMANDS = {
    "why": (WHY, lambda text: "available" in text),
    "why-json": ([*WHY, "--json", "-"], lambda text: check_result(json.loads(text))),
    "osnoise-top": (["osnoise", "top", "-q", *PROBE], lambda text: read_top(text)[0]),
    "stat": (["stat", "-e", "cs", "-I", "10ms", "--json", "-"], json_lines),
}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_run_ends_on_time_and_its_output_waits_for_the_reader(name):
    (arguments, is_whole), pipe = COMMANDS[name], FullPipe()
    with started(QUIETCORE, *arguments, "-d", "100ms", stdout=pipe.writing) as process:
        wait_until_only_the_output_is_left(process)
        assert os.get_blocking(pipe.writing)
        assert is_whole(pipe.read_all()) and process.wait(60) == 0


@pytest.mark.parametrize("name, number", [
    ("why", signal.SIGINT), ("osnoise-top", signal.SIGHUP), ("stat", signal.SIGTERM)])
def test_a_signal_ends_the_wait_and_the_loss_is_reported(name, number):
    pipe = FullPipe()
    with started(QUIETCORE, *COMMANDS[name][0], "-d", "100ms", stdout=pipe.writing) as process:
        wait_until_only_the_output_is_left(process)
        process.send_signal(number)
        assert process.wait(60) == 1 and f"{GAVE_UP} standard output" in process.stderr.read()
    assert pipe.read_all() == ""


@needs_simulator
def test_one_signal_ends_rdt_and_its_groups_go():
    pipe = FullPipe()
    with machine() as sim, started(*sim.prefix, QUIETCORE, "rdt", "-I", "10ms",
                                   stdout=pipe.writing) as process:
        wait_for(lambda: is_held_up(process.pid), "the output to be held up")
        reads = sim.stats()["reads"]
        wait_for(lambda: sim.stats()["reads"] > reads + 200, "further readings")
        process.terminate()
        assert process.wait(60) == 1 and GAVE_UP in process.stderr.read() and not sim.ours()
    assert pipe.read_all() == ""


def test_a_stopped_terminal_costs_no_measuring(terminal, tmp_path):
    with terminal.start(*WHY, "-d", "1.5", "--json", tmp_path / "r.json") as process:
        terminal.press_ctrl_s()
        wait_until_only_the_output_is_left(process)
        result = load_result(tmp_path / "r.json")
        assert result["duration_ns"] == 1.5e9 and os.get_blocking(terminal.theirs)
        os.write(terminal.ours, b"\x11")
        wait_for(lambda: terminal.has_shown(b"available"), "the report")
        assert process.wait(60) == 0


def test_top_leaves_a_stopped_terminal_as_it_found_it(terminal):
    modes = termios.tcgetattr(terminal.theirs)
    with terminal.start("top") as process:
        wait_for(lambda: terminal.has_shown(b"LEADING CAUSE"), "the screen")
        assert termios.tcgetattr(terminal.theirs) != modes
        terminal.press_ctrl_s()
        os.write(terminal.ours, b"?")
        wait_for(lambda: is_held_up(process.pid), "a frame to be held up")
        process.terminate()
        assert process.wait(60) == 0
    assert termios.tcgetattr(terminal.theirs) == modes
    leave_screen, show_cursor = b"\x1b[?1049l", b"\x1b[?25h"
    assert terminal.has_shown(leave_screen) and terminal.has_shown(show_cursor)


def test_the_agents_log_does_not_wait_for_a_stopped_terminal(terminal, tmp_path):
    sinks = {"out": {"type": "stdout", "output_file": str(tmp_path / "lines")}}
    config = configure(tmp_path, {"loadavg": {"misspelt": 1}}, sinks, interval="5ms",
                       duration="5ms")
    terminal.press_ctrl_s()
    with terminal.start("agent", "--once", "--config", config) as process:
        assert process.wait(60) == 0 and "load_one" in (tmp_path / "lines").read_text()


def test_messages_that_nobody_reads_hold_up_neither_the_run_nor_its_table():
    pipe = FullPipe()
    with started(QUIETCORE, "osnoise", "-q", *PROBE, "-d", "100ms", stderr=pipe.writing) as process:
        assert "Operating System Noise" in process.stdout.readline()
        assert "with the probe engine" in pipe.read_all() and process.wait(60) == 0


@pytest.mark.parametrize("is_read", [True, False])
def test_a_fifo_without_a_reader_holds_up_neither_the_report_nor_a_signal(tmp_path, is_read):
    os.mkfifo(fifo := tmp_path / "fifo")
    with started(QUIETCORE, *WHY, "-d", "100ms", "--json", fifo) as process:
        assert process.stdout.readline()
        wait_for(lambda: not is_counting(process.pid), "the tracepoints to go")
        if is_read:
            assert load_result(fifo) and process.wait(60) == 0
        else:
            process.terminate()
            assert process.wait(60) == 1 and f"{GAVE_UP} {fifo}" in process.stderr.read()


def test_a_result_whose_pipe_has_lost_its_reader_is_an_error():
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(writing, b"x" * 4096)
    with started(QUIETCORE, *WHY, "-d", "10ms", "--json", f"/dev/fd/{writing}",
                 pass_fds=[writing]) as process:
        os.close(writing)
        assert process.stdout.readline()
        os.close(reading)
        assert "Broken pipe" in process.communicate(timeout=60)[1] and process.returncode == 1


def test_skipped_readings_are_reported_and_the_next_one_covers_their_time(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    events = ",".join(f"software/config=3,name={'n' * 50}{number}/" for number in range(100))
    with open(os.devnull, "w") as tables, started(QUIETCORE, "stat", "-c", CPU, "-e", events, "-I",
                                                  "1ms", "--json", fifo, stdout=tables) as process:
        assert "is 4 MiB behind, so readings are skipped" in process.stderr.readline()
        with open(fifo) as stream:
            text = stream.read(5 << 20)
            process.terminate()
            text += stream.read()
        assert process.wait(60) == 0 and "skipped in all" in process.stderr.read()
    every = json_lines(text)
    lines = [line for line in every if line["name"] == every[0]["name"]]
    assert len(every) == 100 * len(lines)
    # A line is stamped after its reading, and before the next. The clocks may drift a little.
    assert sum(line["interval_ns"] for line in lines[1:]) > 0.999 * (
        lines[-2]["time_ns"] - lines[0]["time_ns"])


def test_a_huge_table_waits_without_a_trace_instance_and_the_actions_follow_it(tmp_path):
    before, pipe = tracing_state(), FullPipe()
    with started(QUIETCORE, "osnoise", "hist", *PROBE, "-s", 1, "-t", "-E", 400_000, "--with-zeros",
                 "-e", "sched:sched_switch", "--on-end", "shell,command=echo last",
                 stdout=pipe.writing, cwd=tmp_path) as process:
        wait_for(lambda: is_held_up(process.pid), "the table to be held up")
        wait_for(lambda: tracing_state() == before and not is_counting(process.pid),
                 "tracing to end")
        after = read_hist(pipe.read_all())[1]
        assert process.wait(60) == 2
    assert after == ["rtla osnoise hit stop tracing", "  Saving trace to osnoise_trace.txt", "last"]
    assert "stop tracing hit" in (tmp_path / "osnoise_trace.txt").read_text()


def test_traces_that_nobody_reads_do_not_pile_up(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    with disturbing("timers"), started(
            QUIETCORE, "osnoise", "hist", *PROBE, "-s", 1, "--on-threshold", f"trace,file={fifo}",
            "--on-threshold", "continue") as process:
        assert any(line.startswith("over:") for line in iter(process.stdout.readline, ""))
        assert "stop tracing hit" in fifo.read_text() and process.wait(60) == 1
        assert f"cannot write to {fifo}: its reader is 4 MiB behind" in process.stderr.read()


def test_a_signal_ends_the_wait_for_a_last_command(tmp_path):
    with started(QUIETCORE, "osnoise", "hist", *PROBE, "-d", "10ms", "--json", "-", "--on-end",
                 "shell,command=echo begun; read -r line") as process:
        assert "begun\n" in iter(process.stderr.readline, "")
        process.terminate()
        assert process.wait(60) == 0


def test_the_writer_keeps_off_the_measured_cpu(terminal):
    with terminal.start("osnoise", "hist", *PROBE, "-e", "logged:early") as process:
        wait_for(lambda: terminal.has_shown(b"-e is ignored"), "the message")
        wait_for_probe(process)
        [writer] = writers(process.pid)
        assert CPU not in os.sched_getaffinity(int(writer.name))


def test_a_full_disk_ends_stat_and_leaves_no_half_line(tmp_path):
    script = ('mount -t tmpfs -o size=8k none "$1" && cd "$1" && '
              '"$0" stat -e cs -I 1ms --json lines >/dev/null; echo "$?"; cat lines')
    done = run(tmp_path, prefix=["unshare", "-m", "sh", "-c", script])
    status, text = done.stdout.split("\n", 1)
    assert status == "1" and "cannot write lines: No space left" in done.stderr
    assert text.endswith("\n") and len(json_lines(text)) > 40
