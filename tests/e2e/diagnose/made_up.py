"""A made-up machine and made-up causes on its CPU 2, for the tests of findings."""

import json
import time

from harness import BUILD, run

CPU_DIR = "sys/devices/system/cpu"
IRQ_FILE = "proc/irq/40/smp_affinity_list"
WORK_MASK = "sys/devices/virtual/workqueue/cpumask"
MACHINE = {f"{CPU_DIR}/online": "0-3", f"{CPU_DIR}/nohz_full": "", "usr/sbin/grubby": "",
           "proc/cmdline": "quiet", IRQ_FILE: "0-3", WORK_MASK: "f"}


def cause(kind, name, function=None, sender="", **more):
    details = [dict(relation="function", name=function, count=9, total_ns=900_000, sender=sender)]
    ids = dict(pid=77, tid=77, host_tid=77) if kind == "thread" else {}
    return dict(kind=kind, name=name, count=9, total_ns=900_000, max_ns=100_000,
                details=details if function else []) | ids | more


def diagnoser(tmp_path, sample):
    """Returns a function that diagnoses causes on a machine with the given files."""
    def diagnose(causes, files, cpus=(2,), by_default=False, beside=(), audit=False, **more):
        for path, text in (MACHINE | files).items():
            if text is not None:
                (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / path).write_text(text.removeprefix("read-only ") + "\n")
                (tmp_path / path).chmod(0o444 if text.startswith("read-only") else 0o644)
        sample["findings"] = []
        sample["start_unix_ns"] = time.time_ns()
        sample["cpus"] = [*beside] + [sample["cpus"][0] | dict(
            cpu=cpu, causes=causes, max_ns=100_000, steal_ns=0,
            noise_ns=sum(one["total_ns"] for one in causes)) | more for cpu in cpus]
        done = run(tmp_path, *["--default-cpus"] * by_default, *["--audit"] * audit,
                   program=BUILD / "tests/rediagnose", input=json.dumps(sample))
        return json.loads(done.stdout)["audit" if audit else "findings"]
    return diagnose
