#!/bin/bash
# Real systemd, Slurm, Docker and Podman put loads on CPU 1. usage: owners.sh PART...
BUILD=$PWD
# shellcheck source=tests/e2e/guest/common.sh
. ./common.sh

forks() { sed -n 's/^processes //p' /proc/stat; }
has_forked() { (($(forks) >= $1)) || ! sleep 1; }

# measure NAME [FLAG...]: until the loads have had time to start some processes.
measure() {
	begin "$1" quietcore why --force -c 1 -d 5m --json "/tmp/$1.json" "${@:2}"
	await probe_runs
	await has_forked $(($(forks) + 80))
	stop
}

allowed() { sed -n 's/^Cpus_allowed_list:\t//p' "/proc/$1/status"; }
main_pid() { systemctl show --value -p MainPID "$@"; }

# follow STEP KNOB: run the command of the step's first finding with that knob.
follow() {
	step "$1-followed" bash -c "$(jq -r --arg knob "$2" \
		'first(.findings[] | select(any(.actions[]?; .knob == $knob))).command | @sh' "$1.json")"
}

# Three loops, so that the scheduler puts one beside the probe.
cat >/usr/local/bin/storm <<'END'
#!/bin/sh
for _ in 1 2 3; do while :; do /bin/true; /bin/echo >/dev/null; done & done
wait
END
cat >/usr/local/bin/spin <<'END'
#!/bin/sh
taskset -pc 1 $$ && touch "/tmp/spinning-$1" && while :; do :; done
END
chmod 755 /usr/local/bin/{storm,spin}
useradd -m -u 1000 alice
useradd -m -u 1001 bob

unit() {
	printf '[Service]\nExecStart=/usr/local/bin/storm\n' >'/etc/systemd/system/noisy\x2dloop.service'
	systemd-run --unit=bystander -p CPUAffinity=1 sleep 1h
	systemctl start 'noisy\x2dloop'
	measure unit
	measure unit-perf --source perf
	follow unit unit-cpus
	allowed "$(main_pid bystander)" >bystander.before
	systemctl restart 'noisy\x2dloop'
	measure unit-again
	systemctl set-property 'noisy\x2dloop' AllowedCPUs=0
	allowed "$(main_pid bystander)" >bystander.after
	systemctl stop 'noisy\x2dloop'
}

user() {
	local alice=(--user --machine=alice@.host)
	local forged=/sys/fs/cgroup/user.slice/user-1000.slice/user@1000.service/system.slice/slurmstepd.scope/job_5
	mkdir -p /etc/systemd/system/user@.service.d
	printf '[Service]\nDelegate=cpu cpuset memory pids\n' >/etc/systemd/system/user@.service.d/cpuset.conf
	systemctl daemon-reload
	loginctl enable-linger alice
	systemctl start user@1000
	systemd-run "${alice[@]}" --unit=indexer /usr/local/bin/storm
	measure user
	follow user user-unit-cpus
	allowed "$(main_pid "${alice[@]}" indexer)" >user.allowed
	systemctl "${alice[@]}" stop indexer

	systemd-run "${alice[@]}" --unit=forger sh -c \
		"mkdir -p $forged && /usr/local/bin/spin forged & sleep 1; echo \$\$! >$forged/cgroup.procs; wait"
	await grep -qs . $forged/cgroup.procs
	step forged quietcore why --force -c 1 -d 3 --json /tmp/forged.json
	step forged-job quietcore why --job 5 -d 1
	loginctl disable-linger alice
	systemctl stop user@1000
}

# start_slurm NODE_SETTINGS [LINE...]: with these further lines in slurm.conf.
start_slurm() {
	hostname n1
	# getaddrinfo finds no IPv4 address while 127.0.0.1 is the machine's only one.
	busybox ip address add 127.0.0.2/8 dev lo
	echo 127.0.0.1 localhost n1 >/etc/hosts
	cat >/etc/slurm/slurm.conf <<'END'
ClusterName=guest
SlurmctldHost=n1
AuthType=auth/none
CredType=cred/none
StateSaveLocation=/tmp/slurm
SlurmdSpoolDir=/tmp/slurmd
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
MessageTimeout=60
ReturnToService=2
END
	printf '%s\n' "NodeName=n1 CPUs=2 $1" 'PartitionName=all Nodes=n1 Default=YES OverSubscribe=FORCE' \
		"${@:2}" >>/etc/slurm/slurm.conf
	printf 'CgroupAutomount=yes\nConstrainCores=yes\n' >/etc/slurm/cgroup.conf
	sed -i /^User=/d /lib/systemd/system/slurmctld.service
	systemctl daemon-reload
	systemctl start slurmctld slurmd
}

# start_two_jobs CPUS
start_two_jobs() {
	for name in alice bob; do
		(cd /tmp && runuser -u $name -- sbatch --parsable -c "$1" -o /dev/null --wrap "spin $name") >$name.job
	done
	await test -e /tmp/spinning-alice -a -e /tmp/spinning-bob || journalctl -u slurmd -u slurmctld
}

slurm() {
	start_slurm ''
	start_two_jobs 2
	step job quietcore why --job "$(<alice.job)" -d 4 --json /tmp/job.json
	step job-hint bash -c "$(jq -r 'first(.findings[] | select(.hint and .id == "thread-on-core")).command | @sh' job.json)"
	scancel "$(<alice.job)"

	# The job ends during the run, and its cgroup goes with it.
	begin ended quietcore why --force -c 1 -d 5m --source perf --json /tmp/ended.json
	await probe_runs
	await has_run "$probe" 100
	scancel "$(<bob.job)"
	await bash -c '! find /sys/fs/cgroup -name "job_*" | grep -q .'
	stop
	systemctl stop slurmctld slurmd
}

