"""Completions for bash and zsh, from the commands as `quietcore --describe` gives them."""

import re
import shlex
from pathlib import Path
from typing import TypedDict

TEMPLATES = Path(__file__).resolve().parents[2] / "packaging"


class Flag(TypedDict):
    name: str
    letter: str
    value: str
    help: str


class Command(TypedDict):
    name: str
    summary: str
    operands: str
    description: str
    examples: str
    flags: list[Flag]


# By the name of a flag's value: the arguments of bash's compgen, and zsh's action.
ACTIONS = {"FILE": ("-f", "_files"), "BEFORE.json": ("-f", "_files"), "DIR": ("-d", "_files -/"),
           "PID|NAME": ('-W "$(cd /proc && echo [0-9]*)"', "_pids")}
CHOICES = {"ENGINE": "probe tracer", "HOW": "auto tick interrupt", "SOURCE": "auto bpf perf",
           "FORMAT": "truncate skip full",
           "LEVEL": "hwthread core llc die memoryDomain socket node",
           "SEVERITY": "debug info warn err fatal crit"}
ACTIONS |= {name: (f"-W '{words}'", f"({words})") for name, words in CHOICES.items()}


def spellings(flag: Flag) -> list[str]:
    return [f"-{flag['letter']}"] * bool(flag["letter"]) + [f"--{flag['name']}"]


def needs_value(flag: Flag) -> bool:
    return flag["value"][:1] not in ("", "[")


def takes_file(command: Command) -> bool:
    return ".json" in command["operands"]


def choices_of(command: Command) -> str:
    """The words among which its operand is chosen, or ""."""
    return command["operands"].replace("|", " ") * bool(re.fullmatch(r"[a-z|]+",
                                                                     command["operands"]))


def words_of(commands: list[Command]) -> list[dict[str, str]]:
    """The commands' first words, rtla's modes and those of tune, each with a summary."""
    first = {"tune": "isolate CPUs, measure the gain, and undo it"}
    modes, tune_modes = {}, {}
    for command in commands:
        word, _, mode = command["name"].partition(" ")
        first.setdefault(word, command["summary"])
        if word == "tune":
            tune_modes[mode] = command["summary"]
        elif mode:
            modes[mode] = command["summary"].partition(" of ")[0]
    return [first, modes, tune_modes]


def fill(shell: str, words: list[str], cases: list[str]) -> str:
    template = (TEMPLATES / f"completion.{shell}.in").read_text(encoding="utf-8")
    for mark, text in zip(["FIRST", "MODES", "TUNE_MODES", "CASES"], [*words, "\n".join(cases)]):
        template = template.replace(f"@{mark}@", text)
    return template


def bash(commands: list[Command]) -> str:
    cases = []
    for command in commands:
        names = " ".join(name for flag in command["flags"] for name in spellings(flag))
        cases += [f"\t'{command['name']}')", f"\t\tflags='{names}'", "\t\tcase $before in"]
        for flag in filter(needs_value, command["flags"]):
            action = ACTIONS.get(flag["value"])
            offer = f"_quietcore_offer {action[0]}; " if action else ""
            cases.append(f"\t\t{' | '.join(spellings(flag))}) {offer}return ;;")
        cases += ["\t\t*) [[ $word == -* ]] || _quietcore_offer -f ;;"] * takes_file(command)
        if choices := choices_of(command):
            cases.append(f"\t\t*) [[ $word == -* ]] || _quietcore_offer -W '{choices}' ;;")
        cases.append("\t\tesac ;;")
    return fill("bash", [" ".join(words) for words in words_of(commands)], cases)


def zsh(commands: list[Command]) -> str:
    cases = []
    for command in commands:
        specs = ["1:result:_files"] * takes_file(command)
        specs += [f"1:format:({choices_of(command)})"] * bool(choices_of(command))
        for flag in command["flags"]:
            text = re.sub(r"([][:\\])", r"\\\1", flag["help"])
            action = ACTIONS.get(flag["value"], ("", " "))[1]
            for name in spellings(flag):
                joint = "=" if name.startswith("--") else "+"
                specs.append(f"*{name}{joint}[{text}]:{flag['value']}:{action}"
                             if needs_value(flag) else f"{name}[{text}]")
        cases.append(f"'{command['name']}')\n\t_arguments \\\n\t\t"
                     + " \\\n\t\t".join(map(shlex.quote, specs)) + " ;;")
    return fill("zsh", [shlex.join(f"{word}:{summary}" for word, summary in words.items())
                        for words in words_of(commands)], cases)
