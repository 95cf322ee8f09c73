"""The queue, retries and the spool, against a stand-in store that has faults."""

import contextlib
import gzip
import json
import random
import shutil
import sqlite3
import threading
import time
from pathlib import Path

import pytest

from agents import OTHERS, OWN, WATCHED, check, configure, counts, relay
from harness import FIXTURES, needs_root, run, wait_for
from servers import Store, ask, certificate, numbered

pytestmark = pytest.mark.shared
SELF = {"self": {"type": "stdout"} | OWN}


def post(agent, first, count):
    return ask(agent.port, "/", numbered(first, count))[0]


def drained(agent):
    """The sink's counts once nothing waits. The store has a line before the sink has its answer."""
    return wait_for(lambda: not (found := counts(agent, "sink.s"))["queued"] and found, "the rest")


def in_order(store):
    """Without what was sent twice."""
    return list(dict.fromkeys(store.numbers()))


@pytest.mark.early
@pytest.mark.lengthy
def test_every_line_survives_a_minutes_outage_and_a_kill_in_order(tmp_path):
    is_back = threading.Event()
    down, busy = Store(), Store(lambda request: 204 if is_back.is_set() else 503)
    sinks = {name: {"type": "http", "url": store.url, "spool_dir": str(tmp_path / "spool")}
             for name, store in dict(down=down, busy=busy).items()}
    sent, start = 0, time.monotonic()

    def feed(agent, until_s=0, until_lines=0):
        nonlocal sent
        while time.monotonic() < start + until_s or sent < until_lines:
            assert post(agent, sent, 100) == 200
            sent += 100
            time.sleep(0.1)

    def has_reached(name):
        """Whether a spool has begun to store the latest lines. A page may end within one."""
        data = b"".join(path.read_bytes() for path in (tmp_path / "spool").glob(f"{name}.spool*"))
        return any(f"value={sent - back}i".encode() in data for back in (1, 2))
    with busy:
        with relay(tmp_path, sinks) as agent:
            feed(agent, 30, 10_000)
            safe = sent
            # When later lines reach a spool, the transaction with the earlier ones has ended.
            for _ in range(2):
                wait_for(lambda: all(map(has_reached, sinks)), "the spools")
                feed(agent, until_lines=sent + 100)
            restart = sent
            agent.kill()
        with relay(tmp_path, sinks) as agent:
            feed(agent, 60, restart + 10_100)
            is_back.set()
            with down:
                wait_for(lambda: all(store.numbers()[-1:] == [sent - 1] for store in (down, busy)),
                         "the backlog")
    owed = {*range(safe), *range(restart, sent)}
    for store in down, busy:
        assert owed <= set(store.numbers()) and in_order(store) == sorted(in_order(store))
    assert len(owed) > 20_000 and (tmp_path / "spool/down.spool").stat().st_size < 50_000


@pytest.mark.timing  # for the optimised build, as the sanitizers have their own allocator
def test_a_delivered_backlog_gives_its_memory_back(tmp_path):
    """glibc maps the first backlog apart. The second is in the heap, between the other sink's."""
    store, count = Store(), 200_000
    with relay(tmp_path, {"s": store.sink(), "other": Store().sink()}) as agent:
        for total in count, 2 * count:
            before = agent.memory_kb()
            for first in range(total - count, total, 1000):
                assert post(agent, first, 1000) == 200
            both = agent.memory_kb() - before
            with store:
                wait_for(lambda: len(store.lines) >= total, "the backlog")
                wait_for(lambda: agent.memory_kb() - before < both * 0.7, "the memory to go back")
        agent.kill()