node_state() { sinfo -h -N -o '%T %E'; }
is_drained() { [[ $(node_state) == drain* ]] || ! sleep 1; }
has_gone() { [[ ! $(squeue -h) ]] || ! sleep 1; }
has_both_jobs() { curl -s 127.0.0.1:9273/metrics | grep 'culprit_time.*alice' | grep -q bob || ! sleep 1; }

# check_health NAME: twice, confined as slurmd is to the spare CPU.
check_health() {
	step "$1-first" taskset -c 0 health-check
	node_state >"$1-first.state"
	step "$1" taskset -c 0 health-check
	node_state >"$1.state"
}

# The page for Slurm sites, with the scripts as they are shipped. Only their settings are changed.
site() {
	sed -i -E 's/^(cpus=).*/\11/; s/^(percent=).*/\135/; s/^(strikes=).*/\12/; s/^(seconds=).*/\13/
		s/^(least_uptime_s=).*/\10/' health-check
	install quietcore health-check noise-epilog /usr/local/bin/
	cat >/tmp/agent.json <<END
{"main": {"interval": "2s", "align_ticks": true, "housekeeping_cpus": "0", "user": "nobody"},
 "collectors": {"noise": {"cpus": "1"},
                "perf_event": {"jobs": "all", "whole_cpus": false, "events": [{"name": "ran", "event": "cpu-clock"}]}},
 "sinks": {"file": {"type": "stdout", "output_file": "$PWD/lines"},
           "local": {"type": "prometheus", "host": "127.0.0.1", "port": "9273", "path": "metrics"}}}
END
	start_slurm CpuSpecList=0 Epilog=/usr/local/bin/noise-epilog
	export SLURMD_NODENAME=n1
	scontrol update PartitionName=all OverSubscribe=NO
	step fleet srun -N 1 --exclusive --cpu-bind=none quietcore why --force -d 1 --json "$PWD/srun-{host}.json"
	scontrol update PartitionName=all OverSubscribe=FORCE
	await has_gone
	check_health healthy

	systemd-run --unit=miner -p CPUAffinity=1 sh -c 'for _ in 1 2 3; do sha1sum /dev/zero & done; wait'
	check_health stray
	systemctl stop miner
	scontrol update NodeName=n1 State=RESUME

	(cd /tmp && runuser -u alice -- sbatch -o /dev/null --wrap "spin one & spin two")
	await test -e /tmp/spinning-one -a -e /tmp/spinning-two
	check_health own
	scancel -u alice
	await has_gone

	# Debian's default of 3 keeps an agent that has given up root from counting a new job.
	echo 2 >/proc/sys/kernel/perf_event_paranoid
	systemd-run --unit=agent /usr/local/bin/quietcore agent --config /tmp/agent.json
	start_two_jobs 1
	await has_both_jobs
	step counted quietcore stat --job all -e cpu-clock -d 3 --json -
	step shared quietcore why --job "$(<alice.job)" -d 3 --json /tmp/shared.json
	printf 'HealthCheckProgram=/usr/local/bin/health-check\nHealthCheckInterval=30\n' >>/etc/slurm/slurm.conf
	systemctl restart slurmctld slurmd
	await is_drained || await is_drained || await is_drained
	node_state >shared.state
	scancel "$(<alice.job)" "$(<bob.job)"
	await has_gone
	journalctl -o cat -t quietcore-health -t quietcore
	for name in alice bob; do
		step "$name-reads" runuser -u $name -- sh -c "cat /var/log/quietcore-jobs/$(<$name.job)-n1.txt"
	done
	step bob-pries runuser -u bob -- cat "/var/log/quietcore-jobs/$(<alice.job)-n1.txt"

	# The wall clock is stepped by a part of the interval.
	date -s "@$(($(date +%s) + 101)).6"
	await bash -c "(( \$(tail -1 lines | sed 's/.* //; s/.........$//') > $(date +%s) + 6 )) || ! sleep 1"
	systemctl stop agent slurmctld slurmd
}

# container RUNTIME
container() {
	mkdir -p /tmp/image/bin
	cp /bin/busybox /usr/local/bin/storm /tmp/image/bin/
	for name in sh true echo; do ln -sf busybox /tmp/image/bin/$name; done
	tar -C /tmp/image -c . | "$1" import - localhost/storm
	"$1" run -d --network none --name "in-$1" localhost/storm /bin/storm
	measure "$1"
	follow "$1" "$1-cpus"
	allowed "$("$1" inspect -f '{{.State.Pid}}' "in-$1")" >"$1.allowed"
	"$1" kill "in-$1"
}

# An overlay cannot lie on the guest's root, which is an overlay itself.
containers() {
	mkdir -p /var/lib/{docker,containers} /etc/docker
	mount -t tmpfs tmpfs /var/lib/docker
	mount -t tmpfs tmpfs /var/lib/containers
	echo '{"iptables": false, "bridge": "none"}' >/etc/docker/daemon.json
	systemctl start docker || journalctl -u docker
	container docker
	systemctl stop docker.socket docker containerd
	container podman
}

for part; do "$part"; done
