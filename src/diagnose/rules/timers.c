/* Rules for the scheduler's tick and for other timers. */

#include "base/kfile.h"
#include "diagnose/origin.h"
#include "diagnose/rules/advise.h"
#include "diagnose/rules/rules.h"
#include "host/irq.h"
#include "host/realtime.h"
#include "result/kernel_functions.h"
#include "trace/clock_source.h"

/* By the kernel's names for what depends on the tick. */
static const struct {
	const char *names, *reason, *remedy;
} tick_dependencies[] = {
	{ "sched", "the scheduler",
	  "The scheduler needs the tick to share the CPU among ordinary or SCHED_RR threads, so "
	  "keep other threads off it. Even a single thread needs the tick if it has SCHED_DEADLINE "
	  "or, from Linux 6.6, a CPU quota." },
	{ "posix_timer", "a CPU-time timer",
	  "Remove the timer or limit that counts CPU time: RLIMIT_CPU (ulimit -t), setitimer with "
	  "ITIMER_PROF or ITIMER_VIRTUAL, or timer_create on a CPU clock. Profilers set such "
	  "timers." },
	{ "perf_events", "a perf event",
	  "A profiler that samples at a frequency, on any CPU, keeps the tick running on all of "
	  "them. "
	  "So does, on its own CPU, one that samples so often that the kernel throttles it. Stop "
	  "the profiler, or have it sample by a long, fixed period." },
	{ "clock_unstable", "an unstable scheduler clock",
	  "The tick cannot stop on any CPU while the kernel distrusts the TSC. Look in dmesg for "
	  "the reason." },
	{ "rcu rcu_exp", "RCU",
	  "RCU restarts the tick on a CPU that stays in the kernel for long while a grace period "
	  "waits for it. Avoid long system calls on this CPU." },
};

static void explain_other_ticks(struct draft *draft)
{
	draft_remedy(draft,
		     "The kernel also ticks when one of its timers is due on this CPU, while "
		     "RCU has work there, and once more after a reason to tick has gone.");
}

/* Returns false if the run did not see what kept the tick running. */
static bool advise_tick_dependency(struct draft *draft)
{
	const struct cause_detail *kept =
		cause_top_detail(draft->candidate->cause, RELATION_KEPT_BY);

	if (!kept)
		return false;
	FOR_EACH(known, tick_dependencies, ARRAY_SIZE(tick_dependencies)) {
		if (!str_has_word(known->names, kept->name))
			continue;
		draft_evidence(draft,
			       "nohz_full is set, but %s kept the tick running for at least "
			       "%ju of them.",
			       known->reason, (uintmax_t)kept->count);
		draft_remedy(draft, "%s", known->remedy);
		if (kept->total_ns <= draft->candidate->largest_ns / 2)
			explain_other_ticks(draft);
		return true;
	}
	return false;
}

static void advise_tick(struct draft *draft)
{
	if (!draft_is_within(draft, &draft->host->nohz_full)) {
		advise_nohz_full(draft);
		return;
	}
	if (advise_tick_dependency(draft))
		return;
	/* What keeps the tick running is recorded only if the tick's function has a name. */
	if (origin_was_traced(draft) && draft->candidate->function) {
		draft_remedy(draft, "nohz_full is set, and nothing was seen to keep the tick from "
				    "stopping.");
		explain_other_ticks(draft);
		return;
	}
	draft_remedy(draft, "nohz_full is set, but a second runnable thread, a perf event or a "
			    "CPU-time timer keeps the tick running.");
	if (!origin_was_traced(draft) && origin_needs_other_tool(draft, "see which of them it is"))
		draft_hint_record(draft, "timer:tick_stop");
}

void advise_unknown_armer(struct draft *draft, const char *goal, const char *start_event)
{
	if (origin_was_traced(draft))
		draft_remedy(draft,
			     "Nobody was seen to arm such a timer, so it was probably armed "
			     "before the run. Start quietcore before the suspected program.");
	else if (origin_needs_other_tool(draft, goal))
		draft_hint_record(draft, start_event);
}

void rule_tick(struct draft *draft)
{
	draft_summary(draft, "interrupt", "The scheduler's tick");
	advise_tick(draft);
}