@pytest.mark.timing
@pytest.mark.parametrize("use_gzip", [False, True])
def test_the_buffers_of_one_large_request_are_not_kept(tmp_path, use_gzip):
    def stored():
        bodies = [request.body for request in store.requests]
        return b"".join(map(gzip.decompress, bodies) if use_gzip else bodies).count(b"\n")

    def deliver(body):
        total = stored() + body.count("\n")
        assert ask(agent.port, "/", body)[0] == 200
        wait_for(lambda: stored() == total, "the lines")
        return agent.memory_kb()
    with Store() as store, relay(tmp_path, {"s": store.sink(use_gzip=use_gzip)}) as agent:
        before = deliver(numbered(0, 1))
        deliver("".join(f'n value="{random.Random(i).randbytes(4000).hex()}" 1\n'
                        for i in range(120)))
        wait_for(lambda: deliver(numbered(0, 1)) - before < 400, "the memory to go back")


def test_a_healthy_sink_writes_nothing_and_a_silent_one_is_spooled(tmp_path):
    def written():
        return {path.name: path.stat().st_mtime_ns for path in (tmp_path / "spool").iterdir()}
    gate = threading.Event()
    gate.set()
    with Store(lambda request: gate.wait(60) and 200) as store:
        sinks = {"s": {"type": "http", "url": store.url, "timeout": "1m", "flush_delay": "1h",
                       "spool_dir": str(tmp_path / "spool")}}
        with relay(tmp_path, sinks) as agent:
            def writes_nothing():
                """On a busy machine the store may be slow, and that round is rightly spooled."""
                before, sent = written(), len(store.lines)
                post(agent, sent, 4)
                store.has(sent + 4)
                return written() == before
            post(agent, 0, 1)
            store.has(1)
            wait_for(writes_nothing, "a delivery without a write")
            gate.clear()
            post(agent, 10**6, 1)
            wait_for(lambda: b"=1000000i" in (tmp_path / "spool/s.spool-wal").read_bytes(),
                     "the spool")
            wait_for(lambda: b"=1000000i" in store.requests[-1].body, "the request")
            gate.set()


@pytest.mark.parametrize("status, is_retried", [(408, True), (429, True), (500, True), (302, True),
                                                (400, False), (401, False)])
def test_a_refusal_for_good_is_dropped_and_counted_and_any_other_is_retried(tmp_path, status,
                                                                            is_retried):
    with Store(lambda request: status if len(store.requests) <= 1 + is_retried else 201) as store, \
            relay(tmp_path, SELF | {"s": store.sink(max_retries=0) | OTHERS}, **WATCHED) as agent:
        post(agent, 0, 3)
        wait_for(lambda: store.requests, "the first attempt")
        post(agent, 3, 2)
        wait_for(lambda: 4 in store.numbers(), "the later batch")
        assert store.numbers() == list(range(0 if is_retried else 3, 5))
        found = drained(agent)
    assert (found["out"], found["failures"], found["queued"]) == (len(store.lines), 1 + is_retried,
                                                                  0)
    assert f"answers {status}" in agent.log()


def test_retry_after_is_heeded_and_pauses_grow(tmp_path):
    verdicts = iter([503] * 5 + [(429, {"Retry-After": "2"}, ""), 200])
    with Store(lambda request: next(verdicts)) as store, \
            relay(tmp_path, {"s": store.sink(max_retry_interval="1s")}) as agent:
        post(agent, 0, 1)
        store.has(1)
    pauses = [late.time - early.time for early, late in zip(store.requests, store.requests[1:])]
    assert pauses[4] >= 0.16 and pauses[5] >= 2


def test_batches_are_split_by_lines_bytes_and_413_but_never_within_a_string(tmp_path):
    with Store(lambda request: 413 if len(request.body) > 3000 else 204) as store, \
            relay(tmp_path, {"s": store.sink(batch_size=70, max_batch_bytes="10K")}) as agent:
        ask(agent.port, "/", f'huge s="{"x" * 5000}" 1\n' + numbered(0, 500)
            + 'e s="a\nb" 1\n' * 500)
        wait_for(lambda: len(store.lines) == 1500, "all but the huge one")
    assert store.numbers() == list(range(500)) and "answers 413" in agent.log()
    assert all(len(request.body) <= 10240 and request.body.count(b"000") <= 140
               and request.body.count(b'"') % 2 == 0 for request in store.requests)


