"""Both engines beside the real rtla, on kernels with the tracer. See guest/osnoise.sh.

A number in a name is a row of docs/osnoise.md.
"""

import re

import pytest

from guests import Boot
from harness import causes, details
from layouts import read_hist, read_top

pytestmark = [pytest.mark.guest, pytest.mark.long]
BOOTS = [Boot("osnoise.sh", kernel, ("-c", 3), 180) for kernel in ["6.12-rt", "6.1-rt"]]
both_engines = pytest.mark.parametrize("engine", ["tracer", "probe"])


@pytest.fixture(params=["6.12-rt", "6.1-rt"])
def guest(booted, request):
    return booted["osnoise.sh", request.param]


def output(step, status=0):
    assert step.status == status, step.err
    return step.out


def kernels_total(step):
    return sum(map(int, re.findall(r"(?:Hits|Dropped): (\d+)", step.read("kernel"))))


@pytest.mark.parametrize("program", ["rtla", "tracer", "probe"])
def test_one_layout(guest, program):
    table, after = read_hist(output(guest[f"{program}-hist"]))
    assert set(table) == {1, 2} and not after
    table, after = read_top(output(guest[f"{program}-top"]))
    assert set(table) == {1, 2} and not after
    assert all(row["runtime"] > 900_000 and row["irq"] > 10 for row in table.values())
    assert program == "rtla" or f"with the {program} engine" in guest[f"{program}-top"].err


