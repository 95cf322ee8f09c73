"""The build without any optional library, which scripts/fuzz makes."""

import re

import pytest

from agents import configure
from harness import BUILD, run

pytestmark = pytest.mark.lengthy


def test_a_part_that_is_left_out_says_so_and_the_rest_works(tmp_path):
    def bare(*arguments, status=0):
        done = run(*arguments, program=BUILD.with_name("build-fuzz") / "quietcore", status=status)
        return done.stdout + done.stderr
    assert "-Dncurses=enabled" in bare("top", status=1)
    assert "-Dlibpfm=enabled" in bare("stat", "-e", "INST_RETIRED", "--dry-run", status=1)
    assert "-Dbpf=enabled" in bare("why", "--force", "--source", "bpf", "-d", "10ms", status=1)
    sinks = {name: {"type": name} for name in ("stdout", "influxdb", "nats", "prometheus")}
    said = bare("agent", "--once", "--config", configure(
        tmp_path, {"loadavg": {}}, sinks | {"kept": {"type": "stdout", "spool_dir": str(tmp_path)}},
        receivers={"web": {"type": "http"}, "bus": {"type": "nats"}}))
    assert sorted(re.findall(r"built without .*-D(\w+)=enabled", said)) == [
        "curl", "microhttpd", "microhttpd", "nats", "nats", "sqlite"]
    assert said.count("load_one,") == 1
