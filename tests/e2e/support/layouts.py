"""Strict readers of rtla's two layouts. The real rtla's output must pass them too."""

import re

HIST_HEADER = ["# RTLA osnoise histogram", "# Time unit is microseconds (us)"]
DURATION = r"([ \d]{2}\d) (\d\d):(\d\d):(\d\d)"
TITLE = " " * 42 + "Operating System Noise" + " " * 74
HEADS = ("CPU Period       Runtime        Noise  % CPU Aval   Max Noise   Max Single          HW"
         "          NMI          IRQ      Softirq       Thread")
COLUMNS = "runtime noise available max_noise max_single hw nmi irq softirq thread".split()
ROW = "%3s #%-6s %12s %12s   %9s%12s %12s%12s %12s %12s %12s %12s"


def read_hist(text):
    """{CPU: {bucket or label: value}}, and the lines that follow the table."""
    lines = text.split("\n")
    assert lines[:2] == HIST_HEADER and re.fullmatch("# Duration: " + DURATION, lines[2]), text
    cpus = [int(cpu) for cpu in re.findall(r"\d+", lines[3])]
    assert lines[3] == "Index" + "".join(f"   CPU-{cpu:03d}" for cpu in sorted(cpus))
    end = next(i for i, line in enumerate(lines) if line.startswith("max:")) + 1
    table, labels = {cpu: {} for cpu in cpus}, []
    for line in lines[4:end]:
        label, *cells = line.split()
        assert line == f"{label:6}" + "".join(f"{int(cell):9d} " for cell in cells)
        assert len(cells) == len(cpus)
        labels.append(int(label) if label.isdigit() else label[:-1])
        for cpu, cell in zip(cpus, cells):
            table[cpu][labels[-1]] = int(cell)
    assert labels == sorted(labels[:-5]) + ["over", "count", "min", "avg", "max"]
    for column in table.values():
        assert sum(column[label] for label in labels[:-4]) == column["count"]
    return table, lines[end:-1]


def read_top(frame):
    """{CPU: {column: value}} of one frame, and the lines that follow. A - is None."""
    lines = re.sub(r"\x1b\[[\d;]*m", "", frame).split("\n")
    assert lines[0] == TITLE and lines[2] == HEADS, frame
    assert re.fullmatch(f"duration: {DURATION} \\| time is in us", lines[1])
    rows = [line for line in lines[3:] if re.match(r" *\d+ #", line)]
    table = {}
    for line in rows:
        cpu, periods, *cells = line.replace("#", "").split()
        assert line == ROW % (cpu, periods, *cells)
        row = {name: None if cell == "-" else float(cell) for name, cell in zip(COLUMNS, cells)}
        share = int(row["runtime"] - row["noise"]) * 10**7 // int(row["runtime"])
        assert cells[2] == f"{share // 10**5}.{share % 10**5:05d}"
        table[int(cpu)] = row | {"periods": int(periods)}
    return table, lines[3 + len(rows):-1]
