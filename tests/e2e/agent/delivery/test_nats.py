"""The NATS sink and receiver, with nats-server."""

import contextlib
import functools
import os
import socket
import threading

import pytest

from agents import configure, relay, running
from harness import wait_for
from servers import (Nats, Store, ask, certificate, free_port, jetstream, nats_server, numbered)

pytestmark = pytest.mark.shared


def link(*ports, **more):
    return {"type": "nats", "host": [f"127.0.0.1:{port}" for port in ports], "subject": "m"} | more


def publisher(folder, *ports, **more):
    return relay(folder / "publisher", {"n": link(*ports, flush_delay="20ms", retry_interval="50ms",
                                                  max_retry_interval="300ms") | more})


def subscriber(folder, receiver, sink=None):
    folder.mkdir(exist_ok=True)
    return running(configure(folder, {}, {
        "s": sink or {"type": "stdout", "meta_as_tags": ["source"]}}, receivers={"in": receiver}))


def await_subscription(agent, client):
    wait_for(lambda: client.publish("m", "ping value=1") or agent.lines("ping"), "the subscription")


def test_a_large_flush_is_processed_and_split_at_line_ends(tmp_path):
    port = free_port()
    with nats_server(tmp_path, port, "max_payload: 100000\nauthorization {user: me, password: pw}"):
        client, got = Nats(port, user="me", **{"pass": "pw"}), ""
        client.send("SUB m 1")
        with publisher(tmp_path, port, user="me", password="pw", flush_delay="1h",
                       process_messages={"rename_messages": {"n": "o"}}) as agent:
            assert ask(agent.port, "/", f'huge s="{"x" * 60000}"\n' + numbered(0, 60000))[0] == 200
        while "value=59999i" not in got[-100:]:
            got += client.next()
            assert got.endswith("\n")
    assert len(got) > 2e6 and got.split("\n", 1)[1] == numbered(0, 60000, ",hostname=here").replace(
        "n,", "o,")


def test_both_ends_start_without_a_server_and_outlast_a_restart(tmp_path):
    port, settings = free_port(), f'jetstream {{store_dir: "{tmp_path}"}}'
    with nats_server(tmp_path, port, settings):
        assert jetstream(port, "STREAM.CREATE.s", {"name": "s", "subjects": ["out"]})
    receiver = {"type": "nats", "address": "nats://127.0.0.1", "port": str(port), "database": "m"}
    with subscriber(tmp_path / "in", receiver) as listener, publisher(tmp_path, port,
                                                                      subject="out") as agent:
        listener.says("it keeps trying")
        for turn in range(2):
            ask(agent.port, "/", numbered(turn, 1))
            agent.says("lines wait")
            with nats_server(tmp_path, port, settings):
                wait_for(lambda: jetstream(port, "STREAM.INFO.s").get("state", {}).get(
                    "messages") == turn + 1, "the backlog")
                client = Nats(port)
                wait_for(lambda: client.publish("m", f"a value={turn}\nbad\nb value=1 1700000000")
                         or turn in
                         [line.value for line in listener.lines("a")], "the subscription")
    assert listener.lines("b")[0][1:] == ({"hostname": listener.lines()[0].tags["hostname"],
                                           "source": "NatsReceiver(in)"}, 1, 1700000000 * 10**9)


def test_a_queue_group_shares_the_lines(tmp_path):
    port = free_port()
    with nats_server(tmp_path, port), subscriber(tmp_path / "a",
                                                 link(port, queue_group="g")) as one, \
            subscriber(tmp_path / "b", link(port, queue_group="g")) as other:
        client = Nats(port)
        await_subscription(one, client)
        await_subscription(other, client)
        for i in range(100):
            client.publish("m", numbered(i, 1))
        wait_for(lambda: len(one.lines("n") + other.lines("n")) >= 100, "the lines")
    assert sorted(line.value for line in one.lines("n") + other.lines("n")) == list(range(100))
    assert one.lines("n") and other.lines("n")


@pytest.mark.parametrize("settings, more, words", [
    ("authorization {user: me, password: pw}", {"user": "me", "password": "hunter2"}, "Auth"),
    ("authorization {users: [{user: a, password: b, permissions: {publish: x}}]}",
     {"user": "a", "password": "b"}, "Not Permitted"),
    ("jetstream {store_dir: FOLDER}", {"jetstream": True}, "no stream takes this subject")])
