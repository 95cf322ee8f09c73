# shellcheck shell=sh
# For tests/lab/in-arm64: the planted functions, beside a probe on CPU 1.

ifconfig lo up
taskset -p 1 $$ >/dev/null

# measure NAME LOAD...
measure() {
	echo "== $1"
	shift
	loads=
	for kind; do
		planted "$kind" 1 2000 >/dev/null &
		loads="$loads $!"
	done
	quietcore why --force --source bpf -c 1 -d 1s --json - 2>&1
	# shellcheck disable=SC2086 # a list
	kill $loads
}

measure wake wake
measure origins timer periodic work softirq
