"""Writes the manual pages and the completions from what `quietcore --describe` says.

usage: manuals.py PROGRAM FOLDER
"""

import json
import re
import subprocess
import sys
from pathlib import Path

import completions
from completions import Command

STATUSES = {"0": "The command completed, or SIGINT or SIGTERM ended it.",
            "1": "An error occurred, or the verdict on a limit is inconclusive.",
            "2": "A limit was exceeded, such as --max-gap or a stop limit of osnoise or timerlat. "
                 "Also a finding of check --strict, and drift for tune status."}
VALUES = {"CPUS": "A list of CPUs, such as 1,3-5.",
          "TIME": "A duration, such as 500ms, 1.5m, 1m30s or 2d. A bare number is seconds.",
          "US": "A duration in microseconds, unless you give a unit."}


def roff(text: str) -> str:
    escaped = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    return re.sub(r"(?m)^\.", r"\\&.", escaped)


def page_name(command: Command) -> str:
    return "quietcore-" + command["name"].replace(" ", "-")


def entries(rows: dict[str, str]) -> str:
    """Formats a list of terms. The keys must be roff already; the values are plain text."""
    return "\n".join(f".TP\n{term}\n{roff(text)}" for term, text in rows.items())


def page(name: str, version: str, summary: str, sections: dict[str, str]) -> str:
    # No date, so that two builds give the same bytes.
    head = (f'.TH {name.upper()} 1 "" "quietcore {version}" "quietcore manual"\n.nh\n.ad l\n'
            f".SH NAME\n{name} \\- {roff(summary)}\n")
    return head + "".join(f".SH {title}\n{text}\n" for title, text in sections.items())


def command_page(command: Command, version: str) -> str:
    flags = {}
    for flag in command["flags"]:
        names = [f"-{flag['letter']}"] * bool(flag["letter"]) + [f"--{flag['name']}"]
        term = ", ".join(rf"\fB{roff(name)}\fR" for name in names)
        flags[term + rf" \fI{roff(flag['value'])}\fR" * bool(flag["value"])] = flag["help"]
    examples = re.sub(r"(?m)^  (\S.*?)  +(\S.*)$", r"  # \2\n  \1", command["examples"])
    return page(page_name(command), version, command["summary"], {
        "SYNOPSIS": rf"\fBquietcore {command['name']}\fR [FLAGS] {roff(command['operands'])}",
        "DESCRIPTION": roff(command["description"]),
        "OPTIONS": entries(flags),
        "EXAMPLES": f".EX\n{roff(examples)}.EE",
        "SEE ALSO": r"\fBquietcore\fR(1)"})


def main_page(commands: list[Command], version: str) -> str:
    return page("quietcore", version, "find the causes of latency spikes and jitter on CPUs", {
        "SYNOPSIS": "\\fBquietcore\\fR COMMAND [FLAGS]\n.br\n\\fBquietcore\\fR "
                    + roff("--help | --version | --describe"),
        "DESCRIPTION": roff(
            "quietcore measures OS noise, names the thread, interrupt or firmware that took the "
            "CPU, and prints the command that removes the cause. "
            "Start with: sudo quietcore why\n\n"
            "--describe prints the commands and their flags as JSON."),
        "COMMANDS": entries({rf"\fB{one['name']}\fR": one["summary"] for one in commands}),
        "VALUES": entries({rf"\fI{name}\fR": text for name, text in VALUES.items()}),
        "EXIT STATUS": entries(STATUSES),
        "FILES": entries({
            "/etc/quietcore/config.json": "The configuration that quietcore.service uses.",
            "/usr/share/quietcore/examples/": "Example configurations.",
            "/usr/share/doc/quietcore/docs/": "The full manual, including the agent's keys."}),
        "SEE ALSO": ",\n".join(rf"\fB{roff(page_name(one))}\fR(1)" for one in commands)})


def main(program: str, folder: Path) -> None:
    described = json.loads(subprocess.check_output([Path(program).resolve(), "--describe"]))
    commands, version = described["commands"], described["version"]
    files = {f"man1/{page_name(one)}.1": command_page(one, version) for one in commands}
    files |= {"man1/quietcore.1": main_page(commands, version),
              "quietcore": completions.bash(commands), "_quietcore": completions.zsh(commands)}
    (folder / "man1").mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
