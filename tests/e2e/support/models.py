"""What the kernel makes of a command line, and irqbalance of its environment.

These follow the two programs' sources, and share nothing with quietcore's own readers.
test_boot_guests.py holds the kernel's model against real kernels.
"""

import re
from collections import namedtuple

from trees import members

Kernel = namedtuple("Kernel", "version cpus has_nohz_full")
# The CPUs without load balancing, the tick, managed IRQs and RCU callbacks; and what is logged.
Isolation = namedtuple("Isolation", "domain tick managed_irq rcu complaints")
NOHZ_FULL = {"tick", "kernel work"}


def options(cmdline):
    """Each word as it is written, with its name and its value."""
    for word in re.findall(r'(?:"[^"]*"?|[^\s"])+', cmdline):
        if word == "--":
            return
        name, equals, value = word.replace('"', "").partition("=")
        yield word, name.replace("-", "_"), value if equals else None


def advised_options(remedy):
    """What a remedy says to boot with, or None."""
    match = re.search(r"Boot with (\S+=\S+?(?: \S+=\S+?)?)( in place|\. )", remedy + " ")
    return match and match[1]


def named_cpus(remedies, kind):
    """The CPUs that these remedies say will get that kind of isolation."""
    phrase = {"domain": "ends load balancing on", "tick": "stops the tick on",
              "managed_irq": "keeps managed IRQs off", "rcu": "hands the RCU callbacks of"}[kind]
    return members(",".join(re.findall(phrase + r" CPUs? ([\d,-]*\d)", " ".join(remedies))))


def with_options(cmdline, arguments):
    """The line after a careful user has put these in place of any present values."""
    names = {name for _, name, _ in options(arguments)}
    kept = [word for word, name, _ in options(cmdline) if name not in names]
    return " ".join([*kept, arguments]) + "".join(cmdline.partition(" -- ")[1:])


def cpu_list(kernel, text):
    """None if the kernel refuses it."""
    cpus = set()
    if kernel.version >= (5, 14):
        text = text.replace("all", "0-N")
    if kernel.version >= (5, 13):
        text = text.replace("N", str(kernel.cpus - 1))
    for item in filter(None, re.split(r"[,\s]", text)):
        if not (match := re.fullmatch(r"(\d+)(?:-(\d+)(?::(\d+)/(\d+))?)?", item)):
            return None
        first, last = int(match[1]), int(match[2] or match[1])
        used, group = int(match[3] or 1), int(match[4] or 1)
        if not first <= last < kernel.cpus or not group or used > group:
            return None
        cpus |= {cpu for cpu in range(first, last + 1) if (cpu - first) % group < used}
    return cpus


def set_aside(kernel, masks, kinds, text):
    """Applies isolcpus= or nohz_full= to `masks`, and returns the kernel's complaint, if any."""
    cpus, complaint = cpu_list(kernel, text), None
    if "tick" in kinds and not kernel.has_nohz_full:
        return "nohz unsupported"
    if cpus is None:
        return "incorrect CPU range"
    if len(cpus) == kernel.cpus:
        cpus, complaint = cpus - {0}, "must include one present CPU"
    shared = masks.keys() & kinds if kernel.version >= (5, 18) else masks.keys()
    if any(masks[kind] != cpus for kind in shared):
        return "must match"
    masks |= dict.fromkeys(kinds, cpus)
    return complaint


def boot(kernel, cmdline):
    masks, rcu, complaints = {}, set(), set()
    for _, name, value in options(cmdline):
        if name == "nohz_full" and value:
            complaints.add(set_aside(kernel, masks, NOHZ_FULL, value))
        elif name == "isolcpus" and value:
            flags, cpus = re.fullmatch(r"((?:[a-z_]+,)*)(.*)", value).groups()
            kinds = {"tick" if flag == "nohz" else flag for flag in flags.split(",")}
            kinds &= {"tick", "domain", "managed_irq"}
            complaints.add(set_aside(kernel, masks, kinds or {"domain"}, cpus))
        elif name == "rcu_nocbs" and kernel.has_nohz_full:
            rcu = cpu_list(kernel, value or "")
            rcu = set(range(kernel.cpus)) if rcu is None else rcu
    tick = masks.get("tick", set())
    if 0 in tick:
        complaints.add("Clearing 0 from nohz_full")
    return Isolation(masks.get("domain", set()), tick - {0}, masks.get("managed_irq", set()),
                     rcu | tick - {0}, complaints - {None})


def irqbalance_bans(version, environment, by_default):
    """The list came with 1.8. We take 2.0 for those versions in which an empty one bans nothing."""
    mask = environment.get("IRQBALANCE_BANNED_CPUS")
    listed = environment.get("IRQBALANCE_BANNED_CPULIST") if version >= (1, 8) else None
    if mask:
        bits = int("".join(group.zfill(8) for group in mask.split(",")), 16)
        return {cpu for cpu in range(bits.bit_length()) if bits >> cpu & 1}
    if listed is None or (not listed and version < (2, 0)):
        return set(by_default)
    banned = set()
    for item in listed.split(","):
        if not (match := re.fullmatch(r"(\d+)(?:-(\d+))?", item)):
            break
        banned |= set(range(int(match[1]), int(match[2] or match[1]) + 1))
    return banned