def test_a_dead_and_a_slow_sink_delay_no_other_and_503_comes_only_when_none_has_room(tmp_path):
    gate = threading.Event()
    with Store() as good, Store(lambda request: gate.wait(60) and 200) as slow:
        full = {"dead": Store().sink(max_queue_bytes=2000) | OTHERS,
                "slow": slow.sink(max_queue_bytes=2000, timeout="1m") | OTHERS}
        with relay(tmp_path, SELF | full | {"good": good.sink() | OTHERS}, **WATCHED) as agent:
            assert [post(agent, 20 * i, 20) for i in range(20)] == [200] * 20
            assert len(good.has(400)) == 400 and not slow.lines
            assert 20 <= counts(agent, "sink.dead")["queued"] < 100
        assert "queue is full" in agent.log() and "lines are lost" in agent.log()
        with relay(tmp_path, {"slow": full["slow"]}) as agent:
            statuses = [post(agent, 1000 + 20 * i, 20) for i in range(10)]
            gate.set()
    taken = statuses.count(200)
    assert 0 < taken < 5 and statuses[taken:] == [503] * (10 - taken)
    assert [n for n in slow.numbers() if n >= 1000] == list(range(1000, 1000 + 20 * taken))


def test_the_end_flushes_and_a_reload_keeps_the_backlog_and_the_port(tmp_path):
    store = Store()
    with contextlib.ExitStack() as stack, relay(tmp_path, {"s": store.sink()}) as agent:
        def change(**keys):
            config = json.loads(agent.config.read_text())
            config["sinks"]["s"] |= keys
            agent.config.write_text(json.dumps(config))
            agent.reload()
        post(agent, 0, 2)
        change(precision="ms", flush_delay="1h")
        assert post(agent, 2, 1) == 200
        change(precision="years")
        assert "the running configuration stays" in agent.log() and post(agent, 3, 1) == 200
        stack.enter_context(store)
    assert store.lines == [f"n,hostname=here value={i}i {1700000000 + i}000" for i in range(4)]


def spooling(folder, store, **more):
    return SELF | {"s": store.sink(spool_dir=str(folder / "spool"), **more) | OTHERS}


def leave_backlog(folder, store, *batches):
    for first in batches:
        with relay(folder, spooling(folder, store)) as agent:
            post(agent, first, 10)
        assert "lost" not in agent.log()
    return folder / "spool/s.spool"


def test_a_spool_of_format_1_is_delivered_in_todays_precision(tmp_path):
    (tmp_path / "spool").mkdir()
    shutil.copy(FIXTURES / "spool-v1.spool", tmp_path / "spool/s.spool")
    with Store() as store, relay(tmp_path, spooling(tmp_path, store, precision="us"),
                                 **WATCHED) as agent:
        assert store.has(20)[19] == "n,hostname=here value=19i 1700000019000000"
        assert drained(agent)["out"] == 20
    assert store.numbers() == list(range(20))


@pytest.mark.parametrize("harm, words, arrive", [
    ("UPDATE chunks SET lines = lines || 'x' WHERE row = 1", "a part of", range(10, 21)),
    ("PRAGMA user_version = 2", "newer than this quietcore", [20]),
    ("DROP TABLE chunks; CREATE TABLE other (x)", "with .damaged after its name", [20]),
    (None, "with .damaged after its name", [20])])
def test_a_damaged_or_newer_spool_is_reported_and_the_agent_goes_on(tmp_path, harm, words, arrive):
    store = Store()
    path = leave_backlog(tmp_path, store, 0, 10)
    if harm:
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.executescript(harm)
    else:
        path.write_bytes(b"garbage!" * 2000)
    harmed = path.read_bytes()
    with store, relay(tmp_path, spooling(tmp_path, store), **WATCHED) as agent:
        post(agent, 20, 1)
        store.has(len(arrive))
        assert counts(agent, "sink.s")["failures"] >= 1
    assert store.numbers() == list(arrive) and words in agent.log()
    assert "newer" not in words or path.read_bytes() == harmed
    assert ".damaged" not in words or path.with_suffix(".spool.damaged").stat().st_size == len(
        harmed)


