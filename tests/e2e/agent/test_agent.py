"""The agent's spine: files, flags, schedule, sink, privileges and pausing."""

import fcntl
import json
import os
import re
import signal
import socket
import tempfile
import time
from pathlib import Path

import pytest

from agents import SINKS, Agent, configure, once, once_on_time, parse, running
from harness import (CPU, OTHER, PROJECT, QUIETCORE, is_gone, needs_root, needs_two_cpus, refusal,
                     run, started, wait_for)
from trees import machine, needs_samples, pmu, unpack, write

pytestmark = [needs_root, needs_two_cpus, pytest.mark.shared]
CLOCK = {"perf_event": {"events": [{"name": "clock", "event": "cpu-clock", "cpus": OTHER}]}}
BOTH = CLOCK | {"perf_cmd": {"metrics": [
    {"metric": "window", "event": "cpu-clock", "type": "node", "publish": True}]}}


def test_the_old_layout_with_files_beside_it_and_go_flags(tmp_path):
    write(tmp_path, {"c.json": json.dumps(CLOCK), "r.json": '{"hostname_tag": "host"}',
                     "s.json": json.dumps(SINKS), "config.json": json.dumps(dict(
                         Interval="0.1s", duration="100ms", collectors="./c.json", router="r.json",
                         sinks="s.json"))})
    for flags, folder in [([f"-config={tmp_path}/config.json", "-once"], "/"),
                          (["--once=true", "-loglevel", "warn"], tmp_path)]:
        done = run("agent", *flags, cwd=folder)
        [line] = parse(done.stdout)
        assert line.tags == {"host": socket.gethostname().split(".")[0], "type": "hwthread",
                             "type-id": str(OTHER), "unit": "ns"}
        assert abs(line.time_ns - time.time_ns()) < 60e9 and done.stderr == ""


def test_the_new_layout_with_a_file_and_the_host_name(tmp_path):
    write(machine(tmp_path, 2, 2, 2), {
        "proc/sys/kernel/hostname": "node7.example.org", "c.json": json.dumps(CLOCK),
        "config.json": json.dumps({"main": {"interval": "50ms"}, "collectors-file": "c.json",
                                   "sinks": {"o": {"type": "stdout", "meta_as_tags": True}}})})
    [line], _ = once(tmp_path / "config.json", "--root", tmp_path)
    assert {"hostname": "node7", "group": "PerfCounter"}.items() <= line.tags.items()
    [line], _ = once(configure(tmp_path, CLOCK, hostname="a.b"))
    assert line.tags["hostname"] == "a.b"


@pytest.mark.parametrize("main, words", [
    ({"interval": "fast"}, r"config.json:3: main.interval: 'fast' is not a time"),
    ({"interval": None}, r"config.json:2: main: the key interval is missing"),
    ({"interval": "0s"}, r"main.interval: must be at least 1ms"),
    ({"duration": "1s"}, r"config.json:4: main.duration: must not be longer than the interval"),
    ({"user": "no-such-user"}, r"main.user: this machine has no user"),
    ({"housekeeping_cpus": "4000"}, r"main.housekeeping_cpus: none of them is online"),
    ({"quiet_cpus": "a"}, r"main.quiet_cpus: "),
    ({"sinks": {}}, r"sinks: there is no sink"),
    ({"sinks": "gone.json"}, r"config.json:\d+: sinks: cannot read gone.json: No such file"),
    ({"sinks": "/dev/zero"}, r"larger than the limit"),
    ({"router": [1]}, r"router: must be an object"),
])
def test_a_bad_main_file_names_file_key_and_cause(tmp_path, main, words):
    for flag in "--check", "--once":
        assert re.search(words, refusal("agent", "--config", configure(tmp_path, {}, **main), flag))


