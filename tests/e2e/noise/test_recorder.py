"""The flight recorder."""

import os
import re
import signal
from pathlib import Path

import pytest

from busy import ahead_of_other_work, let_run, separate_bursts  # noqa: F401
from harness import (CPU, OTHER, QUIETCORE, check_page, descendants, disturbing, load_result,
                     measuring, needs_root, needs_two_cpus, run, started, stop, wait_for, watching)
from trees import write

pytestmark = [needs_root, needs_two_cpus,
              pytest.mark.usefixtures("off_the_measured_cpu", "ahead_of_other_work")]


def trigger(result):
    [gap] = [gap for gap in result["cpus"][0]["gaps"]
             if gap["at_ns"] == result["recording"].get("trigger_at_ns", 0)]
    assert gap["duration_ns"] == result["recording"]["trigger_ns"]
    return gap


def test_each_spike_has_a_file_with_its_events_and_a_signal_makes_one(tmp_path):
    folder = tmp_path / "made/here"
    with measuring(tmp_path / "r.json", "--record-above", "25ms", "--out", folder) as process:
        separate_bursts(process.probe, 3, 30000)
        process.send_signal(signal.SIGUSR1)
        [on_demand] = wait_for(lambda: list(folder.glob("now-*.json")), "the file")
        report = check_page(stop(process))
    files = sorted(folder.glob("gap-*.json"))
    results = [load_result(path) for path in files]
    planted = [result for result in results
               if any(link["name"] == "planted" and link["duration_ns"] > 5e6
                      for link in trigger(result)["chain"])]
    assert len(planted) == 3 and load_result(on_demand)["cpus"][0]["cpu"] == CPU
    assert load_result(tmp_path / "r.json")["recording"] == {
        "above_ns": 25e6, "spikes": len(files), "saved": len(files)}
    assert f"The recorder saved {len(files)} files." in report
    for result in planted:
        gap, events = trigger(result), result["cpus"][0]["events"]
        assert result["findings"]
        # Only a flood of other events during the gap may push its start out of the ring.
        # That holds 256 events, of which up to 64 may be later than the file.
        if sum(event["at_ns"] >= gap["at_ns"] for event in events) < 192:
            assert ("switch", "planted") in [(event["event"], event["name"]) for event in events]
            assert events[0]["at_ns"] < gap["at_ns"]
    assert "Recorded for the gap of" in check_page(run("report", files[0]).stdout)


@pytest.mark.timing
def test_a_storm_keeps_the_worst_and_counts_the_rest(tmp_path):
    (tmp_path / "gap-of-someone-else.json").write_text("kept")
    with disturbing("spin", name="work") as work, watching(
            "-p", work.pid, "--record-above", 1, "--out", tmp_path, "--json",
            tmp_path / "r.json") as process:
        with disturbing("timers"), disturbing("bursts", 20, 2000, 9000):
            let_run(work.pid, 30)
            stop(process)
    whole = load_result(tmp_path / "r.json")
    assert (tmp_path / "gap-of-someone-else.json").read_text() == "kept"
    kept = sorted((trigger(load_result(path))["duration_ns"] for path in tmp_path.glob("gap-2*")),
                  reverse=True)
    assert len(kept) == whole["recording"]["saved"] == 100 < whole["recording"]["spikes"] / 10
    longest = whole["notes"][-1].split()[-1][:-1]
    assert trigger(load_result(tmp_path / longest))["duration_ns"] == kept[0]
    assert kept[:10] == [gap["duration_ns"] for gap in whole["cpus"][0]["worst"]]


def test_a_folder_that_goes_away_costs_only_the_files(tmp_path):
    with measuring(tmp_path / "r.json", "--record-above", "25ms", "--out",
                   tmp_path / "out") as run_:
        (tmp_path / "out").rename(tmp_path / "gone")
        with disturbing("bursts", 1, 30000, 30000):
            assert any("recording goes on" in line for line in iter(run_.stderr.readline, ""))
            assert "planted" in stop(run_, status=1)
    recording = load_result(tmp_path / "r.json")["recording"]
    assert 0 < recording["unwritten"] == recording["spikes"] - recording["saved"]
    assert "could not be written" in check_page(run("report", tmp_path / "r.json").stdout)


