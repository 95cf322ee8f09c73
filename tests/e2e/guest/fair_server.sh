# shellcheck shell=bash
# Booted with Linux 6.12 and isolcpus=1. An ordinary loop waits for CPU 1 behind a FIFO probe.
# CPU 1 is nohz_full too, so that the server's timer runs on CPU 0.
# shellcheck source=tests/e2e/guest/common.sh
. "$(dirname "$0")/common.sh"

check() { step "$1" quietcore check -c 1 --json "/tmp/$1.json"; }
# The probe's run is longer than the server's period of one second.
why() { step "$1" quietcore why -c 1 -P f:80 -d 2500ms -T 200 --force --json "/tmp/$1.json"; }

taskset -c 1 sh -c 'while :; do :; done' &
load=$!
check audited
why served
chrt -f 50 taskset -c 1 bash -c 'while :; do :; done' &
poller=$!
await has_run "$poller" 10
step watched quietcore why -p "$poller" -d 1500ms --json /tmp/watched.json
kill -KILL "$poller"
wait "$poller" 2>/dev/null
step remedy bash -c "$(jq -r '.findings[] | select(.id == "fair-server").command | @sh' served.json)"
cat /sys/kernel/debug/sched/fair_server/cpu{0,1}/runtime >remedy.runtimes
check audited-again
why alone
dmesg >remedy.dmesg
unload
