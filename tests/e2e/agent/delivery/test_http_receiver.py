"""The HTTP receiver, with good clients and bad ones."""

import base64
import contextlib
import gzip
import socket
import ssl
import time

import pytest

from agents import WATCHED, check, counts, relay
from harness import BUILD, wait_for
from servers import ask, certificate, numbered

pytestmark = pytest.mark.shared
OUT = {"out": {"type": "stdout"}}


def basic(pair):
    return {"Authorization": "Basic " + base64.b64encode(pair.encode()).decode()}


def times(agent):
    return [(line.name, line.time_ns) for line in agent.lines()]


def test_good_lines_are_kept_and_the_bad_one_is_named(tmp_path):
    with relay(tmp_path, OUT) as agent:
        status, text = ask(agent.port, "/",
                           "a value=1 1700000000\r\nb value=\r\nc value=3 1700000001\r\n")
    assert status == 400 and "line 2: a field has no value" in text
    assert times(agent) == [("a", 1700000000 * 10**9), ("c", 1700000001 * 10**9)]


def test_times_and_bodies_in_every_form(tmp_path):
    before = time.time_ns()
    with relay(tmp_path, OUT, {"path": "api/write/"}) as agent:
        for path, body, headers in [
                ("?precision=s", "a value=1 1700000000", {}), ("?precision=ns", "b value=1 5", {}),
                ("x/y", "c value=1 1700000000123", {}), ("", iter([b"d val", b"ue=1 7\n"]), {}),
                ("", gzip.compress(b"e value=1 8\n") + gzip.compress(b"f value=1 9"),
                 {"Content-Encoding": "gzip"}),
                ("", "", {}), ("", "g value=1", {})]:
            assert ask(agent.port, f"/api/write/{path}", body, headers=headers) == (200, "")
    assert times(agent)[:-1] == [("a", 1700000000 * 10**9), ("b", 5), ("c", 1700000000123 * 10**6),
                                 ("d", 7 * 10**9), ("e", 8 * 10**9), ("f", 9 * 10**9)]
    assert before < times(agent)[-1][1] < time.time_ns()


def test_each_refusal_has_its_status_and_takes_nothing(tmp_path):
    key, zipped = basic("me:s3cret"), {"Content-Encoding": "gzip"}
    with relay(tmp_path, OUT,
               {"path": "/w", "username": "me", "password": "s3cret", "max_body_bytes": "64K",
                "max_line_bytes": 100}) as agent:
        for status, path, body, headers in [
                (401, "/w", "a value=1", {}), (401, "/w", "a value=1", basic("me:s3cre")),
                (401, "/w", "a value=1", basic("me:s3crets3cret")),
                (401, "/w", "a value=1", basic("you:s3cret")),
                (404, "/w/x", "a value=1", key), (405, "/w", None, key),
                (400, "/w?precision=days", "a value=1", key),
                (400, "/w", "a" * 100 + " value=1", key),
                (400, "/w", gzip.compress(numbered(0, 999).encode())[:-20], key | zipped),
                (413, "/w", gzip.compress(b"a value=1\n" * 10**6), key | zipped),
                (413, "/w", "", key | {"Content-Length": str(10**12)}),
                (413, "/w", iter([b"a value=1\n" * 1000] * 10), key),
                (415, "/w", "a value=1", key | {"Content-Encoding": "br"}),
                (200, "/w", "good value=1", key)]:
            assert ask(agent.port, path, body, headers=headers)[0] == status, (path, headers)
    assert [line.name for line in agent.lines()] == ["good"] and "s3cret" not in agent.log()


def test_rules_run_in_the_receiver_then_the_router_then_the_sink(tmp_path):
    def rename(old, new):
        return {"process_messages": {"rename_messages": {old: new}}}
    sinks = {"out": {"type": "stdout", "meta_as_tags": ["source"]} | rename("c", "d")}
    with relay(tmp_path, sinks, rename("a", "b"), rename("b", "c")
               | {"interval_timestamp": True}) as agent:
        ask(agent.port, "/", "a,hostname=far value=1 1")
    [line] = agent.lines()
    assert line[:2] == ("d", {"hostname": "far", "source": "HttpReceiver(in)"})
    assert line.time_ns == pytest.approx(time.time_ns(), abs=60e9)


