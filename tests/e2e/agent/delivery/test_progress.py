"""Delivery goes on past slow links, bad batches, stalled readers and threads that hang."""

import contextlib
import ctypes
import os
import socket
import threading
import time
from pathlib import Path

import pytest

from agents import OTHERS, OWN, WATCHED, counts, relay
from harness import wait_for
from servers import Nats, Store, ask, free_port, jetstream, nats_server, numbered

pytestmark = pytest.mark.shared
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT, WAIT_FOR_THREADS = 17, 0x4206, 0x4207, 0x40000000


def post(agent, first, count, tag=""):
    assert ask(agent.port, "/", numbered(first, count, tag))[0] == 200


def test_a_line_that_always_gets_500_is_counted_and_passed_by(tmp_path):
    def judge(request):
        return (500, {}, "no reason") if b"value=7i" in request.body else 204
    with Store(judge) as store, relay(tmp_path, {
            "self": {"type": "stdout"} | OWN, "s": store.sink() | OTHERS}, **WATCHED) as agent:
        post(agent, 0, 20)
        found = wait_for(lambda: (now := counts(agent, "sink.s"))["out"] == 19 and now, "the rest")
    assert set(store.numbers()) == set(range(20)) - {7} and found["queued"] == 0
    assert ("lines are lost: the server accepts other lines, but never these"
            in agent.log())


def test_the_log_reports_when_batches_shrink_and_when_they_have_recovered(tmp_path):
    is_mended = threading.Event()
    with Store(lambda request: 204 if is_mended.is_set() or len(request.body) < 2000 else 413) \
            as store, relay(tmp_path, {"s": store.sink()}) as agent:
        post(agent, 0, 200)
        store.has(200)
        assert "batches are made smaller" in agent.log() and "full size" not in agent.log()
        is_mended.set()
        post(agent, 200, 10_000)
        store.has(10_200)
        agent.says("batches have their full size again")
    assert store.numbers() == list(range(10_200)) and len(store.requests) < 100


def test_reloads_beside_a_stalled_reader_leak_nothing_and_lose_nothing(tmp_path):
    """The lines are longer than a pipe takes in one piece, so a reload cuts into one."""
    def holdings():
        return len(agent.threads()), len(os.listdir(f"/proc/{agent.pid}/fd"))
    os.mkfifo(fifo := tmp_path / "fifo")
    tag = ",pad=" + "x" * 10_000
    with open(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)) as reader, \
            relay(tmp_path, {"s": {"type": "stdout", "output_file": str(fifo)}}) as agent:
        post(agent, 0, 20, tag)
        threads, descriptors = holdings()
        for first in range(20, 100, 20):
            agent.reload()
            post(agent, first, 20, tag)
        wait_for(lambda: holdings()[0] == threads and holdings()[1] <= descriptors, "no leak")
        os.set_blocking(reader.fileno(), True)
        for i in range(100):
            assert reader.readline() == (f"n,hostname=here{tag} value={i}i "
                                         f"{1700000000 + i}000000000\n")
    assert "lost" not in agent.log() and "hangs" not in agent.log()


@contextlib.contextmanager
def frozen(agent, name):
    """Holds one thread still, as a dead mount or a library that waits for ever would."""
    def ptrace(request):
        return ctypes.CDLL(None).ptrace(request, tid, None, None)

    def find():
        """One that waits for work, and so holds no lock."""
        for each in agent.threads():
            task = Path(f"/proc/{agent.pid}/task/{each}")
            if f"({name}) S" in (task / "stat").read_text():
                return each
    tid = wait_for(find, name)
    if ptrace(PTRACE_SEIZE) < 0:
        pytest.skip("ptrace is not allowed here")
    ptrace(PTRACE_INTERRUPT)
    os.waitpid(tid, WAIT_FOR_THREADS)
    try:
        yield
    finally:
        ptrace(PTRACE_DETACH)


@pytest.mark.long
@pytest.mark.parametrize("thread, part", [("qc-http", "receiver in"), ("qc-sink", "sink s"),
                                          ("qc-spool", "sink s"), ("qc-host", "loadavg")])
def test_a_thread_that_hangs_holds_up_no_reload_and_is_cleared_away_later(tmp_path, thread, part):
    def holdings():
        return len(agent.threads()), len(os.listdir(f"/proc/{agent.pid}/fd"))
    with Store() as store, relay(tmp_path, {"s": store.sink(spool_dir=str(tmp_path / "spool"))},
                                 collectors={"loadavg": {}}) as agent:
        store.has(1)
        threads, descriptors = holdings()
        with frozen(agent, thread):
            agent.reload()
            assert f"{part} hangs, and is left behind" in agent.log()
            post(agent, 0, 5)
            wait_for(lambda: store.numbers() == list(range(5)), "the lines after the reload")
        wait_for(lambda: holdings()[0] == threads and holdings()[1] <= descriptors, "no leak")


@contextlib.contextmanager
def bottleneck(port, target, seconds_for):
    """Forwards connections. All that the clients send shares one slow path."""
    path = threading.Lock()

    def pump(source, sink, is_slow):
        with contextlib.suppress(OSError):
            while data := source.recv(4096):
                if is_slow:
                    with path:
                        time.sleep(seconds_for(data))
                sink.sendall(data)
        for end in source, sink:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def accept():
        with contextlib.suppress(OSError):
            while client := listener.accept()[0]:
                server = socket.create_connection(("127.0.0.1", target))
                for arguments in (client, server, True), (server, client, False):
                    threading.Thread(target=pump, args=arguments, daemon=True).start()
    with socket.create_server(("127.0.0.1", port)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield
        listener.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def destination(folder, kind, port):
    """The real port, a sink with default keys that sends to `port`, and what has arrived."""
    if kind == "http":
        with Store() as store:
            yield store.port, {"type": "http", "url": f"http://127.0.0.1:{port}/write"}, store.lines
        return

    def listen():
        with contextlib.suppress(OSError, ValueError):
            while True:
                lines.extend(client.next().splitlines())
    real_port, lines = free_port(), []
    with nats_server(folder, real_port, f'jetstream {{store_dir: "{folder}"}}'):
        if kind == "jetstream":
            assert jetstream(real_port, "STREAM.CREATE.s", {"name": "s", "subjects": ["m"]})
        client = Nats(real_port)
        client.send("SUB m 1")
        client.socket.settimeout(None)
        threading.Thread(target=listen, daemon=True).start()
        yield real_port, {"type": "nats", "host": f"127.0.0.1:{port}", "subject": "m",
                          "jetstream": kind == "jetstream"}, lines


@pytest.mark.long
@pytest.mark.parametrize("kind", ["http", "nats", "jetstream"])
@pytest.mark.parametrize("seconds_for", [
    pytest.param(lambda data: len(data) / 50_000, id="50 kB a second"),
    pytest.param(lambda data: data.count(b"\n") / 500, id="500 lines a second")])
def test_a_backlog_drains_through_a_bottleneck_with_default_keys(tmp_path, kind, seconds_for):
    port, count = free_port(), 15_000
    with destination(tmp_path, kind, port) as (real_port, sink, lines), \
            relay(tmp_path, {"s": sink | {"spool_dir": str(tmp_path / "spool")}}) as agent:
        post(agent, 0, count, ",pad=" + "x" * 40)
        agent.says("lines wait")
        with bottleneck(port, real_port, seconds_for):
            deadline = time.monotonic() + 300
            while len(set(lines)) < count and time.monotonic() < deadline:
                time.sleep(0.2)
            assert len(set(lines)) == count, agent.log()
    assert "batches are made smaller" in agent.log() and "lost" not in agent.log()
