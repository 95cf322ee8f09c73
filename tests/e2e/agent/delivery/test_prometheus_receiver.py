"""The prometheus receiver, with a real node_exporter and with pages that go wrong."""

import contextlib
import re
import socket
import threading

import pytest

from agents import configure, running
from harness import wait_for
from servers import ask, free_port, serving

pytestmark = pytest.mark.shared


def scraping(folder, port, **options):
    return running(configure(folder, {}, {"out": {"type": "stdout", "meta_as_tags": ["source"]}},
                             receivers={"p": {"type": "prometheus", "address": "127.0.0.1",
                                              "port": str(port), "interval": "200ms"} | options},
                             hostname="here"))


def test_every_sample_of_a_real_node_exporter_arrives(tmp_path):
    port = free_port()
    (tmp_path / "own.prom").write_text(
        'odd{text="a b,c=\\"d\\"\\\\e}\\nf",none=""} 1.5e3\nno NaN\n')
    with serving(tmp_path, port, "prometheus-node-exporter",
                 f"--web.listen-address=127.0.0.1:{port}",
                 "--collector.disable-defaults", "--web.disable-exporter-metrics",
                 *(f"--collector.{name}" for name in ("cpu", "meminfo", "uname", "textfile")),
                 f"--collector.textfile.directory={tmp_path}"), scraping(tmp_path, port) as agent:
        page = ask(port, "/metrics")[1]
        agent.more("odd", 2)
        first = agent.samples()[0]
    assert sorted(line.name for line in first) == sorted(name for name in re.findall(
        r"(?m)^(\w+)[ {]", page) if name != "no") and len(first) > 50 and agent.log() == ""
    by_name = {line.name: line for line in first}
    assert by_name["node_memory_MemTotal_bytes"].value == float(
        re.search(r"(?m)^node_memory_MemTotal_bytes (\S+)", page)[1])
    assert by_name["odd"][1:3] == ({"hostname": "here", "source": "PrometheusReceiver(p)",
                                    "text": r'a\ b\,c\="d"\e}\ f'}, 1500)


@contextlib.contextmanager
def answering(answers):
    """Gives each answer once, and then leaves its clients waiting."""
    def serve():
        for answer in answers:
            with server.accept()[0] as link:
                link.recv(4096)
                link.sendall(answer.encode())
    with socket.create_server(("127.0.0.1", free_port())) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield server.getsockname()[1]


def test_a_bad_page_costs_only_itself_and_a_silent_server_does_not_hold_up_the_stop(tmp_path):
    head = "HTTP/1.0 200 OK\r\n"
    with answering([f"{head}Content-Length: 99\r\n\r\ncut 12", "HTTP/1.0 503 No\r\n\r\nerror 1\n",
                    f'{head}\r\n<html>\nopen{{a="b 1\ntwo 1 2 3\ngood {{ a = "b", }} 2 17\r\n']
                   ) as port, scraping(tmp_path, port, timeout="10m") as agent:
        for words in "partial file", "it answers 503", "(3 of":
            agent.says(words)
        wait_for(agent.lines, "the good line")
    assert [(line.name, line.tags["a"], line.value) for line in agent.lines()] == [("good", "b", 2)]
