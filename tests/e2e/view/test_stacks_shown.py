"""Stacks, owners and periods in the report, the folded stacks, the page and the timeline."""

import collections
import copy
import json
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from browser import needs_chromium, render
from harness import FIXTURES, check_page, refusal, run

pytestmark = pytest.mark.shared
FLAMEGRAPH = Path("/usr/share/perl5/Devel/NYTProf/flamegraph.pl")
JOB = {"kind": "job", "name": "211", "user": "alice"}
START = ["__libc_start_call_main", "__libc_start_main", "_start"]
ENTRY = ["do_syscall_64", "entry_SYSCALL_64_after_hwframe"]
UNMAP = ["smp_call_function_many_cond", "flush_tlb_mm_range", "unmap_region", "__x64_sys_munmap",
         *ENTRY]
LONG = ("void store::detail::Pool<std::map<int, std::vector<char, std::allocator<char> > > >::"
        "drain<true>(std::function<void (int)> const&, unsigned long) const")
HOSTILE = "<b>;\"'&\x1b[31m\n</svg> 7"


def stack(total_ns, user, kernel=(), **more):
    return dict(frames=[*kernel, *user], kernel_frames=len(kernel), count=1, total_ns=total_ns,
                **more)


def cause(kind, name, total_ns, **more):
    return dict(kind=kind, name=name, count=10, total_ns=total_ns, max_ns=1, **more)


def thread(name, tid, total_ns, **more):
    return cause("thread", name, total_ns, pid=tid, tid=tid, host_tid=tid, **more)


def with_causes(result, *causes):
    result = copy.deepcopy(result)
    result["cpus"][0] |= dict(causes=list(causes), noise_ns=sum(c["total_ns"] for c in causes))
    return result


def view(result, *flags):
    return run("report", "-", *flags, input=json.dumps(result)).stdout


def lines(result, *flags):
    text = view(result, *flags)
    check_page(text)
    return [line.strip() for line in text.splitlines()]


def folded(result):
    rows = [line.rsplit(" ", 1) for line in view(result, "--folded", "-").split("\n")[:-1]]
    assert len(dict(rows)) == len(rows)
    return {path: int(weight) for path, weight in rows}


@pytest.fixture
def rich(sample):
    backup = thread("backup", 5953, 100_000_000, cgroup="/slurm/job_211", owner=JOB,
                    period_ns=505_000_000, stacks=[
                        stack(40_000_000, ["__memmove_avx", "compress", "archive", "main", *START]),
                        stack(20_000_000, ["compress", "archive", "main", *START]),
                        stack(15_000_000, [LONG, "main", *START]),
                        stack(1_000_000, ["rare", "main", *START]),
                        stack(12_000_000, ["clock_nanosleep", "pace", "main", *START],
                              ["__schedule", "__x64_sys_clock_nanosleep", *ENTRY], at_sleep=True),
                        stack(90_000_000, ["__libc_write", "kick", "main", *START],
                              ["try_to_wake_up", "ksys_write", *ENTRY], relation="woken_by",
                              origin="cron")])
    ipi = cause("ipi", "call_function", 50_000_000, stacks=[
        stack(1_000_000, [], ["flush_tlb_func", "asm_sysvec_call_function"]),
        stack(40_000_000, ["__munmap", "free", "drop_cache", "main", *START], UNMAP,
              relation="sent_by", origin="java")])
    result = with_causes(sample, backup, ipi, cause("unexplained", "unexplained", 32_000_000))
    cpu = result["cpus"][0]
    cpu["trains"] = [dict(period_ns=10_000_000, count=500, total_ns=16_000_000)]
    cpu["unexplained_steal_ns"] = 3_200_000
    cpu["worst"][0]["chain"][-1] |= dict(stack=1, origin_stack=2)
    cpu["worst"][0]["steal_ns"] = 2000
    result["gap_stacks"] = [{key: backup["stacks"][n][key] for key in ("frames", "kernel_frames")}
                            for n in (1, 5)]
    return result


def test_the_report_has_the_frames_that_matter_with_their_shares(rich):
    shown = lines(rich)
    first = shown.index("Slurm job 211 of alice; every 505 ms")
    assert shown[first + 1:first + 5] == [
        "60% in compress <- archive <- main",
        "15% in store::detail::Pool::drain <- main",
        "12% ran, then went to sleep in clock_nanosleep <- pace <- main",
        "90% woken by cron in write <- kick <- main"]
    assert {"80% sent by java in munmap <- free <- drop_cache <- main",
            "50% every 10.0 ms, 32.0 us each (500 times)",
            "10% steal time (3.20 ms), in which the host ran something else",
            "seen in compress <- archive <- main", "woken from write <- kick <- main",
            "2.00 us of this gap was steal time"} <= set(shown)
    assert not re.search("rare|libc|entry_|schedule ", "\n".join(shown))
    assert "backup (pid 5953) in Slurm job 211 of alice." in " ".join(shown)


