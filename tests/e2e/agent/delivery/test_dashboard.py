"""The example dashboard and alert rules, on each way from the nodes to a store."""

import contextlib
import json
import re
import subprocess
import time

import pytest

from agents import configure, parse, relay, running
from harness import CPU, PROJECT, needs_root, wait_for
from monitored import DASHBOARD, MONITORING, OWNERS, WEIGHTS, node_lines, queries
from owned import running_in
from relayed import publish
from servers import ask, free_port, query, serving

PATHS = ["prometheus-scraped", "prometheus-relayed", "victoria-scraped", "victoria-relayed",
         "victoria-pushed"]
VICTIM = dict(victim="job 8", victim_user="alice")
KERNEL = dict(VICTIM, culprit="kernel")


def exporter(port):
    return {"type": "prometheus", "host": "127.0.0.1", "port": port, "path": "metrics",
            "expire_after": "10m"}


def pusher(port, path):
    return {"type": "http", "url": f"http://127.0.0.1:{port}{path}", "flush_delay": "100ms",
            "timeout": "1m"}


def store(folder, path, port, targets):
    """The scrape configuration names the targets, and relabels nothing."""
    settings = folder / f"{path}.yml"
    settings.write_text(json.dumps({"scrape_configs": [{
        "job_name": "quietcore", "scrape_interval": "1s",
        "static_configs": [{"targets": targets}]}]}))
    if path.startswith("prometheus"):
        return serving(folder, port, "prometheus", f"--config.file={settings}",
                       f"--web.listen-address=127.0.0.1:{port}",
                       f"--storage.tsdb.path={folder}/{path}")
    return serving(folder, port, "victoria-metrics", f"-httpListenAddr=127.0.0.1:{port}",
                   f"-storageDataPath={folder}/{path}", "-search.latencyOffset=1ms",
                   "-search.disableCache", *[f"-promscrape.config={settings}"] * bool(targets))


def answer(port, text, **more):
    """The labels and the value of each series, in the store's order."""
    found = query(port, "/api/v1/query", query=text, **more)
    assert found["status"] == "success", (text, found)
    return [(one["metric"], float(one["value"][1])) for one in found["data"]["result"]]


@contextlib.contextmanager
def stores(folder):
    """Each path's port and names of the nodes, once its store has seen the counters' one step."""
    ports = {name: free_port() for name in [*PATHS, *WEIGHTS, "relay1", "relay2"]}
    addresses = {name: f"127.0.0.1:{port}" for name, port in ports.items()}
    targets = {"scraped": WEIGHTS, "relayed": ["relay1", "relay2"], "pushed": []}

    def await_step(step):
        def has_it(path):
            ask(ports[path], "/internal/force_flush")
            if ask(ports[path], "/-/ready")[0] == 503:
                return False
            found = answer(ports[path], '{__name__=~"noise_runtime_(total|value)"}')
            copies = 2 if path.endswith("relayed") else 1
            return [value for _, value in found] == [step] * 6 * copies or time.sleep(0.1)
        for name in WEIGHTS:
            publish(folder / f"{name}.lines", node_lines(name, step))
        for path in PATHS:
            wait_for(lambda: has_it(path), f"step {step} in {path}")
    with contextlib.ExitStack() as stack:
        for path in PATHS:
            stack.enter_context(store(folder, path, ports[path],
                                      [addresses[name] for name in targets[path.split("-")[1]]]))
        # Relays that share a stream each get some of a node's messages, and so all serve it.
        sinks = {name: pusher(stack.enter_context(
            relay(folder / name, {"page": exporter(ports[name])})).port, "/?precision=ms")
            for name in targets["relayed"]}
        sinks["store"] = pusher(ports["victoria-pushed"], "/write?precision=ms")
        for name in WEIGHTS:
            (folder / name).mkdir()
            publish(folder / f"{name}.lines", [])
            stack.enter_context(running(configure(
                folder / name, {"customcmd": {"files": [f"{folder}/{name}.lines"]}},
                sinks | {"page": exporter(ports[name])}, hostname=name, interval="500ms")))
        await_step(0)
        await_step(1)
        yield {path: (ports[path], {name: addresses[name] if path.endswith("scraped") else name
                                    for name in WEIGHTS}) for path in PATHS}