def test_two_agents_do_not_share_a_spool(tmp_path):
    with Store() as store, relay(tmp_path / "a", spooling(tmp_path, Store())) as first:
        assert post(first, 0, 0) == 200
        with relay(tmp_path / "b", spooling(tmp_path, store)) as second:
            second.says("another agent is using it")
            post(first, 0, 10)
            first.process.terminate()
            assert store.has(10) and "10 lines stay in" in first.log()


def test_a_damaged_page_costs_only_its_batch(tmp_path):
    store = Store()
    for first in range(0, 3000, 1000):
        with relay(tmp_path, spooling(tmp_path, store)) as agent:
            post(agent, first, 1000)
    path = tmp_path / "spool/s.spool"
    data = bytearray(path.read_bytes())
    page = data.index(b"value=1500i") // 4096 * 4096
    data[page:page + 4096] = bytes(4096)
    path.write_bytes(data)
    with store, relay(tmp_path, spooling(tmp_path, store), **WATCHED) as agent:
        store.has(2000)
        found = drained(agent)
    assert (found["out"], found["queued"]) == (2000, 0) and found["dropped"] >= 1000
    assert store.numbers() == [*range(1000), *range(2000, 3000)] and "lost" in agent.log()


def test_a_backlog_outlasts_an_expired_token_and_goes_in_one_batch(tmp_path):
    store = Store(lambda request: 401 if len(store.requests) < 3 else 204)
    leave_backlog(tmp_path, store, 0, 10, 20)
    with store, relay(tmp_path, spooling(tmp_path, store)):
        store.has(30)
    assert store.numbers() == list(range(30)) and len(store.requests) == 3


def test_a_reload_sends_nothing_of_a_spooled_batch_twice(tmp_path):
    is_up = threading.Event()
    store = Store(lambda request: 204 if not store.lines or is_up.is_set() else 503)
    leave_backlog(tmp_path, store, 0)
    with store, relay(tmp_path, spooling(tmp_path, store, batch_size=4)) as agent:
        agent.says("lines wait")
        agent.reload()
        is_up.set()
        store.has(10)
    assert store.numbers() == list(range(10))


def test_a_reload_that_drops_the_spool_strands_nothing_in_silence(tmp_path):
    store = Store()
    with relay(tmp_path, spooling(tmp_path, store)) as agent:
        post(agent, 0, 10)
        agent.config.write_text(agent.config.read_text().replace(str(tmp_path / "spool"), ""))
        agent.reload()
        with store:
            assert "10 lines stay in" in agent.log() or store.has(10)


def on_a_small_disk(folder):
    return ["unshare", "-m", "sh", "-c",
            'mkdir $0 && mount -t tmpfs -o size=128k none $0 && exec "$@"', folder / "spool"]


@needs_root
def test_what_cannot_be_deleted_from_a_full_disk_is_not_sent_again(tmp_path):
    store = Store()
    with relay(tmp_path, spooling(tmp_path, store), prefix=on_a_small_disk(tmp_path),
               **WATCHED) as agent:
        folder = Path(f"/proc/{agent.pid}/root/{tmp_path}/spool")
        for first in 0, 10:
            post(agent, first, 10)
            agent.says("will be sent again")
            wait_for(lambda: numbered(first, 1).split()[1].encode()
                     in (folder / "s.spool-wal").read_bytes(), "the spool")
        with pytest.raises(OSError, match="No space"):
            (folder / "filler").write_bytes(bytes(1 << 17))
        with store:
            store.has(20)
            drained(agent)
    assert store.numbers() == list(range(20))


@pytest.mark.parametrize("limit, words", [
    pytest.param("disk", "disk is full", marks=needs_root), ("key", "is full (max_spool_bytes)")])
