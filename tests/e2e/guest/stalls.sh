# shellcheck shell=bash
# The planted stalls, one run for each. The program's files are the guest's bare disk.
# shellcheck source=tests/e2e/guest/common.sh
. "$(dirname "$0")/common.sh"

taskset -pc 0 $$ >/dev/null
cgroups=/sys/fs/cgroup
echo '+cpu +memory' >$cgroups/cgroup.subtree_control
mkdir /tmp/disk $cgroups/quota $cgroups/reclaim
IFS=: read -r major minor </sys/block/vda/dev
for file in cold dirty cache; do
	mknod /tmp/disk/$file b "$major" "$minor"
done
mkfifo /tmp/go

has_lines() { (($(wc -l <"$1") >= $2)); }

# plant NAME
plant() {
	(
		[[ $1 != reclaim ]] || echo $BASHPID >$cgroups/reclaim/cgroup.procs
		STALLER_SMALL=1 STALLER_LIMIT=$cgroups/reclaim/memory.high exec staller 1 0 /tmp/disk "$1"
	) >/tmp/said </tmp/go &
	local program=$!
	exec 3>/tmp/go
	await has_lines /tmp/said 1
	if [[ $1 == quota ]]; then
		echo '20000 100000' >$cgroups/quota/cpu.max
		echo $program >$cgroups/quota/cgroup.procs
	fi
	begin "$1" quietcore why --source bpf -p $program -d 2m --max-stall 5000 --json "/tmp/$1.json" 3>&-
	await is_reading
	echo >&3
	await has_lines /tmp/said 2
	stop
	exec 3>&-
	wait $program
} 2>/dev/null

cat "$BUILD/tests/staller" /usr/lib/*/lib{c.so.6,dw.so.1,elf.so.1} >/dev/null
for kind in mutex chain inversion pi rwlock faults major fsync munmap mmap_lock burst quota reclaim; do
	plant $kind
done