def test_a_wrong_part_is_named_and_the_rest_runs(tmp_path):
    sinks = SINKS | {"a": {"type": "stdot"}, "b": {"type": "stdout", "output_file": "/no/where"}}
    config = configure(tmp_path, CLOCK | {"rapl": {"exclude_device_by_id": {}},
                                          "perf_cnd": {}}, sinks, quiet_cpu="1")
    lines, log = once(config)
    assert len(lines) == 1
    for words in ["main.quiet_cpu: unknown key, ignored; did you mean quiet_cpus?",
                  "collectors.rapl.exclude_device_by_id: must be a list", "did you mean perf_cmd?",
                  "did you mean stdout?", "sinks.b: cannot write /no/where"]:
        assert log.count(words) == 1, log
    done = run("agent", "--config", configure(tmp_path, {"perf_event": {"events": 1}}), status=1)
    assert "perf_event.events: must be a list" in done.stderr


def test_check_lists_what_would_run_and_starts_nothing(tmp_path):
    write(tmp_path, {"perf": f"#!/bin/sh\ntouch {tmp_path}/ran"})
    (tmp_path / "perf").chmod(0o755)
    config = configure(tmp_path, BOTH | {"perf_cmd": BOTH["perf_cmd"] | {
        "perf_command": f"{tmp_path}/perf"}}, {"f": {"type": "stdout",
                                                     "output_file": f"{tmp_path}/lines"}})
    out = run("agent", "--config", config, "--check").stdout
    assert ("collector perf_event\n  clock per hwthread\n"
            "collector perf_cmd\n  window per node") in out
    assert {path.name for path in tmp_path.iterdir()} == {"perf", "config.json"}


def test_a_file_is_private_and_appended_to_and_so_is_the_log(tmp_path):
    config = configure(tmp_path, CLOCK, {"f": {"type": "stdout", "output_file": f"{tmp_path}/f"}},
                       typo=1)
    for _ in range(2):
        assert once(config, "--log", tmp_path / "log") == ([], "")
    assert len(parse((tmp_path / "f").read_text())) == 2
    assert (tmp_path / "f").stat().st_mode & 0o777 == 0o600
    assert (tmp_path / "log").read_text().count("main.typo") == 2


def test_a_full_disk_leaves_whole_lines_and_fails_once(tmp_path):
    events = [{"name": f"n{i}", "event": "cs"} for i in range(20)]
    config = configure(tmp_path, {"perf_event": {"events": events}},
                       {"f": {"type": "stdout", "output_file": f"{tmp_path}/f"}})
    _, log = once(config, prefix=["prlimit", "--fsize=500"], status=1)
    text = (tmp_path / "f").read_text()
    assert "lines are lost" in log and text.endswith("\n") and len(parse(text)) > 3


