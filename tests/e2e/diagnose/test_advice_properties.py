"""Advice can be followed blindly, on seeded hosts whose kernel and irqbalance are models."""

import json
import random
import re
import subprocess
from collections import Counter

import pytest

import models
from harness import IS_LONG, run
from remedies import actions
from trees import cpu_text, members, thread, write

pytestmark = [pytest.mark.lengthy, pytest.mark.shared]
CPUS = "sys/devices/system/cpu"
ENTRY = "boot/loader/entries/host-{}.{}.0.conf"
KINDS = {"isolcpus": "domain", "nohz-full": "tick", "managed-irq": "managed_irq",
         "rcu-nocbs": "rcu"}


def some_cpus(chance, count):
    first = chance.choice([0, 1, 1, 2, 2, count // 2, count // 2, count - 1])
    cpus = range(first, chance.choice([first + 1, first + 2, count]), chance.choice([1, 1, 1, 2]))
    return {cpu for cpu in cpus if cpu < count}


def some_cmdline(chance, count):
    usual, words = some_cpus(chance, count), ["quiet"]
    for name in "isolcpus", "nohz_full", "rcu_nocbs":
        for _ in range(chance.choice([0] * 9 + [1] * 10 + [2])):
            value = chance.choice([cpu_text(usual)] * 10 + [cpu_text(some_cpus(chance, count))] * 6
                                  + ["2-N", f"2-{count}", f"1-{count - 1}:1/2"])
            if name == "isolcpus":
                value = chance.choice(["", "domain,", "managed_irq,", "domain,managed_irq,",
                                       "nohz,domain,", "nohz,"]) + value
            words.append(chance.choice([f"{name}={value}"] * 20 + [
                f'{name}="{value}"', f'"{name}={value}"', f"{name.replace('_', '-')}={value}"]))
    chance.shuffle(words)
    return " ".join(words)


class Host:
    """A tree for --root that can follow advice and reboot."""

    def __init__(self, root, chance):
        self.root, self.has_grubby = root, chance.random() < 0.6
        self.kernel = models.Kernel(chance.choice([(5, 10), (5, 15), (6, 1), (6, 12)]),
                                    chance.choice([4, 8, 16, 64]), chance.random() < 0.9)
        self.entry = root / ENTRY.format(*self.kernel.version)
        write(root, {f"{CPUS}/{name}": f"0-{self.kernel.cpus - 1}"
                     for name in ("online", "present", "possible")})
        write(root, {"proc/sys/kernel/osrelease": "{}.{}.0".format(*self.kernel.version),
                     "usr/sbin/grubby" if self.has_grubby else "usr/sbin/update-grub": "",
                     "etc/default/grub.d/other.cfg": "# GRUB_CMDLINE_LINUX=isolcpus=1"})
        cmdline = some_cmdline(chance, self.kernel.cpus)
        self.save(cmdline if self.has_grubby else cmdline.replace('"', ""))
        self.reboot()

    def save(self, cmdline):
        self.own_options = cmdline
        write(self.root, {self.entry: f"options {cmdline}"} if self.has_grubby else
              {"etc/default/grub": f'GRUB_CMDLINE_LINUX_DEFAULT="{cmdline}"'})

    def saved(self):
        if self.has_grubby:
            return self.own_options
        return subprocess.check_output(
            ["sh", "-c", 'for file in ./grub grub.d/*.cfg; do . "$file"; done; '
             "echo $GRUB_CMDLINE_LINUX $GRUB_CMDLINE_LINUX_DEFAULT"],
            cwd=self.root / "etc/default", text=True).strip()

    def reboot(self):
        self.cmdline = self.saved()
        self.now = models.boot(self.kernel, self.cmdline)
        write(self.root, {"proc/cmdline": self.cmdline,
                          f"{CPUS}/isolated": cpu_text(self.now.domain)})
        if self.kernel.has_nohz_full:
            write(self.root, {f"{CPUS}/nohz_full": cpu_text(self.now.tick)})

    def check(self, picked):
        """The findings about boot options. A queue that serves all CPUs picks the worst one.

        If no CPU is picked, the isolated ones are audited.
        """
        audited = picked or self.now.domain | self.now.tick
        write(self.root, {"proc/irq/40/smp_affinity_list": f"0-{self.kernel.cpus - 1}",
                          "proc/irq/40/effective_affinity_list":
                              max(audited - self.now.managed_irq, default=""),
                          "sys/kernel/irq/40/actions": "nvme0q1"})
        flags = ["-c", cpu_text(picked)] if picked else []
        report = json.loads(run("check", "--root", self.root, *flags, "--json", "-").stdout)
        return [found for found in report.get("findings", []) if found["id"] in KINDS]

    def follow(self, found):
        command = found.get("command")
        if not command:
            for _, name, _ in models.options(arguments(found)):
                (self.root / f"etc/default/grub.d/quietcore-{name}.cfg").unlink(missing_ok=True)
            self.save(models.with_options(self.own_options, arguments(found)))
        elif self.has_grubby:
            # grubby replaces only the words that start with the name as it is spelled.
            added = command[2].removeprefix("--args=").split()
            names = tuple(word.partition("=")[0] + "=" for word in added)
            kept = [word for word in self.saved().split() if not word.startswith(names)]
            self.save(" ".join(kept + added))
        else:
            script = command[2].replace("/etc/", f"{self.root}/etc/").replace("update-grub", ":")
            subprocess.run(["sh", "-c", script], check=True)

    def settings(self):
        return self.own_options, {path: path.read_text().strip() for path in self.our_files()}

    def our_files(self):
        return list(self.root.glob("etc/default/grub.d/quietcore-*"))

    def restore(self, own_options, our_files):
        for path in self.our_files():
            path.unlink()
        self.save(own_options)
        write(self.root, our_files)


def arguments(found):
    return models.advised_options(found["remedy"])


def assert_safe(host, findings, before, picked):
    """`before` is what was saved until these findings were followed."""
    remedies = [found["remedy"] for found in findings]
    story = str((host.kernel, host.cmdline, before, picked, remedies, host.saved()))
    earlier, then = models.boot(host.kernel, before), models.boot(host.kernel, host.saved())
    assert then.complaints <= earlier.complaints, story
    if host.kernel.has_nohz_full and any(found["id"] != "rcu-nocbs" for found in findings):
        assert "must match" not in then.complaints or is_repeated(host.saved()), story
    for kind in KINDS.values():
        had = getattr(host.now, kind) | getattr(earlier, kind)
        named = models.named_cpus(remedies, kind)
        if kind == "rcu":
            named |= models.named_cpus(remedies, "tick")
        assert had <= getattr(then, kind), f"{kind} is lost: {story}"
        assert getattr(then, kind) - had <= named <= getattr(then, kind), f"{kind}: {story}"
    for found in findings:
        assert members(found["cpus"]) - {0} <= getattr(then, KINDS[found["id"]]), story

    # Only CPUs that were picked, or that the user had listed for it, lose load balancing.
    alone = host.kernel._replace(version=(6, 12), has_nohz_full=True)
    listed = [models.boot(alone, word).domain for word, _, _ in models.options(before)]
    assert then.domain <= picked.union(*listed), story
    if then.domain - earlier.domain - host.now.domain:
        assert (host.kernel.cpus - len(then.domain)) * 16 >= host.kernel.cpus, story


def is_repeated(cmdline):
    names = Counter(name for _, name, _ in models.options(cmdline))
    return names["isolcpus"] > 1 or names["nohz_full"] > 1


def follow_all(host, picked, chance, seen):
    """Tries each finding alone, and then follows all of them, in any order."""
    findings = host.check(picked)
    advised = [found for found in findings if arguments(found)]
    assert all(found in advised for found in findings if "command" in found)
    running = {name: value for _, name, value in models.options(host.cmdline)}
    for found in findings:
        assert actions(found) == [("boot-option", name, running.get(name, ""), value)
                                  for _, name, value in models.options(arguments(found) or "")]
    settings, before = host.settings(), host.saved()
    for found in advised:
        host.follow(found)
        assert_safe(host, [found], before, picked)
        host.restore(*settings)
    for found in chance.sample(advised, len(advised)):
        host.follow(found)
    assert_safe(host, advised, before, picked)
    seen.update(found["id"] for found in advised)
    seen.update(both=sum(" " in arguments(found) for found in advised),
                declined=sum("No boot option" in found["remedy"] for found in findings),
                commands=sum("command" in found for found in advised))
    return {found["id"] for found in advised}


@pytest.mark.parametrize("seed", range(20 if IS_LONG else 1))
def test_boot_options_can_be_followed_blindly(tmp_path, seed):
    chance, seen = random.Random(seed), Counter()
    for number in range(60 if IS_LONG else 30):
        host = Host(tmp_path / str(number), chance)
        # Sometimes the user asks about other CPUs before the reboot.
        for _ in range(chance.choice([1, 1, 2])):
            picked = some_cpus(chance, host.kernel.cpus) if chance.random() < 0.7 else set()
            followed = follow_all(host, picked, chance, seen)
            seen.update(by_default=bool(followed and not picked))
        again = {found["id"]: found for found in host.check(picked)}
        for name in followed:
            assert "pending" in again[name]["remedy"], (host.cmdline, host.saved(), again)
            assert "command" not in again[name]
        quiet = host.now.domain | host.now.tick
        host.reboot()
        assert not [found for found in host.check(picked or quiet)
                    if found["id"] in followed and found["cpus"] != "0"], host.cmdline
    assert all(seen[case] for case in [*KINDS, "both", "declined", "commands",
                                       "by_default"]), seen


def start_irqbalance(root, version, environment):
    write(root, thread(77, "irqbalance", "0") | {
        "proc/77/environ": "".join(f"{name}={value}\0" for name, value in environment.items()),
        "proc/77/exe": "IRQBALANCE_BANNED_CPULIST" if version >= (1, 8) else "no such variable"})


def some_environment(chance, count):
    bits = sum(1 << cpu for cpu in some_cpus(chance, count))
    mask = chance.choice([None] * 4 + ["", f"{bits >> 32:x},{bits % 2**32:x}",
                                       f"{bits >> 32:08x},{bits % 2**32:08x}"])
    sound = cpu_text(some_cpus(chance, count))
    listed = chance.choice([None, None, "", "-", "2-3,x", sound, sound, sound])
    both = {"IRQBALANCE_BANNED_CPUS": mask, "IRQBALANCE_BANNED_CPULIST": listed}
    return {name: value for name, value in chance.sample(list(both.items()), 2)
            if value is not None}


def test_irqbalance_keeps_every_ban(tmp_path):
    chance, followed = random.Random(0), 0

    def audit():
        done = run("check", "--root", tmp_path, "-c", cpu_text(picked), "--json", "-")
        return next((found for found in json.loads(done.stdout)["findings"]
                     if found["id"] == "irqbalance"), None)

    def save():
        write(tmp_path, {"etc/default/irqbalance": "#IRQBALANCE_BANNED_CPUS=ff\n" + "".join(
            f'{name}="{value}"\n' for name, value in environment.items())})

    for _ in range(500 if IS_LONG else 25):
        count, version = chance.choice([8, 64]), chance.choice([(1, 7), (1, 9), (2, 0)])
        isolated, tickless, picked = (some_cpus(chance, count) - {0} or {1} for _ in range(3))
        environment = some_environment(chance, count)
        write(tmp_path, {f"{CPUS}/online": f"0-{count - 1}", f"{CPUS}/isolated": cpu_text(isolated),
                         f"{CPUS}/nohz_full": cpu_text(tickless)})
        save()
        start_irqbalance(tmp_path, version, environment)
        banned, found = models.irqbalance_bans(version, environment, isolated | tickless), audit()
        story = version, dict(environment), isolated, tickless, picked, found
        if not found:
            assert picked <= banned, story
            continue
        assert picked - banned <= members(found["cpus"]), story
        assert picked - banned or "empty or malformed" in found["evidence"], story
        if not (advised := re.search(r"Set (\w+)=(\S+) in /etc/default/irqb", found["remedy"])):
            assert "no CPU" in found["remedy"] and len(banned | picked) == count, story
            continue
        environment[advised[1]] = advised[2]
        then = models.irqbalance_bans(version, environment, isolated | tickless)
        assert banned | picked <= then <= banned | picked | isolated | tickless, story
        [(_, _, old, new)] = actions(found)
        assert members(new) == then and (old is None or members(old) == banned), story
        save()
        assert "pending" in audit()["remedy"], story
        start_irqbalance(tmp_path, version, environment)
        assert not audit(), story
        followed += 1
    assert followed > 15
