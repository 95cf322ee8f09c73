# shellcheck shell=bash
# Booted with three CPUs and isolcpus=1 nohz_full=1.
# shellcheck source=tests/e2e/guest/common.sh
. "$(dirname "$0")/common.sh"

# The emulated loop itself can take a microsecond.
why() { begin "$1" quietcore why -T 50 --json "/tmp/$1.json" "${@:2}"; }
cgroups=/sys/fs/cgroup

# Under emulation, naming stacks on one CPU stretches the untimed parts of a burst on another.
why bursts -d 5m --no-stacks
await probe_runs
load bursts 1 10 50000 50000
cp /tmp/said bursts.said
stop

[[ -d /sys/kernel/tracing/osnoise ]] || step rtla rtla osnoise hist -c 1 -d 1 -T 50
step osnoise quietcore osnoise top -q -c 1 -d 200ms -T 50

load hog 1
why occupied -c 1 -d 1
finish
why followed -p "$load" -d 1
finish
why forced -c 1 -d 1 --force
finish
unload

# Reading a file that is not cached interrupts CPU 2; clearing a process's soft-dirty bits flushes
# its TLB.
irq=$(sed -n 's/^ *\([0-9]*\):.*virtio1-requests$/\1/p' /proc/interrupts)
echo 2 >"/proc/irq/$irq/smp_affinity_list"
taskset -pc 0 $$ >/dev/null
why device -c 2 -d 5m --force
await probe_runs
for _ in {1..150}; do
	echo x >scratch
	echo 4 >"/proc/$probe/clear_refs"
done
stop
step device-remedy bash -c "$(grep -o "sh -c 'echo.*/proc/irq/$irq/.*'" device.out) &&
	cat /proc/irq/$irq/smp_affinity_list"

# shellcheck source=tests/e2e/guest/sources.sh
. "$(dirname "$0")/sources.sh"

[[ $FULL ]] || exit 0

# Without the kernel's help for starved threads, the probe never runs at all.
echo -1 >/proc/sys/kernel/sched_rt_runtime_us
echo 0 2>/dev/null >/sys/kernel/debug/sched/fair_server/cpu1/runtime
load hog 1
why starved -c 1 -d 1 --force --max-gap 100s
finish
pgrep quietcore >starved.left
step osnoise-starved quietcore osnoise hist -c 1 -d 500ms -T 50
step resize quietcore osnoise hist -c 1 -d 1 -t --trace-buffer-size 64
ls /sys/kernel/tracing/instances >osnoise-starved.left
unload
# On PREEMPT_RT such a loop would stall RCU, and the whole guest.
if [[ $(uname -r) != *-rt-* ]]; then
	load hog 2
	step beside-hog quietcore why -c 0 -d 100ms -T 50 --force --json /tmp/beside-hog.json
	unload
fi

# While that thread reads the kernel's symbols, it cannot follow the mappings on a CPU that is back.
namer_rests() { grep -qs '(qc-stacks) S' "/proc/$pid/task"/*/stat; }
for source in bpf perf; do
	why "hotplug-$source" -c 2 -d 1m --force --source $source
	await probe_runs
	echo 0 >/sys/devices/system/cpu/cpu2/online
	await probe_has_ended
	quietcore why -c 2 2>offline.said
	echo 1 >/sys/devices/system/cpu/cpu2/online
	await probe_runs
	await namer_rests
	load bursts 2 3 50000 50000
	stop
done

# Both ways of reading, and the agent, see the same CPU go and come.
cat >/tmp/agent.json <<'END'
{"interval": "500ms", "duration": "200ms", "sinks": {"out": {"type": "stdout"}}, "collectors": {
  "perf_event": {"events": [{"name": "own", "event": "cpu-clock", "cpus": 2, "publish": false}],
    "expressions": [{"name": "own_rate", "expression": "own / time / 1e9"}]},
  "perf_cmd": {"metrics": [{"metric": "perfs", "event": "cpu-clock", "publish": true}]}}}
END
readers=()
for mode in interrupt tick; do
	begin "stat-$mode" quietcore stat -e cpu-clock -c 2 -I 200ms --read $mode --json -
	readers+=("$pid")
done
begin agent quietcore agent --config /tmp/agent.json
# has_more FILE PATTERN COUNT: whether that many lines match.
has_more() { (($(grep -c "$2" "/tmp/$1.out") >= $3)); }
more() { await has_more "$1" "$2" $(($(grep -c "$2" "/tmp/$1.out") + $3)); }
more agent '^perfs.*id=2' 1
echo 0 >/sys/devices/system/cpu/cpu2/online
more agent '^perfs.*id=0' 2
more stat-tick . 3
echo "${EPOCHREALTIME/./}000" >agent.back
echo 1 >/sys/devices/system/cpu/cpu2/online
taskset -c 2 sh -c 'while :; do :; done' &
load=$!
more agent '^perfs.*id=2' 2
more stat-tick . 6
stop
for mode in interrupt tick; do
	name=stat-$mode pid=${readers[0]} readers=("${readers[@]:1}")
	stop
done
unload

echo '+cpu +cpuset' >$cgroups/cgroup.subtree_control
mkdir $cgroups/{box,partition}
echo 0,2 >$cgroups/box/cpuset.cpus
echo '30000 100000' >$cgroups/box/cpu.max
in_box() (
	echo 0 >$cgroups/box/cgroup.procs
	exec taskset -c 0,2 unshare --pid --fork --mount-proc --cgroup "$@"
)
step outside-cpuset in_box quietcore why -c 1
step container in_box sh -c "umount $cgroups && mount -t cgroup2 none $cgroups &&
	quietcore why -T 50 -d 3 --force --no-stacks --json /tmp/container.json"
rmdir $cgroups/box

echo 2 >$cgroups/partition/cpuset.cpus
echo isolated >$cgroups/partition/cpuset.cpus.partition
why partition -d 500ms --force
finish