void rule_unnamed_timers(struct draft *draft)
{
	draft_summary(draft, "interrupt", "Timers");
	draft_evidence(draft, "Their functions are not known, so the scheduler's tick cannot be "
			      "separated from other timers.");
	advise_tick(draft);
}

void advise_watchdog(struct draft *draft)
{
	struct cpuset covered;
	int64_t is_on;

	if (kfile_number(draft->host->root, &is_on, "/proc/sys/kernel/watchdog") == 0 && !is_on) {
		draft_remedy(draft, "The watchdog has since been switched off. Measure again.");
		return;
	}
	kfile_cpus(draft->host->root, &covered, "/proc/sys/kernel/watchdog_cpumask");
	covered = cpuset_common(&covered, &draft->host->present);
	if (!cpuset_overlaps(&covered, &draft->candidate->cpus)) {
		draft_remedy(draft, "kernel.watchdog_cpumask no longer includes %s. Measure again.",
			     draft->where.text);
		return;
	}

	/* The audit's command spares all audited CPUs, and this one must not undo that. */
	struct cpuset spared = cpuset_union(&draft->candidate->cpus, &draft->context->plan.audited);
	spared = cpuset_common(&spared, &covered);
	covered = cpuset_minus(&covered, &spared);

	draft_remedy(draft, "Switch the lockup watchdog off on %s.", cpuset_label(&spared).text);
	if (cpuset_is_empty(&covered))
		draft_set(draft, KNOB_WATCHDOG, "", "0");
	else
		draft_set_cpus(draft, KNOB_WATCHDOG_MASK, "", &covered);
}

/* How often timers woke the threads that then took time from the candidate's CPUs. */
struct sleepers {
	uint64_t workload, quietcore, others;
	const char *busiest_other;
	uint64_t busiest_count;
};

static void count_sleeper(struct sleepers *sleepers, const struct cause *cause)
{
	if (cause->id.kind != CAUSE_THREAD && cause->id.kind != CAUSE_OTHER)
		return;
	FOR_EACH(waker, cause->details, cause->detail_count) {
		if (waker->relation != RELATION_WOKEN_BY || !irq_is_local_timer(waker->name))
			continue;
		if (cause->id.is_workload) {
			sleepers->workload += waker->count;
			continue;
		}
		if (cause->id.is_quietcore) {
			sleepers->quietcore += waker->count;
			continue;
		}
		sleepers->others += waker->count;
		if (waker->count > sleepers->busiest_count) {
			sleepers->busiest_other = cause->id.name;
			sleepers->busiest_count = waker->count;
		}
	}
}

static void advise_sleeper(struct draft *draft, const struct cause_detail *armer)
{
	const struct noise_result *noise = draft->context->noise;
	uint64_t half = draft->candidate->count / 2;
	struct sleepers sleepers = { 0 };

	if (advise_origin(draft, armer))
		return;
	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		if (cpuset_has(&draft->candidate->cpus, cpu->cpu))
			FOR_EACH(cause, cpu->causes.causes, cpu->causes.count)
				count_sleeper(&sleepers, cause);

	if (sleepers.others > half) {
		draft_remedy(draft,
			     "A timer fires on the CPU of the thread that sleeps on it. Here that "
			     "is mostly \"%s\", so moving that thread also moves these interrupts.",
			     sleepers.busiest_other);
	} else if (sleepers.quietcore > half) {
		draft_remedy(draft,
			     "These are mostly the timers of quietcore itself, which shared the "
			     "CPU. They end with the measurement. To avoid them, leave one CPU "
			     "out of -c.");
	} else if (MAX(sleepers.workload, draft_workload_wakeups(draft)) > half) {
		draft_remedy(draft, "The workload's own threads woke about as often, so these are "
				    "most likely the timers that they sleep on, and nothing needs "
				    "to be moved. Only polling instead of sleeping avoids them.");
	} else {
		draft_remedy(
			draft,
			"A timer fires on the CPU that started it. Move the thread that sleeps on "
			"the timer, unless it is part of your workload.");
		if (!armer)
			advise_unknown_armer(draft, "find that thread", "timer:hrtimer_start");
	}
}