def test_a_full_spool_is_reported_and_memory_holds_the_rest_in_order(tmp_path, limit, words):
    store, prefix = Store(), on_a_small_disk(tmp_path) if limit == "disk" else []
    sinks = spooling(tmp_path, store, max_spool_bytes=20000 if limit == "key" else "1G")
    with relay(tmp_path, sinks, prefix=prefix, **WATCHED) as agent:
        sent = 0
        while words not in agent.log():
            assert post(agent, sent, 50) == 200
            sent += 50
            agent.more("agent_memory")
        with store:
            store.has(sent)
            assert drained(agent)["out"] == sent
    assert store.numbers() == list(range(sent)) and ("tmpfs" in agent.log() or limit == "key")


def send_once(folder, sink, line="a value=3u 1700000000123456789", status=0):
    (folder / "line").write_text(line)
    config = configure(folder, {"customcmd": {"files": [str(folder / "line")]}}, {"s": sink},
                       hostname="here")
    return run("agent", "--config", config, "--once", status=status).stderr


@pytest.mark.parametrize("kind", ["influxdb", "influxasync"])
def test_influxdb_2s_request(tmp_path, kind):
    with Store() as store:
        log = send_once(tmp_path, dict(type=kind, host="127.0.0.1", port=str(store.port),
                                       database="a b", organization="o&",
                                       user="u", password="p", precision="ms", use_gzip=True,
                                       max_retry_time="1s"))
    [request] = store.requests
    assert request.path == "/api/v2/write?bucket=a%20b&org=o%26&precision=ms" and not log
    assert request.headers["Authorization"] == "Token u:p"
    assert gzip.decompress(request.body) == b"a,hostname=here value=3u 1700000000123\n"


def test_cc_metric_stores_request_and_the_warning_of_overwrites(tmp_path):
    lines = ["io,type=node,device=a value=1", "io,type=node,device=b value=1",
             "io,type=node,device=c value=1",
             "net,type=node,stype=x,stype-id=0 value=1", "net,type=node,stype=x,stype-id=1 value=1",
             "ok,type=socket,type-id=0,stype=x,stype-id=0 value=1",
             "ok,type=socket,type-id=0,stype=x,stype-id=1 value=1"]
    with Store() as store:
        log = send_once(tmp_path, store.sink(
            url=f"http://127.0.0.1:{store.port}/api/write?cluster=c", jwt="T"), "\n".join(lines))
    assert (store.requests[0].path,
            store.requests[0].headers["Authorization"]) == ("/api/write?cluster=c", "Bearer T")
    assert [line.split("series of ")[1].split()[0] for line in log.splitlines()] == ["io", "net"]
    assert all(len(line.split()[-1]) == 10 for line in store.lines)


def test_secrets_reach_no_log(tmp_path):
    with Store(lambda request: (403, {},
                                f"no: {request.path} {request.headers['Authorization']}")) as store:
        sink = store.sink(url=f"{store.url}?p=hunter2hunter2", jwt="hunter2-token")
        output = send_once(tmp_path, sink, status=1) + check(tmp_path, sinks={
            "a": sink | {"url": "http://me:hunter2@host/x"}, "b": sink | {"url": "hunter2"},
            "c": {"type": "nats", "host": "nats://me:hunter2@host", "subject": "s",
                  "password": "hunter2"},
            "f": {"type": "nats", "host": "nats://me:hunter2,x@host", "subject": "s"},
            "g": sink | {"url": "http://me:12/hunter2@host/"},
            "d": sink | {"jwt": ["hunter2"]}, "e": sink | {"pasword": "hunter2"}})
    assert "answers 403" in output and "host:4222" in output and "hunter2" not in output


def test_certificates_are_verified_unless_that_is_switched_off(tmp_path):
    cert, key = certificate(tmp_path)
    with Store(tls=(cert, key)) as store:
        sink = store.sink(url=f"https://localhost:{store.port}/", username="a", password="b",
                          jwt="T")
        assert "ca_file and tls_verify" in send_once(tmp_path, sink,
                                                     status=1) and not store.requests
        send_once(tmp_path, sink | {"ca_file": cert})
        send_once(tmp_path, sink | {"tls_verify": False})
    assert [request.headers["Authorization"] for request in store.requests] == ["Basic YTpi"] * 2
