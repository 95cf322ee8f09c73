#!/bin/bash
# The packaged unit, under systemd. It stops at the first line that fails.
set -Eeuxo pipefail
trap 'journalctl --no-pager -u quietcore' ERR

config=/etc/quietcore/config.json
unit() { systemctl show --value -p "$1" quietcore; }
page() (exec 3<>/dev/tcp/127.0.0.1/9273 && printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3 && cat <&3)
await() {
	for _ in {1..600}; do
		grep -q "$1" <("${@:2}") && return
		sleep 0.2
	done
	return 1
}

# Installing it has not started it, and the configuration that comes with it works.
[[ $(unit ActiveState) == inactive ]]
sed -i 's/"10s"/"1s"/' $config
systemctl start quietcore
await '^noise_runtime_total' page
pid=$(unit MainPID) fed=$(unit WatchdogTimestampMonotonic)
[[ $(stat -c %u "/proc/$pid") != 0 ]]
grep -q bpf-map "/proc/$pid/maps"

# A reload may bring counters, a command and a spool, from a file that only root may read.
chmod 600 $config
sed -i 's|"self": {}|"self": {}, "diskstat": {}, "customcmd": {"commands": ["echo custom value=1"]},\
	"perf_event": {"events": [{"name": "switches", "event": "sched:sched_switch"}]}|
	s|"scrape":|"far": {"type": "http", "url": "http://127.0.0.1:9", "spool_dir": "/var/lib/quietcore"}, &|' $config
systemctl reload quietcore
await '^switches' page
await '^custom' page
await far.spool ls /var/lib/quietcore/

# A bad file fails the reload, and the agent goes on.
cp $config /root/good
sed -i s/memstat/memstt/ $config
systemctl reload quietcore && false
[[ $(unit MainPID) == "$pid" && $(unit ActiveState) == active ]]
cp /root/good $config
is_fed() { (($(unit WatchdogTimestampMonotonic) > fed)) && echo yes; }
await yes is_fed

systemctl stop quietcore
[[ $(unit Result) == success && ! -e /proc/$pid ]]

# A relay can give up every capability.
mkdir /etc/systemd/system/quietcore.service.d
override=/etc/systemd/system/quietcore.service.d/override.conf
printf '[Service]\nCapabilityBoundingSet=\nAmbientCapabilities=\n' >$override
systemctl daemon-reload
[[ ! $(unit CapabilityBoundingSet)$(unit AmbientCapabilities) ]]
rm $override

# Under Debian's default, and only there, counters need CAP_SYS_ADMIN. BPF does not.
touch /etc/systemd/system/quietcore.service.d/10-paranoid.conf
systemctl daemon-reload
systemctl start quietcore
await 'perf_event_paranoid' journalctl -u quietcore
await '^noise_runtime_total' page
echo 2 >/proc/sys/kernel/perf_event_paranoid
systemctl restart quietcore
await '^switches' page
await '^noise_runtime_total' page

# The drop-in of docs/security.md leaves perf's ring buffers.
printf '[Service]\nSystemCallFilter=~bpf\n' >$override
systemctl daemon-reload
systemctl restart quietcore
await 'BPF source cannot be used' journalctl -u quietcore
await '^noise_runtime_total' page
systemctl stop quietcore
journalctl --no-pager -u quietcore
