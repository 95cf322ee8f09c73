"""The readers of rtla's layouts, on which every test of osnoise's tables depends."""

import pytest

from harness import PROJECT
from layouts import read_hist, read_top

pytestmark = pytest.mark.shared
SAMPLES = PROJECT.parent / "shared/samples/rtla"


def lines(*texts):
    return "".join(f"{text}\n" for text in texts)


HEADER = lines("# RTLA osnoise histogram", "# Time unit is microseconds (us)",
               "# Duration:   2 03:04:05")
EMPTY_HIST = HEADER + lines("Index", "over: ", "count:", "min:  ", "avg:  ", "max:  ")
HIST = HEADER + lines("Index   CPU-002   CPU-117",
                      "0             5         0 ",
                      "2500          1    123456 ",
                      "over:         2         0 ",
                      "count:        8    123456 ",
                      "min:          0      2500 ",
                      "avg:       9062      2500 ",
                      "max:      40000      2500 ")
STOPPED = ["rtla osnoise hit stop tracing", "  Saving trace to spike.txt"]
TOP = lines(
    "\x1b[2;37;40m" + " " * 42 + "Operating System Noise" + " " * 74 + "\x1b[0;0;0m",
    "duration:   0 00:01:00 | time is in us",
    "\x1b[2;30;47mCPU Period       Runtime        Noise  % CPU Aval   Max Noise   Max Single"
    "          HW          NMI          IRQ      Softirq       Thread\x1b[0;0;0m",
    "  3 #60         60000000     20000000    66.66666      400000         9000"
    "          11            0        15000          250            7",
    "104 #59         59000000            0   100.00000           0            0"
    "           -            -            -            -            -")


def test_a_histogram_is_read_with_the_lines_that_follow_it():
    table, after = read_hist(HIST + lines(*STOPPED))
    assert table[2] == {0: 5, 2500: 1, "over": 2, "count": 8, "min": 0, "avg": 9062, "max": 40000}
    assert table[117][2500] == 123456 and after == STOPPED


def test_a_histogram_without_samples_has_no_column():
    assert read_hist(EMPTY_HIST) == ({}, [])


def test_a_coloured_summary_is_read():
    table, after = read_top(TOP)
    assert table[3] == dict(periods=60, runtime=60e6, noise=20e6, available=66.66666,
                            max_noise=400_000, max_single=9000, hw=11, nmi=0, irq=15000,
                            softirq=250, thread=7)
    assert table[104]["available"] == 100 and table[104]["thread"] is None and after == []


@pytest.mark.parametrize("read, text, right, wrong", [
    (read_hist, HIST, "123456 \n", "123456\n"), (read_hist, HIST, "CPU-002", "CPU-2"),
    (read_hist, HIST, "count:        8", "count:        9"), (read_hist, HIST, "  2 03", "2 03"),
    (read_hist, EMPTY_HIST, "over: ", "over:"), (read_top, TOP, "66.66666", "66.66667"),
    (read_top, TOP, "#60 ", "#60"), (read_top, TOP, "Max Single", "Max single"),
], ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "")
def test_the_smallest_departure_from_a_layout_is_refused(read, text, right, wrong):
    assert right in text
    with pytest.raises(AssertionError):
        read(text.replace(right, wrong))


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="the captured rtla output is not on this machine")
def test_the_layout_readers_accept_captured_rtla_output():
    for name in "hist", "hist-empty", "hist-stop", "hist-wide-buckets":
        read_hist((SAMPLES / f"{name}.txt").read_text())
    assert read_top((SAMPLES / "top-quiet.txt").read_text())[0][2]["thread"] == 76
