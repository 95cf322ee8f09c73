# shellcheck shell=bash
# A part of why.sh, which has pinned the shell to CPU 0. Both sources watch one thread on CPU 2 at
# once, while each load takes its turn there.
# shellcheck disable=SC2154 # common.sh sets load and pid, and why.sh sets irq

load spin 2
work=$load
declare -A runs
for source in bpf perf; do
	begin "by-$source" quietcore why -p "$work" -c 2 -H 0 -d 5m --source $source --no-stacks \
		--json "/tmp/by-$source.json"
	runs[$source]=$pid
	await is_reading
done

# let_work TICKS: until the watched thread has run for that many more hundredths of a second.
let_work() {
	local fields
	read -ra fields <"/proc/$work/stat"
	await has_run "$work" $((fields[13] + fields[14] + $1))
}
# plant NAME KIND [ARGUMENT...]
plant() {
	load_name=$1 load "$2" 2 "${@:3}"
	let_work 10
	unload
}
plant bursts bursts 3 20000 20000
plant switches ticker 50 10000 100
plant timers timers 5000
plant packets packets
echo 2 >"/proc/irq/$irq/smp_affinity_list"
for _ in {1..20}; do
	echo x >scratch
	echo 4 >"/proc/$work/clear_refs"
done
let_work 2

for source in bpf perf; do
	name=by-$source pid=${runs[$source]}
	stop
done
releaser=$(pgrep -x qc-release)
load=$work unload

# Prints the size of that process's memory, the number of its files, and its terminal.
holdings() {
	local fields files=("/proc/$releaser"/fd/[0-9]*)
	read -ra fields <"/proc/$releaser/stat"
	[[ -L ${files[0]} ]] || files=()
	[[ ${fields[2]} != Z ]] && echo "${fields[22]} ${#files[@]} ${fields[6]}"
}
step releasing holdings
begin after-release quietcore why -c 2 -d 1m -T 50 --force
await probe_runs
(step released pgrep -x -r D,R,S qc-release)
stop