@pytest.mark.timing
def test_no_file_is_synced_and_those_of_gaps_come_in_rare_batches(tmp_path):
    """On the optimised build, as the leak checker cannot run under strace."""
    folder = tmp_path / "out"
    calls = "fsync,fdatasync,sync,syncfs,sync_file_range,open,openat,rename,renameat,renameat2"
    with disturbing("spin", name="work") as work, started(
            "strace", "-f", "--seccomp-bpf", "-ttt", "-o", tmp_path / "calls", "-e", calls,
            QUIETCORE, "why", "-p", work.pid, "--record-above", 1, "--out", folder) as tracer:
        first = wait_for(lambda: list(folder.glob("gap-*")), "the first file")
        pid = descendants(tracer.pid)[0]
        threads = {path.read_text().strip(): path.parent.name
                   for path in Path(f"/proc/{pid}/task").glob("*/comm")}
        assert "qc-recorder" in threads
        os.kill(pid, signal.SIGUSR1)
        wait_for(lambda: list(folder.glob("now-*")), "the file on demand")
        wait_for(lambda: len(list(folder.glob("gap-*"))) >= min(len(first) + 50, 100), "a batch")
        os.kill(pid, signal.SIGTERM)
        tracer.communicate(timeout=60)
        assert tracer.returncode == 0
    text = (tmp_path / "calls").read_text()
    assert not re.search(r"sync\w*\(|O_D?SYNC", text)
    # Load can only make the batches rarer, and the run longer.
    calls = [(float(time), call) for time, call in re.findall(r"(?m)^\d+ +([\d.]+) (.*)", text)]
    batches = (calls[-1][0] - calls[0][0]) // 5 + 2
    assert 50 <= sum("/gap-" in call for _, call in calls) <= 100 * batches
    # Function names are read once for a batch, for the file on demand, and at the end.
    # The thread that names stacks reads them once, and keeps them.
    readers = re.findall(r"(?m)^(\d+) .*/proc/kallsyms", text)
    for_stacks = readers.count(threads.get("qc-stacks"))
    assert for_stacks <= 1 and 2 <= len(readers) - for_stacks <= batches + 2


CONTROLLER = "sys/devices/pci0/0000:00:02.0"


def irq(number, name, allowed, effective):
    return {f"{CONTROLLER}/msi_irqs/{number}": "msix", f"sys/kernel/irq/{number}/actions": name,
            f"proc/irq/{number}/smp_affinity_list": allowed,
            f"proc/irq/{number}/effective_affinity_list": effective}


def queue_for_each_cpu(workqueue_cpus):
    return irq(40, "nvme0q1", OTHER, OTHER) | irq(41, "nvme0q2", CPU, CPU) | {
        f"{CONTROLLER}/block/disk/mq/1/cpu_list": CPU,
        "sys/devices/virtual/workqueue/cpumask": f"{sum(1 << cpu for cpu in workqueue_cpus):x}"}


BOTH = f"{OTHER},{CPU}"


@pytest.mark.parametrize("device, files, warns", [
    ("partition", irq(41, "virtio1-req.0", BOTH, CPU), True),
    ("volume", irq(41, "virtio1-req.0", BOTH, CPU), True),
    ("partition", irq(41, "virtio1-req.0", BOTH, OTHER) | irq(40, "virtio1-config", BOTH, CPU),
     False),
    ("partition", queue_for_each_cpu([OTHER, CPU]), True),
    ("partition", queue_for_each_cpu([OTHER]), False)])
def test_a_disk_that_interrupts_the_watched_cpu_gets_a_warning(tmp_path, device, files, warns):
    number = os.stat(tmp_path).st_dev
    if not os.major(number):
        pytest.skip("the temporary folder is on no block device")
    places = {"partition": f"{CONTROLLER}/block/disk/disk1",
              "volume": "sys/devices/virtual/block/dm-0"}
    root = write(tmp_path / "root", files | {
        "sys/devices/system/cpu/online": f"0-{CPU}", "sys/dev/block/other": "",
        f"{places['partition']}/partition": 1, f"{places['volume']}/size": 1})
    (root / places["volume"] / "slaves").mkdir()
    (root / places["volume"] / "slaves/disk1").symlink_to(root / places["partition"])
    (root / f"sys/dev/block/{os.major(number)}:{os.minor(number)}").symlink_to(
        root / places[device])
    done = run("why", "--root", root, "--force", "-c", CPU, "-d", "10ms", "--record-above", "1s",
               "--out", tmp_path / "out")
    warning = f"such as IRQ 41, reach the watched CPU {CPU},"
    assert (warning in done.stderr, warning in check_page(done.stdout)) == (warns, warns)
    assert warns or "--out" not in done.stderr


def test_a_folder_on_tmpfs_gets_no_warning(tmp_path):
    script = f'mount -t tmpfs none "$1" && "$0" why --force -c {CPU} -d 10ms --record-above 1s ' \
             '--out "$1"'
    assert run(tmp_path, prefix=["unshare", "-m", "sh", "-c", script]).stderr == ""