def test_a_blocked_sink_holds_up_neither_another_nor_the_end(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    events = [{"name": "n" * 4000, "event": "cs"}, {"name": "cs", "event": "cs"}]
    config = configure(tmp_path, {"perf_event": {"events": events}}, SINKS | {"stuck": {
        "type": "stdout", "output_file": f"{tmp_path}/pipe", "max_queue_bytes": 20000}},
        interval="10ms", duration="10ms")
    with running(config) as agent:
        agent.says("sink stuck: lines are dropped")
        agent.more("cs", 20)
    os.close(reader)
    assert "sink stuck: it was stopped before it could deliver" in agent.log()


def test_a_full_pipe_on_both_streams_holds_up_neither_a_pause_nor_the_end(tmp_path):
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    config = configure(tmp_path, CLOCK, pause_file=f"{tmp_path}/pause")
    with started(QUIETCORE, "agent", "--config", config, "--debug", stdout=writer,
                 stderr=writer) as process:
        wait_for(Agent(process, tmp_path).counters, "the start")
        (tmp_path / "pause").touch()
        wait_for(lambda: not Agent(process, tmp_path).counters(), "the pause")
        process.terminate()
        assert process.wait(30) == 0
    os.close(reader)
    os.close(writer)


def test_a_reload_as_another_user_keeps_roots_output_file():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        sinks = SINKS | {"f": {"type": "stdout", "output_file": f"{name}/f"}}
        with running(configure(folder, CLOCK, sinks, user="nobody")) as agent:
            agent.more("clock")
            agent.process.send_signal(signal.SIGHUP)
            agent.says("has been read again")
        assert "error" not in agent.log()


def test_it_ends_when_its_only_reader_has_gone(tmp_path):
    with started(QUIETCORE, "agent", "--config", configure(tmp_path, CLOCK)) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.wait(30) == 0


@pytest.mark.timing
def test_ticks_do_not_drift_beside_a_collector_that_hangs(tmp_path):
    write(tmp_path, {"perf": "#!/bin/sh\nsleep 1000"})
    (tmp_path / "perf").chmod(0o755)
    hanging = BOTH["perf_cmd"] | {"perf_command": f"{tmp_path}/perf"}

    def keeps_time():
        """A busy machine disturbs a run of ticks now and then, and a drift disturbs all."""
        times = [line.time_ns for line in agent.more("clock", 100)][:100]
        # A tick may be late, or left out, but none is early.
        phases = [(time_ns - times[0] + 10e6) % 20e6 for time_ns in times]
        return (abs(sorted(phases[:30])[10] - sorted(phases[-30:])[10]) < 1e6
                and times[99] - times[0] < 150 * 20e6)
    with running(configure(tmp_path, CLOCK | {"perf_cmd": hanging}, interval="20ms",
                           duration="10ms")) as agent:
        wait_for(keeps_time, "a hundred ticks without a drift")
        [child] = wait_for(agent.children, "perf")
    assert is_gone(child)


@pytest.mark.parametrize("main, prefix", [({"quiet_cpus": CPU}, ["taskset", "-c", CPU]),
                                          ({"housekeeping_cpus": [OTHER]}, [])])
def test_every_thread_keeps_to_the_housekeeping_cpus(tmp_path, main, prefix):
    with running(configure(tmp_path, CLOCK, **main), prefix=prefix) as agent:
        agent.more("clock")
        assert len(agent.threads()) >= 3
        assert all(CPU not in os.sched_getaffinity(tid) for tid in agent.threads())


def test_as_another_user_it_keeps_two_capabilities_and_can_reopen(tmp_path):
    pause = Path(f"/tmp/quietcore-test-pause-{os.getpid()}")
    collectors = BOTH | {"perf_event": {"events": [{"name": "t", "event": "sched:sched_switch"}]}}
    try:
        with running(
                configure(tmp_path, collectors, user="nobody", pause_file=str(pause))) as agent:
            agent.more("t")
            for tid in agent.threads():
                status = Path(f"/proc/{tid}/status").read_text()
                assert "Uid:\t65534\t65534\t65534" in status and "Groups:\t65534" in status
                assert f"CapPrm:\t{1 << 38 | 1 << 14:016x}" in status
            if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
                pytest.skip("perf_event_paranoid is above 2, so CAP_PERFMON may open nothing")
            pause.touch()
            wait_for(lambda: not agent.counters(), "the pause")
            pause.unlink()
            agent.more("t", 4)
            agent.more("window", 2)
    finally:
        pause.unlink(missing_ok=True)


@pytest.mark.timing
def test_the_slurm_scripts_pause_it_for_overlapping_jobs(tmp_path):
    def slurm(script, job, constraints="icx&hwperf"):
        run(program=PROJECT / "examples/slurm" / script, env=os.environ | dict(
            QUIETCORE_STATE=str(tmp_path), SLURM_JOB_ID=job, SLURM_JOB_CONSTRAINTS=constraints))

    def is_free_after_the_prolog():
        """The prolog waits for a second, which a starved agent may miss; then the job is redone."""
        agent.more("window")
        assert agent.counters() and agent.children()
        slurm("prolog", "2")
        if not agent.counters() and not agent.children():
            return True
        slurm("epilog", "2")

    with running(configure(tmp_path, BOTH, pause_file=f"{tmp_path}/pause")) as agent:
        slurm("prolog", "1", "icx")
        wait_for(is_free_after_the_prolog, "the counters")
        paused_ns = time.time_ns()
        slurm("prolog", "3")
        slurm("epilog", "1")
        slurm("epilog", "2")
        assert (tmp_path / "pause").exists() and agent.lines()[-1].time_ns < paused_ns
        resumed_ns = time.time_ns()
        slurm("epilog", "3")
        assert agent.more("clock")[0].value < time.time_ns() - resumed_ns and agent.more("window")


def test_a_pause_at_the_start_opens_nothing(tmp_path):
    (tmp_path / "pause").touch()
    lines, log = once(configure(tmp_path, BOTH, pause_file=f"{tmp_path}/pause"))
    assert not lines and "released" in log


def test_sighup_reads_the_files_again_and_keeps_the_old_if_they_are_bad(tmp_path):
    with running(configure(tmp_path, CLOCK)) as agent:
        agent.more("clock")
        configure(tmp_path, CLOCK, interval="never")
        agent.process.send_signal(signal.SIGHUP)
        agent.says("the running configuration stays")
        agent.more("clock")
        configure(tmp_path, BOTH)
        agent.process.send_signal(signal.SIGHUP)
        agent.more("window")
        assert agent.counters() == 1


def test_perf_dies_with_a_killed_agent(tmp_path):
    with started(QUIETCORE, "agent", "--config", configure(tmp_path, BOTH)) as process:
        while not process.stdout.readline().startswith("window"):
            assert process.poll() is None
        [child] = [pid for path in Path(f"/proc/{process.pid}/task").glob("*/children")
                   for pid in path.read_text().split()]
    wait_for(lambda: is_gone(child), "perf's end")


def test_the_software_example_runs():
    lines, log = once_on_time(PROJECT / "examples/software.json")
    assert {line.name for line in lines} == {"context_switches", "fault_rate"} and not log


@pytest.mark.parametrize("page", sorted((PROJECT / "docs/collectors").glob("*.md")),
                         ids=lambda page: page.stem)
def test_the_examples_of_each_collectors_page_load(tmp_path, page):
    blocks = re.findall(r"```json\n(.*?)```", page.read_text(), re.S)
    assert blocks
    for block in blocks:
        done = run("agent", "--check", "--config", configure(tmp_path, json.loads(block)))
        assert f"collector {page.stem}\n" in done.stdout
        assert "unknown key" not in done.stderr and "error:" not in done.stderr


def assert_example_fits(name, root):
    done = run("agent", "--check", "--config", PROJECT / f"examples/{name}.json", "--root", root)
    assert ("  ipc per hwthread\n  clock per hwthread\n  flops_any per hwthread\n"
            "  mem_bw per socket\n") in done.stdout and not done.stderr


@pytest.mark.parametrize("name, memory_pmu", [("intel-server", "uncore_imc"),
                                              ("amd-server", "amd_umc")])
def test_the_server_examples_fit_a_made_up_server(tmp_path, name, memory_pmu):
    fields = {"format/event": "config:0-7", "format/umask": "config:8-15"}
    files = pmu("cpu", type=4, **fields) | pmu("msr", type=9, **{
        "format/event": "config:0-63", "events/tsc": "event=0", "events/aperf": "event=1",
        "events/mperf": "event=2"})
    zone = "sys/class/powercap/intel-rapl:0"
    files |= {f"{zone}/name": "package-0", f"{zone}/energy_uj": 1,
              f"{zone}/max_energy_range_uj": 10**9}
    for number in range(2):
        files |= pmu(f"{memory_pmu}_{number}", type=20 + number, cpumask="0,4", **fields | {
            "events/cas_count_read": "event=4,umask=3",
            "events/cas_count_write": "event=4,umask=12"})
    assert_example_fits(name, write(machine(tmp_path), files))


@needs_samples
@pytest.mark.parametrize("name, trees", [
    ("intel-server", ["topology/intel-clx-snc-2s4n", "pmu/intel-server"]),
    ("amd-server", ["topology/amd-epyc7451-2s8n", "pmu/amd-zen4"])])
def test_the_server_examples_fit_such_servers(tmp_path, name, trees):
    assert_example_fits(name, unpack(tmp_path, *trees))
