"""quietcore timerlat with the probe, as its consumers run it. The guests have the tracer."""

import re
import signal

import pytest

from harness import (CPU, OTHER, QUIETCORE, disturbing, load_result, needs_bpf, needs_root,
                     needs_two_cpus, refusal, run, started, wait_for)
from wakeups import read_analysis, read_timerlat_hist

pytestmark = [pytest.mark.shared, needs_two_cpus]
BOTH = f"{OTHER},{CPU}"


@pytest.fixture
def rtla(tmp_path):
    (tmp_path / "rtla").symlink_to(QUIETCORE)
    return lambda *arguments, **options: run("timerlat", *arguments, program=tmp_path / "rtla",
                                             cwd=tmp_path, **options)


@needs_root
def test_rtevals_command_has_three_columns_and_an_analysis(rtla, tmp_path):
    with disturbing("ticker", 99, 200000, 30000):
        out = rtla("hist", "-p100", "-P", "f:95", "-u", f"-c{BOTH}", "-E3500", "--no-summary",
                   "--dma-latency=0", "-T20000", "-t=stop.txt", "--dump-task", "-d60",
                   status=2).stdout
    rows = read_timerlat_hist(out)
    assert rows["Index"] == [f"{name}-{cpu:03}" for cpu in (OTHER, CPU)
                             for name in ("IRQ", "Thr", "Usr")]
    assert {len(cells) for cells in rows.values()} == {6} and list(rows)[-1] == "over:"
    assert "\n# Duration:   0 00:" in out and "\nrtla timerlat hit stop tracing\n## CPU" in out
    assert read_analysis(out)["Thread latency:"] >= 20000
    assert re.search(rf"Printing CPU tasks:\n    \[{OTHER:03}\] +\S+:\d+\n", out)
    assert "stop tracing hit" in (tmp_path / "stop.txt").read_text()


@needs_root
def test_lavas_command_has_two_columns_and_its_histogram_files(rtla, tmp_path):
    done = rtla("hist", "--dma-latency=0", "-d", "200ms", "--no-header", "--trace", "-c", BOTH,
                "-e", "osnoise:irq_noise", "--trigger", "hist:key=cpu,desc,duration.buckets=1000",
                "--engine", "probe")
    rows = read_timerlat_hist(done.stdout)
    assert "\n\n" not in done.stdout and {len(cells) for cells in rows.values()} == {4}
    assert [sum(column) for column in zip(*list(rows.values())[:-4])] == rows["count:"]
    assert all(irq <= thread for irq, thread in zip(rows["min:"][::2], rows["min:"][1::2]))
    assert "\nALL:        IRQ       Thr\ncount:" in done.stdout
    assert (tmp_path / "osnoise_irq_noise_hist.txt").exists() and "recorded nothing" in done.stderr


@needs_root
@needs_bpf
def test_the_analysis_names_the_blocking_thread_and_its_stack(rtla, tmp_path):
    """The wake-up that is analysed is the one in the result, whatever a busy machine adds."""
    with disturbing("ticker", 99, 400000, 150000) as load:
        out = rtla("top", "-c", CPU, "--aa-only", 100000, "-d60", "--json", "run.json",
                   status=2).stdout
    values, worst = read_analysis(out), load_result(tmp_path / "run.json")["cpus"][0]["worst"][0]
    assert out.startswith("rtla timerlat hit stop tracing\n") and "Timer Latency" not in out
    if "Thread latency:" in values:
        planted_ns = sum(link["duration_ns"] for link in worst["chain"]
                         if link["name"] == "planted")
        assert values.get(f"planted:{load.pid}", 0) == pytest.approx(planted_ns / 1000, abs=16)
    assert not (tmp_path / "timerlat_trace.txt").exists()


@needs_root
def test_top_has_rtlas_columns(rtla):
    lines = rtla("-q", "-n", "-d", "100ms", "-c", CPU, "-A", 10).stdout.splitlines()
    assert lines[1:3] == [
        "  0 00:00:00   |          IRQ Timer Latency (ns)        "
        "|         Thread Timer Latency (ns)",
        "CPU COUNT     " + " |      cur       min       avg       max" * 2]
    assert re.fullmatch(rf" *{CPU} #[\d ]{{9}}( \|[ \d]{{9}}( [ \d]{{9}}){{3}}){{2}}", lines[3])
    assert lines[5].startswith("ALL #") and lines[5][26:55] == lines[3][26:55] and len(lines) == 6


def test_an_irq_limit_that_cannot_be_judged_is_an_error(rtla):
    done = rtla("-q", "-i1", "-d", "100ms", "-c", CPU, status=1,
                prefix=["setpriv", "--bounding-set=-all", "--inh-caps=-all"])
    assert "may have reached the limit of -i" in done.stderr


def test_a_cpu_without_samples_keeps_its_columns(rtla):
    out = rtla("hist", "-p1000000", "-d", "10ms", "-c", BOTH, "--no-irq", "--engine", "probe",
               status=1).stdout
    assert f"Index   Thr-{OTHER:03}   Thr-{CPU:03}\n" in out
    assert "min:          -         - \n" in out


@pytest.fixture
def states(tmp_path):
    """A root with three idle states on CPU, of which the last was disabled before."""
    folder = tmp_path / "root/sys/devices/system/cpu"
    files = [folder / f"cpu{CPU}/cpuidle/state{number}/disable" for number in range(3)]
    for file, value in zip(files, "001"):
        file.parent.mkdir(parents=True)
        file.write_text(value)
    (folder / "online").write_text(BOTH)
    return lambda: "".join(file.read_text().strip() for file in files)


@pytest.mark.parametrize("command, number", [
    ("timerlat hist --engine probe -c", signal.SIGKILL),
    ("cyclictest -q --laptop -a", signal.SIGKILL), ("cyclictest -q --laptop -a", signal.SIGHUP)])
def test_idle_states_are_restored_after_any_signal(tmp_path, states, command, number):
    with started(QUIETCORE, *command.split(), CPU, "--deepest-idle-state", 0, "--root",
                 tmp_path / "root") as process:
        wait_for(lambda: states() == "011" or process.poll() is not None, "the limit")
        assert process.poll() is None, process.communicate()
        process.send_signal(number)
        wait_for(lambda: states() == "001", "the states as they were")


@pytest.mark.parametrize("flags, words", [
    ("top -U", "-U/--user-load: this is not supported"), ("top --bpf-action a.o", "--bpf-action"),
    ("top -p 99", "from 100"), ("top -u -k", "either -u or -k"),
    ("top --dma-latency 10001", "10000"),
    ("hist --no-irq --no-thread", "not both"), ("top --stack-format odd", "truncate, skip or full"),
    ("hist -t /nowhere/t", "-t/--trace"), ("odd", "timerlat has the modes")])
def test_a_bad_value_is_refused_before_measuring(flags, words):
    assert words in refusal("timerlat", *flags.split())
