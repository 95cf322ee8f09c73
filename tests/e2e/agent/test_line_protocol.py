"""The line protocol's grammar: our own cases, and InfluxData's corpus where it is present."""

import base64
import json
import subprocess
import sys

import pytest

from harness import BUILD, words
from trees import SAMPLES, needs_samples

pytestmark = pytest.mark.shared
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


FLOAT_MAX = str(int(sys.float_info.max))
VALUES = {
    "3": ("f", 3.0), "-2.25": ("f", -2.25), "7.": ("f", 7.0), ".5": ("f", 0.5), "-.5": ("f", -0.5),
    "2e3": ("f", 2000.0), "2.5E3": ("f", 2500.0), "-5e-3": ("f", -0.005), "1.5e+07": ("f", 1.5e7),
    FLOAT_MAX: ("f", sys.float_info.max), f"-00{FLOAT_MAX}": ("f", -sys.float_info.max),
    "0i": ("i", b"0"), "-8i": ("i", b"-8"), f"00{2**63 - 1}i": ("i", b"%d" % (2**63 - 1)),
    f"-00{2**63}i": ("i", b"%d" % -2**63), "000u": ("u", b"0"),
    f"00{2**64 - 1}u": ("u", b"%d" % (2**64 - 1)),
    **{word: ("b", b"true") for word in "t T true True TRUE".split()},
    **{word: ("b", b"false") for word in "f F false False FALSE".split()},
    '""': ("s", b""), '"12"': ("s", b"12"), '"a b,c=d"': ("s", b"a b,c=d"),
    '"ü\x02\nz"': ("s", "ü\x02\nz".encode()), r'"a\"b"': ("s", b'a"b'), r'"z\\"': ("s", b"z\\"),
    r'"z\\\""': ("s", b'z\\"'), r'"\n\r\t\,\ "': ("s", rb"\n\r\t\,\ ")}
# As written and as meant. A backslash escapes only a character that would end the name.
NAMES = {r"a\ b\,c": "a b,c", "a=b": "a=b", r"a\=b": r"a\=b", '"a"': '"a"', r"a\b": r"a\b",
         "größe": "größe"}
KEYS = {r"a\ b\,c\=d": "a b,c=d", "\\ ": " ", r"\,": ",", r"\a": r"\a", r"a\tb": r"a\tb",
        r"a\\ b": r"a\ b", r"a\\=b": r"a\=b", r"a\\\ b": r"a\\ b", '"a"': '"a"', r'a\"': r'a\"',
        "time": "time", "_field": "_field"}
BAD_VALUES = ["", "x", "-", ".", "-.", "-i", "--2u", "-2u", "3ii", "3.0i", "3e2i", "3ie2", "3x",
              "3+4", "3.4.5", "3.-4", "3e", "-e3", "nan", "NaN", "inf", "tru", f"{2**63}i",
              f"{-2**63 - 1}i", f"{2**64}u", f"2{FLOAT_MAX}", f"-2{FLOAT_MAX}", '"open', '"a""',
              '"a"=3']
BAD_TIMES = ["-", "-x", "4-", "4x", "4\\", "4.5", "4 5", "4i", f"{2**63}", f"{-2**63 - 1}"]
BAD_LINES = [
    "=", "fan", "fan,", "fan,,", "fan,k", "fan,k=", "fan,k=v", "fan,k=v 4", "fan, n=1",
    "fan,k n=1", "fan,k= n=1", "fan,=v n=1", "fan,k=v,,j=w n=1", "fan,k=v=w n=1", "fan,k== n=1",
    "fan,k=v,k=w n=1", "fan,k=v,j=w,k=v n=1", "fan =1", "fan n=1,=2", "fan n=1,m", "fan n=,m=2",
    "\tfan n=1", "fan\u00a0n=1", "f\x02n n=1", "fan,k\x02=v n=1", "fan n\x02=1",
    b"f\xfen n=1", b"fan,\xfe=v n=1", b"fan,k=\xfe n=1", b"fan \xfe=1", b'fan n="\xfe"',
    "fan n=1\nfan n=x\nfan n=2"]


