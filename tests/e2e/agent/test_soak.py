"""All collectors, sinks and receivers at once, while servers restart and the agents reload.

Both lengths of the test compare each agent's heap, descriptors and threads before and after the
load, with the agent reloaded to an idle configuration. The long one lasts for 30 minutes, and also
needs the optimised build, to show that resident memory stays flat under the load.
"""

import contextlib
import json
import operator
import os
import re
import signal
import socket
import statistics
import subprocess
import threading
import time
from collections import namedtuple

import pytest

from agents import configure, running
from cluster import cluster_files, nvml, programs
from harness import CPU, PROJECT, wait_for
from nodes import KNOWN_PMU, identity, node
from resctrl import machine as resctrl, needs_simulator
from servers import ask, free_port, is_listening, jetstream, nats_server, serving
from trees import write

pytestmark = needs_simulator
BATCH = 20
# A library may keep a little when a rare path first runs. One small block for each batch is more.
HEAP_SLACK_BYTES = 4096
Resources = namedtuple("Resources", "heap_bytes descriptors threads")
PUSHERS = "http", "influxdb", "influxasync", "nats"
# A collector of what this machine has, and one of its metrics.
REAL = {"cpustat": "cpu_user", "memstat": "mem_used", "loadavg": "load_one", "self": "agent_memory",
        "netstat": "net_bytes_in", "noise": "noise_runtime", "perf_event": "switches",
        "perf_cmd": "faults", "customcmd": "custom"}
MADE_UP = {"cpufreq": "cpufreq", "tempstat": "k10temp", "numastats": "numastats_numa_hit",
           "schedstat": "cpu_load_core", "nfs3stat": "nfs3_read", "nfs4stat": "nfs4_read",
           "nfsiostat": "nfsio_nread", "ibstat": "ib_recv", "lustrestat": "lustre_open",
           "rapl": "rapl_average_power", "diskstat": "disk_total", "iostat": "io_reads",
           "likwid": "ipc", "nvidia": "nv_util", "rocm_smi": "rocm_gfx_util",
           "gpfs": "gpfs_num_opens",
           "cpufreq_cpuinfo": "cpufreq", "ipmistat": "cpu1_temp", "smartmon": "smartmon_temp",
           "slurm_cgroup": "job_mem_used", "topprocs": "topproc1",
           "beegfs_meta": "beegfs_cmeta_open",
           "beegfs_storage": "beegfs_cstorage_sum"}


def made_up_root(folder):
    port, zone = "sys/class/infiniband/mlx0/ports/1", "sys/class/powercap/intel-rapl:0"
    root = write(cluster_files(node(folder, "zen3", 4)), {
        "proc/cpuinfo": identity("zen3")["proc/cpuinfo"] + "\nprocessor : 0\ncpu MHz : 1",
        "sys/devices/system/cpu/cpu0/cpufreq/scaling_cur_freq": 2000000,
        "sys/class/hwmon/hwmon0/name": "k10temp", "sys/class/hwmon/hwmon0/temp1_input": 50000,
        "sys/devices/system/node/node0/numastat": "numa_hit 1",
        "proc/schedstat": "version 15\ncpu0 0 0 0 0 0 0 5 5 9",
        "proc/net/rpc/nfs": f"proc3 22{' 1' * 22}\nproc4 69{' 1' * 69}",
        "proc/self/mountstats": "device s:/a mounted on /a with fstype nfs4\n\tbytes:" + " 1" * 8,
        "proc/self/mounts": "/dev/sda /proc ext4\nbeegfs_ondemand /mnt/bee\\040ond beegfs",
        "proc/diskstats": "8 0 sda" + " 1" * 17,
        f"{zone}/name": "package-0", f"{zone}/energy_uj": 1, f"{zone}/max_energy_range_uj": 10**9,
        "lctl": "#!/bin/sh\necho llite.fs-1.stats=; echo open 1 samples [regs]", f"{port}/lid": 1,
        **{f"{port}/counters/port_{way}_{what}": 1
           for way in ("rcv", "xmit") for what in ("data", "packets")}})
    (root / "lctl").chmod(0o755)
    return root


class Server:
    def __init__(self, start):
        self.start, self.stack = start, contextlib.ExitStack()

    def __enter__(self):
        self.process = self.stack.enter_context(self.start())
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGINT)
        self.process.wait(60)
        self.stack.close()

    @contextlib.contextmanager
    def down(self):
        self.__exit__()
        yield
        self.__enter__()