def test_what_says_little_is_left_to_all(rich):
    cpu = rich["cpus"][0]
    cpu["worst"][0]["chain"][0]["stack"] = 2
    cpu["causes"][0]["stacks"][5] |= dict(frames=["hrtimer_wakeup"], kernel_frames=1)
    for flags in [], ["--all"]:
        shown = "\n".join(lines(rich, *flags))
        assert ("seen in write" in shown) == ("cron in hrtimer_wakeup" in shown) == bool(flags)


def test_all_shows_every_frame_of_every_stack(rich):
    text = " ".join(lines(rich | {"stacks_skipped": 7}, "--all"))
    assert "Stacks skipped to bound their cost: 7" in text
    assert LONG in text and "1% in rare <- main (1.00 ms) rare main __libc_start_call_main" in text
    assert "unmap_region [kernel]" in text and "cgroup /slurm/job_211" in text
    assert "--all" not in text


@pytest.mark.parametrize("user, kernel, shown", [
    (["fill", "fill", "fill", "a", "b", "c"], [], "fill <- a <- b"),
    (["memset", "touch"], ["clear_page_erms", "exc_page_fault"], "page fault <- memset <- touch"),
    ([], ["_raw_spin_lock", "fold_diff", "refresh", "vmstat_update", "process_one_work",
          "worker_thread", "kthread", "ret_from_fork"], "fold_diff <- vmstat_update"),
    ([], ["schedule", "kthread"], "schedule"),
    (["send", "notify"], ["udp_sendmsg", "__x64_sys_sendto", *ENTRY], "sendto <- notify"),
    (["gzip+0x1f0", "gzip+0x200", *START], [], "gzip+0x1f0"),
    (["python3+0x10", "_PyEval_EvalFrameDefault"], [], "python3+0x10 <- _PyEval_EvalFrameDefault"),
    (["_int_malloc", "malloc", "operator new(unsigned long)", "void std::vector<int>::grow<int>()",
      "(anonymous namespace)::add(int)", "std::thread::_State_impl<F>::_M_run()", "start_thread"],
     [], "std::vector::grow <- add"),
    (["bool ns::operator< <int>(A const&)", "ns::F::operator()(int) const"], [],
     "ns::operator< <- ns::F::operator()"),
    (["<app::Queue<T> as core::ops::Drop>::drop", "app::run::<u8>", "std::rt::lang_start"], [],
     "app::Queue::drop <- app::run"),
    (["f" * 30, "g" * 15, "main"], [], "f" * 30 + " <- " + "g" * 15),
    (["main.(*Server).serve", "__solver_MOD_step"], [],
     "main.(*Server).serve <- __solver_MOD_step"),
    (["a_long_namespace::" * 20 + "Pool::drain(int)"], [],
     "...::a_long_namespace::Pool::drain"),
    (["é" * 500 + "+0x1f0"], [], "é" * 15 + "..." + "é" * 4 + "+0x1f0"),
])
def test_the_choice_of_frames(sample, user, kernel, shown):
    result = with_causes(sample, thread("t", 1, 100, stacks=[stack(100, user, kernel)]))
    assert f"100% in {shown}" in lines(result)


@pytest.mark.parametrize("weights, shown", [
    ((40, 0), "4% in f <- a"), ((999, 0), "99% in f <- a"), ((900, 100), "90% in f <- a"),
    ((500, 500), "100% in f")])
def test_frames_claim_only_the_time_of_the_stacks_that_have_them(sample, weights, shown):
    stacks = [stack(weight, ["f", caller]) for weight, caller in zip(weights, "ab") if weight]
    assert shown in lines(with_causes(sample, thread("t", 1, 1000, stacks=stacks)))


def test_stacks_that_say_nothing_are_left_out(sample):
    waker = dict(relation="woken_by", origin="TIMER", count=9, total_ns=900, kernel_frames=1,
                 frames=["try_to_wake_up"])
    shown = lines(with_causes(sample, thread("t", 1, 1000, stacks=[stack(1, ["f", "a"]), waker])))
    assert not [line for line in shown if "f <- a" in line or "try_to_wake_up" in line]


def test_the_folded_stacks(rich):
    start = ";".join(reversed(START)) + ";main"
    backup = "thread;/slurm/job_211;backup (pid 5953)"
    rows = folded(rich)
    assert rows[f"{backup};{start};archive;compress"] == 20_000_000 and rows[backup] == 12_000_000
    assert rows[f"ipi call_function;sent by java;{start};drop_cache;free;__munmap;"
                + ";".join(name + "_[k]" for name in reversed(UNMAP))] == 40_000_000
    assert rows["ipi call_function"] == 10_000_000 and rows["unexplained"] == 32_000_000
    assert sum(rows.values()) == 182_000_000 and not any("woken" in path for path in rows)


