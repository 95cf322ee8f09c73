"""Writing a configuration, running the agent, and reading its lines."""

import contextlib
import json
import os
import re
import signal
import time
from collections import namedtuple
from pathlib import Path

from harness import BUILD, QUIETCORE, run, started, wait_for
from servers import free_port, is_listening

Line = namedtuple("Line", "name tags value time_ns")
SINKS = {"out": {"type": "stdout", "meta_as_tags": ["unit"]}}
# Turns hardware events into the clock of CPU 0, whichever CPU they are opened on.
FAKE_PMU = os.environ | {"LD_PRELOAD": str(BUILD / "tests/fake-pmu.so"),
                         "ASAN_OPTIONS": "exitcode=99:verify_asan_link_order=0"}


def parse(text):
    """A float stays a float, and the other numbers become ints."""
    found = []
    for line in text.splitlines():
        if event := re.fullmatch(r'(\S+) \S*event="(.*)" (\d+)', line):
            key, value, time_ns = event[1], re.sub(r"\\(.)", r"\1", event[2]), event[3]
        else:
            key, value, time_ns = re.fullmatch(r"(.+) value=(\S+) (\d+)", line).groups()
            value = int(value[:-1]) if value[-1] in "iu" else float(value)
        name, *tags = re.split(r"(?<!\\),", key)
        found.append(Line(name, dict(tag.split("=", 1) for tag in tags), value, int(time_ns)))
    return found


def configure(folder, collectors, sinks=SINKS, router=None, receivers=None, **main):
    path = folder / "config.json"
    path.write_text(json.dumps({"main": {"interval": "100ms", "duration": "50ms"} | main,
                                "collectors": collectors, "router": router or {}, "sinks": sinks,
                                "receivers": receivers or {}},
                               indent=1))
    return path


def once(config, *flags, **options):
    done = run("agent", "--config", config, "--once", *flags, **options)
    return parse(done.stdout), done.stderr


def once_on_time(config, *flags, **options):
    """As `once`, but again if the agent logs that a delay has cost it a value."""
    def attempt():
        lines, log = once(config, *flags, **options)
        return not is_delayed(log) and (lines, log)
    return wait_for(attempt, "a sample that no delay has affected")


def is_delayed(log):
    return re.search("cover different times|window was drawn out|for the whole window", log)


def comes_to(measure, expected):
    """For a rate that the program times by its own clock, while its source keeps another.

    A busy machine distorts single measurements of it, and a fault distorts them all.
    """
    deadline = time.monotonic() + 60
    while (found := measure()) != expected and time.monotonic() < deadline:
        pass
    assert found == expected


def values(lines, name, key="type-id"):
    return {line.tags.get(key): line.value for line in lines if line.name == name}


class Agent:
    def __init__(self, process, folder):
        self.process, self.pid, self.folder = process, process.pid, folder
        self.status = 0

    def lines(self, name=None):
        text = (self.folder / "out").read_text()
        return [line for line in parse(text[:text.rfind("\n") + 1]) if name in (None, line.name)]

    def samples(self):
        """The lines of each tick of one collector, less the last, which may not be whole yet."""
        found = {}
        for line in self.lines():
            found.setdefault(line.time_ns, []).append(line)
        return list(found.values())[:-1]

    def more(self, name, count=1):
        """The next lines of that name."""
        def enough():
            assert self.process.poll() is None, self.log()
            return len(lines := self.lines(name)[before:]) >= count and lines
        before = len(self.lines(name))
        return wait_for(enough, f"{name} from the agent")

    def log(self):
        return (self.folder / "log").read_text()

    def says(self, words):
        wait_for(lambda: words in self.log(), f"'{words}' in the log")

    def kill(self):
        self.process.kill()
        self.status = self.process.wait()

    def reload(self):
        before = self.log().count("read again") + self.log().count("stays")
        self.process.send_signal(signal.SIGHUP)
        wait_for(lambda: self.log().count("read again") + self.log().count("stays") > before,
                 "the reload")

    def memory_kb(self, kind="RssAnon"):
        return int(re.search(rf"{kind}:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[1])

    def peak_kb(self):
        return self.memory_kb("VmHWM")

    def threads(self):
        return [int(path.name) for path in Path(f"/proc/{self.pid}/task").iterdir()]

    def children(self):
        return [int(child) for tid in self.threads() for child in
                Path(f"/proc/{self.pid}/task/{tid}/children").read_text().split()]

    def counters(self):
        """How many perf events it has open, and how many BPF programs attached."""
        found = 0
        for link in Path(f"/proc/{self.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                found += os.readlink(link) in ("anon_inode:[perf_event]", "anon_inode:bpf_link")
        return found


@contextlib.contextmanager
def running(config, *flags, prefix=(), **options):
    """An agent that must exit with status 0 on SIGTERM."""
    folder = config.parent
    with open(folder / "out", "w") as out, open(folder / "log", "w") as log, started(
            *prefix, QUIETCORE, "agent", "--config", config, *flags, stdout=out, stderr=log,
            **options) as process:
        agent = Agent(process, folder)
        yield agent
        process.terminate()
        assert process.wait(60) == agent.status, agent.log()


def routed(folder, lines, router=None, sink=None, collectors=None, **main):
    """What a file of lines becomes, as text without the host's tag; and the log."""
    (folder / "lines").write_text("".join(f"{line}\n" for line in lines))
    config = configure(folder, {"customcmd": {"files": [str(folder / "lines")]}}
                       | (collectors or {}),
                       {"out": {"type": "stdout"} | (sink or {})}, router,
                       **{"interval": "5ms", "duration": "5ms", "hostname": "here"} | main)
    done = run("agent", "--config", config, "--once")
    return done.stdout.replace(",hostname=here", "").splitlines(), done.stderr


def check(folder, status=0, collectors=None, **parts):
    done = run("agent", "--config", configure(folder, collectors or {"loadavg": {}}, **parts),
               "--check", status=status)
    return done.stdout + done.stderr


@contextlib.contextmanager
def relay(folder, sinks, receiver=None, router=None, collectors=None, port=None, **options):
    """An agent with an HTTP receiver, at `agent.port`."""
    port = port or free_port()
    folder.mkdir(exist_ok=True)
    config = configure(folder, collectors or {}, sinks, router, {
        "in": {"type": "http", "address": "127.0.0.1", "port": port} | (receiver or {})},
        hostname="here")
    with running(config, **options) as agent:
        wait_for(lambda: agent.process.poll() is not None or is_listening(port), "the receiver")
        agent.port, agent.config = port, config
        yield agent


OWN = {"process_messages": {"drop_messages_if": ["!(name startsWith 'agent_')"]}}
OTHERS = {"process_messages": {"drop_messages_if": ["name startsWith 'agent_'"]}}
WATCHED = {"collectors": {"self": {}}}


def counts(agent, part):
    """A part's next counts. They must add up at every moment."""
    last = agent.more("agent_memory", 2)[-2].time_ns
    samples = {}
    for line in agent.lines():
        if line.name.startswith("agent_") and line.time_ns <= last and "stype-id" in line.tags:
            samples.setdefault((line.time_ns, line.tags["stype-id"]),
                               {})[line.name.split("_")[-1]] = line.value
    for one in samples.values():
        assert one["in"] == one["out"] + one["dropped"] + one.get("queued", 0), one
    return samples[last, part]