def test_tls(tmp_path):
    cert, key = certificate(tmp_path)
    with relay(tmp_path, OUT, {"cert_file": cert, "key_file": key}) as agent:
        assert ask(agent.port, "/", "a value=1",
                   context=ssl.create_default_context(cafile=cert))[0] == 200
        with pytest.raises(OSError):
            ask(agent.port, "/", "b value=1")
    assert [line.name for line in agent.lines()] == ["a"]


def test_an_open_port_without_a_password_gets_a_warning(tmp_path):
    def warns(**receiver):
        return "beyond loopback" in check(tmp_path, receivers={"in": {"type": "http"} | receiver})
    assert warns() and warns(address="192.0.2.1")
    assert not warns(address="127.0.0.1") and not warns(username="a", password="b")


def test_a_port_may_be_written_with_a_point(tmp_path):
    assert "127.0.0.1:8080/" in check(tmp_path, receivers={
        "in": {"type": "http", "address": "127.0.0.1", "port": 8080.0}})


def is_closed(client):
    try:
        return not client.recv(1000, socket.MSG_DONTWAIT)
    except BlockingIOError:
        return False
    except OSError:
        return True


def test_slow_and_cut_off_clients_are_shed_while_a_good_one_is_served(tmp_path):
    head = b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 1000000\r\n\r\n"
    with relay(tmp_path, OUT,
               {"max_connections": 40, "max_body_bytes": "1M", "request_timeout": "3s"},
               **WATCHED) as agent, contextlib.ExitStack() as stack:
        def connect(text):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", agent.port)))
            with contextlib.suppress(OSError):
                client.sendall(text)
            return client
        agent.more("agent_memory")
        before_kb, slow = agent.peak_kb(), []
        for i in range(150):
            slow.append(connect([b"", head[:20], head + b"bad value=1\n" * 80000][i % 3]))
            assert ask(agent.port, "/", f"good value={i}")[0] == 200
        connect(head + b"bad value=1\n").close()

        def are_all_shed():
            for client in slow:
                with contextlib.suppress(OSError):
                    client.send(b"x")
            return all(map(is_closed, slow))
        wait_for(are_all_shed, "the slow clients to go")
        assert counts(agent, "receiver.in")["failures"] > 50
        # The sanitizer keeps freed memory.
        assert "sanitize" in BUILD.name or agent.peak_kb() - before_kb < 16_000
    assert len(agent.lines("good")) == 150 and not agent.lines("bad")


def test_of_too_many_large_bodies_the_oldest_go_on_and_the_newest_get_503(tmp_path):
    body = b"#" * 999_999 + b"\n"
    head = b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 1000000\r\n\r\n"
    with relay(tmp_path, OUT, {"max_body_bytes": "1M"}) as agent, contextlib.ExitStack() as stack:
        clients = []
        for _ in range(8):
            clients.append(stack.enter_context(socket.create_connection(("127.0.0.1", agent.port))))
            clients[-1].sendall(head)
            assert ask(agent.port, "/", "")[0] == 200
        for start in range(0, len(body), 50_000):
            for client in clients:
                client.sendall(body[start:start + 50_000])
            assert ask(agent.port, "/", "")[0] == 200
        statuses = [int(client.recv(12)[9:]) for client in clients]
    assert statuses[:4] == [200] * 4 and statuses[-1] == 503


def test_a_string_of_a_bad_line_is_never_read_as_lines(tmp_path):
    with relay(tmp_path, OUT) as agent:
        assert ask(agent.port, "/", 'e s="x\nmade_up value=9\n",x= 1\ngood value=1')[0] == 400
    assert [line.name for line in agent.lines()] == ["good"]
