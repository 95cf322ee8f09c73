"""Readers of cyclictest's and timerlat's layouts, and what a planted delay must look like."""

import re

STATUS = re.compile(r"T:([ \d]\d+) \(([ \d]{4}\d+)\) P:([ \d]\d) I:(\d+) C:([ \d]{6}\d+) "
                    r"Min:([ \d]{6}\d+) Act:([ \d]{4}\d+) Avg:([ \d]{4}\d+) Max:([ \d]{7}\d+)")
KEYS = "thread tid priority interval count min act avg max".split()


def read_status(text):
    """The latest line of each thread."""
    rows = [dict(zip(KEYS, map(int, STATUS.fullmatch(line).groups())))
            for line in text.splitlines() if line.startswith("T:") and "Spike" not in line]
    return list({row["thread"]: row for row in rows}.values())


def read_histogram(text):
    """The columns, and the summary lines by their labels."""
    rows, summary = [], {}
    for line in text.splitlines():
        if found := re.fullmatch(r"# ([A-Za-z ]+):((?: \d{5,})+)", line):
            summary[found[1]] = [int(word) for word in found[2].split()]
        elif line and not line.startswith("#"):
            assert re.fullmatch(r"\d{6} \d{6,}(\t\d{6,})*", line), line
            assert int(line[:6]) == len(rows)
            rows.append([int(cell) for cell in line[7:].split("\t")])
    return list(zip(*rows)), summary


def shape(text):
    """A layout without its numbers, and without the rows that repeat the one before."""
    lines = [re.sub(r" *-?\d+(\.\d+)?", "N", line) for line in text.splitlines()]
    lines = [re.sub(r"^(# ThreadN:).*", r"\1", line) for line in lines]
    return [line for before, line in zip([None, *lines], lines) if line != before]


def read_timerlat_hist(text):
    """The rows by their labels, up to the block of all CPUs or the stop line."""
    rows = {}
    for line in text.splitlines():
        if line.startswith(("ALL:", "rtla timerlat hit stop tracing")):
            break
        if not line.startswith("#"):
            label, *cells = line.split()
            rows[label] = cells if label == "Index" else [int(cell) for cell in cells]
    return rows


def read_analysis(text):
    """The values of the analysis by their labels, counted from each line's end."""
    values = {}
    for line in text.split("analyzing it ##\n")[1].split("\n\n")[0].splitlines():
        if found := re.fullmatch(r" +(\S.*?) +(?:\(exit from idle\) +|up to +)?"
                                 r"(\d+\.\d\d) us( \(.*%\))?", line):
            values[found[1]] = float(found[2]), found[3]
    shares = [us for us, share in values.values() if share and share != " (100%)"]
    if "Thread latency:" in values:
        assert abs(sum(shares) - values["Thread latency:"][0]) < 0.01 * (len(shares) + 1), text
    return {label: us for label, (us, _) in values.items()}


def leader(wakeup):
    return max(wakeup["chain"], key=lambda link: link["duration_ns"])


def led_by(result, **wanted):
    """The worst wake-ups that such a link leads. A hypervisor may have made some of the ten."""
    worst = result["cpus"][0]["latency"]["worst"]
    led = [wakeup for wakeup in worst if wanted.items() <= leader(wakeup).items()]
    assert len(led) >= len(worst) / 2, worst
    return led


def ids(result):
    return [found["id"] for found in result["findings"]]


def check_fifo(result):
    for wakeup in led_by(result, kind="thread", name="planted"):
        assert wakeup["parts"]["blocking_thread"] >= leader(wakeup)["duration_ns"]
        assert wakeup.get("unpreempted_ns", 0) < wakeup["duration_ns"] / 2
    assert "thread-on-core" in ids(result)


def check_storm(result):
    led_by(result, function="timerfd_tmrproc")
    assert any("timerfd_tmrproc" in found["evidence"] for found in result["findings"])


def check_groups(result):
    led = led_by(result, kind="thread", name="planted")
    # The end of the run may have cut one short, before the switch that shows the priority.
    switched = [wakeup for wakeup in led if "thread_ns" in wakeup]
    assert len(switched) >= len(led) - 1
    assert all(wakeup["unpreempted_ns"] > wakeup["duration_ns"] / 2 for wakeup in switched)
    found = next(found for found in result["findings"] if found["id"].startswith("preemption-"))
    assert 'Thread "planted" is less urgent' in found["evidence"]
    assert result["source"] != "bpf" or "setgroups <- planted_groups" in found["evidence"]
    assert "fair-server" not in ids(result)


def check_wakeall(result):
    led_by(result, name="late interrupt", origin="planted")
    found = next(found for found in result["findings"] if found["id"] == "interrupts-off")
    assert 'Thread "planted" was running' in found["evidence"]
    if result["source"] == "bpf":
        assert "write <- planted_wake_all" in found["evidence"]
        assert "That code had switched interrupts off" in found["remedy"]


CHECKS = {"fifo": check_fifo, "storm": check_storm, "groups": check_groups,
          "wakeall": check_wakeall}
