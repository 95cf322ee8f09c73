"""A site's files for cc-metric-collector, as --check and the router read them."""

import json
import re
import socket

import pytest

from agents import configure, routed
from harness import run
from servers import Store
from sites import full_node
from trees import SAMPLES, machine, needs_samples, write

pytestmark = pytest.mark.shared
SECRET = "s3cr3t-word"
PARTS = {
    "collectors": {
        "cpustat": {"exclude_metrics": ["cpu_guest"]}, "memstat": {"numa_stats": True},
        "netstat": {"include_devices": ["eth7"], "send_derived_values": True}, "loadavg": {},
        "likwid": {"eventsets": []}, "nvidia": {}, "cpufreq_cpuinfo": {}, "ipmistat": {}},
    "router": {"interval_timestamp": False,
               "process_messages": {"add_tag_if": []}},
    "sinks": {
        "store": {"type": "http", "url": "http://127.0.0.1:1/api/write?cluster=lab",
                  "jwt": SECRET, "meta_as_tags": ["unit"], "max_retries": 3, "precision": "s"},
        "bus": {"type": "nats", "host": "127.0.0.1", "port": "1", "database": "lab", "user": "u",
                "password": SECRET},
        "archive": {"type": "influxasync", "host": "127.0.0.1", "port": "1", "database": "lab",
                    "organization": "o", "password": SECRET, "ssl": True, "batch_size": 50},
        "old": {"type": "libganglia", "gmond_config": "/no/gmond.conf"},
        "quest": {"type": "questdb"}},
    "receivers": {
        "in": {"type": "nats", "address": "127.0.0.1", "port": "1", "subject": "lab"},
        "bmc": {"type": "redfish", "password": SECRET}}}
ADVICE = {"old": "cannot read /no/gmond.conf", "quest.type": "keep cc-metric-collector",
          "bmc.type": "keep cc-metric-collector"}


@pytest.mark.parametrize("suffix, main", [
    ("-file", {"main": {"interval": "45s", "duration": "3s"}}),
    ("", {"interval": 45, "duration": 3})], ids=["current", "older"])
def test_a_site_passes_with_advice_for_what_is_unsupported(tmp_path, suffix, main):
    for name, part in PARTS.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(part, indent=1))
    (tmp_path / "main.json").write_text(json.dumps(
        main | {name + suffix: f"{name}.json" for name in PARTS}))
    done = run("agent", "--config", tmp_path / "main.json", "--strict")
    assert done.stdout.startswith("every 45 s, with a window of 3 s")
    assert [" ".join(line.split()[:2]) for line in done.stdout.splitlines()
            if line.startswith(("collector", "sink", "receiver"))] == [
        "collector cpustat", "collector memstat", "collector netstat", "collector loadavg",
        "collector likwid", "collector nvidia", "collector cpufreq_cpuinfo", "collector ipmistat",
        "receiver in:", "sink store:", "sink bus:", "sink archive:"]
    assert SECRET not in done.stdout + done.stderr
    skipped = [line for line in done.stderr.splitlines() if "skipped" in line]
    assert len(skipped) == len(ADVICE)
    for key, advice in ADVICE.items():
        [line] = [line for line in skipped if f" {key}: " in line]
        assert advice in line
    assert "did you mean add_tags_if?" in done.stderr


@pytest.mark.parametrize("parts, status", [
    ({"collectors": {"cpustats": {}}}, 1), ({"collectors": {"weather": {}}}, 0),
    ({"sinks": {"s": {"type": "influxbd"}}}, 1), ({"sinks": {"s": {"type": "carrier"}}}, 0),
    ({"receivers": {"r": {"type": "htp"}}}, 1), ({"receivers": {"r": {"type": "ipmi"}}}, 0)])
def test_strict_fails_for_a_misspelt_type_and_not_for_an_unsupported_one(tmp_path, parts, status):
    config = configure(tmp_path, {"loadavg": {}} | parts.get("collectors", {}),
                       {"out": {"type": "stdout"}} | parts.get("sinks", {}),
                       receivers=parts.get("receivers"))
    log = run("agent", "--config", config, "--strict", status=status).stderr
    assert "skipped" in log and ("did you mean" in log) == bool(status)