class Sender(threading.Thread):
    """Posts numbered lines, each until it is accepted."""

    def __init__(self, port):
        super().__init__(daemon=True)
        self.port, self.count, self.is_done = port, 0, threading.Event()

    def run(self):
        while not self.is_done.wait(0.05):
            body = "".join(f"n value={i} {1700000000 + i}\n"
                           for i in range(self.count, self.count + BATCH))
            with contextlib.suppress(OSError):
                self.count += BATCH * (ask(self.port, "/", body)[0] == 200)


def usage(agent):
    return agent.memory_kb(), len(os.listdir(f"/proc/{agent.pid}/fd"))


@pytest.fixture
def heap_library(tmp_path):
    library = tmp_path / "heap_report.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-pthread", "-o", library,
                    PROJECT / "tests/tools/heap_report.c", "-ldl"], check=True)
    return library


def resources(agent):
    heap_bytes = wait_for(lambda: (agent.folder / "heap").read_text().split(), "the heap's size")
    return Resources(int(heap_bytes[0]), len(os.listdir(f"/proc/{agent.pid}/fd")),
                     len(agent.threads()))


@contextlib.contextmanager
def idle(agents):
    """With no component at work, whatever an agent still holds does not depend on timing."""
    busy = {agent: (agent.folder / "config.json").read_text() for agent in agents}
    for agent in agents:
        configure(agent.folder, {"self": {}}, interval="1h")
        agent.reload()
    yield
    for agent, text in busy.items():
        (agent.folder / "config.json").write_text(text)
        agent.reload()


def settled_resources(agent):
    """Libraries end some threads and free their memory a moment after the reload."""
    def is_settled():
        before = resources(agent)
        time.sleep(0.1)
        return resources(agent) == before and before
    return wait_for(is_settled, "an idle agent")


def assert_nothing_has_grown(name, agent, before):
    limits = before._replace(heap_bytes=before.heap_bytes + HEAP_SLACK_BYTES)
    deadline = time.monotonic() + 30
    while any(map(operator.gt, after := resources(agent), limits)):
        assert time.monotonic() < deadline, f"{name} grew from {before} to {after}"
        time.sleep(0.1)
    print(f"{name}: {before} then {after}")


def assert_flat_under_load(name, samples):
    fifth = len(samples) // 5
    # Descriptors come and go with each sample; one that leaks raises the least count.
    early, late = ((statistics.median(kb for kb, _ in part), min(count for _, count in part))
                   for part in (samples[fifth:2 * fifth], samples[-fifth:]))
    print(f"{name}: {early[0]} then {late[0]} kB; {early[1]} then {late[1]} descriptors")
    assert late[0] <= 1.1 * early[0] and late[1] <= early[1], f"{name}: {samples}"


def start_agents(stack, folder, ports, heap_library):
    """The node gets lines from a sender and two other agents, and feeds a relay through NATS."""
    def agent(name, *parts, flags=(), prefix=(), env=os.environ, **more):
        (folder / name).mkdir()
        config = configure(folder / name, *parts, interval="1s", duration="200ms", **more)
        os.mkfifo(folder / name / "heap")
        # Blocks in glibc's per-thread caches would count as allocated.
        return stack.enter_context(running(config, *flags, prefix=prefix, env=env | {
            "LD_PRELOAD": f"{heap_library} {env.get('LD_PRELOAD', '')}",
            "HEAP_REPORT": str(folder / name / "heap"),
            "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0",
            "ASAN_OPTIONS": "exitcode=99:verify_asan_link_order=0"}))

    def pusher(name, kind=None, **keys):
        return keys | {"type": kind or name, "flush_delay": "100ms", "max_retry_interval": "300ms",
                       "spool_dir": str(folder / f"spool-{name}"), "warn_of_overwrites": False}

    def via(name):
        return {"process_messages": {"add_tags_if": [{"if": "*", "key": "via", "value": name}]}}
    url = f"http://127.0.0.1:{ports['store']}/write?precision=s"
    influx = dict(host="127.0.0.1", port=ports["store"], database="d", organization="o",
                  password="p")
    bus = dict(port=ports["bus"], subject="m", jetstream=True)
    sinks = {"http": pusher("http", url=url), "influxdb": pusher("influxdb", **influx),
             "influxasync": pusher("influxasync", **influx, use_gzip=True),
             "nats": pusher("nats", host="127.0.0.1", **bus)}
    real = {name: {} for name in REAL} | {
        "netstat": {"include_devices": ["lo"]}, "customcmd": {"commands": ["echo custom value=1"]},
        "noise": {"cpus": CPU, "mode": "probe"},
        "perf_event": {"events": [{"name": "switches", "event": "cs"}]},
        "perf_cmd": {"metrics": [{"metric": "faults", "event": "faults", "publish": True}]}}
    root, to_node = made_up_root(folder / "root"), f"http://127.0.0.1:{ports['node']}/"
    gmond = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    gmond.bind(("127.0.0.1", 0))
    (folder / "gmond.conf").write_text(
        f"udp_send_channel {{ host = 127.0.0.1 port = {gmond.getsockname()[1]} }}")
    return {
        "node": agent("node", real, {name: sink | via(name) for name, sink in sinks.items()} | {
            "out": {"type": "stdout", "output_file": "/dev/null"},
            "ganglia": {"type": "ganglia", "gmond_config": str(folder / "gmond.conf")},
            "page": {"type": "prometheus", "host": "127.0.0.1", "port": ports["page"]}},
            receivers={"in": {"type": "http", "address": "127.0.0.1", "port": ports["node"]}},
            prefix=["unshare", "-m"]),
        "relay": agent("relay", {}, {"s": pusher("relay", "http", url=url)}, receivers={
            "in": {"type": "nats", "address": "127.0.0.1"} | bus,
            "scraped": {"type": "prometheus", "address": "127.0.0.1", "port": ports["page"]}}),
        "tree": agent("tree", {name: {} for name in MADE_UP} | {
            "likwid": {"groups": "ipc"},
            "lustrestat": {"lctl_command": str(root / "lctl"), "send_abs_values": True}},
            {"s": pusher("tree", "http", url=to_node)}, flags=["--root", root],
            env=programs(folder / "bin") | {"LD_LIBRARY_PATH": nvml(folder)["LD_LIBRARY_PATH"],
                                            "LD_PRELOAD": KNOWN_PMU["LD_PRELOAD"]}),
        "rdt": agent("rdt", {"rdt": {}}, {"s": pusher("rdt", "http", url=to_node)},
                     prefix=stack.enter_context(resctrl(frozen=False)).prefix)}


