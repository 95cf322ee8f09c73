# shellcheck shell=bash
# Booted with nohz_full on CPU 1, where each of the planted functions has its turn.
# shellcheck source=tests/e2e/guest/common.sh
. "$(dirname "$0")/common.sh"

taskset -pc 0 $$ >/dev/null

# measure NAME LOAD...: one run beside those loads. Emulated code is slow, so the threshold is high.
measure() {
	local kind loads=()
	for kind in "${@:2}"; do
		rm -f /tmp/said
		planted "$kind" 1 5000 >/tmp/said </dev/null &
		loads+=($!)
		await test -s /tmp/said
	done
	step "$1" quietcore why --force --source bpf -c 1 -d 4s --stacks-above 1000 --json "/tmp/$1.json"
	kill "${loads[@]}"
	wait "${loads[@]}"
} 2>/dev/null

# The first reading of the libraries and symbol files takes the guest longer than a run.
cat "$BUILD/tests/planted" /usr/lib/*/lib{c.so.6,dw.so.1,elf.so.1,stdc++.so.6} >/dev/null
measure timers timer periodic
measure wake wake
measure shootdown shootdown
measure requests work softirq
