"""A guest boots with the options that `check` has advised in another. See guest/boot.sh."""

import json
import re

import pytest

import models
from guests import Boot, Guest
from trees import members

pytestmark = [pytest.mark.guest, pytest.mark.long]
COMPLAINT = re.compile(r"Housekeeping:|isolcpus:|NO_HZ: Clearing|bad CPU range|nonexistent CPUs|"
                       r"Unknown kernel command line.*(isolcpus|nohz|nocbs|tsc)|WARNING:")
# Debian 11's kernel can neither stop the tick nor offload RCU.
KERNELS = {"5.10": models.Kernel((5, 10), 4, False), "6.1": models.Kernel((6, 1), 4, True),
           "6.12": models.Kernel((6, 12), 4, True)}
ALL = "isolcpus nohz-full rcu-nocbs managed-irq"


class Booted:
    def __init__(self, folder, kernel, cmdline):
        folder.mkdir()
        self.guest = Guest(folder, Boot("boot.sh", kernel, ("-c", 4, "-d", 2, "-a", cmdline), 20))
        self.findings = {found["id"]: found for found in self.json("check")["findings"]}
        log = self.text("dmesg")
        offloaded = re.search(r"Offload RCU callbacks from CPUs: ([\d,-]+)", log)
        self.complaints = [line for line in log.splitlines() if COMPLAINT.search(line)]
        self.domain = members(self.text("isolated"))
        self.tick = members(self.text("nohz_full").removeprefix("(null)"))
        self.rcu = members(offloaded[1] if offloaded else "")
        self.queues = members(",".join(self.text("queues").split()))

        model = models.boot(KERNELS[kernel], cmdline)
        assert (self.domain, self.tick, self.rcu) == (model.domain, model.tick, model.rcu)
        assert bool(self.complaints) == bool(model.complaints), self.complaints

    def text(self, name):
        return (self.guest.folder / f"{name}.txt").read_text().strip()

    def json(self, step):
        return json.loads(self.guest[step].read("json"))


@pytest.mark.parametrize("kernel, cmdline, followed", [
    *[(kernel, *case) for kernel in ("6.1", "6.12") for case in [
        ("nohz_full=3 isolcpus=nohz,domain,2-3", ALL),
        ("", ALL), ("", "managed-irq"), ('rcu-nocbs="2"', "rcu-nocbs"),
        ("isolcpus=2 nohz_full=3", "nohz-full"), ("isolcpus=nohz,domain,2", "isolcpus")]],
    ("5.10", "", "isolcpus managed-irq"),
    ("5.10", "isolcpus=2", "managed-irq"),
    ("5.10", "isolcpus=nohz,domain,2-3", "isolcpus")])
def test_the_advised_options_give_the_advised_isolation(tmp_path, kernel, cmdline, followed):
    before = Booted(tmp_path / "before", kernel, cmdline)
    remedies = [before.findings[name]["remedy"] for name in followed.split()]
    for remedy in remedies:
        cmdline = models.with_options(cmdline, models.advised_options(remedy))
    after = Booted(tmp_path / "after", kernel, cmdline)

    assert not after.complaints and not set(followed.split()) & set(after.findings), cmdline
    tick = models.named_cpus(remedies, "tick")
    assert after.tick == before.tick | tick
    assert after.domain == before.domain | models.named_cpus(remedies, "domain")
    assert after.rcu == before.rcu | tick | models.named_cpus(remedies, "rcu")
    if "managed-irq" in followed:
        # A queue whose CPUs are all isolated stays, and the finding does not name its CPU.
        named = members(before.findings["managed-irq"]["cpus"])
        assert named and named <= before.queues and after.queues and not after.queues & named

    # The command that moves IRQs works, and is not given a second time.
    assert "irq-affinity" in before.findings and before.guest["moved"].status == 0
    assert "irq-affinity" not in [found["id"] for found in before.json("again")["findings"]]


def test_an_old_kernels_cpuinfo_is_not_opened(tmp_path):
    step = Booted(tmp_path / "guest", "5.10", "").guest["opened"]
    opened = [line for line in step.err.splitlines() if "/proc/cpuinfo" in line]
    assert opened and all("O_PATH" in line for line in opened)
    assert step.result(may_fall_back=True)["host"]["cpu_model"] == step.read("model").strip() != ""


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_option_against_the_clocks_watchdog_ends_its_timer(tmp_path_factory, kernel):
    def has_timer(cmdline):
        guest = Guest(tmp_path_factory.mktemp("clock"),
                      Boot("clock_watchdog.sh", kernel, ("-w", "-a", cmdline), 20))
        if (guest.folder / "clock.txt").read_text() != "tsc\n":
            pytest.skip("the guest gave up its emulated TSC")
        assert not COMPLAINT.search((guest.folder / "dmesg.txt").read_text())
        return "clocksource_watchdog" in (guest.folder / "timers.txt").read_text()

    assert has_timer("") and not has_timer("tsc=nowatchdog")
