"""The time of day in recorded files. See guest/recorder.sh."""

import calendar
import os
import re
import time

import pytest

from guests import Boot
from harness import load_result, run

HAS_ZONES = os.path.exists("/etc/localtime") and os.path.exists("/usr/share/zoneinfo/Asia/Tokyo")
pytestmark = [pytest.mark.guest, pytest.mark.long,
              pytest.mark.skipif(not HAS_ZONES, reason="tzdata is missing")]
BOOTS = [Boot("recorder.sh", "6.1", (), 20)] * HAS_ZONES
TOKYO_S = 9 * 3600


@pytest.fixture
def guest(booted):
    guest = booted["recorder.sh", "6.1"]
    assert guest["run"].status == 0, guest["run"].err
    return guest


def named_ns(path):
    seconds, fraction = re.search(r"(\d+T\d+)\.(\d{9})Z", path.name).groups()
    return calendar.timegm(time.strptime(seconds, "%Y%m%dT%H%M%S")) * 10**9 + int(fraction)


def files_of(guest, name, pattern):
    """The files whose names give a time at which that part of the script ran."""
    before, after = map(float, (guest.folder / f"{name}.between").read_text().split())
    return [path for path in (guest.folder / "spikes").glob(pattern)
            if before <= named_ns(path) / 1e9 <= after]


def planted_spike(guest, name):
    def is_planted(result):
        [gap] = [gap for gap in result["cpus"][0]["gaps"]
                 if gap["at_ns"] == result["recording"].get("trigger_at_ns", 0)]
        return "planted" in [link["name"] for link in gap["chain"]]

    [path] = [path for path in files_of(guest, name, "gap-*") if is_planted(load_result(path))]
    result = load_result(path)
    assert result["start_unix_ns"] + result["recording"]["trigger_at_ns"] == named_ns(path)
    return path, result


def test_a_spike_after_a_step_has_the_new_time(guest):
    planted_spike(guest, "first")


def test_a_step_and_a_new_zone_between_a_spike_and_its_saving_change_nothing(guest):
    assert (guest.folder / "written-before-step").read_text() == "0\n"
    path, result = planted_spike(guest, "second")
    assert result["utc_offset_s"] == TOKYO_S
    local = time.strftime("%H:%M:%S", time.gmtime(named_ns(path) // 10**9 + TOKYO_S))
    assert re.search(rf"Recorded for the gap of .* at {local}", run("report", path).stdout)


def test_a_file_that_is_asked_for_ends_at_the_present_time(guest):
    [path] = (guest.folder / "spikes").glob("now-*")
    before, after = map(float, (guest.folder / "asked.between").read_text().split())
    result = load_result(path)
    assert result["start_unix_ns"] + result["duration_ns"] == named_ns(path)
    # It ends at the last reading of the rings, which may be before the signal; the step is days.
    assert before - 60 < named_ns(path) / 1e9 < after and result["utc_offset_s"] == TOKYO_S
