"""Agents that stand in for a cluster's nodes, and send through JetStream and two relays."""

import contextlib
import random
import threading
import time
from collections import Counter
from pathlib import Path

from agents import configure, running
from harness import wait_for
from servers import Store, free_port, jetstream, nats_server

KINDS = "thread irq ipi softirq nmi throttle unexplained unknown other".split()
BOUNDS = "2e-06 5e-06 1e-05 2e-05 5e-05 0.0001 0.0002 0.0005 0.001 0.01 0.1 +Inf".split()
CULPRITS = ["kernel", "unexplained", "cron.service", "slurmd.service"]


def noise_lines(cpus):
    """One interval of the noise collector on a node with two jobs, after some days."""
    draw = random.Random(cpus)

    def seconds(most):
        return round(draw.uniform(0, most), 9)

    def count():
        return f"{draw.randrange(10 ** 7)}i"
    lines = [f"noise_node_{name},type=node value={value}" for name, value in dict(
        percent=draw.random(), max_percent=draw.random(), max_gap=seconds(0.01),
        thermal_throttles="0i", thermal_throttle_time=0, power_throttles="0i").items()]
    for job in r"job\ 4100211", r"job\ 4100212":
        tags = f"type=owner,victim={job},victim_user=alice"
        lines.append(rf"noise_victim_time,{tags},type-id={job}\ of\ alice "
                     f"value={seconds(1000)}")
        lines += [rf"noise_culprit_time,{tags},type-id={culprit}\ on\ {job}\ of\ alice,"
                  f"culprit={culprit} value={seconds(100)}" for culprit in CULPRITS]
    for cpu in range(cpus):
        values = {f"time,stype=kind,stype-id={kind}": seconds(100) for kind in KINDS}
        values |= {f"gap_bucket,stype=le,stype-id={bound}": count() for bound in BOUNDS}
        values |= dict(gap_count=count(), gap_sum=seconds(1000), runtime=seconds(10 ** 6),
                       max_gap=seconds(0.01), spikes=count(), lost_events="0i",
                       percent=draw.random(), thermal_throttles="0i", thermal_throttle_time=0,
                       power_throttles="0i")
        lines += [f"noise_{key},type=hwthread,type-id={cpu} value={value}"
                  for key, value in values.items()]
    return lines


def publish(path, lines):
    """Replaces the file in one step, so that an agent reads no part of it."""
    fresh = path.with_suffix(".new")
    fresh.write_text("".join(f"{line}\n" for line in lines))
    fresh.replace(path)


def cpu_ns(pid):
    return sum(int(path.read_text().split()[0])
               for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))


def slowly(condition):
    """For a condition that costs too much to be tried every few milliseconds."""
    return lambda: condition() or time.sleep(0.1)


class Cluster:
    """Each node also writes its lines to a file, which is the truth about what was sent."""

    def __init__(self, stack, folder, interval_ms):
        self.stack, self.folder, self.interval_ms = stack, folder, interval_ms
        self.port, self.nodes, self.file = free_port(), [], folder / "lines"
        # Two ticks of a node must differ in their timestamps.
        self.precision, self.cut = ("s", 9) if interval_ms >= 2000 else ("ms", 6)
        self.server = stack.enter_context(nats_server(
            folder, self.port, f'jetstream {{store_dir: "{folder}"}}'))
        assert jetstream(self.port, "STREAM.CREATE.s", {"name": "s", "subjects": ["metrics.>"]})
        # The shortest wait that a relay accepts, in place of its own 10 s.
        assert jetstream(self.port, "CONSUMER.DURABLE.CREATE.s.quietcore", {
            "stream_name": "s", "config": {"durable_name": "quietcore", "ack_policy": "explicit",
                                           "filter_subject": "metrics.>", "ack_wait": 5 * 10**9}})
        publish(self.file, [])

    def start(self, name, *parts, prefix=(), **keys):
        (self.folder / name).mkdir(exist_ok=True)
        config = configure(self.folder / name, *parts, hostname=name, **keys)
        return self.stack.enter_context(running(config, prefix=prefix))

    def link(self, subject):
        return {"type": "nats", "host": f"127.0.0.1:{self.port}", "subject": subject,
                "jetstream": True, "precision": self.precision}

    def start_relay(self, name, store, has_spool):
        sink = {"type": "http", "url": store.url, "precision": self.precision, "timeout": "1m",
                "flush_delay": "400ms"}
        if has_spool:
            sink["spool_dir"] = str(self.folder / name / "spool")
        return self.start(name, {}, {"store": sink}, receivers={"bus": self.link("metrics.>")})

    def start_node(self, niceness):
        bus = self.link("metrics.alpha") | {"flush_delay": f"{self.interval_ms // 2}ms",
                                            "process_messages": {"drop_messages": ["end"]}}
        self.nodes.append(self.start(
            f"node{len(self.nodes):04}", {"customcmd": {"files": [str(self.file)]}},
            {"bus": bus, "truth": {"type": "stdout"}}, interval=f"{self.interval_ms}ms",
            router={"add_tags": [{"if": "*", "key": "cluster", "value": "alpha"}]},
            prefix=["nice", "-n", niceness]))

    def finish(self):
        """Ends the nodes' series, and returns all their lines."""
        publish(self.file, ["end value=1"])
        sent = set()
        for node in self.nodes:
            path = node.folder / "out"
            text = wait_for(slowly(lambda: "\nend," in (text := path.read_text()) and text),
                            "a node's last line")
            lines = text[:text.index("\nend,")].splitlines()
            sent.update(line[:-self.cut] for line in lines)
        return sent

    def is_drained(self):
        state = jetstream(self.port, "CONSUMER.INFO.s.quietcore")
        return state and state["num_pending"] == state["num_ack_pending"] == 0


