# shellcheck shell=bash
# Booted with two cores of two threads each; the workload has CPU 2, whose sibling is CPU 3.
# shellcheck source=tests/e2e/guest/common.sh
. "$(dirname "$0")/common.sh"

taskset -pc 0 $$ >/dev/null
load spin 2
work=$load
cgroups=/sys/fs/cgroup

# One run is spent on each fault, and the next one shows that it is gone.
watched() { step "$1" quietcore why -p "$work" -c 2 -H 0 -d 700ms --json "/tmp/$1.json"; }
remedy() { /usr/bin/jq -r '.findings[0].command // empty | @sh' "$1.json" | sh >/dev/null; }

load spin 2
watched stray
remedy stray
kill -STOP "$load"
stray=$load

irq=$(sed -n 's/^ *\([0-9]*\):.*virtio1-requests$/\1/p' /proc/interrupts)
echo 2 >"/proc/irq/$irq/smp_affinity_list"
while :; do echo x >scratch; done &
load=$!
watched device
remedy device

taskset -pc 3 "$stray" >/dev/null
kill -CONT "$stray"
watched sibling
remedy sibling
unload

echo +cpu >$cgroups/cgroup.subtree_control
mkdir $cgroups/box
echo '30000 100000' >$cgroups/box/cpu.max
echo "$work" >$cgroups/box/cgroup.procs
taskset -pc 0-1 "$stray" >/dev/null
watched quota
taskset -pc 2 "$stray" >/dev/null
watched rival
kill "$stray"
echo max >$cgroups/box/cpu.max
watched clean
