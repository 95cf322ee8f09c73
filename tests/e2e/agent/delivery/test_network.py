"""Redirects, proxies, final answers, precisions and look-ups of the sinks that use a network."""

import base64
import contextlib
import json
import os
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from agents import OTHERS, OWN, WATCHED, check, configure, counts, relay, running
from harness import PROJECT, run, wait_for
from servers import Nats, Store, ask, certificate, free_port, nats_server, numbered

pytestmark = pytest.mark.shared
PLAIN = {name: text for name, text in os.environ.items() if not name.lower().endswith("_proxy")}


@pytest.fixture(scope="session")
def resolver(tmp_path_factory):
    """An environment in which names that end in .test are this machine's."""
    library = tmp_path_factory.mktemp("resolver") / "slow_resolver.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-o", library,
                    PROJECT / "tests/tools/slow_resolver.c", "-ldl"], check=True)
    return PLAIN | {"LD_PRELOAD": str(library),
                    "ASAN_OPTIONS": "exitcode=99:verify_asan_link_order=0"}


def send(folder, sink, lines="a value=1 1700000000123456789", status=0, env=PLAIN):
    """Returns the log."""
    (folder / "lines").write_text(lines)
    config = configure(folder, {"customcmd": {"files": [str(folder / "lines")]}}, {"s": sink},
                       hostname="here")
    return run("agent", "--config", config, "--once", status=status, env=env).stderr


@contextlib.contextmanager
def waiting(folder, sink, words, env=PLAIN):
    """A relay that has a line which waits, for a reason with those words."""
    with relay(folder, {"s": sink}, env=env) as agent:
        ask(agent.port, "/", numbered(0, 1))
        agent.says(words)
        assert "lines wait" in agent.log() and "lost" not in agent.log()
        yield agent
        agent.kill()


def moved(status, address):
    return status, {"Location": address}, ""


def basic(text):
    return "Basic " + base64.b64encode(text.encode()).decode()


CREDENTIALS = [({"jwt": "T"}, "", "Bearer T"),
               ({"username": "u", "password": "p"}, "", basic("u:p")),
               ({}, "u:p%2F@", basic("u:p/"))]


@pytest.mark.parametrize("keys, in_url, header", CREDENTIALS)
@pytest.mark.parametrize("other", ["localhost:OWN", "127.0.0.1:OTHER"])
def test_credentials_follow_a_redirect_only_on_the_same_server(tmp_path, keys, in_url, header,
                                                               other):
    def judge(request):
        far = other.replace("OWN", str(front.port)).replace("OTHER", str(back.port))
        return {"/write": moved(307, f"http://127.0.0.1:{front.port}/near"),
                "/near": moved(308, f"//{far}/far")}.get(request.path, 204)
    with Store(judge) as front, Store() as back:
        sink = front.sink(url=f"http://{in_url}127.0.0.1:{front.port}/write", batch_size=1, **keys)
        assert not send(tmp_path, sink, numbered(0, 2))
    requests = sorted(front.requests + back.requests, key=lambda request: request.time)
    assert [(request.path, request.headers["Authorization"]) for request in requests] == [
        ("/write", header), ("/near", header), ("/far", None)] * 2
    assert front.numbers() + back.numbers() == [0, 1]


def test_credentials_go_up_to_https_and_not_down(tmp_path):
    tls = certificate(tmp_path)

    def judge(request):
        return 204 if request.path == "/down" else moved(308, f"https://localhost:{safe.port}/up")
    with Store(judge) as plain, Store(
            lambda request: moved(308, f"http://localhost:{plain.port}/down"), tls) as safe:
        send(tmp_path, plain.sink(url=f"http://localhost:{plain.port}/", jwt="T", ca_file=tls[0]))
    assert [request.headers["Authorization"] for request in safe.requests + plain.requests] == [
        "Bearer T", "Bearer T", None]


@pytest.mark.parametrize("status, address, words", [
    (301, "/new?p=hunter2", "answers 301, and is not followed to http://127.0.0.1:PORT/new;"),
    (307, "/write", "answers 307, and is not followed to http://127.0.0.1:PORT/write;"),
    (308, "ftp://127.0.0.1:PORT/x", "answers 308, and is not followed to ftp://127.0.0.1:PORT/x"),
    (308, "http://localhost:PORT/locked", "/locked) answers 401; credentials do not follow")])
