"""Bad input gets status 1 and one line that names the cause."""

import itertools
import json
import os
import random
import subprocess

import pytest

from busy import ahead_of_other_work  # noqa: F401
from harness import (CPU, FIXTURES, IS_LONG, PROJECT, QUIETCORE, check_page, disturbing, needs_root,
                     refusal, run)

pytestmark = pytest.mark.shared


@pytest.mark.parametrize("arguments, cause", [
    ("", "name a command"),
    ("wy", "unknown command 'wy'"),
    ("why --bogus", "--bogus"),
    ("why -x", "unknown flag -x"),
    ("why 5", "unexpected word '5'"),
    ("why -c", "-c/--cpus needs a value"),
    ("why --force=1", "--force takes no value"),
    ("why --cpus=", "list is empty"),
    ("why -c 3-1", "3-1 runs backwards"),
    ("why -c 0,,1", "empty item"),
    ("why -c 0,", "empty item"),
    ("why -c 1x", "'1x' is not a CPU"),
    ("why -c -1", "'-1' is not a CPU"),
    ("why -c 9000", "CPU 9000 does not exist"),
    ("why -c 0-99999999999", "CPU 99999999999 does not exist"),
    ("why -H 9000", "-H: CPU 9000 does not exist"),
    ("why -d 0", "too short"),
    ("why -d 5x", "'5x' is not a time"),
    ("why -d -1", "'-1' is not a time"),
    ("why -d 99999999d", "100 years"),
    ("why -T 0", "--threshold: '0' is too short"),
    ("why -P f:100", "from 1 to 99"),
    ("why -P x", "not a priority"),
    ("why -P d:2ms:1ms", "runtime"),
    ("why -T 10 --max-gap 5", "below the threshold"),
    ("why --s", "ambiguous flag --s"),
    ("why --source ebpf", "'ebpf' is not auto, bpf or perf"),
    ("top --source=", "'' is not auto, bpf or perf"),
    ("why --source perf --engine tracer", "--source cannot be used with --engine tracer"),
    ("osnoise top --source bpf --engine tracer", "--source cannot be used with --engine tracer"),
    ("hwnoise --source bpf", "unknown or ambiguous flag --source"),
    ("why --stacks-above 0", "--stacks-above: '0' is too short"),
    ("why --stacks-above 50 --no-stacks", "either --stacks-above or --no-stacks"),
    ("why --stacks-above 50 --engine tracer", "takes no stacks"),
    ("why --cgroup /no/such", "--cgroup: there is no cgroup /no/such"),
    ("why --cgroup /tmp", "there is no cgroup /tmp"),
    ("why --cgroup=", "the name is empty"),
    ("why --job 4294967295", "job 4294967295 has no cgroup"),
    ("why --job 1 --cgroup /", "either --cgroup or --job, not both"),
    ("why --job 1 -p 1", "either -p or --job, not both"),
    ("why --cgroup / -- true", "either --cgroup or a command, not both"),
    ("why --cgroup / --force", "--force cannot be used with --cgroup"),
    ("why --root /no/such", "/no/such: No such file"),
    ("why -d 1h --json /no/such/r.json", "cannot write /no/such/r.json: No such file"),
    ("why -d 1h --json /tmp", "Is a directory"),
    ("why -d 1h --json /proc/r.json", "cannot write"),
    ("report", "needs a result file"),
    ("report a b", "no result can be read; a: No such file"),
    ("report /no/such", "No such file"),
    ("report /sys/kernel", "holds no result"),
    ("report /dev/zero", "up to 128 MiB"),
])
def test_bad_arguments(arguments, cause):
    assert cause in refusal(*arguments.split())


def test_an_offline_cpu(tmp_path):
    folder = tmp_path / "sys/devices/system/cpu"
    folder.mkdir(parents=True)
    (folder / "online").write_text("0-1,3\n")
    (folder / "present").write_text("0-3\n")
    assert "CPU 2 is offline" in refusal("why", "--root", tmp_path, "-c", "1-3")


@pytest.mark.parametrize("command", ["", "why", "report", "stat", "check"])
def test_help(command):
    assert "Usage: quietcore" in check_page(run(*command.split(), "--help").stdout)


def test_version():
    assert run("--version").stdout.startswith("quietcore 0.")


def edited(**changes):
    return lambda text: json.dumps(json.loads(text) | changes)


