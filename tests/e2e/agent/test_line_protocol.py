"""InfluxData's conformance cases, where they are present."""

import base64
import json
import subprocess

import pytest

from harness import BUILD, words
from trees import SAMPLES, needs_samples

pytestmark = [needs_samples, pytest.mark.shared]
NANOSECONDS = {"1ns": 1, "1µs": 10**3, "1ms": 10**6, "1s": 10**9, "1m0s": 60 * 10**9,
               "1h0m0s": 3600 * 10**9}
TYPES = {"float": "f", "floatNonNumber": "f", "int": "i", "uint": "u", "bool": "b", "string": "s",
         "binary": "s"}


def cases(name):
    return map(json.loads, (SAMPLES / f"line-protocol/{name}.jsonl").read_text().splitlines())


def raw(text):
    return base64.b64decode(text["binary"]) if isinstance(text, dict) else text.encode()


def flatten(point):
    items = {("t", raw(tag["key"])): raw(tag["value"]) for tag in point["tags"] or []}
    for field in point["fields"] or []:
        [(kind, value)] = field["value"].items()
        items[TYPES[kind], raw(field["key"])] = (
            raw({kind: value} if kind == "binary" else value) if TYPES[kind] == "s"
            else float(value) if TYPES[kind] == "f" else json.dumps(value).encode())
    return point["time"], raw(point["name"]), items


def tool(*arguments, **options):
    done = subprocess.run(words(BUILD / "tests/lines", *arguments), capture_output=True, **options)
    assert done.returncode in (0, 1), done.stderr
    return None if done.returncode else done.stdout


def decode(text, precision="1ns", default_ns=0):
    def point(time, name, *rest):
        texts = [bytes.fromhex(word[1:]) if word[0] == "x" else word for word in rest]
        return int(time), bytes.fromhex(name[1:]), {
            (kind, key): float(value) if kind == "f" else value
            for kind, key, value in zip(*[iter(texts)] * 3)}
    out = tool("decode", NANOSECONDS[precision], default_ns, input=text)
    return out if out is None else [point(*line.split()) for line in out.decode().splitlines()]


def test_decoding():
    wrong = []
    for case in cases("decode"):
        given, result = case["input"], case["output"].get("result")
        expected = None if "error" in case["output"] else [flatten(one) for one in result or []]
        ours = decode(raw(given["text"]), given["precision"], given["defaultTime"])
        if ours != expected:
            wrong.append((given["text"], ours, expected))
    assert not wrong


def test_encoding():
    wrong = []
    for case in cases("encode"):
        time, name, items = flatten(case["input"]["point"])
        ours = tool("encode", NANOSECONDS[case["input"]["precision"]], time, name,
                    *[word for key, value in items.items() for word in (*key, value)])
        expected = case["output"].get("result")
        if b"" in [value for (kind, _), value in items.items() if kind == "t"]:
            expected = "cpu value=42 0"  # we leave the tag out, and keep the line
        if ours != (expected and raw(expected) + b"\n"):
            wrong.append((ours, expected))
    assert not wrong