def test_a_redirect_that_leads_nowhere_is_named_and_costs_no_line(tmp_path, status, address, words):
    def judge(request):
        if request.path == "/locked":
            return 401
        return moved(status, address.replace("PORT", str(store.port)))
    with Store(judge) as store, waiting(tmp_path, store.sink(jwt="T"),
                                        words.replace("PORT", str(store.port))) as agent:
        assert "hunter2" not in agent.log()


@pytest.mark.parametrize("host", ["127.0.0.1", "LocalHost", "[::ffff:127.0.0.1]", "own.test"])
def test_no_variable_sends_a_local_stores_lines_to_a_proxy(tmp_path, resolver, host):
    with Store() as store, Store() as proxy:
        send(tmp_path, store.sink(url=f"http://{host}:{store.port}/write"),
             env=resolver | {"http_proxy": proxy.url, "ALL_PROXY": proxy.url})
    assert store.lines and not proxy.requests


ELSEWHERE = ["unshare", "--user", "--map-root-user", "--net", "sh", "-c",
             'ip link set lo up && ip address add 192.0.2.7/32 dev lo && exec "$@"', "-"]


@pytest.mark.parametrize("variables, key, is_proxied", [
    ({}, None, True), ({}, False, False), ({}, "", False), ({"NO_PROXY": "*"}, None, False),
    ({"no_proxy": "a.test, 192.0.2.0/29"}, None, False),
    ({"no_proxy": "192.0.2.0/30"}, None, True)])
def test_a_variable_holds_for_any_host_that_is_not_exempt(tmp_path, variables, key, is_proxied):
    """In a network of its own, where nothing listens, the error shows which way the lines took."""
    if subprocess.run([*ELSEWHERE, "true"], capture_output=True).returncode:
        pytest.skip("cannot make a network namespace")
    sinks = {"s": {"type": "http", "url": "http://192.0.2.7/write", "flush_delay": 0, "proxy": key}}
    env = PLAIN | {"http_proxy": "me:hunter2@127.0.0.1:3128"} | variables
    with running(configure(tmp_path, {"loadavg": {}}, sinks), prefix=ELSEWHERE, env=env) as agent:
        agent.says("lines wait")
        agent.kill()
    assert ("through the proxy http://127.0.0.1:3128 (from http_proxy)"
            in agent.log()) == is_proxied
    assert "hunter2" not in agent.log()


def test_the_key_sets_a_proxy_whose_407_costs_no_line(tmp_path):
    is_open = threading.Event()
    with Store(lambda request: 204 if is_open.is_set() else (407, {}, "not hunter2")) as proxy:
        store = Store()
        sink = store.sink(proxy=f"http://me:hunter2@127.0.0.1:{proxy.port}")
        words = f"through the proxy http://127.0.0.1:{proxy.port} (from the key proxy) answers 407"
        with waiting(tmp_path, sink, words, PLAIN | {"no_proxy": "*"}) as agent:
            is_open.set()
            proxy.has(1)
    assert proxy.requests[0].path == store.url and "hunter2" not in agent.log()
    assert proxy.requests[0].headers["Proxy-Authorization"] == basic("me:hunter2")


@pytest.mark.parametrize("proxy", [True, "ftp://host", "http://me:12/hunter2@host", "http://a b"])
def test_a_bad_proxy_is_named_at_the_start(tmp_path, proxy):
    output = check(tmp_path, sinks={"a": {"type": "stdout"}, "s": Store().sink(proxy=proxy)})
    assert "a URL like http://host:3128" in output and "hunter2" not in output


@pytest.mark.parametrize("status, text, dropped", [
    (500, "x" * 300 + " partial write: points beyond retention policy dropped=1", 1),
    (400, "partial write: field type conflict: input field dropped=2", 2),
    (503, "unable to parse 'n': missing fields", 3),
    (500, "write failed: hinted handoff queue not empty", 0)],
    ids=["retention", "conflict", "syntax", "handoff"])
def test_influxdbs_final_words_end_the_attempts(tmp_path, status, text, dropped):
    with Store(lambda request: (status, {}, json.dumps({"error": text}))) as store, relay(
            tmp_path, {"own": {"type": "stdout"} | OWN, "s": store.sink() | OTHERS},
            **WATCHED) as agent:
        ask(agent.port, "/", numbered(0, 3))
        wait_for(lambda: store.requests and not counts(agent, "sink.s")["queued"], "the verdict")
        found = counts(agent, "sink.s")
    assert len(store.requests) == 1 and found["out"] == 3 - dropped
    assert ("lines are lost" in agent.log()) == bool(dropped)


