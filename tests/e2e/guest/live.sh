# shellcheck shell=bash
# Real-time probes beside live programs, hotplug and clocks. Booted with three CPUs.
# shellcheck source=tests/e2e/guest/common.sh
. "$(dirname "$0")/common.sh"

why() { begin "$1" quietcore why -T 50 --json "/tmp/$1.json" "${@:2}"; }
taskset -pc 0 $$ >/dev/null

# Step 1 of the guide, beside a program that counts its cycles.
load ticker 1 80 1000 20
echo "$load" >guide.pid
why guide -c 1 -d 2 -P f:80
finish
why mixed -c 1-2 -d 300ms
finish
why forced -c 1 -d 1 -P f:80 --force
finish
unload

# This one is too calm to occupy its CPU, but a real-time probe would freeze it.
load ticker 1 0 50000 20
why calm -c 1 -d 100ms
finish
why calm-realtime -c 1 -d 100ms -P f:80
finish
unload

why late -c 1 -d 1m -P f:80 --max-gap 100s
await probe_runs
load ticker 1 50 1000 20
await probe_has_ended && echo yes >late.gave-way
stop
unload

# Without tracing, it finds such a program in /proc, and where it could not, it does not start.
untraced=(setpriv "--bounding-set=-all,+sys_nice" --inh-caps=-all quietcore why -T 50 -c 1 -P f:80)
begin untraced "${untraced[@]}" -d 1m
await probe_runs
load ticker 1 50 1000 20
finish
step hidden unshare --pid --fork --mount-proc "${untraced[@]}" -d 1
unload

# With a real-time probe on every CPU, a thread that is not pinned has nowhere to go.
load naps 1
taskset -pc 0-2 "$load" >/dev/null
taskset -pc 0-2 $$ >/dev/null
why everywhere -c 0-2 -d 2 -P f:80
finish
taskset -pc 0 $$ >/dev/null
unload

# A thread on CPU 1 is woken from CPU 2, which is outside -c, and waits behind a real-time thread.
is_tracing() { (($(awk '/^voluntary/ {print $2}' "/proc/$pid/status") > $1)); }
read_rings() { await is_tracing $(($(awk '/^voluntary/ {print $2}' "/proc/$pid/status") + 120)); }
replug() {
	echo 0 >/sys/devices/system/cpu/cpu2/online
	echo 1 >/sys/devices/system/cpu/cpu2/online
}
# watch_wake_up NAME BEFORE DURING SOURCE: the two commands run before and during the run.
watch_wake_up() {
	mkfifo "/tmp/$1-pipe"
	# An ordinary thread could run at once, in the pause that the kernel forces on the hog.
	chrt -f 1 taskset -c 1 cat "/tmp/$1-pipe" >/dev/null &
	local victim=$!
	exec 3>"/tmp/$1-pipe"
	eval "$2"
	why "$1" -p $victim -c 1 -d 1m --max-gap 200ms --source "$4" 3>&-
	await is_reading
	eval "$3"
	read_rings
	load hog 1 3>&-
	taskset -c 2 sh -c 'echo; sleep 0.5' >&3
	unload
	read_rings
	stop
	exec 3>&-
}
for source in bpf perf; do
	watch_wake_up replugged-$source : replug $source
	watch_wake_up plugged-$source 'echo 0 >/sys/devices/system/cpu/cpu2/online' \
		'echo 1 >/sys/devices/system/cpu/cpu2/online' $source
done

# No wait is long here, but one could have been while CPU 2 was not traced.
load naps 1
why unseen -p "$load" -c 1 -d 4 --max-gap 100s --source perf
await is_reading
replug
finish
unload

why stepped -c 1 -d 1m --force
await probe_runs
date -s '+1 hour' >/dev/null
echo "${EPOCHREALTIME/./}000" >stepped.from
load bursts 1 1 500000 500000
echo "${EPOCHREALTIME/./}000" >stepped.to
stop

# As on a machine whose kernel has given up the TSC.
clocks=/sys/devices/system/clocksource/clocksource0
echo hpet >$clocks/current_clocksource
await grep -q hpet $clocks/current_clocksource
echo hpet acpi_pm >/tmp/available
mount --bind /tmp/available $clocks/available_clocksource
step hpet quietcore why -c 1 -d 500ms -T 0.2 --force --json /tmp/hpet.json
step hpet-limit quietcore why -c 1 -d 1ms -T 0.2 --max-gap 0.2 --force --json /tmp/hpet-limit.json
