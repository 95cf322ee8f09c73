# shellcheck shell=bash
# Booted with three CPUs, on a kernel that has the osnoise tracer.
# shellcheck source=tests/e2e/guest/common.sh
. "$(dirname "$0")/common.sh"

taskset -pc 0 $$ >/dev/null
tracefs=/sys/kernel/tracing
settings=(osnoise/{cpus,period_us,runtime_us,stop_tracing_us,stop_tracing_total_us,options}
	tracing_thresh)

state() { (cd $tracefs && grep '' "${settings[@]}" && ls instances && pgrep osnoise/); }
is_as_found() { [[ $(state) == "$found" ]]; }
# Records whether the step has left everything as it was found.
check() { diff <(echo "$found") <(state) >"$name.changed"; }

# hist NAME [FLAG...]: start one. It works in /tmp, as the shared folder is slow.
hist() { begin "$1" env -C /tmp quietcore osnoise hist -c 1 -T 50 "${@:2}"; }
# thread_runs CPU: whether the tracer's thread there is measuring; it is then $thread.
thread_runs() { thread=$(pgrep -P 2 "^osnoise/$1$") && has_run "$thread" 20; }
tracer_runs() { thread_runs 1; }
nice_of() { cut -d' ' -f19 "/proc/$1/stat"; }
is_raised() { (($(nice_of "$1") < 0)); }

for flags in 'hist -b 20 -E 10' 'top -q'; do
	mode=${flags%% *}
	# shellcheck disable=SC2086
	{
		step "rtla-$mode" rtla osnoise $flags -c 1-2 -T 50 -d 4
		step "tracer-$mode" quietcore osnoise $flags -c 1-2 -T 50 -d 1
		step "probe-$mode" quietcore osnoise $flags -c 1-2 -T 50 -d 1 --engine probe
	}
done

# From here on, every run meets settings that another has left, and must put them back.
echo 0 >$tracefs/osnoise/cpus
echo 200 >$tracefs/osnoise/runtime_us
echo 5000 >$tracefs/osnoise/period_us
echo 7 >$tracefs/osnoise/stop_tracing_us
echo 8 >$tracefs/osnoise/stop_tracing_total_us
echo 900000 >$tracefs/tracing_thresh
echo NO_OSNOISE_WORKLOAD >$tracefs/osnoise/options
found=$(state)

# watch_samples KEYS: put a hist trigger of the kernel's on the same samples.
watch_samples() {
	kernels=$tracefs/instances/kernels/events/osnoise/sample_threshold
	mkdir $tracefs/instances/kernels
	echo "hist:keys=$1" >$kernels/trigger
}
keep_samples() {
	cat $kernels/hist >"$name.kernel"
	rmdir $tracefs/instances/kernels
}
watch_samples duration.buckets=500000,common_cpu
hist buckets -c 1-2 -d 2 -b 500 -E 9999999
finish
keep_samples
check

many_taken() { (($(sed -n 's/^ *Dropped: //p' $kernels/hist) > $1)); }
watch_samples duration,start
hist flood -c 1-2
await many_taken 10
stop
keep_samples

# At a threshold of 1 us the emulated loop makes samples all the time, and a rival slows the reader.
bytes_read() { sed -n 's/^rchar: //p' "/proc/$pid/io"; }
has_read() { (($(bytes_read) > $1)); }
# shellcheck disable=SC2016
hist outrun -T 1 -H 0 --on-end 'shell,command=cat /proc/$PPID/io >outrun.io'
await tracer_runs
renice -n 8 -p "$pid" >/dev/null
load spin 0
await has_read $(($(bytes_read) + 500000))
bytes_read >/tmp/outrun.at-signal
kill "$pid"
await eval '! pgrep osnoise/ >/dev/null'
unload
finish

for engine in tracer probe; do
	hist "$engine-stop" --engine $engine -s 250000 -t "$engine-stop.trace" \
		--json "$engine-stop.json" 
	await ${engine}_runs
	load bursts 1 1 300000 300000
	cp /tmp/said "$name.burst"
	finish
	check
done

hist trigger -d 500ms -t -e osnoise:irq_noise --filter 'duration > 0' --trigger hist:key=desc \
	--trace-buffer-size 128