def of_the_fleet(nodes):
    """What each query over all nodes must give. None stands for any value."""
    def each(factor, **labels):
        return [(dict(labels, node=nodes[name]), factor and factor * weight)
                for name, weight in WEIGHTS.items()]

    def loud(value, **labels):
        return [(dict(labels, node=nodes["loud"]), value)]
    return {
        "$node": each(None),
        "Nodes by time lost/A": each(0.02), "Nodes by time lost/B": each(0.05),
        "Nodes by time lost/C": each(5e-5), "Nodes by time lost/D": each(2e-4),
        "Nodes by time lost/E": [({"node": nodes[name]}, 4 * (name == "loud")) for name in WEIGHTS],
        "Who suffers/A": each(4, **VICTIM),
        "Who causes it/A": each(3, **OWNERS) + each(1, **KERNEL),
        "NodeIsNoisy": loud(0.02), "NodeIsThrottled": loud(4),
        "CoreIsNoisy": loud(0.005, hwthread="3"), "CoreHadALongGap": loud(None, hwthread="3"),
        "NoiseIsNotFullyMeasured": loud(1, hwthread="3"),
        "SinkIsFailing": loud(200, part="sink.bus")}


def of_a_node(name, step_rate):
    """What each query of one node must give, if a counter's step of 1 has that rate."""
    weight, is_loud = WEIGHTS[name], name == "loud"
    rate = weight * step_rate

    def by_cpu(value, share=0.1):
        return [({"hwthread": "2"}, value * share), ({"hwthread": "3"}, value)]
    return {
        "Time lost/A": [({}, 0.02 * weight)], "Time lost/B": [({}, 0.05 * weight)],
        "Longest gap and wake-up/A": [({}, 5e-5 * weight)],
        "Longest gap and wake-up/B": [({}, 2e-4 * weight)],
        "Culprits/A": [(OWNERS, 3 * rate), (KERNEL, rate)], "Victims/A": [(VICTIM, 4 * rate)],
        "Longest spikes/A": [(dict(OWNERS, hwthread="3", cause="thread python"), 5e-5 * weight)],
        "Throttles an interval/A": [({}, 4 * is_loud)], "Throttles an interval/B": [({}, weight)],
        "Time lost by CPU/A": by_cpu(0.005 * weight),
        "Time lost by kind/A": [({"kind": "irq"}, 2 * rate), ({"kind": "thread"}, 6 * rate)],
        "Longest gap by CPU/A": by_cpu(5e-5 * weight),
        "99th percentile of gaps/A": by_cpu(1e-5 * weight, 1),
        "Spikes a second/A": by_cpu(rate), "CPU used/A": by_cpu(weight),
        "Lines waiting/A": [({"part": "sink.bus"}, weight)],
        "Failures a second/A": [({"part": "router"}, rate),
                                ({"part": "sink.bus"}, 2 * rate * is_loud)],
        "The agent's share of a CPU/A": [({}, rate)], "The agent's memory/A": [({}, 1000 * weight)]}


def faults(port, nodes):
    now, texts, found = time.time(), queries(), []

    def asked(text, node=""):
        return answer(port, re.sub(r"\$__range|\$__rate_interval", "5m", text).replace(
            "$node", node), time=now)

    def compare(expected, node=""):
        for key, rows in expected.items():
            got = {str(sorted(labels.items())): value for labels, value in asked(texts[key], node)}
            wanted = {str(sorted(labels.items())): value for labels, value in rows}
            if got.keys() != wanted.keys() or any(
                    value is not None and got[labels] != pytest.approx(value, rel=0.25)
                    for labels, value in wanted.items()):
                found.append((key, node, got, wanted))
    assert texts.keys() == of_the_fleet(nodes).keys() | of_a_node("calm", 1).keys()
    compare(of_the_fleet(nodes))
    rates = asked('rate({__name__=~"noise_runtime_(total|value)"}[5m])')
    for name, node in nodes.items():
        compare(of_a_node(name, max(rate for labels, rate in rates if node == labels.get(
            "hostname", labels.get("instance")))), node)
    first = asked(DASHBOARD["panels"][0]["targets"][0]["expr"])
    if [labels["node"] for labels, _ in first] != [nodes[n] for n in ("loud", "middling", "calm")]:
        found.append(first)
    return found


