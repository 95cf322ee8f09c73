"""The fair server of Linux 6.12 is audited and explained. See guest/fair_server.sh."""

import json

import pytest

from guests import Boot
from harness import finding

pytestmark = [pytest.mark.guest, pytest.mark.long]
# With nohz_full, the loop on CPU 1 slows the emulated CPU 0 so much that the guest takes minutes.
BOOTS = [Boot("fair_server.sh", "6.12", ("-a", "isolcpus=1 nohz_full=1"), 300)]


@pytest.fixture
def guest(booted):
    return booted["fair_server.sh", "6.12"]


@pytest.mark.parametrize("step", ["served", "watched"])
def test_why_says_how_an_ordinary_thread_got_ahead_of_a_real_time_one(guest, step):
    result = guest[step].result()
    found = finding(result, "fair-server")
    assert '"sh"' in found["evidence"] and "starves" in found["remedy"]
    [setting] = [one for one in result["audit"] if one["id"] == "rt-throttling"]
    assert setting["total_ns"] == found["total_ns"] > 0


def test_check_gives_the_same_command_and_not_the_old_sysctl(guest):
    found = finding(json.loads(guest["audited"].read("json")), "rt-throttling")
    assert "fair server" in found["evidence"] and "50 ms of every 1 s" in found["evidence"]
    assert found["command"] == finding(guest["served"].result(), "fair-server")["command"]


def test_the_command_touches_one_cpu_and_ends_both_findings(guest):
    assert guest["remedy"].status == 0
    assert guest["remedy"].read("runtimes").split() == ["50000000", "0"]
    assert "WARNING" not in guest["remedy"].read("dmesg")
    checks = json.loads(guest["audited-again"].read("json"))["checks"]
    assert {"id": "rt-throttling", "outcome": "ok"} in checks
    result = guest["alone"].result()
    assert "fair-server" not in [found["id"] for found in result["findings"]]
    assert "sh" not in [cause["name"] for cause in result["cpus"][0]["causes"]]
