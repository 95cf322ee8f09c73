"""The Ganglia sinks, into a real gmond."""

import contextlib
import socket
from xml.etree import ElementTree

import pytest

from agents import configure, relay
from harness import run, wait_for
from servers import ask, free_port, serving

pytestmark = pytest.mark.shared


def gmond_conf(port, more=""):
    return f"""/* As a site has it. */
globals {{ daemonize = no  setuid = no  mute = yes  {more} }}
cluster {{ name = "lab }}" }}  # udp_send_channel {{ host = elsewhere }}
udp_send_channel {{
  host = 127.0.0.1
  port = {port}
}}
udp_recv_channel {{ bind = 127.0.0.1  port = {port} }}
tcp_accept_channel {{ bind = 127.0.0.1  port = {port} }}
"""


@contextlib.contextmanager
def gmond(folder, more=""):
    """Yields a function that waits for a metric, and returns those of each host."""
    port = free_port()
    (folder / "channels.conf").write_text(gmond_conf(port, more))
    (folder / "gmond.conf").write_text(f"include ('{folder}/chan*.conf')")

    def page(last):
        with socket.create_connection(("127.0.0.1", port)) as link:
            tree = ElementTree.fromstring(link.makefile("rb").read())
        hosts = {host.get("NAME"): {one.get("NAME"): one.attrib | {
            extra.get("NAME"): extra.get("VAL") for extra in one.iter("EXTRA_ELEMENT")}
            for one in host.iter("METRIC")} for host in tree.iter("HOST")}
        return any(last in metrics for metrics in hosts.values()) and hosts
    with serving(folder, port, "/usr/sbin/gmond", "-f", "-c", folder / "gmond.conf"):
        yield lambda last: wait_for(lambda: page(last), last)


def send(folder, lines, kind="libganglia", status=0, router=None, **options):
    (folder / "lines").write_text("".join(f"{line}\n" for line in lines))
    path = {"gmetric_config" if kind == "ganglia" else "gmond_config": str(folder / "gmond.conf")}
    return run("agent", "--once", "--config", configure(
        folder, {"customcmd": {"files": [str(folder / "lines")]}},
        {"g": {"type": kind} | path | options}, router, interval="50ms"), status=status).stderr


def shown(metric, *keys):
    return tuple(metric.get(key) for key in keys or ("VAL", "TYPE", "UNITS", "TMAX", "GROUP"))


@pytest.mark.parametrize("kind", ["ganglia", "libganglia"])
def test_gmond_shows_what_is_sent(tmp_path, kind):
    with gmond(tmp_path) as page:
        log = send(tmp_path, [
            "mem_total value=5", "net_bytes_in,unit=B/s value=1.5", "load_one value=2",
            "cpu_user,type=node value=10", "cpu_user,type=hwthread,type-id=1 value=99",
            "big value=5000000000i", r'text value="a<b&\"c"', 'note event="no value"',
            "last,unit=W value=7i"], kind, router={"rename_metrics": {"load_one": "cpu_load"}},
            add_ganglia_group=True, cluster_name="lab")
        [metrics] = page("last").values()
    assert log == "" and {name: shown(one) for name, one in metrics.items()} == {
        "mem_total": ("5", "float", "KB", "1200", "memory"),
        "bytes_in": ("1.5", "float", "B/s", "300", "network"),
        "load_one": ("2", "float", "", "70", "load"), "cpu_user": ("10", "float", "%", "90", "cpu"),
        "big": ("5000000000", "double", "", "300", "Custom"),
        "text": ("a_b__c", "string", "", "300", "Custom"),
        "last": ("7", "int32", "W", "300", "Custom")}
    assert shown(metrics["mem_total"], "SLOPE", "CLUSTER") == ("zero", "lab")


def test_a_large_nodes_cpus_all_arrive_under_their_own_names(tmp_path):
    lines = [f"flops,type=hwthread,type-id={cpu} value={cpu}" for cpu in range(100)]
    with gmond(tmp_path, "override_hostname = n1") as page:
        send(tmp_path,
             ["socket_power,type=socket,type-id=1 value=1", "rx,device=ib0 value=2",
              "tx,stype=network,stype-id=eth0 value=3", "ops,filesystem=home value=4", *lines],
             add_type_to_name=True, add_tags_as_desc=True)
        metrics = page("hwthread99_flops")["n1"]
        assert "only the last CPU" in send(tmp_path, lines[:2])
    assert set(metrics) == {"socket1_power", "rx_ib0", "tx_eth0", "ops_home",
                            *(f"hwthread{n}_flops" for n in range(100))}
    assert "device=ib0" in metrics["rx_ib0"]["DESC"]


def test_a_relay_sends_each_nodes_values_as_that_nodes(tmp_path):
    with gmond(tmp_path) as page, relay(tmp_path / "relay", {
            "g": {"type": "ganglia", "gmond_config": str(tmp_path / "gmond.conf")}}) as agent:
        ask(agent.port, "/", "m,hostname=a value=1\nm,hostname=b value=2\nlast,hostname=b value=3")
        assert {host: metrics["m"]["VAL"] for host, metrics in page("last").items()} == {
            "a": "1", "b": "2"}


@pytest.mark.parametrize("text, words", [
    ("globals {}", "has no udp_send_channel"), ("udp_send_channel { host = a ", "do not pair up"),
    ("udp_send_channel { host = a port = 0 }", "a port from 1 to 65535"),
    ("include ('{path}')", "included without end")])
def test_a_wrong_gmond_conf_is_named(tmp_path, text, words):
    (tmp_path / "gmond.conf").write_text(text.replace("{path}", str(tmp_path / "gmond.conf")))
    assert words in send(tmp_path, [], status=1)


def test_values_that_no_gmond_takes_count_as_lost(tmp_path):
    (tmp_path / "gmond.conf").write_text(gmond_conf(free_port()))
    assert "gmond does not take them" in send(tmp_path, ["a value=1", "b value=2"], status=1)
