"""The queries of the example dashboard and alert rules, and three nodes to try them on."""

import json
import re

import yaml

from harness import PROJECT

MONITORING = PROJECT / "examples/monitoring"
DASHBOARD = json.loads((MONITORING / "dashboard.json").read_text())
# Each value of a node is a multiple of its weight, so that a mixed-up node shows.
WEIGHTS = {"calm": 1, "loud": 100, "middling": 10}
OWNERS = dict(culprit="job 7", culprit_user="bob", victim="job 8", victim_user="alice")


def queries():
    """By the alert's name, the variable's, or the panel's title and the query's letter."""
    found = {f"{panel['title']}/{target['refId']}": target["expr"]
             for panel in DASHBOARD["panels"] for target in panel.get("targets", [])}
    found["$node"] = re.fullmatch(r"query_result\((.*)\)",
                                  DASHBOARD["templating"]["list"][1]["query"])[1]
    [group] = yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"]
    return found | {rule["alert"]: rule["expr"] for rule in group["rules"]}


def line(name, value, cpu=None, sub=None, owner=None, **tags):
    tags |= {"type": "node"} if cpu is None else {"type": "hwthread", "type-id": str(cpu)}
    tags |= {"type": "owner", "type-id": owner} if owner else {}
    tags |= dict(zip(("stype", "stype-id"), sub or ()))
    text = ",".join(f"{key}={text}" for key, text in tags.items()).replace(" ", r"\ ")
    return f"{name},{text} value={value}"


def node_lines(name, step):
    """The counters are 0 if `step` is. Only CPU 3 of the loud node deserves the alerts."""
    weight, is_loud = WEIGHTS[name], name == "loud"
    grown, victim = weight * step, {key: OWNERS[key] for key in ("victim", "victim_user")}
    lines = [
        line("noise_node_percent", 0.02 * weight), line("noise_node_max_percent", 0.05 * weight),
        line("noise_node_max_gap", 5e-5 * weight), line("noise_node_max_latency", 2e-4 * weight),
        line("noise_node_thermal_throttles", 4 * is_loud),
        line("noise_node_power_throttles", weight),
        line("noise_victim_time", 4 * grown, owner="job 8", **victim),
        line("noise_culprit_time", 3 * grown, owner="job 7 on job 8", **OWNERS),
        line("noise_culprit_time", grown, owner="kernel on job 8", culprit="kernel",
             **victim),
        line("noise_spike_duration", 5e-5 * weight, 3, ("spike", "thread python"),
             cause="thread python", **OWNERS),
        line("cpu_used", 99), line("agent_cpu_time", grown), line("agent_memory", 1000 * weight),
        line("agent_messages_queued", weight, sub=("part", "sink.bus")),
        line("agent_failures", grown, sub=("part", "router")),
        line("agent_failures", 2 * grown * is_loud, sub=("part", "sink.bus"))]
    for cpu, share in (2, 0.1), (3, 1):
        long_gaps = step * (is_loud and cpu == 3)
        lines += [
            line("noise_percent", 0.005 * weight * share, cpu),
            line("noise_max_gap", 5e-5 * weight * share, cpu),
            line("noise_spikes", grown * share, cpu),
            line("noise_time", grown, cpu, ("kind", "irq")),
            line("noise_time", 3 * grown, cpu, ("kind", "thread")),
            line("noise_lost_events", long_gaps, cpu), line("cpu_used", weight * share, cpu),
            line("noise_gap_count", 1000 * step + long_gaps, cpu)]
        lines += [line("noise_gap_bucket", 1000 * step * (float(bound) >= weight / 1e5)
                       + long_gaps * (bound == "+Inf"), cpu, ("le", bound))
                  for bound in ("1e-05", "0.0001", "0.001", "+Inf")]
    # These come last, so a store that has them has all the others.
    return lines + [line("noise_runtime", step, cpu) for cpu in (2, 3)]