@pytest.mark.shared
@pytest.mark.early
def test_every_query_gives_the_right_nodes_and_values_on_every_path(tmp_path):
    """Prometheus extrapolates an increase, which comes right as the samples grow in number."""
    with stores(tmp_path) as ready:
        for path in PATHS:
            deadline = time.monotonic() + 60
            while (found := faults(*ready[path])) and time.monotonic() < deadline:
                time.sleep(0.2)
            assert not found, "\n".join(map(str, [path, *found]))


@pytest.mark.shared
def test_the_alert_rules_are_valid_and_fire():
    subprocess.run(["promtool", "check", "rules", MONITORING / "alerts.yml"], check=True)
    subprocess.run(["promtool", "test", "rules", PROJECT / "tests/fixtures/alerts-test.yml"],
                   check=True)
    subprocess.run(["vmalert", "-dryRun", f"-rule={MONITORING}/alerts.yml"], check=True)


@pytest.mark.shared
def test_the_tables_lead_to_the_variable_that_every_other_panel_uses():
    panels = [panel for panel in DASHBOARD["panels"] if "targets" in panel]
    for panel in panels:
        is_linked = f"/d/{DASHBOARD['uid']}?var-node=" in json.dumps(panel["fieldConfig"])
        assert {"$node" in target["expr"] for target in panel["targets"]} == {not is_linked}
    assert len({panel["title"] for panel in panels}) == len(panels)


def shapes(lines):
    """What a query can rely on: the name, the tags' keys, and the tags that are no data."""
    return {(line.name, line.tags["type"], line.tags.get("stype"),
             line.tags["stype-id"] if line.tags.get("stype") in ("le", "kind") else None,
             *sorted(line.tags.keys() - {"hostname", "unit"})) for line in lines}


@needs_root
def test_the_real_collectors_send_every_series_that_the_queries_were_tried_on(tmp_path, top):
    made_up = parse("".join(f"{line} 0\n" for line in node_lines("loud", 1)))
    assert set(re.findall(r"\b(?:noise|agent|cpu)_\w*[a-z]", re.sub(
        r"_(total|value)\b", "", " ".join(queries().values())))) <= {line.name for line in made_up}
    missing = shapes(made_up)

    def lacks_only(names):
        missing.difference_update(shapes(agent.lines()))
        return {shape[0] for shape in missing} <= names or time.sleep(0.1)

    # A made-up /sys has the counters of throttling, which few test machines have.
    cpus = tmp_path / "root/sys/devices/system/cpu"
    (cpus / f"cpu{CPU}/thermal_throttle").mkdir(parents=True)
    (cpus / "online").write_text(f"{CPU}\n")
    for name in "core_throttle_count", "core_power_limit_count":
        (cpus / f"cpu{CPU}/thermal_throttle" / name).write_text("1\n")
    (tmp_path / "root/proc").symlink_to("/proc")
    later = {"noise_node_max_latency", "noise_node_thermal_throttles", "noise_node_power_throttles"}
    units, spin = top / "user-0.slice/user@0.service", "echo done; while :; do :; done"
    config = configure(tmp_path, {"noise": {"cpus": CPU}, "self": {}, "cpustat": {}})
    with running(config) as agent, running_in(units / "one.service", spin), \
            running_in(units / "two.service", spin):
        wait_for(lambda: lacks_only(later), missing)
    config = configure(tmp_path, {"noise": {"cpus": CPU, "mode": "latency"}})
    with running(config, "--root", tmp_path / "root") as agent:
        wait_for(lambda: lacks_only(set()), missing)
