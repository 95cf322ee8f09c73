#!/bin/bash
# Tunes CPUs 2-3 of a guest with four. The arguments name the parts below that are to run.
BUILD=$PWD
# shellcheck source=tests/e2e/guest/common.sh
. "$(dirname "$0")/common.sh"

cgroups=/sys/fs/cgroup
cpus=/sys/devices/system/cpu
mkdir /tmp/bin && cp quietcore failing disturb /tmp/bin
PATH=/tmp/bin:$PATH

# Reading this file makes Linux 6.12 refuse to switch the fair server off.
throttling=/proc/sys/kernel/sched_rt_runtime_us
[[ ! -d /sys/kernel/debug/sched/fair_server ]] || throttling=/dev/null

has_systemd() { [[ -d /run/systemd/system ]]; }

# snapshot NAME: every knob, and each thread's name, affinity and cgroup.
snapshot() {
	grep -Hs '' /proc/irq/*/smp_affinity_list /proc/irq/default_smp_affinity \
		/sys/devices/virtual/workqueue/cpumask* /sys/class/net/*/queues/rx-*/rps_cpus \
		/proc/sys/kernel/{watchdog_cpumask,nmi_watchdog,timer_migration,numa_balancing} \
		"$throttling" /proc/sys/vm/{stat_interval,compaction_proactiveness} \
		/sys/kernel/mm/{ksm/run,transparent_hugepage/enabled} $cpus/online \
		/sys/devices/system/machinecheck/machinecheck0/{check_interval,ignore_ce} \
		$cpus/cpu*/power/pm_qos_resume_latency_us /sys/kernel/debug/sched/fair_server/*/runtime \
		$cgroups/{cgroup.subtree_control,cpuset.cpus.effective} $cgroups/quiet.slice/cgroup.type \
		/run/systemd/system/{quiet.slice,irqbalance.service.d/*} /run/quietcore/tune.json
	grep -HsE '^(Name|Cpus_allowed_list|0):' /proc/[0-9]*/task/*/{status,cgroup}
} >"/tmp/$1.snapshot"

# tune NAME ARGUMENT...: a step that saves its JSON too.
tune() { step "$1" quietcore tune "${@:2}" --json "/tmp/$1.json"; }
check() { step "$1" quietcore check -c 2-3 "${@:2}" --json "/tmp/$1.json"; }
why() { step "$1" quietcore why -c 2-3 --force --no-stacks -T 50 -d 3s --json "/tmp/$1.json"; }

# sleeper NAME [CPUS]: a process of that name, as $!. It is pinned if CPUS is given.
sleeper() {
	ln -sf "$(command -v sleep)" "/tmp/$1"
	${2:+taskset -c $2} "/tmp/$1" 9999 &
	await grep -qx "$1" /proc/$!/comm
}

# These have pins that a partition would reset, one of them in a cgroup of its own.
plant_pins() {
	sleeper on-1 1
	sleeper on-1-2 1-2
	sleeper on-3 3
	sleeper boxed 1
	has_systemd || { mkdir $cgroups/box && echo $! >$cgroups/box/cgroup.procs; }
}

# A thread, a unit, a device's IRQ and unbound work, all on the quiet CPUs.
plant_noise() {
	load ticker 2 0 20000 3000
	has_systemd && systemd-run -q --unit noisy -p CPUAffinity=3 \
		/tmp/bin/disturb ticker 3 in-unit 0 20000 3000
	irq=$(sed -n 's/^ *\([0-9]*\):.*virtio1-requests$/\1/p' /proc/interrupts)
	echo 3 >"/proc/irq/$irq/smp_affinity_list"
	echo c >/sys/devices/virtual/workqueue/cpumask
	# Each write is a request to the device, and each sync queues unbound work.
	(taskset -pc 0 $BASHPID >/dev/null && while :; do echo x >scratch && sync; done) &
	writer=$!
	# A sync can outlast a run, which would then have no IRQ.
	(taskset -pc 0 $BASHPID >/dev/null && while sleep 0.1; do echo x >steady; done) &
	steady_writer=$!
}

remove_noise() {
	kill "$load" "$writer" "$steady_writer" 2>/dev/null
	has_systemd && systemctl stop noisy
	echo 0-3 >"/proc/irq/$irq/smp_affinity_list"
	echo f >/sys/devices/virtual/workqueue/cpumask
}

part_isolate() {
	plant_noise
	why noisy
	snapshot before
	tune plan plan -c 2-3
	snapshot planned
	tune apply apply -c 2-3
	snapshot applied
	why quiet
	check check
	sleeper newcomer
	sleeper pinned-later 0
	ln -s "$(command -v sleep)" /tmp/launched
	quietcore tune run -c 3 -- /tmp/launched 9999 &
	launched=$!
	await grep -qx launched /proc/$launched/comm
	tune again apply -c 2-3 --with ksm,timer-migration,transparent-hugepages,compaction
	tune status status
	cp /run/quietcore/tune.json journal.json
	snapshot in-use
	tune undo undo
	snapshot undone
	tune undo-again undo
	kill $launched
	remove_noise
}

part_drift() {
	local moved
	sleeper moved
	moved=$!
	snapshot before-drift
	quietcore tune apply -c 2-3 >/dev/null
	echo 5 >/proc/sys/vm/stat_interval
	taskset -pc 1 $moved >/dev/null
	tune drift status
	tune undo-drift undo
	snapshot after-drift
	echo 1 >/proc/sys/vm/stat_interval
}

# The workload's two processes are pinned to one quiet CPU each. The other has an unpinned parent.
part_workload() {
	local pinned split
	cp "$(command -v sleep)" /tmp/parent
	cp "$(command -v sleep)" /tmp/child
	taskset -c 2 bash -c 'taskset -c 3 /tmp/child 9999 & exec /tmp/parent 9999' &
	pinned=$!
	await pgrep -x child >/dev/null
	snapshot before-workload
	tune workload apply -c 2-3 -p $pinned
	snapshot with-workload
	check check-workload -p $pinned
	quietcore tune undo >/dev/null
	snapshot after-workload
	pkill -P $pinned
	kill $pinned

	bash -c 'taskset -c 3 /tmp/child 9999 & exec /tmp/parent 9999' &
	split=$!
	await pgrep -P $split -x child >/dev/null
	tune split apply -c 2-3 -p $split
	snapshot with-split
	quietcore tune undo >/dev/null
	pkill -P $split
	kill $split

	load hog 3
	step loop quietcore tune apply -c 2-3
	taskset -apc 1-3 "$load" >/dev/null
	step wide-loop quietcore tune apply -c 2-3
	unload
	has_systemd || return 0
	systemd-run -q --unit service -p CPUAffinity=2 -p Type=exec sleep 9999
	tune service apply -c 2-3 -p "$(systemctl show -P MainPID service)"
	step restart systemctl restart service
	quietcore tune undo >/dev/null
	systemctl stop service
}

# Without systemd: what the kernel does to pins and kworkers when a partition comes and goes.
part_resets() {
	local mask=/sys/devices/virtual/workqueue/cpumask
	echo 1 >$mask
	sync
	snapshot before-narrow
	quietcore tune apply -c 2-3 >/dev/null
	quietcore tune undo >/dev/null
	snapshot after-narrow
	echo f >$mask

	snapshot before-broken
	quietcore tune apply -c 2-3 >/dev/null
	mkdir $cgroups/rival
	echo 3 >$cgroups/rival/cpuset.cpus
	cat $cgroups/quiet.slice/cpuset.cpus.partition >broken.txt
	step run-broken quietcore tune run -- true
	rmdir $cgroups/rival
	tune undo-broken undo
	snapshot after-broken

	quietcore tune apply -c 2-3 >/dev/null
	sleeper asks-1-3 1-3
	quietcore tune undo >/dev/null
	snapshot after-request
}

# sweep NAME VARIABLE MODE FLAG...: make each change of that mode fail in turn, then undo.
sweep() {
	local number
	for ((number = 1; ; number++)); do
		rm -f /tmp/mark
		local broken=(env FAIL_MARK=/tmp/mark "$2=$number" failing tune "$3")
		if [[ $3 == undo ]]; then
			quietcore tune apply -c 2-3 "${@:4}" && "${broken[@]}"
		else
			"${broken[@]}" -c 2-3 "${@:4}"
		fi
		echo "$1 $number $?" >>/tmp/sweeps.txt
		[[ $2 != FAIL_CHANGE || $3 != apply ]] || snapshot "failed-$number"
		quietcore tune undo || echo "$1 $number" >>/tmp/undo-failed.txt
		snapshot "$1-$number"
		[[ -e /tmp/mark ]] || break
	done
} >>/tmp/sweeps.log 2>&1

# Under systemd each round has two reloads, so it keeps to the steps that differ there.
part_faults() {
	local fewer=()
	has_systemd && fewer=(--without 'irq-affinity,default-irq-affinity,workqueue-mask,watchdog-mask')
	snapshot before-faults
	sweep apply-failed FAIL_CHANGE apply "${fewer[@]}"
	sweep apply-killed KILL_CHANGE apply "${fewer[@]}"
	sweep undo-killed KILL_CHANGE undo "${fewer[@]}"
}

has_no_journal() { [[ ! -e /run/quietcore/tune.json ]]; }

part_try() {
	plant_noise
	snapshot before-try
	tune try try -c 2-3 -d 1s --runs 3
	snapshot after-try
	# The loads end by themselves before long.
	remove_noise
	plant_noise
	snapshot before-killed-try
	begin killed-try quietcore tune try -c 2-3 -d 1s --runs 3
	await grep -qs '"done"' /run/quietcore/tune.json
	cp /run/quietcore/tune.json killed-try.journal
	kill -KILL "$pid"
	finish
	await has_no_journal
	snapshot after-killed-try
	remove_noise
}

# Booted with two threads on each core, so CPU 3 is the sibling of CPU 2.
part_named() {
	local knobs=cpu-online,rt-throttling,fair-server,idle-latency,machine-check-poll
	echo 3 >/proc/irq/1/smp_affinity_list
	echo 1 >/sys/kernel/mm/ksm/run
	echo c >/sys/class/net/lo/queues/rx-0/rps_cpus
	snapshot before-named
	tune named apply -c 2 --with $knobs,machine-check-ignore,ksm,rps-mask,numa-balancing
	snapshot with-named
	tune undo-named undo
	snapshot after-named
}

part_script() {
	quietcore tune export script -c 2-3 --with transparent-hugepages --out /tmp/out >/dev/null
	snapshot before-script
	step script /tmp/out/quietcore-tune
	snapshot with-script
	step undo-script /tmp/out/quietcore-tune undo
	snapshot after-script
}

# It samples the IRQs for so many seconds, in which irqbalance scans every ten.
watch_irqs() {
	local end=$((SECONDS + $2))
	while ((SECONDS < end)); do
		echo x >scratch
		grep -H . /proc/irq/*/smp_affinity_list
		sleep 1
	done >"$1.irqs"
}