def test_an_old_file_is_folded_by_its_functions_and_gets_no_flame_graph(sample):
    rows = folded(sample)
    assert sum(rows.values()) == sample["cpus"][0]["noise_ns"]
    assert {"thread;backup (pid 5953)", "irq local_timer;tick_nohz_handler_[k]"} <= set(rows)
    assert "class='flame'" not in view(sample, "--html", "-")


def random_result(sample, seed):
    """Its stacks overlap, claim more time than there is, and have the oddest names."""
    chance = random.Random(seed)
    parts = ["", " ", "<", ">", "(", ")", "::", "operator", " const", "é", "字", "_[k]", " 12", "a",
             "__x64_sys_", "+0x", "x" * 200, "(anonymous namespace)::", HOSTILE]

    def name():
        return "".join(chance.choices(parts, k=chance.randrange(5)))

    def names():
        return [name() for _ in range(chance.randrange(4))]

    result = with_causes(sample, *(
        cause(chance.choice(["thread", "ipi"]), name()[:20], 1000, cgroup=name()[:99], stacks=[
            stack(chance.choice([0, 7, 300, 2**63 - 2]), names(), names(), origin=name()[:20],
                  relation=chance.choice(["function", "function", "sent_by", "woken_by", "later"]))
            for _ in range(chance.randrange(9))]) for _ in range(100)))
    result["cpus"].append(result["cpus"][0] | {"cpu": 2})
    return result


@pytest.mark.parametrize("seed", range(3))
def test_any_stacks_add_up_to_the_lost_time_and_stay_text(sample, seed):
    result = random_result(sample, seed)
    rows = [line.rsplit(" ", 1) for line in view(result, "--folded", "-").splitlines()]
    assert sum(int(weight) for _, weight in rows) == 200_000
    assert all(path.isprintable() and not re.search(r" [\d.]*$", path) for path, _ in rows)
    assert lines(result) and lines(result, "--all")
    assert not re.search("<b>|\x1b", view(result, "--html", "-", "--all"))


def test_a_name_is_one_frame_and_cannot_pass_for_the_kernels(sample):
    result = with_causes(sample, thread("a;b", 1, 9, cgroup="/c\nd", stacks=[
        stack(9, ["worker 7", "fake_[k]", ""])]))
    assert folded(result) == {
        r"thread;/c\x0ad;a\x3bb (pid 1);[unknown];fake_\x5bk];worker_7": 9}


@pytest.mark.skipif(not FLAMEGRAPH.exists() or not shutil.which("perl"),
                    reason="libdevel-nytprof-perl is missing")
def test_flamegraph_pl_reads_every_line(sample):
    done = subprocess.run(["perl", FLAMEGRAPH], text=True, capture_output=True, check=True,
                          input=view(random_result(sample, 1), "--folded", "-"))
    assert "all (200,000 samples, 100%)" in done.stdout and "Ignored" not in done.stderr


def test_the_folded_stacks_cannot_share_standard_output():
    assert "only one file" in refusal("report", FIXTURES / "result-v1.json", "--folded", "-",
                                      "--html", "-")


@pytest.mark.parametrize("damage", [
    lambda r: r["cpus"][0]["worst"][0]["chain"][0].update(stack=3),
    lambda r: r["cpus"][0]["worst"][0]["chain"][0].update(origin_stack=2**40),
    lambda r: r.pop("gap_stacks"),
    lambda r: r["cpus"][0]["causes"][0]["stacks"][0].update(kernel_frames=99),
])
def test_an_index_out_of_range_is_refused(rich, damage):
    damage(rich)
    assert "damaged" in refusal("report", "-", "--timeline", "-", input=json.dumps(rich))


def test_the_timeline_has_the_stacks(rich):
    rich["gap_stacks"][0]["frames"][0] = HOSTILE
    events = json.loads(view(rich, "--timeline", "-"))["traceEvents"]
    [args] = [event["args"] for event in events if "stack" in event.get("args", {})]
    assert args["stack"][1:3] == ["archive", "main"] and args["stack"][0].isprintable()
    assert args["origin_stack"][:2] == ["try_to_wake_up [kernel]", "ksys_write [kernel]"]
    assert args["relation"] == "woken by"