@pytest.mark.parametrize("status, text", [
    (401, "unable to parse authentication credentials"), (401, "unable to parse token"),
    (503, "unable to parse upstream response")])
def test_what_else_cannot_be_parsed_costs_no_spooled_line(tmp_path, status, text):
    with Store(lambda request: (status, {}, text)) as store, waiting(
            tmp_path, store.sink(spool_dir=str(tmp_path / "spool")), f"answers {status}"):
        pass


@pytest.mark.parametrize("path, key, posted, digits, words", [
    ("/write?db=a", None, "/write?db=a&precision=s", 10, ""),
    ("/write?db=a", "us", "/write?db=a&precision=u", 16, ""),
    ("/write?db=a", "ns", None, 19, ""),
    ("/api/v2/write?bucket=a", "us", "/api/v2/write?bucket=a&precision=us", 16, ""),
    ("/write?precision=ms&db=a", None, None, 13, ""),
    ("/api/v3/write_lp?db=a&precision=nanosecond", None, None, 19, ""),
    ("/other?db=a", None, None, 10, ""),
    ("/write?db=a&precision=us", "us", None, 16, "write precision=u"),
    ("/api/v2/write?bucket=a&precision=u", "us", None, 16, "write precision=us"),
    ("/write?precision=s&db=a", "ns", "/write?precision=ns&db=a", 19, "its lines are in ns"),
    ("/write?precision=h", None, "/write?precision=s", 10, "its lines are in s"),
    ("/api/write?precision=ns", None, "/api/write?precision=s", 10, "its lines are in s"),
    ("/api/write", "ms", None, 13, "cc-metric-store reads only s")])
def test_the_urls_precision_and_the_lines_agree(tmp_path, path, key, posted, digits, words):
    with Store() as store:
        log = send(tmp_path, store.sink(url=f"http://127.0.0.1:{store.port}{path}", precision=key))
    assert store.requests[0].path == (posted or path)
    assert store.lines == ["a,hostname=here value=1 " + "1700000000123456789"[:digits]]
    assert words in log and bool(log) == bool(words)


def thread_names(agent):
    names = []
    for tid in agent.threads():
        with contextlib.suppress(OSError):
            names.append(Path(f"/proc/{agent.pid}/task/{tid}/comm").read_text().strip())
    return names


def test_a_name_service_that_hangs_holds_nothing_up_and_costs_one_thread(tmp_path, resolver):
    gate, port = tmp_path / "gate", free_port()
    gate.touch()
    with Store() as store, nats_server(tmp_path, port), relay(tmp_path, {
            "web": store.sink(url=f"http://store.test:{store.port}/", timeout="1s"),
            "bus": {"type": "nats", "host": "store.test", "port": port, "subject": "m",
                    "flush_delay": 0, "max_retry_interval": "50ms"}},
            env=resolver | {"QUIETCORE_TEST_GATE": str(gate)}) as agent:
        client = Nats(port)
        client.send("SUB m 1")
        ask(agent.port, "/", numbered(0, 1))
        wait_for(lambda: agent.log().count("cannot look up store.test") == 2, "both deadlines")
        agent.reload()
        assert thread_names(agent).count("qc-lookup") == 1
        gate.unlink()
        assert store.has(1) == client.next().splitlines()
    assert "lost" not in agent.log()


def test_a_stalled_tls_handshake_with_nats_holds_nothing_up(tmp_path):
    clients = []

    def greet():
        with contextlib.suppress(OSError):
            while True:
                clients.append(server.accept()[0])
                clients[-1].sendall(b'INFO {"max_payload":1048576,"tls_required":true}\r\n')
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=greet, daemon=True).start()
        link = {"type": "nats", "host": "127.0.0.1", "port": server.getsockname()[1],
                "subject": "m"}
        sinks = {"out": {"type": "stdout"},
                 "bus": link | {"flush_delay": 0, "spool_dir": str(tmp_path / "spool")}}
        with running(configure(tmp_path, {"loadavg": {}}, sinks, receivers={"in": link})) as agent:
            wait_for(lambda: agent.log().count("no answer within") == 2, "both deadlines")
            wait_for(lambda: len(clients) >= 4, "new attempts")
            agent.reload()
            agent.more("load_one")
            for client in clients[:4]:
                client.settimeout(60)
                with contextlib.suppress(ConnectionResetError):
                    while client.recv(4096):
                        pass
        server.shutdown(socket.SHUT_RDWR)
    assert "lost" not in agent.log()
    for client in clients:
        client.close()