def test_complete_fails_for_each_metric_that_this_machine_would_not_send(tmp_path):
    root = write(machine(tmp_path / "root"), {"proc/loadavg": "1 1 1 1/1 1"})
    whole = configure(tmp_path, {"loadavg": {}})
    assert "not sent" not in run("agent", "--config", whole, "--root", root, "--complete").stdout
    flags = "--root", root, "--config", configure(tmp_path, {
        "loadavg": {}, "ibstat": {}, "rapl": {}, "weather": {},
        "gpfs": {"mmpmon_path": "/no/mmpmon"},
        "nfs4stat": {}, "customcmd": {"commands": ["true", "no-such-program"]}, "perf_event": {
            "events": [{"name": "switches", "event": "cs"}, {"name": "cycles", "event": "cycles"}],
            "expressions": [{"metric": "ratio", "expression": "cycles / switches",
                             "publish": True}]}},
        {"out": {"type": "stdout"}, "quest": {"type": "questdb"}})
    listed = run("agent", *flags, "--check").stdout.partition("not sent on this machine:\n")[2]
    reasons = {tuple(line.strip().split(": ")[:2]): line for line in listed.splitlines()}
    assert set(reasons) == {
        *((name, "every metric") for name in "ibstat rapl weather gpfs nfs4stat".split()),
        ("sink quest", "every metric"), ("customcmd", "no-such-program"), ("perf_event", "cycles"),
        ("perf_event", "ratio")}
    assert "/no/mmpmon is not installed" in reasons["gpfs", "every metric"]
    assert "cycles needs a PMU" in reasons["perf_event", "ratio"]
    assert run("agent", *flags, "--complete", status=1).stdout.endswith(listed)
    assert "not sent" not in run("agent", *flags, "--strict").stdout


@needs_samples
@pytest.mark.parametrize("site, file, model", [
    ("fau-alex", "collectors.json", "zen3"), ("fau-fritz", "collectors.json", "icelake"),
    ("fau-fritz.spr", "collectors.json", "sapphire"),
    ("fau-meggie-ng", "collectors.json", "broadwell"),
    ("fau-tinyfat", "collectors.rome.json", "zen2")])
def test_every_part_of_a_real_sites_files_runs(tmp_path, site, file, model):
    """Only the places of its stores and its programs are changed. Its interval is a minute."""
    parts = {name: json.loads((SAMPLES / "cc-configs" / site / path).read_text()) for name, path in
             dict(collectors=file, router="router.json", sinks="sinks.json").items()}
    parts["collectors"].get("lustrestat", {}).pop("lctl_command", None)
    env = full_node(tmp_path, model, devices=parts["collectors"]["netstat"]["include_devices"])
    with Store() as store, socket.socket(type=socket.SOCK_DGRAM) as gmond:
        gmond.bind(("127.0.0.1", 0))
        (tmp_path / "gmond.conf").write_text(
            f"udp_send_channel {{ host = 127.0.0.1 port = {gmond.getsockname()[1]} }}")
        places = {"http": {"url": store.url},
                  "libganglia": {"gmond_config": f"{tmp_path}/gmond.conf"},
                  "influxasync": {"host": "127.0.0.1", "port": store.port, "ssl": False}}
        for sink in parts["sinks"].values():
            sink |= places[sink["type"]]
        parts["sinks"]["out"] = {"type": "stdout", "meta_as_tags": ["source"]}
        flags = "--root", tmp_path / "root", "--config", configure(
            tmp_path, **parts, interval="60s", duration="10s")
        run("agent", *flags, "--complete", env=env)
        done = run("agent", *flags, "--once", "--interval", "200ms", env=env)
        assert len({request.path for request in store.requests}) == 2
        if any(sink["type"] == "libganglia" for sink in parts["sinks"].values()):
            assert gmond.recv(2000, socket.MSG_DONTWAIT)
    sources = set(re.findall(r"source=(\w+)", done.stdout))
    # One site's router drops the counters of InfiniBand, and its collector has no rates.
    assert len(sources) == len(parts["collectors"]) - (site == "fau-meggie-ng"), done.stderr
    assert not re.search("skipped|is not sent|error:", done.stderr) and "\nclock," in done.stdout


INPUT = ["rx,unit=bytes value=7i 1", "rx_rate,unit=bytes/sec value=0.5 1",
         "ram,unit=kB value=2500000 1", "heat,unit=degC value=55i 1"]


@pytest.mark.parametrize("router, expected", [
    ({"add_tags": [{"key": "cluster", "value": "lab", "if": "*"}],
      "rename_metrics": {"rx_rate": "rx"}, "drop_metrics": ["rx"],
      "change_unit_prefix": {"ram": "G"}, "normalize_unit": True},
     ["rx,cluster=lab,unit=bytes/sec value=0.5 1", "ram,cluster=lab,unit=GB value=2.5 1",
      "heat,cluster=lab,unit=degC value=55i 1"]),
    ({"add_tags": [{"key": "rack", "value": "9", "if": "name == 'heat'"}],
      "delete_tags": [{"key": "unit", "value": "*", "if": "*"}]},
     ["rx value=7i 1", "rx_rate value=0.5 1", "ram value=2.5e+06 1", "heat,rack=9 value=55i 1"]),
    ({"process_messages": {"delete_meta_if": [{"key": "unit", "if": "true"}],
                           "normalize_units": True}},
     ["rx,unit=B value=7i 1", "rx_rate,unit=B/s value=0.5 1", "ram,unit=KB value=2.5e+06 1",
      INPUT[3]])], ids=["drop_then_rename", "tags", "normalize"])
def test_a_router_file_gives_the_expected_lines(tmp_path, router, expected):
    (tmp_path / "router.json").write_text(json.dumps(router))
    lines, log = routed(tmp_path, INPUT, str(tmp_path / "router.json"))
    assert lines == expected
    assert ("did you mean normalize_units?" in log) == ("normalize_unit" in router)
