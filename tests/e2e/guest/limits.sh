# shellcheck shell=bash
# Booted with 16 CPUs. The limits are a sixteenth of those that 256 CPUs would meet.
# shellcheck source=tests/e2e/guest/common.sh
. "$(dirname "$0")/common.sh"

# limited NAME FILES LOCKED_KB ARGUMENT...: with the perf source, unless the arguments name another.
limited() {
	step "$1" prlimit --nofile="$2" --memlock=$(($3 * 1024)) \
		setpriv --bounding-set=-sys_resource,-ipc_lock --inh-caps=-all \
		quietcore why -d 100ms -T 50 --source perf --json "/tmp/$1.json" "${@:4}"
}

# systemd's limits are 524288 files and 8 MB; before it they were 4096 and 64 kB.
limited systemd 32768 512 --passive -c 0-15
limited older 256 4 --passive -c 2-5
limited too-many 256 4 --passive -c 0-15
limited strict 64 4 --passive -c 2

# The two engines share what there is.
load ticker 2 80 10000 20
limited mixed-perf 256 4 -c 2-3
limited mixed-auto 256 4 -c 2-3 --source auto
unload

echo 0 >/proc/sys/kernel/perf_event_mlock_kb
limited no-memory 32768 4 --passive -c 0-15
limited bpf 256 4 --passive -c 0-15 --source bpf
