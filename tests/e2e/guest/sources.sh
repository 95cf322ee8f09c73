# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # it shares variables with common.sh and why.sh
# A part of why.sh, which has pinned the shell to CPU 0. Both sources watch one thread on CPU 2 at
# once, while each load takes its turn there.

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
load_name=bursts load bursts 2 3 20000 20000
plant switches ticker 50 10000 100
plant timers timers 5000
plant packets packets
echo 2 >"/proc/irq/$irq/smp_affinity_list"
for _ in {1..20}; do
	echo x >scratch
	echo 4 >"/proc/$work/clear_refs"
done
echo 0 >"/proc/irq/$irq/smp_affinity_list"
let_work 2

# Prints the memory, the number of files and the terminal of each process that releases tracepoints.
releasers() {
	local process fields files
	for process in /proc/[0-9]*; do
		read -ra fields <"$process/stat" || continue
		[[ ${fields[1]} == '(qc-release)' && ${fields[2]} != Z ]] || continue
		files=("$process"/fd/[0-9]*)
		[[ -L ${files[0]} ]] || files=()
		echo "${fields[22]} ${#files[@]} ${fields[6]}"
	done
} 2>/dev/null
has_no_memory() { [[ $(releasers | tee releasing) == '0 '* ]]; }

name=by-bpf pid=${runs[bpf]}
stop
name=by-perf pid=${runs[perf]}
stop
await has_no_memory
load=$work unload
begin after-release quietcore why -c 2 -d 1m -T 50 --force --source perf --no-stacks
await is_reading
releasers >released
stop