static void advise_clock_watchdog(struct draft *draft)
{
	AUTO_BUF struct buf clock = { 0 };

	draft_remedy(draft, "The kernel checks its clock source twice a second on each CPU in "
			    "turn, including isolated CPUs.");
	kfile_read(draft->host->root, &clock, CLOCK_SOURCE_FOLDER "/current_clocksource");
	/* Only the TSC of x86 has an option that stops the check. */
	if (!clock.length || str_has_word("tsc kvm-clock xen", clock.data))
		advise_tsc_watchdog(draft);
	else
		draft_remedy(draft, "With the clock source %s, no setting stops this check.",
			     clock.data);
}

static void advise_machine_check(struct draft *draft)
{
	draft_remedy(draft,
		     "Each CPU polls for corrected hardware errors, and polls more often while it "
		     "finds any, so look for such errors in dmesg. The timer cannot be moved. "
		     "Writing 0 to /sys/devices/system/machinecheck/machinecheck0/check_interval "
		     "stops the polling on every CPU, but can hide failing memory.");
}

static void advise_multiplexing(struct draft *draft)
{
	draft_remedy(draft,
		     "More perf events are counted on %s than there are hardware counters, so the "
		     "kernel multiplexes them with this timer, which nohz_full does not stop. "
		     "Count fewer events there, or none. quietcore multiplexes its own counters on "
		     "an isolated CPU only with stat --multiplex, or with \"multiplex\": true in "
		     "the agent.",
		     draft->where.text);
}

static void advise_deadline_timer(struct draft *draft)
{
	draft_remedy(draft, "This timer replenishes the runtime of a SCHED_DEADLINE thread.");
	if (fair_server_exists(draft->host))
		draft_remedy(draft, "It also drives the fair server, which lets ordinary threads "
				    "run ahead of real-time ones. For that it fires about once a "
				    "second on a CPU that has ordinary work.");
}

static void advise_other_timer(struct draft *draft, const struct cause_detail *armer)
{
	/* Whichever thread happens to run starts these, so they have no owner to move. */
	static const struct {
		const char *functions, *words;
	} scheduler_timers[] = {
		{ "hrtick",
		  "The scheduler ends time slices with this timer while threads share the "
		  "CPU. Keep other threads off it." },
		{ "sched_cfs_period_timer sched_cfs_slack_timer",
		  "This timer refills a cgroup's CPU quota. It stops when no cgroup with a quota "
		  "has threads to run, so limit such cgroups by a cpuset instead." },
		{ "sched_rt_period_timer",
		  "This timer renews the runtime of real-time threads, once a second by default. "
		  "It "
		  "runs while any real-time thread does, and no affinity moves it." },
	};

	FOR_EACH(known, scheduler_timers, ARRAY_SIZE(scheduler_timers))
		if (*draft->candidate->key.name &&
		    str_has_word(known->functions, draft->candidate->key.name)) {
			draft_remedy(draft, "%s", known->words);
			return;
		}
	if (advise_origin(draft, armer))
		return;
	draft_remedy(draft, "A timer fires on the CPU that started it. Move the timer's owner, "
			    "unless it is part of your workload.");
	if (!armer)
		advise_unknown_armer(draft, "find the owner", "timer:hrtimer_start");
}

void rule_timer(struct draft *draft)
{
	const char *function = draft->candidate->key.name;

	draft_summary(draft,
		      draft->candidate->cause->id.kind == CAUSE_SOFTIRQ ? "run" : "interrupt",
		      "%s%s", *function ? "The timer " : "Timers", function);

	const struct cause_detail *armer =
		*function ? origin_state(draft, RELATION_ARMED_BY, function) : NULL;
	switch (kernel_function_purpose(function)) {
	case PURPOSE_WATCHDOG:
		advise_watchdog(draft);
		break;
	case PURPOSE_SLEEPER:
		advise_sleeper(draft, armer);
		break;
	case PURPOSE_CLOCK_WATCHDOG:
		advise_clock_watchdog(draft);
		break;
	case PURPOSE_MACHINE_CHECK:
		advise_machine_check(draft);
		break;
	case PURPOSE_MULTIPLEXING:
		advise_multiplexing(draft);
		break;
	case PURPOSE_DEADLINE:
		advise_deadline_timer(draft);
		break;
	default:
		advise_other_timer(draft, armer);
		break;
	}
}
