"""A finding names who brought its cause about, and sends the user to perf only without BPF."""

import pytest

from made_up import CPU_DIR, cause, diagnoser

pytestmark = pytest.mark.shared
BPF = dict(source="bpf", stacks_above_ns=100_000)
NOHZ_FULL = {f"{CPU_DIR}/nohz_full": "2"}


def stack(relation, call, caller, count, function=""):
    return dict(relation=relation, origin="app", function=function, kernel_frames=2, count=count,
                frames=["do_work", f"__x64_sys_{call}", caller, "main"], total_ns=count * 100_000)


def with_detail(planted, relation, name, function=""):
    detail = dict(relation=relation, name=name, function=function, count=8, total_ns=800_000)
    return planted | dict(details=planted["details"] + [detail])


def brought_about(planted, relation, call, function=""):
    stacks = [stack(relation, call, "planted", 5, function),
              stack(relation, call, "other", 1, function)]
    return with_detail(planted, relation, "app", function) | dict(stacks=stacks)


TICK = cause("irq", "local_timer", "tick_sched_timer")
SHOOTDOWN = cause("ipi", "call_function", "flush_tlb_func", "app")
SOFTIRQ = cause("softirq", "NET_RX")
TIMER = cause("irq", "local_timer", "timerfd_tmrproc")
TIMER_SOFTIRQ = cause("softirq", "TIMER", "tcp_write_timer")
WORK = cause("thread", "kworker/2:1", "flush_to_ldisc")


@pytest.fixture
def diagnose(tmp_path, sample):
    return diagnoser(tmp_path, sample)


@pytest.fixture
def finding(diagnose, sample):
    def finding(planted, files=NOHZ_FULL, run=BPF, **more):
        sample.update(run)
        [only] = diagnose([planted], files, **more)
        return only
    return finding


@pytest.mark.parametrize("planted, words", [
    (brought_about(SHOOTDOWN, "sent_by", "munmap", "flush_tlb_func"), "were sent by app"),
    (brought_about(SOFTIRQ, "raised_by", "sendto"), "It was raised by app at least 8 times"),
    (brought_about(TIMER, "armed_by", "timerfd_settime", "timerfd_tmrproc"),
     "timerfd_tmrproc was armed by app"),
    (brought_about(TIMER_SOFTIRQ, "armed_by", "write", "tcp_write_timer"),
     "tcp_write_timer was armed by app"),
    (brought_about(WORK, "queued_by", "write", "flush_to_ldisc"),
     "flush_to_ldisc was queued by app"),
])
def test_the_origin_and_its_code_are_the_answer(finding, planted, words):
    found = finding(planted)
    assert words in found["evidence"]
    assert "The stacks of app show" in found["evidence"]
    assert "planted <- main (5 of 6)." in found["evidence"]
    assert not found.get("command") and "run:" not in found["remedy"]


def test_the_code_is_that_of_the_origin_that_is_named(finding):
    planted = brought_about(TIMER, "armed_by", "timerfd_settime", "timerfd_tmrproc")
    rare = stack("armed_by", "poll", "watch", 50, "timerfd_tmrproc") | dict(origin="tail")
    planted["stacks"].insert(0, rare | dict(total_ns=100_000))
    evidence = finding(planted)["evidence"]
    assert "tail" not in evidence and "planted <- main (5 of 6)." in evidence


def small(kind, name, **more):
    return cause(kind, name, total_ns=10, max_ns=10, **more)


@pytest.mark.parametrize("planted, relation, function", [
    (SOFTIRQ, "raised_by", ""), (TIMER, "armed_by", "timerfd_tmrproc"),
    (TIMER_SOFTIRQ, "armed_by", "tcp_write_timer"), (WORK, "queued_by", "flush_to_ldisc")])
@pytest.mark.parametrize("origin, words", [
    (small("thread", "app"), "Keep that thread off CPU 2"),
    (small("thread", "app", own=True), "nothing needs to be moved"),
    (small("thread", "quietcore", self=True), "quietcore itself"),
    (small("thread", "ksoftirqd/2"), "that you cannot move"),
    (small("irq", "eth0", device=True, irq=40), "follows IRQ 40 (eth0). Move the IRQ to"),
    (small("irq", "nvme0q3", device=True, irq=40), "cannot be moved by hand"),
    (small("irq", "local_timer"), "cannot be moved"),
    (small("ipi", "call_function_single"), "handed over by another CPU")])
def test_only_an_origin_that_may_be_moved_is_to_be_moved(diagnose, sample, planted, relation,
                                                         function, origin, words):
    sample.update(BPF)
    [found] = diagnose([with_detail(planted, relation, origin["name"], function), origin], {})
    assert words in found["remedy"]
    assert "Move the th" not in found["remedy"] and "Move that" not in found["remedy"]


@pytest.mark.parametrize("function", ["hrtick", "sched_cfs_period_timer", "sched_rt_period_timer"])
def test_a_timer_of_the_scheduler_has_no_owner_to_move(finding, function):
    remedy = finding(cause("irq", "local_timer", function))["remedy"]
    assert "Move" not in remedy and "before the run" not in remedy


def test_unnamed_timers_do_not_show_that_nothing_keeps_the_tick(finding):
    assert "nothing was seen" not in finding(cause("irq", "local_timer"))["remedy"]


def test_the_armer_of_another_timer_is_not_blamed(finding):
    found = finding(brought_about(TIMER, "armed_by", "nanosleep", "hrtimer_wakeup"))
    assert "app" not in found["evidence"] and "armed before the run" in found["remedy"]


@pytest.mark.parametrize("dependency, reason, remedy", [
    ("sched", "the scheduler", "keep other threads off"),
    ("posix_timer", "a CPU-time timer", "RLIMIT_CPU"), ("perf_events", "a perf event", "profiler"),
    ("clock_unstable", "an unstable scheduler clock", "dmesg"), ("rcu_exp", "RCU", "system calls")])
def test_what_keeps_the_tick_running_is_named(finding, dependency, reason, remedy):
    found = finding(with_detail(TICK, "kept_by", dependency))
    assert f"but {reason} kept the tick running for at least 8" in found["evidence"]
    assert remedy in found["remedy"]


@pytest.mark.parametrize("planted", [SHOOTDOWN, SOFTIRQ, TIMER, TIMER_SOFTIRQ, WORK, TICK])
def test_perf_is_advised_only_where_bpf_cannot_be_had(finding, planted):
    assert not finding(planted).get("command")
    chosen = finding(planted, run=dict(source="perf"))
    assert "with --source bpf." in chosen["remedy"] and not chosen.get("command")
    fallen_back = finding(planted, run=dict(source="perf", fallback_reason="no BTF"))
    assert fallen_back["command"][:2] == ["perf", "record"]


def test_a_period_is_stated_only_for_the_whole_of_its_cause(finding, diagnose):
    assert "every 505 ms" in finding(SOFTIRQ | dict(period_ns=505_000_000))["evidence"]
    mixed = TIMER | dict(period_ns=4_000_000, count=18, total_ns=1_800_000,
                         details=TIMER["details"] + TICK["details"])
    assert ["every" in found["evidence"] for found in diagnose([mixed], {})] == [False, False]


def test_trains_and_steal_time_explain_the_unexplained(finding):
    found = finding(cause("unexplained", "unexplained"), unexplained_steal_ns=200_000,
                    trains=[dict(period_ns=10_000_000, count=10, total_ns=320_000)] * 2)
    assert found["id"] == "hypervisor"
    for words in "640 us of it came at regular", "32.0 us every 10.0 ms", "200 us was steal time":
        assert words in found["evidence"]