def test_4_and_5_our_buckets_equal_the_kernels_whatever_settings_were_left(guest):
    table = read_hist(output(guest["buckets"]))[0]
    ours = {(cpu, bucket): count for cpu in table for bucket, count in table[cpu].items()
            if isinstance(bucket, int) and count}
    rows = re.findall(r"~ (\d+)-\d+, \w*cpu: +(\d+) } hitcount: +(\d+)",
                      guest["buckets"].read("kernel"))
    assert ours == {(int(cpu), int(ns) // 1000): int(count) for ns, cpu, count in rows}
    assert set(table) == {1, 2} and sum(ours.values()) > 100


def test_1_past_the_kernels_2048_keys_no_sample_is_lost(guest):
    assert "Entries: 2048" in guest["flood"].read("kernel")
    table = read_hist(output(guest["flood"]))[0]
    assert table[1]["count"] + table[2]["count"] == kernels_total(guest["flood"])


def test_a_signal_is_seen_in_a_flood_that_outruns_the_reader(guest):
    step = guest["outrun"]
    assert read_hist(output(step))[0][1]["count"] and "samples were lost" in step.err
    at_end = int(re.search(r"rchar: (\d+)", step.read("io"))[1])
    # What the ring of 1.4 MB holds when the threads stop, and the poll that was under way.
    assert at_end - int(step.read("at-signal")) < 3 << 20


def test_the_tracer_is_released_while_the_last_output_waits(guest):
    step = guest["stalled"]
    assert step.read("changed") == "" and "stop tracing hit" in step.read("trace")
    assert step.status == 1 and "a signal ended the wait" in step.err


def test_1_an_overrun_is_counted(guest):
    step = guest["overrun"]
    lost = int(re.search(r"(\d+) samples were lost", step.err)[1])
    # The count includes the records of the periods that went with them.
    extra = read_hist(output(step))[0][1]["count"] + lost - kernels_total(step)
    assert lost > 1000 and 0 <= extra <= step.milliseconds / 1000


@both_engines
def test_13_and_19_a_burst_stops_the_run_and_is_in_the_trace(guest, engine):
    step = guest[f"{engine}-stop"]
    result = step.result(status=2)
    worst = result["cpus"][0]["worst"][0]
    assert max(worst["chain"], key=lambda link: link["duration_ns"])["name"] == "planted"
    assert result["duration_ns"] - worst["at_ns"] - worst["duration_ns"] < 1e9
    worst_us = worst["duration_ns"] // 1000
    assert re.search(rf"had a sample of {worst_us} us, .* led by thread planted", step.err)
    assert read_hist(step.out)[1] == ["rtla osnoise hit stop tracing",
                                      f"  Saving trace to {engine}-stop.trace"]
    culprit = r"thread_noise: +planted:" if engine == "tracer" else "next_comm=planted"
    assert re.search(culprit, step.read("trace"))


def longest_absence_ns(trace, engine):
    """Of the measuring thread, by the kernel's own record."""
    if engine == "tracer":
        return max(map(int, re.findall(r"sample_threshold: .* duration (\d+) ns", trace)))
    absences = re.findall(r" ([\d.]+): sched_switch: prev_comm=quietcore/1 (?:.*\n)+?"
                          r".* ([\d.]+): sched_switch: .* next_comm=quietcore/1 ", trace)
    return max(float(back) - float(gone) for gone, back in absences) * 1e9


@both_engines
def test_both_engines_give_a_burst_its_true_length(guest, engine):
    step = guest[f"{engine}-stop"]
    gap_ns = step.result(status=2)["cpus"][0]["max_ns"]
    assert 300e6 <= int(step.read("burst")) <= gap_ns
    assert gap_ns == pytest.approx(longest_absence_ns(step.read("trace"), engine), rel=0.1)


@pytest.mark.parametrize("name, status", [
    ("buckets", 0), ("tracer-stop", 2), ("probe-stop", 2), ("hwnoise", 0), ("INT", 0), ("HUP", 0),
    ("KILL", 137), ("pipe", 0), ("early", 0), ("next", 0), ("held", 0), ("background", 0),
    ("changed", 1), ("theirs", 1), ("deadline-refused", 1)])
def test_3_and_20_tracefs_is_left_as_found(guest, name, status):
    output(guest[name], status)
    assert guest[name].read("changed") == ""
    assert name not in ("INT", "HUP") or read_hist(guest[name].out)[0][1]["count"]


def test_3_a_killed_cleanup_process_leaves_the_work_to_the_next_run(guest):
    assert "quietcore-" in guest["both-killed"].read("changed")
    assert guest["next"].read("changed") == ""


def test_6_a_tracer_in_use_is_named_and_left_alone(guest):
    assert "in use by the tracefs instance quietcore-" in (guest.folder / "second.said").read_text()
    assert (guest.folder / "second.changed").read_text() == ""
    assert read_hist(output(guest["first"]))[0]
    assert "timerlat tracer is in use by the tracefs instance theirs" in guest["theirs"].err


def test_a_hist_trigger_is_saved(guest):
    assert read_hist(output(guest["trigger"]))[1] == [
        "  Saving event osnoise:irq_noise hist to osnoise_irq_noise_hist.txt"]
    assert re.search(r"desc: local_timer +} hitcount", guest["trigger"].read("saved"))


def test_a_limit_that_is_hit_at_once_yields_its_trace(guest):
    output(guest["at-once"], status=2)
    assert "sample_threshold:" in guest["at-once"].read("trace")


def test_noise_in_the_warm_up_does_not_count(guest):
    assert not causes(guest["warm-up"].result()["cpus"][0], name="planted")


def test_period_and_runtime(guest):
    row = read_top(output(guest["short-top"]))[0][1]
    assert 3 <= row["periods"] <= guest["short-top"].result()["duration_ns"] / 200e6 + 2
    # The stop may cut the last period short.
    assert 50_000 * (row["periods"] - 1) <= row["runtime"] < 100_000 * row["periods"]


def test_hwnoise(guest):
    title, _, heads, row = output(guest["hwnoise"]).splitlines()
    assert title.strip() == "Hardware-related Noise" and heads.endswith(" HW          NMI")
    assert len(row) == len(heads) and int(row.split()[2]) > 100_000


def test_why_with_the_tracer(guest):
    result = guest["why"].result()
    [cpu] = result["cpus"]
    top = causes(cpu, kind="thread")[0]
    assert (result["engine"], top["name"]) == ("tracer", "planted") and details(top, "woken_by")
    assert "the tick" in causes(cpu, name="local_timer")[0]["detail"] and "loop_ns" in cpu["absent"]


def test_12_and_20_a_new_thread_gets_the_policy_and_an_impostor_does_not(guest):
    assert guest["hotplug"].read("policies") == "-5\n0\n-5\n"
    assert re.search("CPU 2 was not measured throughout: it went offline", guest["hotplug"].err)
    assert "offline" not in guest["hotplug"].result()["cpus"][0].get("caveat", "")
    assert set(read_hist(output(guest["middle-offline"]))[0]) == {2}


@both_engines
def test_a_realtime_loop_on_every_cpu_ends(guest, engine):
    result = guest[f"{engine}-everywhere"].result()
    assert result["priority"] == "f:2" and all(cpu["runtime_ns"] for cpu in result["cpus"])
    assert guest[f"{engine}-everywhere"].read("changed") == ""


@both_engines
def test_cgroup(guest, engine):
    step = guest[f"{engine}-cgroup"]
    if (engine, guest.kernel) == ("tracer", "6.1-rt"):
        assert step.status == 1 and "use --engine probe" in step.err
    else:
        assert step.status == 0 and len(step.read("members").split()) == 1


@both_engines
def test_10_deadline(guest, engine):
    assert "kernel.sched_rt_runtime_us is -1" in guest["deadline-refused"].err
    result = guest[f"{engine}-deadline"].result()
    assert result["priority"] == "d:5000000:10000000"
    assert causes(result["cpus"][0], kind="throttle")


def test_an_instance_that_is_held_open_is_named_and_removed_later(guest):
    assert "has our tracefs instances open" in guest["held"].err
    assert guest["held"].read("threads") == ""


def test_settings_that_another_program_changes_end_the_run(guest):
    assert "another program changed" in guest["changed"].err and read_hist(guest["changed"].out)[0]