def kill_a_relay(folder, nodes, cpus, interval_ms, ticks, has_spool):
    """Kills one of two relays while it holds lines that its store has not taken.

    A relay with a spool is started again, because only it has the lines that it has spooled.
    Returns the lines that were lost or made up, and what the run cost.
    """
    is_armed, is_caught, is_dead = (threading.Event() for _ in range(3))
    lines, held = noise_lines(cpus), []

    def catch(request):
        if not is_armed.is_set() or is_dead.is_set():
            return 204
        held.extend(request.body.decode().splitlines())
        is_caught.set()
        is_dead.wait(60)
        return 503

    def await_ticks(count):
        wait_for(lambda: len(first.lines) + len(second.lines) >= count * nodes * len(lines),
                 f"the lines of {count} ticks")
    with contextlib.ExitStack() as stack:
        first, second = stack.enter_context(Store(catch)), stack.enter_context(Store())
        cluster = Cluster(stack, folder, interval_ms)
        relays = [cluster.start_relay("relay1", first, has_spool),
                  cluster.start_relay("relay2", second, has_spool)]
        # Hundreds of nodes would starve the server, and then keep it starved with their retries.
        for _ in range(nodes):
            cluster.start_node(19 if nodes >= 100 else 0)
        before_ns = sum(cpu_ns(relay.pid) for relay in relays), cpu_ns(cluster.server.pid)
        publish(cluster.file, lines)
        await_ticks(ticks // 2)
        is_armed.set()
        wait_for(is_caught.is_set, "a request of the first relay")
        doomed = relays.pop(0)
        relay_ns = cpu_ns(doomed.pid)
        doomed.kill()
        is_dead.set()
        await_ticks(ticks)
        if has_spool:
            relays.append(cluster.start_relay("relay1", first, has_spool))
        sent = cluster.finish()
        with contextlib.suppress(AssertionError):
            wait_for(slowly(lambda: len(first.lines) + len(second.lines) >= len(sent)
                            and cluster.is_drained()
                            and not sent.difference(first.lines, second.lines)), "every line")
        relay_ns += sum(cpu_ns(relay.pid) for relay in relays) - before_ns[0]
        server_ns = cpu_ns(cluster.server.pid) - before_ns[1]
        stream = jetstream(cluster.port, "STREAM.INFO.s")["state"]
        peak_kb = max(relay.peak_kb() for relay in relays)
        for node in cluster.nodes:
            node.process.terminate()
    stored = Counter(first.lines + second.lines)
    return dict(lost=sorted(sent - stored.keys()), made_up=sorted(stored.keys() - sent),
                hosts=len({line.split("hostname=")[1][:8] for line in stored}), held=len(held),
                series=len(lines), lines=len(sent), duplicates=stored.total() - len(stored),
                line_bytes=sum(map(len, sent)) + len(sent), stream_bytes=stream["bytes"],
                messages=stream["messages"], relay_ns=relay_ns, server_ns=server_ns,
                relay_peak_kb=peak_kb)
