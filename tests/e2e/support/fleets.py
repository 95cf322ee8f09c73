"""Results of made-up nodes, of two kinds of hardware. Their noise varies as real noise does."""

import json
import random
import sys
from pathlib import Path

SAMPLE = json.loads((Path(__file__).resolve().parents[2] / "fixtures/result-v1.json").read_text())
RUNTIME_NS = 10 * 10**9
# The second kind is four times as noisy and much slower, which must not make it stand out.
KINDS = [("Alpha 9000", 0.0005, 3.0e9), ("Beta 200", 0.002, 2.1e9)]
USUAL = [("irq", "local_timer", 0.6), ("softirq", "TIMER", 0.1), ("thread", "kworker/{}:1", 0.1),
         ("thread", "ksoftirqd/{}", 0.05), ("unexplained", "unexplained", 0.15)]


def cause(kind, name, total_ns, max_ns, **more):
    ids = dict(pid=77, tid=77, host_tid=77) if kind == "thread" else {}
    return dict(kind=kind, name=name, count=100, total_ns=int(total_ns),
                max_ns=int(max_ns)) | ids | more


def sum_up(cpu):
    cpu["causes"].sort(key=lambda each: -each["total_ns"])
    longest = max(cpu["causes"], key=lambda each: each["max_ns"])
    link = {key: longest[key] for key in ("kind", "name", "pid", "tid", "host_tid")
            if key in longest} | dict(duration_ns=longest["max_ns"])
    cpu.update(noise_ns=sum(each["total_ns"] for each in cpu["causes"]), max_ns=longest["max_ns"],
               worst=[dict(at_ns=1, duration_ns=longest["max_ns"], chain=[link])])


def node(number, seed=0, cpus=4):
    chance = random.Random(f"{seed} {number}")
    model, share, clock_hz = KINDS[number % 2]
    share *= chance.lognormvariate(0, 0.2)
    result = SAMPLE | dict(
        duration_ns=RUNTIME_NS, findings=[], cpus=[],
        audit=[dict(id="stat-interval", cpus="1", total_ns=0, evidence="", remedy="")],
        host=SAMPLE["host"] | dict(
            name=f"n{number:04}", cpu_model=model, kernel="6.1.0-18",
            cmdline=f"root=UUID={chance.getrandbits(64):x} console=tty0 console=ttyS0 "
                    "nohz_full=1-3"))
    for cpu in range(cpus):
        lost_ns = RUNTIME_NS * share * chance.lognormvariate(0, 0.2)
        causes = [cause(kind, name.format(cpu), part * lost_ns,
                        20_000 * chance.lognormvariate(0, 0.5)) for kind, name, part in USUAL]
        result["cpus"].append(SAMPLE["cpus"][0] | dict(
            cpu=cpu, runtime_ns=RUNTIME_NS, causes=causes, timeline=[], histogram=[],
            surroundings=dict(frequency_hz=clock_hz * chance.gauss(1, 0.01))))
        sum_up(result["cpus"][-1])
    return result


def plant(result, kind, name, share, cpus=None, max_ns=30_000, **more):
    """Adds a cause that takes this share of each of those CPUs."""
    for cpu in result["cpus"]:
        if cpus is None or cpu["cpu"] in cpus:
            cpu["causes"].append(cause(kind, name, share * RUNTIME_NS, max_ns, **more))
            sum_up(cpu)
    return result


def save(folder, results):
    folder.mkdir(exist_ok=True)
    for number, result in enumerate(results):
        (folder / f"{number}.json").write_text(json.dumps(result))
    return folder


if __name__ == "__main__":
    FOLDER, NODES, CPUS = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    save(FOLDER, (plant(node(n, cpus=CPUS), "thread", f"stray{n}", 0.01 * (n % 99 == 0))
                  for n in range(NODES)))
