# shellcheck shell=bash
# The flight recorder, while the wall clock is set and the time zone changes.
# shellcheck source=tests/e2e/guest/common.sh
. "$(dirname "$0")/common.sh"

taskset -pc 0 $$ >/dev/null
has_file() { compgen -G "/tmp/spikes/$1" >/dev/null; }
planted_files() { grep -l '"planted"' /tmp/spikes/gap-* | wc -l; } 2>/dev/null
has_planted_file() { (($(planted_files) > 0)); }
sleeps() { sed -n 's/^voluntary_ctxt_switches:\s*//p' "/proc/$pid/status"; }
has_slept() { (($(sleeps) >= $1)); }
# Returns once the rings have been read a good many times more.
let_it_read() { await has_slept $(($(sleeps) + 30)); }

# between NAME COMMAND...: record the wall clock before and after the command.
between() {
	local before=$EPOCHREALTIME
	"${@:2}"
	echo "$before $EPOCHREALTIME" >"$1.between"
}
spike() {
	load bursts 1 1 400000 400000
	let_it_read
}
ask() {
	kill -USR1 "$pid"
	await has_file 'now-*'
}

begin run env -u TZ quietcore why --force -c 1 -T 50 --record-above 350ms --out /tmp/spikes
await probe_runs

date -s '+1 hour' >/dev/null
between first spike
await has_planted_file
date -s '+3 days' >/dev/null
mount --bind /usr/share/zoneinfo/Asia/Tokyo /etc/localtime
between asked ask

# With the recorder's writer frozen, the next file can only be written after the next step.
writer=$(grep -lx qc-recorder /proc/"$pid"/task/*/comm | cut -d/ -f5)
frozen=/sys/fs/cgroup/frozen
mkdir $frozen
echo threaded >$frozen/cgroup.type
echo "$writer" >$frozen/cgroup.threads
echo 1 >$frozen/cgroup.freeze
await grep -qx 'frozen 1' $frozen/cgroup.events
before=$(planted_files)
between second spike
date -s '-9 hours' >/dev/null
umount /etc/localtime
let_it_read
echo $(($(planted_files) - before)) >written-before-step
echo 0 >$frozen/cgroup.freeze
stop
cp -r /tmp/spikes .
