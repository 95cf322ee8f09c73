# shellcheck shell=sh
# For tests/lab/in-arm64. The PMU has six counters and one for cycles; event 8 is instructions.

step() {
	echo "== $1"
	shift
	quietcore "$@" --json - 2>/dev/null
}
six=r08,r008,r0008,r00008,r000008,r0000008

taskset -c 1 sh -c 'while :; do :; done' &
for mode in interrupt tick; do
	step $mode stat -c 1 -d 600ms -I 100ms --read $mode -e cycles,instructions
done
step multiplexed stat -c 1 -d 300ms -e "inst_retired,r8,instructions,$six"
step weak stat -c 1 -d 100ms -e "r8:D,{$six}:W"
step whole stat -c 1 -d 100ms -e "r8:D,{$six}"
step pinned stat -c 1 -d 100ms -e "r8:D,$(echo $six, | sed 's/,/:D,/g')cs"
kill $!

(for _ in 1 2 3 4 5 6 7 8 9 10; do usleep 40000 && taskset -c 1 true; done) &
step why why -c 1 -d 300ms --force