def test_what_the_server_does_not_take_waits_and_is_named(tmp_path, settings, more, words):
    port = free_port()
    with nats_server(tmp_path, port, settings.replace("FOLDER", f'"{tmp_path}"')), publisher(
            tmp_path, port, **more) as agent:
        ask(agent.port, "/", numbered(0, 1))
        agent.says(words)
        agent.kill()
    assert "lines wait" in agent.log() and "hunter2" not in agent.log()


def test_tls_is_verified_with_the_servers_name(tmp_path):
    port, (cert, key) = free_port(), certificate(tmp_path)
    good = link(host=f"localhost:{port}", ca_file=cert)
    with nats_server(tmp_path, port, f'tls {{cert_file: "{cert}", key_file: "{key}"}}'), \
            subscriber(tmp_path / "in", good) as listener, relay(tmp_path, {
                "good": good | {"flush_delay": 0},
                "unknown": link(host=f"localhost:{port}", flush_delay=0),
                "misnamed": link(port, ca_file=cert, flush_delay=0),
                "careless": link(port, tls_verify=False, flush_delay=0)}) as agent:
        wait_for(lambda: ask(agent.port, "/", numbered(0, 1)) and listener.lines(), "a line")
        wait_for(lambda: agent.log().count("TLS failed") == 2, "two refusals")
        agent.kill()
    assert "sink good" not in agent.log() and "sink careless" not in agent.log()


def test_jetstream_stores_a_batch_once_and_a_relay_acknowledges_only_what_is_delivered(tmp_path):
    port, store, spool = free_port(), Store(), tmp_path / "spool/n.spool"
    with publisher(tmp_path, port, jetstream=True, spool_dir=str(spool.parent)) as agent:
        ask(agent.port, "/", numbered(0, 10))
    backlog = spool.read_bytes()
    with nats_server(tmp_path, port, f'jetstream {{store_dir: "{tmp_path}"}}'):
        assert jetstream(port, "STREAM.CREATE.s", {"name": "s", "subjects": ["m"]})
        for _ in range(2):
            spool.write_bytes(backlog)
            with publisher(tmp_path, port, jetstream=True, spool_dir=str(spool.parent)) as agent:
                ask(agent.port, "/", "")
            assert not agent.log()
        assert jetstream(port, "STREAM.INFO.s")["state"]["messages"] == 1

        def waiting():
            return jetstream(port, "CONSUMER.INFO.s.quietcore").get("num_ack_pending")
        with subscriber(tmp_path / "in", link(port, jetstream=True), store.sink()) as listener:
            listener.says("lines wait")
            assert waiting() == 1
            with store:
                wait_for(lambda: waiting() == 0, "the acknowledgement")
        assert store.numbers() == list(range(10)) and waiting() == 0


def test_a_relay_names_a_deleted_consumer_and_makes_it_again(tmp_path):
    port = free_port()

    def is_reported():
        """The server notifies only a pull that is waiting at that moment."""
        if "ended the pull: Consumer Deleted" in listener.log():
            return True
        if jetstream(port, "CONSUMER.INFO.s.quietcore").get("num_waiting"):
            jetstream(port, "CONSUMER.DELETE.s.quietcore")
    with nats_server(tmp_path, port, f'jetstream {{store_dir: "{tmp_path}"}}'):
        assert jetstream(port, "STREAM.CREATE.s", {"name": "s", "subjects": ["m"]})
        with subscriber(tmp_path / "in", link(port, jetstream=True)) as listener:
            wait_for(is_reported, "the server's words")
            Nats(port).publish("m", numbered(0, 1))
            wait_for(lambda: listener.lines("n"), "the line")


def test_a_consumer_that_refuses_our_pulls_gives_its_own_reason(tmp_path):
    port = free_port()
    with nats_server(tmp_path, port, f'jetstream {{store_dir: "{tmp_path}"}}'):
        assert jetstream(port, "STREAM.CREATE.s", {"name": "s", "subjects": ["m"]})
        assert jetstream(port, "CONSUMER.DURABLE.CREATE.s.quietcore", {
            "stream_name": "s", "config": {"durable_name": "quietcore", "ack_policy": "explicit",
                                           "filter_subject": "m", "max_batch": 2}})
        with subscriber(tmp_path / "in", link(port, jetstream=True)) as listener:
            listener.says("ended the pull: Exceeded MaxRequestBatch of 2")