@needs_chromium
@pytest.mark.parametrize("width", [400, 1280])
def test_the_flame_graph_is_as_wide_as_the_lost_time(rich, tmp_path, width):
    rich["cpus"][0]["causes"][0]["stacks"][1]["frames"].insert(0, HOSTILE)
    (tmp_path / "page.html").write_text(view(rich, "--html", "-"))
    page = render(tmp_path, width=width)
    assert not {"b", "script"} & set(page["tags"]) and page["links"] == page["loads"] == 0
    assert page["wide"] <= width and "60% in compress" not in page["text"]
    assert "40% in __memmove_avx <- compress <- archive <- main" in page["text"]

    boxes = collections.defaultdict(list)
    for title, left, top, wide in page["flame"]:
        boxes[title.rsplit(": ", 1)[0]].append((left, top, wide))
    [(left, top, wide)], [compress] = boxes["thread"], boxes["compress"]
    assert compress == pytest.approx((left, top + 8 * 18, wide * 0.6), abs=1)
    assert boxes["ipi call_function"] == [pytest.approx((left + wide, top, wide / 2), abs=1)]
    assert {LONG, "unmap_region [kernel]", "<b>;\"'&\\x1b[31m\\x0a</svg> 7"} <= set(boxes)


def test_the_flame_graph_is_bounded_and_keeps_the_innermost_frames(sample):
    stacks = [stack(1000 - n, [f"f{n}-{depth}" + "x" * 99 for depth in range(60)])
              for n in range(200)]
    stacks.insert(0, stack(100_000, ["innermost" + "y" * 10**5] + ["again"] * 5000))
    page = view(with_causes(sample, thread("t", 1, 300_000, stacks=stacks)), "--html", "-")
    graph = page[page.index("<figure class='flame'>"):].split("</figure>")[0]
    assert len(graph) < 500_000 and "innermost" in graph and "[outer frames]" in graph
    assert "are left out; --folded has them" in graph


def watched(name, tid, **more):
    sums = dict.fromkeys("cpu run_ns noise_ns count max_ns wakeups wakeup_ns wakeup_max_ns "
                         "migrations minor_faults major_faults fault_ns".split(), 1)
    return sums | dict(name=name, tid=tid, host_tid=tid, **more)


def test_the_watched_job_and_the_victims_owners(sample):
    sample |= dict(engine="passive", cgroup="/slurm/job_211", owner=JOB,
                   threads=[watched("a", 1, owner=JOB), watched("b", 2, owner=JOB)])
    text = " ".join(lines(sample))
    assert "by watching Slurm job 211 of alice (cgroup /slurm/job_211);" in text
    assert "They belong to Slurm job 211 of alice." in text
    sample["threads"][1] = watched("b", 2, cgroup="/<b>\x1b")
    assert {"Slurm job 211 of alice", "cgroup /<b>\\x1b"} <= set(lines(sample))
    assert "cgroup /&#60;b&#62;\\x1b" in view(sample, "--html", "-")


def changes(tmp_path, sample, before, after):
    """Each cause's name, with its owner, and how it changed."""
    (tmp_path / "before.json").write_text(json.dumps(with_causes(sample, *before)))
    text = view(with_causes(sample, *after), "--compare", tmp_path / "before.json")
    return {(name, owner): change for name, change, owner in re.findall(
        r"(?m)^  thread (.+?)  .* (\S+)\n(?: {6}(.*)\n)?", text)}


def test_a_comparison_keeps_owners_apart(sample, tmp_path):
    def python(tid, job):
        return thread("python", tid, 10**6, owner=JOB | {"name": job})

    assert changes(tmp_path, sample, [python(1, "7"), python(2, "8")],
                   [python(3, "7"), python(4, "9")]) == {
        ("python", f"Slurm job {job} of alice"): change
        for job, change in [(7, "same"), (8, "gone"), (9, "new")]}
    assert changes(tmp_path, sample, [thread("python", 1, 2 * 10**6)],
                   [python(3, "7"), python(4, "9")]) == {("python", ""): "same"}


def test_a_comparison_matches_short_lived_processes_by_their_owner(sample, tmp_path):
    before, after = ([cause("thread", name, 10**6, threads=30, ended=True, owner=JOB)]
                     for name in ("sh", "sed, sh, awk"))
    assert changes(tmp_path, sample, before, after) == {
        ("(short-lived processes)", "Slurm job 211 of alice"): "same"}


def test_the_tick_keeps_its_name_beside_the_stacks_of_another_timer(sample):
    armed = dict(relation="armed_by", function="hrtimer_wakeup")
    details = [dict(relation="function", name="tick_nohz_handler", count=5, total_ns=700),
               dict(relation="function", name="hrtimer_wakeup", count=5, total_ns=300),
               dict(name="feed", count=4, total_ns=200, **armed)]
    timer = cause("irq", "local_timer", 1000, details=details,
                  stacks=[stack(50, ["pace"], origin="feed", **armed)])
    assert folded(with_causes(sample, timer)) == {
        "irq local_timer;tick_nohz_handler_[k]": 700, "irq local_timer;hrtimer_wakeup_[k]": 100,
        "irq local_timer;hrtimer_wakeup armed by feed;pace": 200}
