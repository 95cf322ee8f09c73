"""The flags and the key that choose a source, and those that ask for stacks."""

import json

import pytest

from agents import configure, once
from busy import ahead_of_other_work  # noqa: F401
from harness import CPU, FAVOURED, each_source, needs_bpf, needs_root, refusal, run, why

pytestmark = [needs_root, pytest.mark.usefixtures("ahead_of_other_work")]
WITHOUT_CAPABILITIES = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
WITHOUT_BPF = ["setpriv", "--bounding-set=-bpf,-sys_admin"]


@each_source
def test_osnoise_runs_the_probe_with_the_source_that_is_asked_for(source):
    result = json.loads(run("osnoise", "top", "-q", "-c", CPU, "-d", "50ms", "--source", source,
                            "--json", "-", prefix=FAVOURED).stdout)
    assert (result["engine"], result["source"]) == ("probe", source)
    assert "fallback_reason" not in result and "stacks_above_ns" not in result


@pytest.mark.parametrize("flags, above_ns", [
    ([], 100_000), (["--stacks-above", "1ms"], 1_000_000), (["--no-stacks"], None)])
def test_the_threshold_of_stacks(flags, above_ns):
    assert why("-d", "10ms", *flags).get("stacks_above_ns") == above_ns


@pytest.mark.parametrize("command", ["why --force", "why --passive", "osnoise top"])
@pytest.mark.parametrize("source", ["bpf", "perf"])
def test_a_forced_source_that_cannot_be_had_is_an_error(command, source):
    said = refusal(*command.split(), "-c", CPU, "-d", "10ms", "--source", source,
                   prefix=WITHOUT_CAPABILITIES)
    assert f"the {source} source cannot be used: " in said.lower()


def test_the_agent_takes_no_other_source_than_the_one_that_is_named(tmp_path):
    lines, log = once(configure(tmp_path, {"noise": {"source": "bpf"}}), prefix=WITHOUT_BPF)
    assert lines == [] and log.count("the BPF source cannot be used") == 1
    config = configure(tmp_path, {"noise": {"source": "ebpf"}})
    assert "not auto, bpf or perf" in run("agent", "--config", config, "--check", status=1).stderr


@needs_bpf
def test_check_knows_that_either_source_names_causes():
    def features(prefix):
        found = json.loads(run("check", "--json", "-", prefix=prefix).stdout)["capabilities"]
        return found["bpf"], found["tracing"]
    bpf, _ = features(WITHOUT_BPF)
    assert not bpf["available"] and "CAP_BPF" in bpf["reason"]
    without_tracefs = ["unshare", "--mount", "--net", "sh", "-c",
                       'mount -t sysfs none /sys && exec "$@"', "sh",
                       "setpriv", "--bounding-set=-all,+bpf,+perfmon"]
    assert features(without_tracefs) == ({"available": True}, {"available": True})