part_survive() {
	systemctl start irqbalance
	snapshot before-survive
	tune survive apply -c 2-3
	systemctl daemon-reload
	systemd-run -q --unit later sleep 9999
	systemd-run -q --unit inside --slice quiet.slice sleep 9999
	systemctl restart irqbalance
	watch_irqs survive 60
	tune survived status
	check check-survived
	for unit in later inside; do
		grep Cpus_allowed_list "/proc/$(systemctl show -P MainPID $unit)/status" >"$unit.txt"
	done
	step probed quietcore why -c 3 --force -T 50 -d 300ms --no-stacks --json /tmp/probed.json
	tune undo-in-use undo
	systemctl is-active inside >inside-after-undo.txt
	systemctl stop inside later
	tune undo-unused undo
	tr '\0' '\n' <"/proc/$(pgrep -x irqbalance)/environ" >irqbalance-environment.txt
	systemctl stop irqbalance
	systemctl daemon-reload
	systemd-run -q --wait true
	snapshot after-survive
}

# Without its folder in /run, irqbalance has an abstract socket.
part_socket() {
	local daemon
	IRQBALANCE_BANNED_CPULIST=1 irqbalance --foreground --interval 1 >/dev/null 2>&1 &
	daemon=$!
	await grep -qE ' (@|/run/irqbalance)' /proc/net/unix
	tune socket apply -c 2-3 --without partition
	watch_irqs socket 5
	check check-socket
	tune undo-socket undo
	tune plan-socket plan -c 2-3
	kill $daemon
}

part_tuned() {
	quietcore tune apply -c 2-3 --without partition >/dev/null
	snapshot by-us
	quietcore tune undo >/dev/null
	quietcore tune export tuned -c 2-3 --out /etc/tuned >/dev/null
	systemctl start tuned
	step tuned tuned-adm profile quietcore
	snapshot by-tuned
	cp /etc/tuned/bootcmdline bootcmdline.txt
	step beside-tuned quietcore tune apply -c 1-3
	systemctl stop tuned
}

part_export() {
	step cmdline quietcore tune export cmdline -c 2-3
	step units quietcore tune export systemd -c 2-3 --out units
}

# Booted with what part_export has written. The last line of its notes is the check.
part_exported() {
	step gate bash -c "$(tail -n 1 units.out)"
	check ungated --strict
	systemctl is-active quietcore-tune.service >service.txt
	step launched quietcore tune run -- grep Cpus_allowed_list /proc/self/status
	snapshot exported
}

cat /proc/interrupts >interrupts.txt
[[ $1 == exported ]] || plant_pins
for part; do
	"part_$part"
	echo "$part $SECONDS" >>parts.txt
done
cp /tmp/*.snapshot /tmp/*.txt /tmp/*.log . 2>/dev/null || true
