"""All collectors, sinks and receivers at once, while servers restart and the agents reload.

The long one lasts for 30 minutes, and needs the optimised build to show that memory is flat.
"""

import contextlib
import json
import os
import re
import signal
import statistics
import threading
import time

import pytest

from agents import configure, running
from harness import CPU, PROJECT, wait_for
from resctrl import machine as resctrl, needs_simulator
from servers import ask, free_port, is_listening, jetstream, nats_server, serving
from trees import machine, write

pytestmark = needs_simulator
BATCH = 20
PUSHERS = "http", "influxdb", "influxasync", "nats"
# A collector of what this machine has, and one of its metrics.
REAL = {"cpustat": "cpu_user", "memstat": "mem_used", "loadavg": "load_one", "self": "agent_memory",
        "netstat": "net_bytes_in", "noise": "noise_runtime", "perf_event": "switches",
        "perf_cmd": "faults", "customcmd": "custom"}
MADE_UP = {"cpufreq": "cpufreq", "tempstat": "k10temp", "numastats": "numastats_numa_hit",
           "schedstat": "cpu_load_core", "nfs3stat": "nfs3_read", "nfs4stat": "nfs4_read",
           "nfsiostat": "nfsio_nread", "ibstat": "ib_recv", "lustrestat": "lustre_open",
           "rapl": "rapl_average_power", "diskstat": "disk_total", "iostat": "io_reads"}


def made_up_root(folder):
    port, zone = "sys/class/infiniband/mlx0/ports/1", "sys/class/powercap/intel-rapl:0"
    root = write(machine(folder, 2, 2, 2), {
        "sys/devices/system/cpu/cpu0/cpufreq/scaling_cur_freq": 2000000,
        "sys/class/hwmon/hwmon0/name": "k10temp", "sys/class/hwmon/hwmon0/temp1_input": 50000,
        "sys/devices/system/node/node0/numastat": "numa_hit 1",
        "proc/schedstat": "version 15\ncpu0 0 0 0 0 0 0 5 5 9",
        "proc/net/rpc/nfs": f"proc3 22{' 1' * 22}\nproc4 69{' 1' * 69}",
        "proc/self/mountstats": "device s:/a mounted on /a with fstype nfs4\n\tbytes:" + " 1" * 8,
        "proc/self/mounts": "/dev/sda /proc ext4", "proc/diskstats": "8 0 sda" + " 1" * 17,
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


def start_agents(stack, folder, ports):
    """The node gets lines from a sender and two other agents, and feeds a relay through NATS."""
    def agent(name, *parts, flags=(), prefix=(), **more):
        (folder / name).mkdir()
        config = configure(folder / name, *parts, interval="1s", duration="200ms", **more)
        return stack.enter_context(running(config, *flags, prefix=prefix))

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
    return {
        "node": agent("node", real, {name: sink | via(name) for name, sink in sinks.items()} | {
            "out": {"type": "stdout", "output_file": "/dev/null"},
            "page": {"type": "prometheus", "host": "127.0.0.1", "port": ports["page"]}},
            receivers={"in": {"type": "http", "address": "127.0.0.1", "port": ports["node"]}},
            prefix=["unshare", "-m"]),
        "relay": agent("relay", {}, {"s": pusher("relay", "http", url=url)},
                       receivers={"in": {"type": "nats", "address": "127.0.0.1"} | bus}),
        "tree": agent("tree", {name: {} for name in MADE_UP} | {
            "lustrestat": {"lctl_command": str(root / "lctl"), "send_abs_values": True}},
            {"s": pusher("tree", "http", url=to_node)}, flags=["--root", root]),
        "rdt": agent("rdt", {"rdt": {}}, {"s": pusher("rdt", "http", url=to_node)},
                     prefix=stack.enter_context(resctrl(frozen=False)).prefix)}


def stored(port, selector):
    ask(port, "/internal/force_flush")
    return map(json.loads, ask(port, f"/api/v1/export?match[]={selector}")[1].splitlines())


@pytest.mark.parametrize("seconds, pause", [
    pytest.param(0, 0.3, marks=[pytest.mark.shared, pytest.mark.soak]),
    pytest.param(1800, 10, marks=[pytest.mark.long, pytest.mark.timing])])
def test_no_line_is_lost_and_nothing_grows(tmp_path, seconds, pause):
    assert {*REAL, *MADE_UP, "rdt"} == {path.stem for path in PROJECT.glob("docs/collectors/*")}
    ports = {name: free_port() for name in ("store", "bus", "node", "page")}
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(Server(start)) for start in (
            lambda: nats_server(tmp_path, ports["bus"], f'jetstream {{store_dir: "{tmp_path}"}}'),
            lambda: serving(tmp_path, ports["store"], "victoria-metrics", "-retentionPeriod=100y",
                            f"-httpListenAddr=127.0.0.1:{ports['store']}",
                            f"-storageDataPath={tmp_path}/data"))]
        assert jetstream(ports["bus"], "STREAM.CREATE.s", {"name": "s", "subjects": ["m"]})
        agents = start_agents(stack, tmp_path, ports)
        wait_for(lambda: is_listening(ports["node"]), "the node")
        sender, samples, end = Sender(ports["node"]), [], time.monotonic() + seconds
        sender.start()
        while len(samples) < 3 or time.monotonic() < end:
            with servers[len(samples) % 2].down():
                time.sleep(pause)
                for agent in agents.values() if len(samples) % 3 != 2 else []:
                    agent.reload()
            time.sleep(pause)
            wait_for(lambda: "cpu_user" in ask(ports["page"])[1], "a sample")
            samples.append({name: usage(agent) for name, agent in agents.items()})
        sender.is_done.set()
        sender.join()
        for name in PUSHERS:
            wait_for(lambda: set(range(sender.count)) == {
                value for series in stored(ports["store"], f"n_value{{via='{name}'}}")
                for value in series["values"]}, f"each line through {name}")
        for name in [*REAL.values(), *MADE_UP.values(), "llc_occupancy"]:
            wait_for(lambda: list(stored(ports["store"], f"{name}_value{{via='nats'}}")), name)
    print(f"{sender.count} lines in {len(samples)} rounds")
    grown = []
    for name, agent in agents.items():
        assert not re.search("are lost|dropped|stays", agent.log())
        fifth = max(len(samples) // 5, 1)
        # Descriptors come and go with each sample; one that leaks raises the least count.
        early, late = ((statistics.median(one[name][0] for one in part),
                        min(one[name][1] for one in part))
                       for part in (samples[fifth:2 * fifth], samples[-fifth:]))
        print(f"{name}: {early[0]} then {late[0]} kB; {early[1]} then {late[1]} descriptors")
        if late[0] > 1.1 * early[0] or late[1] > early[1]:
            grown.append((name, [one[name] for one in samples]))
    assert not seconds or not grown, str(grown)
