"""Faults that only a guest may have, each with its remedy. See guest/planted.sh."""

import re

import pytest

from guests import Boot
from harness import causes, finding, run

pytestmark = pytest.mark.guest
BOOTS = [Boot("planted.sh", "6.12", ("-c", "1x2x2", "-a", "isolcpus=2,3 nohz_full=2,3"), 40)]


@pytest.fixture
def guest(booted):
    return booted["planted.sh", "6.12"]


@pytest.mark.parametrize("step, first, after, gone", [
    ("stray", "thread-on-core", "device", r"thread planted .* none +gone"),
    ("device", "device-irq", "sibling", r"irq virtio1-requests .* none +gone"),
    ("sibling", "busy-sibling", "quota", "Findings gone: busy-sibling"),
    ("quota", "throttled", "clean", r"throttle .* none +gone"),
    ("rival", "throttled", "clean", "Findings gone: throttled")])
def test_the_fault_is_the_first_finding_and_then_gone(guest, step, first, after, gone):
    assert guest[step].result()["findings"][0]["id"] == first
    assert re.search(gone, run("report", guest.folder / f"{after}.json", "--compare",
                               guest.folder / f"{step}.json").stdout)


def test_a_quota_shows_with_and_without_a_competitor(guest):
    alone, beside = guest["quota"].result(), guest["rival"].result()
    assert causes(alone["cpus"][0], kind="throttle")[0]["total_ns"] > 0.4 * alone["duration_ns"]
    assert beside["cpus"][0]["causes"][0]["name"] == "planted"
    assert all("cpu.stat" in finding(result, "throttled")["evidence"] for result in (alone, beside))


def test_the_clean_run_has_none_of_them(guest):
    assert not {found["id"] for found in guest["clean"].result()["findings"]} & {
        "thread-on-core", "device-irq", "busy-sibling", "throttled", "page-faults", "cache-hog"}