finish
cp /tmp/osnoise_irq_noise_hist.txt trigger.saved
hist at-once -s 50 -t at-once.trace
finish
hist warm-up --warm-up 5 -d 100ms -s 250000 -S 250000 --json warm-up.json
await tracer_runs
# The warm-up cannot end while the reader is stopped.
kill -STOP "$pid"
load bursts 1 1 300000 300000
kill -CONT "$pid"
finish
# It ends when the thread has run for some periods, however long that takes.
begin short-top quietcore osnoise -q -c 1 -T 50 -p 200000 -r 50000 --json /tmp/short-top.json
await tracer_runs
stop
step hwnoise quietcore hwnoise -q -c 1 -T 50 -d 500ms -p 100000
check
begin why quietcore why --engine tracer -c 1 -T 50 -d 1m --json /tmp/why.json
await tracer_runs
load bursts 1 5 50000 50000
stop

for signal in INT HUP KILL; do
	hist "$signal" -t
	await tracer_runs
	while kill -$signal "$pid" 2>/dev/null && [[ $signal == INT ]]; do sleep 0.01; done
	finish 2>/dev/null
	[[ $signal != KILL ]] || await is_as_found
	check
done
step pipe bash -o pipefail -c 'quietcore osnoise -c 1 -T 50 | head -c 1'
check
has_instance() { compgen -G "$tracefs/instances/quietcore-*" >/dev/null; }
hist early -t
await has_instance
kill -INT "$pid"
finish
check

hist both-killed
await tracer_runs
pkill -KILL -P "$pid"
kill -KILL "$pid"
finish 2>/dev/null
check
step next quietcore why -c 2 -d 10ms -T 50
check

hist background -d 100ms --on-end 'shell,command=sleep 30 >/dev/null 2>&1 &'
finish
check
hist held -t
await tracer_runs
exec {held}<"$(echo $tracefs/instances/*-trace/trace_pipe)"
stop
pgrep osnoise/ >held.threads
exec {held}<&-
await is_as_found
check
hist changed -d 1m
await tracer_runs
echo 1000000 >$tracefs/tracing_thresh
finish
check

# The run's last output waits for a FIFO that is full, and a command waits for that output.
rm -f /tmp/osnoise_trace.txt
mkfifo /tmp/unread
exec {unread}<>/tmp/unread
head -c 65536 /dev/zero >&"$unread"
begin stalled bash -c 'cd /tmp && exec quietcore osnoise hist -c 1 -T 50 -s 50 -t \
	--on-end shell,command=true --on-end trace,file=stalled.trace >unread'
await test -e /tmp/osnoise_trace.txt
await is_as_found
check
stop
exec {unread}<&-

watch_samples duration,start
hist overrun -T 1
await many_taken 0
kill -STOP "$pid"
taken=$(sed -n 's/^ *Dropped: //p' $kernels/hist)
await many_taken $((taken + 60000))
kill -CONT "$pid"
stop
keep_samples

hist first
await tracer_runs
during=$(state)
quietcore osnoise hist -c 2 -d 1 2>second.said
diff <(echo "$during") <(state) >second.changed
stop
mkdir $tracefs/instances/theirs
echo timerlat >$tracefs/instances/theirs/current_tracer
step theirs quietcore osnoise -d 1
rmdir $tracefs/instances/theirs
check

(printf osnoise/2 >/proc/self/comm && read -rt 300 <> <(:)) &
impostor=$!
echo 0 >/sys/devices/system/cpu/cpu1/online
hist middle-offline -c 2 -d 200ms
finish
echo 1 >/sys/devices/system/cpu/cpu1/online
hist hotplug -c 1-2 -P o:-5 --json hotplug.json
await thread_runs 2
await thread_runs 1
steady=$thread
echo 0 >/sys/devices/system/cpu/cpu2/online
echo 1 >/sys/devices/system/cpu/cpu2/online
await thread_runs 2
await is_raised "$thread"
{ nice_of "$thread" && nice_of $impostor && nice_of "$steady"; } >hotplug.policies
stop
kill $impostor

for engine in tracer probe; do
	hist "$engine-everywhere" --engine $engine -c 0-2 -P f:2 -t -d 1 \
		--json "$engine-everywhere.json"
	finish
	check
done

mkdir /sys/fs/cgroup/group
for engine in tracer probe; do
	hist "$engine-cgroup" --engine $engine -C group -d 1m
	await eval "! kill -0 $pid 2>/dev/null || grep -q . /sys/fs/cgroup/group/cgroup.procs" &&
		cat /sys/fs/cgroup/group/cgroup.procs >"$name.members"
	stop 2>/dev/null
done

hist deadline-refused -d 100ms -P d:100000:1000000
finish
check
echo -1 >/proc/sys/kernel/sched_rt_runtime_us
for engine in tracer probe; do
	hist "$engine-deadline" --engine $engine -d 300ms -P d:5ms:10ms --json "$engine-deadline.json"
	finish
done