def test_three_servers_and_two_relays_lose_nothing_when_one_of_each_is_killed(tmp_path):
    ports, routes = [free_port() for _ in range(3)], [free_port() for _ in range(3)]
    is_up, sent = threading.Event(), 0
    ask_cluster = functools.partial(jetstream, timeout_s=1)
    with contextlib.ExitStack() as stack:
        peers, servers = [f"nats://127.0.0.1:{route}" for route in routes], {}
        for port, route in zip(ports, routes):
            servers[f"n{port}"] = stack.enter_context(nats_server(tmp_path, port, f"""
                server_name: n{port}
                jetstream {{store_dir: "{tmp_path}/{port}"}}
                cluster {{name: c, listen: 127.0.0.1:{route}, routes: {peers}}}"""))
        wait_for(lambda: ask_cluster(ports[0], "STREAM.CREATE.s", {
            "name": "s", "subjects": ["m"], "num_replicas": 3}), "the stream")
        store = stack.enter_context(Store(lambda request: 204 if is_up.is_set() else 503))
        agent = stack.enter_context(publisher(tmp_path, *ports, jetstream=True))

        def start_relay(name):
            return stack.enter_context(subscriber(tmp_path / name, link(*ports, jetstream=True),
                                                  store.sink(
                                                      spool_dir=str(tmp_path / name / "spool"))))

        def feed_until(condition, what):
            def step():
                nonlocal sent
                assert ask(agent.port, "/", numbered(sent, 5))[0] == 200
                sent += 5
                return condition()
            wait_for(step, what)

        def stored():
            return max(ask_cluster(port, "CONSUMER.INFO.s.quietcore").get("ack_floor", {}).get(
                "stream_seq", 0) for port in ports)
        first, second = start_relay("first"), start_relay("second")
        feed_until(lambda: all("lines wait" in one.log() for one in (first, second))
                   and stored() > 5, "both relays")
        leader, before = wait_for(lambda: ask_cluster(ports[0], "STREAM.INFO.s"),
                                  "the leader")["cluster"]["leader"], stored()
        servers[leader].kill()
        feed_until(lambda: stored() > before + 20, "the new leader")
        first.kill()
        is_up.set()
        mark = sent
        feed_until(lambda: max(store.numbers(), default=0) > mark, "the other relay")
        assert set(store.numbers()) < set(range(sent))
        missing = set(range(mark)) - set(store.numbers())
        start_relay("first")
        wait_for(lambda: len(set(store.numbers())) == sent, "the killed relay's spool")
    assert missing and set(store.numbers()) == set(range(sent))


def test_a_tls_address_sends_nothing_in_the_clear(tmp_path):
    port = free_port()
    with nats_server(tmp_path, port, "trace: true"), publisher(
            tmp_path, host=f"tls://127.0.0.1:{port}", user="someone", password="pw") as agent:
        ask(agent.port, "/", numbered(0, 1))
        agent.says("the server offers no TLS")
        agent.kill()
    assert "someone" not in (tmp_path / f"server-{port}.log").read_text()


def test_a_slow_sink_with_a_spool_holds_up_no_relay_and_a_changed_subject_is_explained(tmp_path):
    port, gate = free_port(), threading.Event()
    with nats_server(tmp_path, port, f'jetstream {{store_dir: "{tmp_path}"}}'), Store() as quick, \
            Store(lambda request: gate.wait(90) and 204) as slow:
        assert jetstream(port, "STREAM.CREATE.s", {"name": "s", "subjects": ["m", "other"]})
        client = Nats(port)
        # At a wait for the spool with each fetch, these would take over a minute.
        for number in range(2000):
            client.publish("m", numbered(number, 1))
        sinks = {"quick": quick.sink(), "slow": slow.sink(timeout="2m", spool_dir=f"{tmp_path}/s")}
        with running(configure(tmp_path, {}, sinks,
                               receivers={"in": link(port, jetstream=True)})) as agent:
            quick.has(2000)
            gate.set()
            slow.has(2000)
            configure(tmp_path, {}, sinks,
                      receivers={"in": link(port, jetstream=True, subject="other")})
            agent.reload()
            agent.says("the consumer quietcore has another subject")


