# shellcheck shell=bash
# Wake-up latency on CPU 1. The periods are long, as the CPUs are emulated.
# shellcheck source=tests/e2e/guest/common.sh
. "$(dirname "$0")/common.sh"

taskset -pc 0 $$ >/dev/null
tracefs=/sys/kernel/tracing
cat /usr/lib/*/lib{c.so.6,dw.so.1,elf.so.1} "$BUILD/tests/planted" >/dev/null

# why NAME [FLAG...]
why() { step "$1" quietcore why --force -c 1 --period 10000 -d 3 --json "/tmp/$1.json" "${@:2}"; }

# plant NAME MICROSECONDS [FLAG...]
plant() {
	rm -f /tmp/said
	planted "$1" 1 "$2" >/tmp/said &
	load=$!
	await test -s /tmp/said
	why "$1" "${@:3}"
	unload
}

why bpf --source bpf -d 12
why perf --source perf -d 12
why ordinary -P o:0
load ticker 1 99 300000 80000
why fifo
unload
# On PREEMPT_RT, the hog would starve the kernel's threads for which this script waits.
if ! grep -q PREEMPT_RT /proc/version; then
	load hog 1
	why starved -P f:1 -d 1 --source perf --max-latency 100000
	unload
fi
# It comes less than twice a second, and must fill the list of the ten worst wake-ups.
plant storm 30000 -d 9
plant groups 2000
plant wakeall 1000
for source in bpf perf; do
	step "watched-$source" quietcore why -H 0 --source $source --json "/tmp/watched-$source.json" -- \
		cyclictest -q -N -p90 -a1 --mainaffinity=0 -i10000 -l200
done

step mark quietcore cyclictest -q -p90 -a1 -i10000 -b1 --tracemark
cat $tracefs/tracing_on $tracefs/trace >mark.trace
echo 1 >$tracefs/tracing_on

request() { od -An -td4 /dev/cpu_dma_latency; }
is_requested() { (($(request) == 7)); }
begin request quietcore cyclictest -q -a1 -i10000 --latency 7
await is_requested && request >request.values
kill -KILL "$pid"
finish 2>/dev/null
request >>request.values

grep -qw timerlat $tracefs/available_tracers || exit 0
state() { (cd $tracefs && grep '' osnoise/{cpus,options,timerlat_period_us,print_stack} && ls instances); }
found=$(state)
is_as_found() { [[ $(state) == "$found" ]]; }
timerlat() { step "$1" env -C /tmp quietcore timerlat "${@:2}" -p 10000; }

# The kernel's samples, and our split of the same wake-ups.
why tracer --engine tracer --timeline /tmp/tracer.timeline
step rtla-hist rtla timerlat hist -c 1 -p 10000 -d 3 -b 50 -E 20
timerlat tracer-hist hist -c 1 -d 3 -n --on-end trace,file=/tmp/tracer-hist.trace
timerlat probe-hist hist -c 1 -d 3 -b 50 -E 20 --engine probe
timerlat user-hist hist -c 0-1 -d 2 -u
timerlat triggers hist -c 1 -d 2 --no-header --trace -e osnoise:irq_noise --trigger hist:key=desc
cp /tmp/osnoise_irq_noise_hist.txt triggers.hist
begin stop quietcore timerlat top -q -c 1 -p 10000 -T 100000 -s 100000 -t /tmp/stop.trace --dump-tasks -d 60
await grep -q measuring /tmp/stop.err
load ticker 1 99 2000000 200000
finish
echo "$load" >stop.planted
unload
is_as_found || echo "after a run" >>changed

begin killed quietcore timerlat hist -c 1 -p 10000
await pgrep -x timerlat/1 >/dev/null
kill -KILL "$pid"
finish 2>/dev/null
await is_as_found || echo "after a kill" >>changed
