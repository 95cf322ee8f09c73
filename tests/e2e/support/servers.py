"""Real servers on loopback, a stand-in for their faults, and small clients."""

import contextlib
import http.client
import http.server
import json
import os
import socket
import ssl
import subprocess
import threading
import time
import urllib.parse
from collections import namedtuple

from harness import started, wait_for

Request = namedtuple("Request", "path headers body time")
# Each test process has ports of its own, below those that the kernel hands out.
PORTS = iter(range(10000 + 1000 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw20")[2:]), 32000))
CLAIMS = []


def free_port():
    """It may stay unused for a while, so an abstract socket claims it against other test runs."""
    for port in PORTS:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            claim = socket.socket(socket.AF_UNIX)
            CLAIMS.append(claim)
            claim.bind(f"\0quietcore-test-port-{port}")
            return port


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def ask(port, path="/", body=None, method=None, headers=None, context=None):
    """The status and the text of the answer."""
    connection = (http.client.HTTPSConnection("localhost", port, timeout=60, context=context)
                  if context else http.client.HTTPConnection("127.0.0.1", port, timeout=60))
    with contextlib.closing(connection):
        connection.request(method or ("GET" if body is None else "POST"), path, body, headers or {})
        answer = connection.getresponse()
        return answer.status, answer.read().decode()


def query(port, path, **arguments):
    return json.loads(ask(port, f"{path}?{urllib.parse.urlencode(arguments)}")[1])


def certificate(folder, name="localhost"):
    cert, key = folder / f"{name}.crt", folder / f"{name}.key"
    subprocess.run(
        ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                    "-nodes", "-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}",
                    "-keyout", key, "-out", cert], check=True, capture_output=True)
    return str(cert), str(key)


class Store:
    """`judge` gives each request's status, or (status, headers, text); only a 2xx is stored."""

    def __init__(self, judge=lambda request: 204, tls=None):
        self.port, self.judge, self.tls = free_port(), judge, tls
        self.url = f"http://127.0.0.1:{self.port}/write"
        self.requests, self.lines, self.server = [], [], None

    def __enter__(self):
        store = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                length = int(self.headers["Content-Length"])
                request = Request(self.path, self.headers, self.rfile.read(length),
                                  time.monotonic())
                if len(request.body) < length:
                    return
                store.requests.append(request)
                verdict = store.judge(request)
                status, headers, text = verdict if isinstance(verdict, tuple) else (verdict, {}, "")
                if status // 100 == 2:
                    store.lines += request.body.decode(errors="replace").splitlines()
                with contextlib.suppress(OSError):
                    self.send_response(status)
                    for name, value in headers.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(text.encode())

            def log_message(self, *_):
                pass

        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        if self.tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*self.tls)
            self.server.socket = context.wrap_socket(self.server.socket, server_side=True)
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()

    def sink(self, **more):
        return {"type": "http", "url": self.url, "flush_delay": "20ms", "retry_interval": "20ms",
                "max_retry_interval": "200ms", "timeout": "1m"} | more

    def numbers(self):
        return [int(line.split("value=")[1].split("i")[0]) for line in self.lines
                if line[:2] == "n,"]

    def has(self, count):
        return wait_for(lambda: len(set(self.lines)) >= count and self.lines, f"{count} lines")


def numbered(first, count, tag=""):
    return "".join(f"n{tag} value={i}i {1700000000 + i}\n" for i in range(first, first + count))


@contextlib.contextmanager
def serving(folder, port, *command, **options):
    with open(folder / f"server-{port}.log", "a") as log, started(*command, stdout=log, stderr=log,
                                                                  **options) as process:
        wait_for(lambda: process.poll() is not None or is_listening(port), command[0])
        assert process.poll() is None, (folder / f"server-{port}.log").read_text()
        yield process


def nats_server(folder, port, settings=""):
    (folder / f"nats-{port}.conf").write_text(f"listen: 127.0.0.1:{port}\n{settings}")
    return serving(folder, port, "/usr/sbin/nats-server", "-c", folder / f"nats-{port}.conf")


class Nats:
    def __init__(self, port, **credentials):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=60)
        self.reader, self.waiting = self.socket.makefile("rb"), []
        self.reader.readline()
        self.send(f"CONNECT {json.dumps(credentials | {'verbose': False})}")

    def send(self, text):
        self.socket.sendall(f"{text}\r\nPING\r\n".encode())
        while self.read() != b"PONG":
            pass

    def read(self):
        kind, *rest = self.reader.readline().split()
        if kind == b"PING":
            self.socket.sendall(b"PONG\r\n")
        if kind == b"MSG":
            self.waiting.append(self.reader.read(int(rest[-1]) + 2)[:-2].decode())
        return kind

    def publish(self, subject, text):
        self.send(f"PUB {subject} {len(text.encode())}\r\n{text}")

    def next(self):
        while not self.waiting:
            self.read()
        return self.waiting.pop(0)


def jetstream(port, subject, request="", timeout_s=60):
    """The answer of JetStream's API; empty if there is none, or it is an error.

    A cluster without a leader never answers, so it is asked often and with a short timeout.
    """
    text = json.dumps(request) if request else ""
    with contextlib.suppress(OSError):
        client = Nats(port)
        with client.socket, client.reader:
            client.socket.settimeout(timeout_s)
            client.send(f"SUB in.{id(client)} 1\r\n"
                        f"PUB $JS.API.{subject} in.{id(client)} {len(text)}\r\n{text}")
            answer = json.loads(client.next())
            return {} if "error" in answer else answer
    return {}
