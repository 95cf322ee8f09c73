/* Remedies for the tick and for other timers. */

#include "base/kfile.h"
#include "diagnose/rule.h"
#include "host/irq.h"
#include "host/realtime.h"
#include "result/kernel_functions.h"
#include "trace/clock_source.h"

void advise_tick(struct advice *advice)
{
	bool is_guess = advice->candidate->number;

	advice_state(advice, "tick", "interrupt", is_guess ? "Timers" : "The scheduler's tick");
	if (is_guess)
		advice_evidence(advice, "Their functions are not known, so the scheduler's tick "
					"cannot be told from the rest.");
	if (advice_is_within(advice, &advice->host->nohz_full)) {
		advice_remedy(advice,
			      "nohz_full is set, but something keeps the tick going: a "
			      "second runnable thread, a perf event or a CPU-time timer. This "
			      "shows which:");
		advice_record(advice, "timer:tick_stop");
	} else {
		remedy_tick(advice);
	}
}

void remedy_watchdog(struct advice *advice)
{
	AUTO_BUF struct buf list = { 0 };
	struct cpuset watched;
	int64_t is_on;

	if (kfile_number(advice->host->root, &is_on, "/proc/sys/kernel/watchdog") == 0 && !is_on) {
		advice_remedy(advice, "The watchdog has since been switched off; measure again.");
		return;
	}
	kfile_cpus(advice->host->root, &watched, "/proc/sys/kernel/watchdog_cpumask");
	watched = cpuset_common(&watched, &advice->host->present);
	if (!cpuset_overlaps(&watched, &advice->candidate->cpus)) {
		advice_remedy(advice, "kernel.watchdog_cpumask now leaves %s out; measure again.",
			      advice->where.text);
		return;
	}

	/* The audit takes it off all of its CPUs, and no other command may put it back there. */
	struct cpuset spared = cpuset_union(&advice->candidate->cpus, &advice->plan->audited);
	spared = cpuset_common(&spared, &watched);
	watched = cpuset_minus(&watched, &spared);
	cpuset_format(&watched, &list);
	advice_remedy(advice, "Take the lockup watchdog off %s.", cpuset_label(&spared).text);
	advice_words(advice, "sysctl -w");
	if (list.length)
		advice_word(advice, "kernel.watchdog_cpumask=%s", list.data);
	else
		advice_word(advice, "kernel.watchdog=0");
}

/* How often timers woke the threads that then took time from the suspect's CPUs. */
struct sleepers {
	uint64_t own, others;
	const char *busiest_other;
	uint64_t busiest_count;
};

static void count_sleeper(struct sleepers *sleepers, const struct cause *cause)
{
	FOR_EACH(waker, cause->details, cause->detail_count) {
		if (waker->relation != RELATION_WOKEN_BY || !irq_is_local_timer(waker->name))
			continue;
		if (cause->id.is_workload) {
			sleepers->own += waker->count;
			continue;
		}
		sleepers->others += waker->count;
		if (waker->count > sleepers->busiest_count) {
			sleepers->busiest_other = cause->id.name;
			sleepers->busiest_count = waker->count;
		}
	}
}

static void advise_sleeper(struct advice *advice)
{
	const struct noise_result *noise = &advice->result->noise;
	uint64_t half = advice->candidate->count / 2;
	struct sleepers sleepers = { 0 };

	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		if (cpuset_has(&advice->candidate->cpus, cpu->cpu))
			FOR_EACH(cause, cpu->causes.causes, cpu->causes.count)
				count_sleeper(&sleepers, cause);

	if (sleepers.others > half) {
		advice_remedy(advice,
			      "A timer fires on the CPU of the thread that sleeps on it. Here that "
			      "is above all \"%s\", and these interrupts go wherever it goes.",
			      sleepers.busiest_other);
	} else if (MAX(sleepers.own, advice_workload_wakeups(advice)) > half) {
		advice_remedy(advice, "The workload's own threads woke about as often, so these "
				      "are most likely the timers that they sleep on, and nothing "
				      "needs to be moved. Only a thread that polls does without.");
	} else {
		advice_remedy(advice, "A timer fires on the CPU that started it. Unless it is your "
				      "workload's, move the thread that sleeps on it. This shows "
				      "who that is:");
		advice_record(advice, "timer:hrtimer_start");
	}
}

static void advise_clock_watchdog(struct advice *advice)
{
	AUTO_BUF struct buf clock = { 0 };

	advice_remedy(advice, "The kernel checks its clock twice a second, on each CPU in turn, "
			      "isolated or not.");
	kfile_read(advice->host->root, &clock, CLOCK_SOURCE_FOLDER "/current_clocksource");
	/* Only the TSC of x86 has a switch for it. */
	if (!clock.length || str_has_word("tsc kvm-clock xen", clock.data))
		remedy_tsc_watchdog(advice);
	else
		advice_remedy(advice, "Nothing can be set against that with the clock source %s.",
			      clock.data);
}

static void advise_machine_check(struct advice *advice)
{
	advice_remedy(advice,
		      "Each CPU polls for corrected hardware errors, and does so more often while "
		      "it finds some, so look for those in dmesg. The timer cannot be moved. "
		      "Writing 0 to /sys/devices/system/machinecheck/machinecheck0/check_interval "
		      "ends the polling on every CPU, and can hide failing memory.");
}

static void advise_multiplexing(struct advice *advice)
{
	advice_remedy(advice,
		      "Someone counts more perf events on %s than it has counters, so the kernel "
		      "rotates them on this timer, which nohz_full does not stop. Count fewer "
		      "events there, or leave that out. quietcore's own counters are multiplexed "
		      "on a quiet CPU only with stat --multiplex, or with \"multiplex\": true in "
		      "the agent.",
		      advice->where.text);
}

static void advise_deadline_timer(struct advice *advice)
{
	advice_remedy(advice, "This timer hands a SCHED_DEADLINE thread its next runtime.");
	if (fair_server_exists(advice->host))
		advice_remedy(advice, "It also serves the fair server, which lets ordinary threads "
				      "run ahead of real-time ones, about once a second on a CPU "
				      "that has ordinary work.");
}

void advise_timer(struct advice *advice)
{
	const char *function = advice->candidate->name;

	advice_state(advice, "timer",
		     advice->candidate->cause->id.kind == CAUSE_SOFTIRQ ? "run" : "interrupt",
		     "%s%s", *function ? "The timer " : "Timers", function);
	switch (kernel_function_purpose(function)) {
	case PURPOSE_WATCHDOG:
		remedy_watchdog(advice);
		break;
	case PURPOSE_SLEEPER:
		advise_sleeper(advice);
		break;
	case PURPOSE_CLOCK_WATCHDOG:
		advise_clock_watchdog(advice);
		break;
	case PURPOSE_MACHINE_CHECK:
		advise_machine_check(advice);
		break;
	case PURPOSE_MULTIPLEXING:
		advise_multiplexing(advice);
		break;
	case PURPOSE_DEADLINE:
		advise_deadline_timer(advice);
		break;
	default:
		advice_remedy(advice, "A timer fires on the CPU that started it. Unless it is your "
				      "workload's, move its owner. This shows who that is:");
		advice_record(advice, "timer:hrtimer_start");
		break;
	}
}