def encode(time, name, items, precision="1ns"):
    return tool("encode", NANOSECONDS[precision], time, name,
                *[word for key, value in items.items() for word in (*key, value)])


def test_each_form_of_a_value_is_read_and_survives_writing():
    for text, (kind, value) in VALUES.items():
        point = (4, b"fan", {(kind, b"n"): value, ("i", b"z"): b"1"})
        assert decode(f"fan n={text},z=1i 4".encode()) == [point], text
        assert decode(encode(*point)) == [point], text


def test_escapes_in_names_tags_and_keys_are_read_and_written():
    for written, meant in NAMES.items():
        line, point = f"{written} n=1i 4\n".encode(), (4, meant.encode(), {("i", b"n"): b"1"})
        assert decode(line) == [point] and encode(*point) == line
    for written, meant in KEYS.items():
        line, text = f"fan,{written}={written} {written}=1i 4\n".encode(), meant.encode()
        point = (4, b"fan", {("t", text): text, ("i", text): b"1"})
        assert decode(line) == [point] and encode(*point) == line


def test_blanks_the_order_of_tags_and_a_control_character_in_a_tags_value_are_accepted():
    assert decode(b"fan,z=\x02,a=1    n=1i   4  \n") == [
        (4, b"fan", {("t", b"a"): b"1", ("t", b"z"): b"\x02", ("i", b"n"): b"1"})]
    tags = {("t", b"k%d" % i): b"%d" % i for i in range(200)}
    point = (4, b"fan", tags | {("i", b"n"): b"1"})
    assert decode(encode(*point)) == [point]


def test_tags_and_fields_are_written_in_the_order_of_their_bytes():
    items = {("t", "b"): 1, ("t", "B"): 2, ("t", "B a"): 3, ("t", "none"): "", ("u", "y"): 4,
             ("b", "x"): "f"}
    assert encode(-4, "fan", items) == b"fan,B=2,B\\ a=3,b=1 x=false,y=4u -4\n"


@pytest.mark.parametrize("precision", NANOSECONDS)
def test_times_are_scaled_and_a_missing_one_is_cut_to_the_precision(precision):
    unit_ns, now_ns = NANOSECONDS[precision], 1712345678987654321
    cut_ns = now_ns - now_ns % unit_ns
    points = decode(b"a n=1 31\na n=1 -31\na n=1 0\na n=1", precision, now_ns)
    assert [point[0] for point in points] == [31 * unit_ns, -31 * unit_ns, 0, cut_ns]
    assert encode(now_ns, "a", {("i", "n"): 1}, precision) == b"a n=1i %d\n" % (now_ns // unit_ns)
    last = (2**63 - 1) // unit_ns
    assert decode(b"a n=1 %d" % last, precision)[0][0] == last * unit_ns
    assert decode(b"a n=1 -%d" % last, precision)[0][0] == -last * unit_ns
    assert decode(b"a n=1 %d" % (last + 1), precision) is None


def test_each_kind_of_bad_line_is_rejected():
    lines = (BAD_LINES + [f"fan n={text}" for text in BAD_VALUES]
             + [f"fan n={text} 4" for text in BAD_VALUES]
             + [f"fan n=1 {text}" for text in BAD_TIMES])
    assert not [line for line in lines
                if decode(line if isinstance(line, bytes) else line.encode()) is not None]


@needs_samples
def test_the_corpus_is_decoded():
    wrong = []
    for case in cases("decode"):
        given, result = case["input"], case["output"].get("result")
        expected = None if "error" in case["output"] else [flatten(one) for one in result or []]
        ours = decode(raw(given["text"]), given["precision"], given["defaultTime"])
        if ours != expected:
            wrong.append((given["text"], ours, expected))
    assert not wrong


@needs_samples
def test_the_corpus_is_encoded():
    wrong = []
    for case in cases("encode"):
        time, name, items = flatten(case["input"]["point"])
        ours = encode(time, name, items, case["input"]["precision"])
        expected = case["output"].get("result")
        if b"" in [value for (kind, _), value in items.items() if kind == "t"]:
            expected = "cpu value=42 0"  # we leave the tag out, and keep the line
        if ours != (expected and raw(expected) + b"\n"):
            wrong.append((ours, expected))
    assert not wrong