def stored(port, selector):
    ask(port, "/internal/force_flush")
    return map(json.loads, ask(port, f"/api/v1/export?match[]={selector}")[1].splitlines())


@pytest.mark.parametrize("seconds, pause", [
    pytest.param(0, 0.3, marks=[pytest.mark.shared, pytest.mark.soak]),
    pytest.param(1800, 10, marks=[pytest.mark.long, pytest.mark.timing])])
def test_no_line_is_lost_and_nothing_grows(tmp_path, heap_library, seconds, pause):
    assert {*REAL, *MADE_UP, "rdt"} == {path.stem for path in PROJECT.glob("docs/collectors/*")}
    ports = {name: free_port() for name in ("store", "bus", "node", "page")}
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(Server(start)) for start in (
            lambda: nats_server(tmp_path, ports["bus"], f'jetstream {{store_dir: "{tmp_path}"}}'),
            lambda: serving(tmp_path, ports["store"], "victoria-metrics", "-retentionPeriod=100y",
                            f"-httpListenAddr=127.0.0.1:{ports['store']}",
                            f"-storageDataPath={tmp_path}/data"))]
        assert jetstream(ports["bus"], "STREAM.CREATE.s", {"name": "s", "subjects": ["m"]})
        agents = start_agents(stack, tmp_path, ports, heap_library)
        wait_for(lambda: is_listening(ports["node"]), "the node")
        sender, samples = Sender(ports["node"]), []
        sender.start()

        def run_round():
            with servers[len(samples) % 2].down():
                time.sleep(pause)
                for agent in agents.values() if len(samples) % 3 != 2 else []:
                    agent.reload()
            time.sleep(pause)
            wait_for(lambda: "cpu_user" in ask(ports["page"])[1], "a sample")
            samples.append({name: usage(agent) for name, agent in agents.items()})

        # Every path runs once before the baseline, as libraries allocate on first use.
        for _ in servers:
            run_round()
        for name in [*REAL.values(), *MADE_UP.values(), "llc_occupancy"]:
            wait_for(lambda: list(stored(ports["store"], f"{name}_value{{via='nats'}}")), name)
        with idle(agents.values()):
            baseline = {name: settled_resources(agent) for name, agent in agents.items()}
        end = time.monotonic() + seconds
        while len(samples) < 5 or time.monotonic() < end:
            run_round()
        sender.is_done.set()
        sender.join()
        for name in PUSHERS:
            wait_for(lambda: set(range(sender.count)) == {
                value for series in stored(ports["store"], f"n_value{{via='{name}'}}")
                for value in series["values"]}, f"each line through {name}")
        with idle(agents.values()):
            for name, agent in agents.items():
                assert_nothing_has_grown(name, agent, baseline[name])
    print(f"{sender.count} lines in {len(samples)} rounds")
    for name, agent in agents.items():
        assert not re.search("are lost|dropped|stays", agent.log())
        if seconds:
            assert_flat_under_load(name, [sample[name] for sample in samples])
