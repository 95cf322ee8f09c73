"""Lines go into real InfluxDB, VictoriaMetrics and Prometheus, and are read back from there."""

import json
import subprocess

import pytest

from agents import configure, relay, running
from harness import CPU, needs_root, wait_for
from servers import ask, free_port, is_listening, query, serving

pytestmark = pytest.mark.shared


def test_influxdb_1_takes_uints_as_ints_and_a_last_backslash_breaks_no_line(tmp_path):
    port = free_port()
    (tmp_path / "influx.conf").write_text(f"""
        reporting-enabled = false
        bind-address = "127.0.0.1:{free_port()}"
        [meta]\ndir = "{tmp_path}/meta"
        [data]\ndir = "{tmp_path}/data"\nwal-dir = "{tmp_path}/wal"
        [http]\nbind-address = "127.0.0.1:{port}\"""")
    sink = {"type": "http", "url": f"http://127.0.0.1:{port}/write?db=d&precision=s",
            "flush_delay": 0, "timeout": "1m"}
    rules = {"process_messages": {"add_tags_if": [{"if": "*", "key": "dir", "value": "C:\\"}]}}
    with serving(tmp_path, port, "influxd", "-config", tmp_path / "influx.conf"):
        ask(port, "/query?q=CREATE+DATABASE+d", "")
        with relay(tmp_path, {"plain": sink, "ints": sink | {"uint_as_int": True}},
                   router=rules) as agent:
            ask(agent.port, "/", 'a,k=x\\ y value=3u,s="q\\"" 1700000000')
            agent.says("sink plain: lines are lost")
            [series] = wait_for(lambda: query(port, "/query", db="d", q="SELECT * FROM a")[
                "results"][0].get("series"), "the line")
    assert series["values"] == [["2023-11-14T22:13:20Z", "C:", "here", "x y", 'q"', 3]]
    assert "sink ints" not in agent.log()


def test_victoriametrics_gets_the_backlog_of_all_three_posting_sinks(tmp_path):
    port = free_port()
    common = {"flush_delay": 0, "max_retry_interval": "100ms", "precision": "ms"}
    influx = common | dict(host="127.0.0.1", port=port, database="d", organization="o",
                           password="p")
    sinks = {"http": common | {"url": f"http://127.0.0.1:{port}/write?precision=ms"},
             "influxdb": influx | {"use_gzip": True}, "influxasync": influx}
    sinks = {name: sink | {"type": name, "process_messages": {"rename_messages": {"a": name}}}
             for name, sink in sinks.items()}
    with relay(tmp_path, sinks) as agent:
        ask(agent.port, "/", "a value=1.5 1700000000123")
        wait_for(lambda: agent.log().count("lines wait") == 3, "the failures")
        with serving(tmp_path, port, "victoria-metrics", f"-httpListenAddr=127.0.0.1:{port}",
                     f"-storageDataPath={tmp_path}/data", "-retentionPeriod=100y"):
            def stored():
                ask(port, "/internal/force_flush")
                lines = ask(port, "/api/v1/export?match[]={hostname='here'}")[1].splitlines()
                return len(lines) == 3 and list(map(json.loads, lines))
            assert {(one["metric"]["__name__"], *one["values"], *one["timestamps"])
                    for one in wait_for(stored, "the values")} == {
                (f"{name}_value", 1.5, 1700000000123) for name in sinks}


def series_of(page):
    return [line for line in page.splitlines() if line[0] != "#"]


def scrape(port):
    status, text = ask(port, "/metrics")
    assert status == 200
    return series_of(text)


def exporter(port, **more):
    return {"p": {"type": "prometheus", "host": "127.0.0.1", "port": port, "path": "metrics"}
            | more}


def test_prometheus_gets_valid_names_distinct_series_and_no_stale_ones(tmp_path):
    port = free_port()

    def whole_page():
        """The lines are sent anew each time, as they may expire before a busy machine shows all."""
        ask(agent.port, "/", """a,type=node,cluster=c value=1
            a,type=node,cluster=c value=2
            a,type=hwthread,type-id=3,unit=x value=3i
            a,type=node,stype=network,stype-id=eth0 value=4u
            a,type=node,stype=network,stype-id=eth1 value=true
            a,hostname=far,cluster=c value=5
            9é-x,a-b="\\y,a.b=1,__name__=z value=6
            e event="x"
            b value=7
            past_the_limit value=8""".encode())
        page = ask(port, "/metrics")[1]
        return len(series_of(page)) >= 7 and "a 1\n" not in page and page
    with relay(tmp_path, exporter(port, expire_after="3s", max_series=7)) as agent:
        page = wait_for(whole_page, "the series")
        assert series_of(page) == [
            "a 2", 'a{hwthread="3"} 3', 'a{network="eth0"} 4', 'a{network="eth1"} 1',
            'a{cluster="c",hostname="far"} 5',
            '_9___x{tag___name__="z",a_b="\\"\\\\y",tag_a_b="1"} 6', "b 7"]
        subprocess.run(["promtool", "check", "metrics"], input=page, text=True, check=True)
        wait_for(lambda: ask(agent.port, "/", "b value=9") and scrape(port) == ["b 9"],
                 "the others to go")
    assert "max_series" in agent.log()


def test_the_group_can_lead_the_name(tmp_path):
    port = free_port()
    with running(configure(tmp_path, {"loadavg": {}}, exporter(port, group_as_namespace=True))):
        assert wait_for(lambda: is_listening(port) and scrape(port),
                        "the series")[0].startswith("load_load_one ")


@needs_root
def test_the_noise_series_make_a_valid_page_with_their_types(tmp_path):
    port = free_port()
    collectors = {"noise": {"cpus": CPU, "mode": "probe", "runtime": "5ms", "period": "50ms"}}
    with running(configure(tmp_path, collectors, exporter(port, expire_after="1m"))):
        page = wait_for(lambda: is_listening(port) and "noise_max_gap" in (
            text := ask(port, "/metrics")[1]) and text, "the series")
    subprocess.run(["promtool", "check", "metrics"], input=page, text=True, check=True)
    assert {"# TYPE noise_gap histogram", "# TYPE noise_time_total counter",
            "# TYPE noise_max_gap gauge"} <= set(page.splitlines())
