"""The live screen, in tmux."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from harness import (BUILD, CPU, DISTURB, HOSTILE, HOSTILE_SHOWN, QUIETCORE, descendants,
                     disturbing, needs_root, needs_two_cpus, refusal, started, wait_for, words)


class Terminal:
    def __init__(self, folder):
        self.folder = folder

    def tmux(self, *arguments):
        return subprocess.check_output(
            words("tmux", "-u", "-f", "/dev/null", "-S", self.folder / "socket", *arguments),
            encoding="utf-8")

    def shows(self, pattern):
        return wait_for(lambda: re.search(pattern, self.tmux("capture-pane", "-p"), re.M), pattern)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def pid(self):
        return descendants(int(self.tmux("display", "-p", "#{pane_pid}")))[0]

    def is_restored(self, status):
        self.shows(f"^status {status}$")
        assert self.tmux("display", "-p", "#{alternate_on}#{cursor_flag}") == "01\n"
        return (self.folder / "before").read_text() == (self.folder / "after").read_text()


@contextlib.contextmanager
def terminal(folder, *command):
    screen = Terminal(folder)
    screen.tmux("new-session", "-d", "-x", 80, "-y", 24, "-c", folder, "sh", "-c",
                f"trap : INT; ulimit -c 0; stty -g >before; {shlex.join(words(*command))}; s=$?; "
                "stty -g >after; echo status $s; read -r line")
    try:
        yield screen
    finally:
        screen.tmux("kill-server")


@needs_root
@needs_two_cpus
def test_a_disturber_is_named_and_the_screen_survives_every_size(tmp_path, off_the_measured_cpu):
    name = re.escape(HOSTILE_SHOWN)
    with disturbing("spin", name="work") as work, \
            terminal(tmp_path, QUIETCORE, "top", "-p", work.pid) as screen:
        screen.shows(rf"^ +{CPU} +100% ")
        # The bursts take most of the CPU and go on, so they come to lead whatever else runs there.
        with started(DISTURB, "bursts", CPU, HOSTILE, 2000, 50000, 50000):
            screen.shows(rf"^ +{CPU} .* [\d.]+ ms .* thread {name[:12]}")
            screen.shows(rf"^ +{work.pid} work +{CPU} +other 0 .* ms  preempted: thread ")
            screen.press("Enter")
            screen.shows(rf"(?s)ms  thread {name} .*Latest spikes.* ms  thread {name}")
        for width, height in (1, 1), (20, 3), (200, 60):
            screen.tmux("resize-window", "-x", width, "-y", height)
        screen.press("?")
        screen.shows("^NOISE  the share of the last second that interrupts or other threads took$")
        screen.press("x", "q")
        assert screen.is_restored(0)


@needs_root
@needs_two_cpus
def test_with_a_period_it_shows_wakeups_and_what_delayed_one_most(tmp_path):
    with terminal(tmp_path, QUIETCORE, "top", "--period", 1000, "-c", CPU) as screen:
        screen.shows(r"^ CPU +AVERAGE +vMAX +WORST")
        screen.shows(rf"^ +{CPU}( +[\d.]+ [um]s){{3}} ")
        with disturbing("ticker", 99, 900000, 300000):
            screen.shows(rf"^ +{CPU} .* \d{{3}} ms .* thread planted")
        screen.press("q")
        assert screen.is_restored(0)


@pytest.fixture
def unit():
    """The cgroup of a unit, in the machine's own hierarchy."""
    mounts = [mount for mount in map(Path, ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"])
              if os.access(mount / "cgroup.subtree_control", os.W_OK)]
    if not mounts or os.readlink("/proc/self/ns/cgroup") != "cgroup:[4026531835]":
        pytest.skip("needs the machine's own cgroup v2, to make a cgroup there")
    folder = mounts[0] / f"t{os.getpid()}.service"
    folder.mkdir()
    yield folder
    wait_for(lambda: "populated 0" in (folder / "cgroup.events").read_text(), "an empty cgroup")
    folder.rmdir()


@needs_root
@needs_two_cpus
def test_a_cause_has_its_owner(tmp_path, unit, off_the_measured_cpu):
    with disturbing("spin", name="work") as work, \
            terminal(tmp_path, QUIETCORE, "top", "-p", work.pid) as screen, \
            started("sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', unit, DISTURB, "bursts",
                    CPU, "backup", 2000, 50000, 50000):
        screen.tmux("resize-window", "-x", 120, "-y", 24)
        screen.shows(rf"^ +{CPU} .* thread backup \(pid \d+\), {unit.name}$")
        screen.press("Enter")
        screen.shows(rf"ms  thread backup \(pid \d+\), unit {unit.name}$")
        screen.press("q")
        assert screen.is_restored(0)


@needs_root
@pytest.mark.shared
@pytest.mark.parametrize("number, status", [(signal.SIGINT, 0), (signal.SIGQUIT, 131)])
def test_a_signal_restores_the_terminal(tmp_path, number, status):
    with terminal(tmp_path, QUIETCORE, "top") as screen:
        screen.shows("LEADING CAUSE")
        os.kill(screen.pid(), number)
        assert screen.is_restored(status)


@needs_root
@pytest.mark.shared
def test_ctrl_z_gives_the_terminal_back_and_fg_takes_it_again(tmp_path):
    script = 'set -m; "$0" top; stty -g >between; echo suspended; read -r line; fg'
    with terminal(tmp_path, "sh", "-c", script, QUIETCORE) as screen:
        screen.shows("LEADING CAUSE")
        screen.press("C-z")
        screen.shows("suspended$")
        assert (tmp_path / "between").read_text() == (tmp_path / "before").read_text()
        screen.press("Enter")
        screen.shows("LEADING CAUSE")
        screen.press("q")
        assert screen.is_restored(0)


@pytest.mark.shared
def test_256_cpus_scroll_and_sort_at_80_by_24(tmp_path):
    with terminal(tmp_path, BUILD / "tests/crowded_top") as screen:
        screen.shows(r"(?s)\(1-21 of 256\).*vNOISE.*\n 255 +100% +25.5% .* 1.50 +255.0 MiB +200 W")
        screen.press("End")
        screen.shows(r"(?s)\(236-256 of 256\).*\n +0 +100% +- ")
        screen.press("c")
        screen.shows("1-21 of")
        screen.press("NPage")
        screen.shows(r"(?s)\(2-22 of 256\).*\^CPU")
        screen.press("Enter")
        screen.shows("^CPU 21 lost")
        screen.press("Escape")
        screen.shows("LEADING CAUSE")
        screen.press("q")
        assert screen.is_restored(0)


@pytest.mark.shared
def test_it_needs_a_terminal():
    assert "needs a terminal" in refusal("top")
