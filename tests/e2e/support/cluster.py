"""Stand-ins for what a cluster's node has: GPUs, a BMC, parallel file systems and Slurm."""

import json
import os
import struct

from collecting import script
from harness import PROJECT, run
from programs import conda_prefix
from trees import write

SCOPE = "sys/fs/cgroup/system.slice/slurmstepd.scope"
SENSORS = """ID,Name,Type,Reading,Units,Event
1,CPU1 Temp,Temperature,41.00,C,'OK'
2,FAN 1,Fan,N/A,RPM,N/A
3,12V,Voltage,12.06,V,'OK'"""
IPMITOOL = """CPU1 Temp        | 41.000     | degrees C  | ok    | 0.000     | 98.000
FAN 1            | na         |            | na    | na        | na
PS1 Status       | 0x1        | discrete   | 0x0100| na        | na
PW Consumption   | 230.000    | Watts      | ok    | na        | na"""
HEALTH = dict(temperature=35, percentage_used=2, available_spare=100, data_units_read=11,
              data_units_written=12, host_reads=13, host_writes=14, power_cycles=15,
              power_on_hours=16, unsafe_shutdowns=17, media_errors=18, num_err_log_entries=19,
              warning_temp_time=20, critical_comp_time=21)
DISKS = [{"name": "/dev/nvme0", "type": "nvme"}, {"name": "/dev/sda", "type": "scsi"}]
# Each program insists on its arguments and its input. mmpmon's counters grow with each call.
PROGRAMS = {
    "ipmi-sensors":
        f'[ "$*" = "--comma-separated-output --sdr-cache-recreate" ] && echo "{SENSORS}"',
    "ipmitool": f'[ "$*" = sensor ] && echo "{IPMITOOL}"',
    "mmpmon": """read -r request; [ "$* $request" = "-p -s once fs_io_s" ] || exit 9
echo >>"$0.calls"; n=$(wc -l <"$0.calls")
for fs in home scratch; do
echo "_fs_io_s_ _n_ 10.0.0.1 _nn_ n1 _rc_ 0 _t_ 1700000000 _tu_ 1 _cl_ c _fs_ $fs _d_ 2" \\
  "_br_ $((n*100)) _bw_ $((n*200)) _oc_ $n _cc_ $((n*2)) _rdc_ $((n*3)) _wc_ $((n*4))" \\
  "_dir_ $((n*5)) _iu_ $((n*6))"
done""",
    "beegfs-ctl": """read -r enter || exit 9
case "$*" in
"--clientstats --nodetype=meta --mount=/mnt/bee ond --allstats") ops="7 [open]  3 [close]";;
"--clientstats --nodetype=storage --mount=/mnt/bee ond --allstats")
  ops="8 [ops-rd] 2.5 [MiB-rd/s]";;
*) exit 9;;
esac
printf '====== 0 s ======\\nSum:     10 [sum]  %s\\n10.0.0.1  1 [sum]\\n' "$ops\"""",
    "smartctl": f"""case "$*" in
"--scan --json=c") printf '{json.dumps({"devices": DISKS})}';;
"--json=c --device=nvme --all /dev/nvme0")
  printf '{json.dumps({"nvme_smart_health_information_log": HEALTH})}'; exit 8;;
*) exit 9;;
esac"""}


def programs(folder, **replaced):
    """Returns an environment that has them first in its PATH."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in (PROGRAMS | replaced).items():
        script(folder / name, text)
    return os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}


def job(name, cpus, memory=4000, limit=8000, scope=SCOPE):
    return {f"{scope}/{name}/{file}": text for file, text in {
        "cpuset.cpus": cpus, "memory.current": memory, "memory.peak": 6000, "memory.max": limit,
        "cpu.stat": "usage_usec 1000\nuser_usec 800\nsystem_usec 200"}.items()}


def process(pid, name, ticks, start):
    return {f"proc/{pid}/stat": f"{pid} ({name}) S{' 0' * 10} {ticks} 5{' 0' * 6} {start} 0 0"}


def amd_gpu(root, card, bus, version=(1, 3)):
    """Each figure of 16 bits holds its own offset, but the first of the HBM is not measured."""
    folder = f"sys/class/drm/card{card}/device"
    write(root, {f"{folder}/vendor": "0x1002", f"{folder}/serial_number": f"S{card}",
                 f"{folder}/uevent": f"DRIVER=amdgpu\nPCI_SLOT_NAME=0000:{bus}:00.1"})
    figures = [0xffff if offset == 88 else offset for offset in range(4, 120, 2)]
    (root / folder / "gpu_metrics").write_bytes(struct.pack("<HBB58H", 120, *version, *figures))


def cluster_files(root):
    """Something to find for each of these collectors that reads files."""
    amd_gpu(root, 0, "c1")
    return write(root, job("job_1", "0-1") | process(1, "init", 1, 0) | {"proc/uptime": "100 1"})


def nvml(folder):
    """Builds the stand-in against NVIDIA's header, and returns an environment that loads it."""
    [header] = conda_prefix("cuda-nvml-dev", "--no-deps").glob("targets/*/include/nvml.h")
    run("-shared", "-fPIC", "-Wall", "-Werror", "-Wmissing-prototypes", "-I", header.parent, "-o",
        folder / "libnvidia-ml.so.1", PROJECT / "tests/lab/known-nvml.c", program="cc")
    return os.environ | {"LD_LIBRARY_PATH": str(folder)}
