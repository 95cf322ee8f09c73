# shellcheck shell=bash
# For scripts that run in a guest, in a folder where guests.py then looks.

PATH=$BUILD:$BUILD/tests:$PATH

milliseconds() { echo $((${EPOCHREALTIME/./} / 1000)); }

# begin NAME COMMAND...: start a step in the background, as $pid.
begin() {
	name=$1
	shift
	began=$(milliseconds)
	"$@" >"/tmp/$name.out" 2>"/tmp/$name.err" &
	pid=$!
}

# Wait for that step, and record its output, status and time.
finish() {
	wait "$pid"
	echo "$? $(($(milliseconds) - began))" >"/tmp/$name.status"
	cp "/tmp/$name".* .
}

step() {
	begin "$@"
	finish
}

# await COMMAND...: until it succeeds, for up to a minute.
# bash's own timed read is no way to pause: after one, it may stop reaping its children.
await() {
	local deadline=$((SECONDS + 60))
	until "$@"; do
		((SECONDS < deadline)) || return 1
		sleep 0.05
	done
	return 0
}

# has_run PID TICKS: whether it has used that many hundredths of a second.
has_run() {
	local fields
	read -ra fields <"/proc/$1/stat" && ((fields[13] + fields[14] >= $2))
} 2>/dev/null

# Whether the step's probe is measuring; it is then $probe.
probe_runs() {
	local children name
	read -ra children <"/proc/$pid/task/$pid/children"
	for probe in "${children[@]}"; do
		read -r name <"/proc/$probe/comm"
		[[ $name == quietcore/* ]] && has_run "$probe" 20 && return
	done
	return 1
} 2>/dev/null

# On a slow host, the reader may have stopped waiting to reap it.
probe_has_ended() { ! grep -qs '^State:\s*[^Z[:space:]]' "/proc/$probe/status"; }

# Whether the step's reader waits for its next poll, in rt_sigtimedwait. Its set-up is then done.
is_reading() {
	local call
	read -r call _ <"/proc/$pid/syscall" && [[ $call == 128 ]]
} 2>/dev/null

stop() {
	kill "$pid"
	finish
}

# load KIND CPU [ARGUMENT...]: start one of disturb's loads as $load, and wait for its first line.
# Its name is $load_name, or else "planted".
load() {
	rm -f /tmp/said
	disturb "$1" "$2" "${load_name-planted}" "${@:3}" >/tmp/said </dev/null &
	load=$!
	await test -s /tmp/said
}

# A step that had waited for the load would have outlasted it.
unload() {
	kill -KILL "$load" || echo "$name" >>outlasted-load
	wait "$load"
} 2>/dev/null
