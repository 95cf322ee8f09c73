"""The BPF source on Debian's kernels, event by event and under lockdown. See guest/bpf.sh."""

import pytest

from guests import KERNELS, Boot

pytestmark = [pytest.mark.guest, pytest.mark.long]
BOOTS = [Boot("bpf.sh", kernel, (), 90) for kernel in [*KERNELS, "5.10"]]
BOOTS += [Boot("lockdown.sh", "6.12", ("-a", "lockdown=confidentiality"), 20)]


@pytest.fixture(params=KERNELS)
def guest(request, booted):
    return booted["bpf.sh", request.param]


@pytest.mark.parametrize("step", ["plain", "integrity"])
def test_bpf_is_the_default(guest, step):
    result = guest[step].result()
    assert result["source"] == "bpf" and not result.get("fallback_reason")
    assert any(cause["name"] == "local_timer" for cause in result["cpus"][0]["causes"])


def test_the_events_equal_those_of_perf(guest):
    assert guest["events"].status == 0, guest["events"].out + guest["events"].err


@pytest.mark.parametrize("step", ["confidentiality", "confidentiality-unseen"])
def test_lockdown_is_named(guest, step):
    assert guest[step].status == 1
    assert "locked down for confidentiality" in guest[step].err


def test_perf_outlasts_a_lockdown_that_came_after_the_boot(guest):
    result = guest["confidentiality-auto"].result(may_fall_back=True)
    assert result["source"] == "perf" and "locked down" in result["fallback_reason"]


def test_a_lockdown_from_the_boot_leaves_only_the_gaps(booted):
    result = booted["lockdown.sh", "6.12"]["locked"].result()
    assert result["cpus"][0]["count"]
    assert result["not_traced"].startswith("the kernel is locked down for confidentiality")


def test_an_older_kernel_gets_perf(booted):
    result = booted["bpf.sh", "5.10"]["plain"].result(may_fall_back=True)
    assert result["source"] == "perf" and "Linux 5.11" in result["fallback_reason"]