@pytest.mark.parametrize("has_tls", [False, True])
def test_both_ends_fail_over_to_an_announced_server_also_after_a_reload(tmp_path, has_tls):
    (first, second, *routes), (cert, key) = [free_port() for _ in range(4)], certificate(tmp_path)

    def member(port, route):
        return nats_server(tmp_path, port, f"""authorization {{user: me, password: pw}}
            {f'tls {{cert_file: "{cert}", key_file: "{key}"}}' if has_tls else ''}
            cluster {{name: c, listen: "127.0.0.1:{route}",
                      routes: ["nats://127.0.0.1:{routes[0]}"]}}""")

    def comes_through(number):
        wait_for(lambda: ask(agent.port, "/", numbered(number, 1))
                 and number in [line.value for line in listener.lines("n")], f"line {number}")
    keys = {"host": f"nats://me:pw@localhost:{first}", "ca_file": cert if has_tls else None}
    with member(first, routes[0]) as doomed, member(second, routes[1]):
        wait_for(lambda: f"127.0.0.1:{second}" in greeting(first), "the cluster")
        with subscriber(tmp_path / "in", link(**keys)) as listener, publisher(tmp_path,
                                                                              **keys) as agent:
            comes_through(0)
            doomed.kill()
            doomed.wait()
            comes_through(1)
            agent.reload()
            listener.reload()
            comes_through(2)


def greeting(port):
    with socket.create_connection(("127.0.0.1", port)) as client, client.makefile() as reader:
        return reader.readline()


@pytest.mark.parametrize("authorization, credentials", [
    ('user: u, password: "p/w#"', "u:p%2Fw%23"), ('user: u, password: "p%2Fw"', "u:p%2Fw"),
    ('token: "t@k"', "t%40k")])
def test_credentials_in_an_address_may_be_escaped(tmp_path, authorization, credentials):
    port = free_port()
    with nats_server(tmp_path, port, f"authorization {{{authorization}}}"), publisher(
            tmp_path, host=f"nats://{credentials}@127.0.0.1:{port}") as agent:
        assert ask(agent.port, "/", numbered(0, 1))[0] == 200
    assert not agent.log()


def test_a_server_that_asks_for_tls_is_verified_by_its_name(tmp_path):
    port, (cert, key) = free_port(), certificate(tmp_path)
    with nats_server(tmp_path, port, f'tls {{cert_file: "{cert}", key_file: "{key}"}}'), relay(
            tmp_path, {"n": link(host=f"localhost:{port}")},
            env=os.environ | {"SSL_CERT_FILE": cert}) as agent:
        assert ask(agent.port, "/", numbered(0, 1))[0] == 200
    assert not agent.log()


def test_optional_tls_is_used_or_its_remedy_is_named(tmp_path):
    port, (cert, key) = free_port(), certificate(tmp_path)
    with nats_server(tmp_path, port, f'tls {{cert_file: "{cert}", key_file: "{key}"}}\n'
                     "allow_non_tls: true"), \
            subscriber(tmp_path / "in", link(host=f"localhost:{port}", ca_file=cert)) as listener:
        client = Nats(port)
        wait_for(lambda: client.publish("m", "a value=1") or listener.lines()
                 or "remove allow_non_tls" in listener.log(), "a line, or the remedy")


def test_a_missing_stream_is_named_although_a_subscriber_listens(tmp_path):
    port = free_port()
    with nats_server(tmp_path, port, f'jetstream {{store_dir: "{tmp_path}"}}'), publisher(
            tmp_path, port, jetstream=True) as agent:
        client = Nats(port)
        client.send("SUB m 1")
        ask(agent.port, "/", numbered(0, 1))
        agent.says("no stream takes this subject")
        agent.kill()


def test_a_users_own_payload_limit_is_known_before_the_first_batch(tmp_path):
    """The stand-in announces it as late as it can: just before its answer to a second ping."""
    with socket.create_server(("127.0.0.1", 0)) as server, publisher(
            tmp_path, server.getsockname()[1]) as agent:
        server.settimeout(60)
        ask(agent.port, "/", numbered(0, 2000))
        with server.accept()[0] as client, client.makefile("rb") as reader:
            client.sendall(b'INFO {"max_payload":1048576}\r\n')
            answers = [b"PONG\r\n", b'INFO {"max_payload":20000}\r\nPONG\r\n']
            while (words := reader.readline().split())[0] != b"PUB":
                if words == [b"PING"]:
                    client.sendall(answers.pop(0))
            agent.kill()
    assert 19000 < int(words[-1]) <= 20000
