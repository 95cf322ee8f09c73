"""Made-up cluster nodes with the PMUs of their CPUs, and what known-pmu.c counts on them."""

import os

from harness import BUILD
from trees import cpu_mask, pmu, write

KNOWN_PMU = os.environ | {"LD_PRELOAD": str(BUILD / "tests/known-pmu.so"),
                          "ASAN_OPTIONS": "exitcode=99:verify_asan_link_order=0"}
INTEL, AMD = "GenuineIntel", "AuthenticAMD"
# The vendor, family and model, libpfm4's name, and the memory controllers that Linux lists.
MODELS = {"broadwell": (INTEL, 6, 0x4f, "bdw_ep", 4), "skylake": (INTEL, 6, 0x5e, "skl", 0),
          "skylake-sp": (INTEL, 6, 0x55, "skx", 6), "icelake": (INTEL, 6, 0x6a, "icx", 12),
          "sapphire": (INTEL, 6, 0x8f, "spr", 8), "zen2": (AMD, 0x17, 0x31, "amd64_fam17h_zen2", 0),
          "zen3": (AMD, 0x19, 0x01, "amd64_fam19h_zen3", 0),
          "zen4": (AMD, 0x19, 0x11, "amd64_fam19h_zen4", 0)}
CORE, MSR, POWER, POWER_CORE, FABRIC, FIRST_IMC = 4, 11, 12, 13, 14, 20
JOULES, BASE_KHZ = 2.0 ** -32, 2400000
FORMAT = {"format/event": "config:0-7", "format/umask": "config:8-15"}


def rate(kind, config, cpu):
    """What an event counts in a second, in user mode if it is the core's."""
    return 1e9 * (cpu + 1) * ((31 * kind + config) % 997 + 3)


def identity(model):
    vendor, family, number, *_ = MODELS[model]
    return {"proc/cpuinfo": f"vendor_id\t: {vendor}\ncpu family\t: {family}\nmodel\t\t: {number}\n"
                            f"model name\t: {model}",
            "sys/devices/system/cpu/cpu0/cpufreq/base_frequency": BASE_KHZ}


def energy(**events):
    return {"format/event": "config:0-7"} | {
        f"events/energy-{name}{suffix}": text for name, code in events.items()
        for suffix, text in [("", f"event={code}"), (".scale", JOULES), (".unit", "Joules")]}


def core_energy(cores):
    return pmu("power_core", type=POWER_CORE, cpumask=f"0-{cores - 1}", **energy(core=1))


def node(root, model, cpus=8):
    """Two sockets. The second half of the CPUs are the SMT siblings of the first."""
    cores, per_socket = cpus // 2, (cpus // 2 + 1) // 2
    sockets = f"0,{per_socket}"
    files = identity(model) | {"sys/devices/system/cpu/online": f"0-{cpus - 1}", "run/utmp": ""}
    for cpu in range(cpus):
        socket = cpu % cores // per_socket
        files |= {f"sys/devices/system/cpu/cpu{cpu}/topology/{name}": text for name, text in dict(
            thread_siblings=cpu_mask({cpu % cores, cpu % cores + cores}), core_id=cpu % cores,
            physical_package_id=socket, core_siblings=cpu_mask(
                {other for other in range(cpus) if other % cores // per_socket == socket})).items()}
    if MODELS[model][0] == AMD:
        wide = model == "zen4"
        files |= (pmu("cpu", type=CORE, **FORMAT | {"format/event": "config:0-7,32-35"})
                  | pmu("power", type=POWER, cpumask=sockets, **energy(pkg=2))
                  | pmu("msr", type=MSR, **{
                      "format/event": "config:0-63", "events/aperf": "event=1",
                      "events/mperf": "event=2", "events/irperf": "event=6"})
                  | pmu("amd_df", type=FABRIC, cpumask=sockets, **{
                      "format/event": "config:0-7,32-37" if wide else "config:0-7,32-35,59-60",
                      "format/umask": "config:8-15,24-27" if wide else "config:8-15"}))
        return write(root, files)
    files |= pmu("cpu", type=CORE, **FORMAT, **{
        "format/edge": "config:18", "format/any": "config:21", "format/inv": "config:23",
        "format/cmask": "config:24-31", "events/branch-misses": "event=0xc5"})
    files |= pmu("power", type=POWER, cpumask=sockets,
                 **energy(cores=1, pkg=2, ram=3, gpu=4, psys=5))
    for number, name in enumerate([f"uncore_imc_{n}" for n in range(MODELS[model][4])]
                                  or ["uncore_imc"]):
        files |= pmu(name, type=FIRST_IMC + number, cpumask=sockets, **FORMAT)
    return write(root, files)