@pytest.mark.parametrize("damage, cause", [
    (lambda text: "", "empty"),
    (lambda text: text[:len(text) // 2], "cut short"),
    (lambda text: text + text, "more text follows"),
    (lambda text: "cpu,noise\n1,2\n", "not a quietcore result"),
    (lambda text: '{"file_version": 1}', "not a quietcore result"),
    (lambda text: '{"a":' + "[" * 100000, "nesting too deep"),
    (lambda text: '{"a":[' + "{}," * 2_000_000, "at most 1500000 objects"),
    (lambda text: text.replace('"cpus":', '"cpus"', 1), "is not valid JSON"),
    (lambda text: text.replace('"noise_ns": ', '"noise_ns": 1', 1), "do not add up"),
    (lambda text: text.replace('"max_ns": ', '"max_ns": -', 1), '"cpus": item 1: "max_ns"'),
    (lambda text: text.replace('"runtime_ns"', '"x"', 1), '"runtime_ns" is missing'),
    (edited(version=2), "newer than this quietcore reads"),
    (edited(version="1"), '"version": expected a whole number'),
    (edited(cpus=[]), '"cpus" is empty'),
    (edited(host=None), '"host": expected an object'),
])
def test_bad_result_files(tmp_path, damage, cause):
    (tmp_path / "r.json").write_text(damage((FIXTURES / "result-v1.json").read_text()))
    line = refusal("report", tmp_path / "r.json")
    assert cause in line and "r.json" in line


@pytest.mark.lengthy
def test_no_value_in_a_result_can_crash_a_view(tmp_path, sample):
    def places(node):
        for key, value in (node.items() if isinstance(node, dict) else enumerate(node[:3])):
            yield node, key
            if isinstance(value, (dict, list)):
                yield from places(value)

    chance = random.Random(1)
    for node, key in chance.sample(list(places(sample)), 300 if IS_LONG else 80):
        kept = node[key]
        odd = {int: [0, 1, 2**31 - 1, 2**63 - 2], str: ["", "\x1b[2J\n" * 99, "é" * 999]}
        node[key] = chance.choice(odd.get(type(kept), [[], {}, None]))
        (tmp_path / "r.json").write_text(json.dumps(sample))
        node[key] = kept
        for extra in [], ["--compare", FIXTURES / "result-v1.json"]:
            done = subprocess.run([QUIETCORE, "report", tmp_path / "r.json", *extra], timeout=60,
                                  capture_output=True)
            assert done.returncode in (0, 1) and b"\x1b" not in done.stdout + done.stderr, key


@needs_root
def test_a_disk_that_fills_leaves_the_old_result_whole(tmp_path):
    script = (f'mount -t tmpfs -o size=8k none "$1" && cd "$1" && echo old >r.json && '
              f'"$0" why --force -c {CPU} -d 500ms --json r.json; echo "$?"; ls -A; cat r.json')
    done = run(tmp_path, prefix=["unshare", "-m", "sh", "-c", script])
    assert "available" in done.stdout and done.stdout.endswith("\n1\nr.json\nold\n")
    assert "No space left on device" in done.stderr


@needs_root
def test_every_file_that_cannot_be_saved_is_named(tmp_path):
    script = (f'mount -t tmpfs -o size=4k none "$1" && cd "$1" && "$0" why --force -c {CPU} '
              '-d 500ms --html page.html --timeline /dev/full --json r.json')
    done = run(tmp_path, prefix=["unshare", "-m", "sh", "-c", script], status=1)
    assert sorted(done.stderr.splitlines()) == [
        f"quietcore: cannot write {name}: No space left on device"
        for name in ("/dev/full", "page.html", "r.json")]


def write_many_cpus(path, sample, count, gap_count):
    """Each CPU is about as large as in a now-*.json of a busy machine, which has 151 kB."""
    cpu = sample["cpus"][0]
    gaps = list(itertools.islice(itertools.cycle(cpu["worst"]), gap_count))
    rest = json.dumps({key: cpu[key] for key in cpu if key != "cpu"} | {"gaps": gaps}, indent=6)
    cpus = ",".join(f'{{"cpu": {number},{rest[1:]}' for number in range(count))
    path.write_text(json.dumps(sample | {"cpus": "CPUS"}).replace('"CPUS"', f"[{cpus}]"))


@pytest.mark.long
def test_a_recording_of_1024_busy_cpus_opens(tmp_path, sample):
    write_many_cpus(tmp_path / "now.json", sample, 1024, 600)
    assert (tmp_path / "now.json").stat().st_size > 155e6
    assert (tmp_path / "now.json").read_bytes().count(b"{") > 1_500_000
    assert "the noisiest of 1024" in run("report", tmp_path / "now.json").stdout


def test_a_file_may_be_larger_than_a_pipe(tmp_path):
    (tmp_path / "r.json").write_text((FIXTURES / "result-v1.json").read_text() + " " * (129 << 20))
    assert run("report", tmp_path / "r.json").stdout == (FIXTURES / "result-v1.txt").read_text()
    os.truncate(tmp_path / "r.json", 1025 << 20)
    assert "up to 1024 MiB in a file" in refusal("report", tmp_path / "r.json")


def test_a_lack_of_memory_is_not_called_damage(tmp_path, sample):
    """The sanitizers cannot run under such a limit, so this takes the optimised build."""
    write_many_cpus(tmp_path / "r.json", sample, 128, 128)
    for megabytes in range(24, 64, 4):
        assert "r.json: out of memory" in refusal(
            "report", tmp_path / "r.json", program=PROJECT / "build/quietcore",
            prefix=["prlimit", f"--as={megabytes << 20}"])
    assert "the noisiest of 128" in run("report", tmp_path / "r.json").stdout


@needs_root
@pytest.mark.usefixtures("ahead_of_other_work")
def test_json_has_no_character_that_a_terminal_acts_on():
    name = "\x7f\x9b\u202e\u2066\ufeff\n"
    with disturbing("spin", name=name) as work:
        text = run("why", "-p", work.pid, "-d", "50ms", "--json", "-").stdout
    assert text.isascii() and "\x7f" not in text
    assert json.loads(text)["threads"][0]["name"] == name


@pytest.mark.usefixtures("ahead_of_other_work")
def test_saving_keeps_a_link_and_the_mode(tmp_path):
    (tmp_path / "real.json").touch(0o640)
    (tmp_path / "link.json").symlink_to("real.json")
    run("why", "--force", "-d", "10ms", "--json", tmp_path / "link.json")
    assert (tmp_path / "link.json").is_symlink()
    assert os.stat(tmp_path / "real.json").st_mode & 0o777 == 0o640
    assert json.loads((tmp_path / "real.json").read_text())["version"] == 1
