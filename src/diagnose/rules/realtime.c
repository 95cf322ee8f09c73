/* Rules for what holds back a runnable thread: CPU quotas and the limits on real-time threads. */

#include "host/realtime.h"
#include "diagnose/rules/advise.h"
#include "diagnose/rules/rules.h"
#include "result/kernel_functions.h"

/* A shorter run of an ordinary thread may just be kernel code that cannot be preempted. */
#define LONG_TURN_NS (10 * NS_PER_MS)

bool advise_realtime_limit(struct draft *draft)
{
	return draft_sysctl(draft, KNOB_RT_THROTTLING, -1,
			    "Lift the limit on real-time threads only if your thread must run "
			    "without ever sleeping.");
}

void advise_fair_server(struct draft *draft)
{
	struct cpuset serving = { 0 };
	struct realtime_fair_server server;

	draft_remedy(draft,
		     "The fair server takes time only while an ordinary thread waits for the CPU, "
		     "so keep ordinary threads off %s.",
		     draft->where.text);
	CPUSET_FOR_EACH(cpu, &draft->candidate->cpus) {
		if (!fair_server_read(draft->host, cpu, &server)) {
			draft_remedy(draft, "Its settings, in " FAIR_SERVER_FOLDER
					    ", cannot be read here.");
			return;
		}
		if (server.runtime_ns)
			cpuset_add(&serving, cpu);
	}
	if (cpuset_is_empty(&serving)) {
		draft_remedy(draft, "The server has since been switched off there. Measure again.");
		return;
	}

	/* The plan never has CPU 0. A CPU that only lacks the tick still gets ordinary threads. */
	serving = cpuset_common(&serving, &draft->context->plan.cpus);
	if (!draft->context->plan.is_picked)
		serving = cpuset_common(&serving, &draft->host->isolated);
	if (cpuset_is_empty(&serving)) {
		draft_remedy(draft, "Switching the server off is advised only for a few CPUs that "
				    "are isolated or that you pick with -c, and never for CPU 0.");
		return;
	}
	draft_remedy(draft, "Only if that is not enough, switch the server off on %s.",
		     cpuset_label(&serving).text);
	draft_set_on_each(draft, KNOB_FAIR_SERVER, &serving, "0");
}

/* A probe has one priority, but in a workload the thread that waited need not be real-time. */
static bool has_realtime_waited(const struct diagnose_context *context, const struct noise_cpu *cpu,
				uint64_t for_ns)
{
	struct task task;

	if (!noise_cpu_is_passive(cpu))
		return diagnose_is_probe_realtime(context);
	FOR_EACH(thread, context->noise->workload.threads, context->noise->workload.thread_count)
		if (thread->cpu == cpu->cpu && thread->max_ns >= for_ns &&
		    diagnose_read_task(context, &thread->ids, &task) && task.is_realtime)
			return true;
	return false;
}

/* A server whose settings cannot be read is taken to be on, as it is by default. */
static bool is_long_turn(const struct diagnose_context *context, const struct noise_cpu *cpu,
			 uint64_t run_ns)
{
	struct realtime_fair_server server;

	if (!fair_server_read(context->host, cpu->cpu, &server))
		return run_ns >= LONG_TURN_NS;
	return server.runtime_ns && run_ns >= MIN(LONG_TURN_NS, (uint64_t)server.runtime_ns / 2);
}

static bool begins_with_server_timer(const struct noise_gap *gap)
{
	FOR_EACH(link, gap->chain, gap->chain_count) {
		if (link->id.kind == CAUSE_THREAD)
			return false;
		if (kernel_function_purpose(link->function) == PURPOSE_DEADLINE)
			return true;
	}
	return false;
}

/* User code can always be preempted, but a long system call looks just like a turn. */
bool rule_is_served_turn(const struct noise_result *noise, const struct noise_gap *wakeup,
			 const struct noise_link *link)
{
	const struct frames *frames = noise_result_gap_stack(noise, link->stack);

	return begins_with_server_timer(wakeup) ||
	       (frames && frames->count && !frames->kernel_count && !link->is_at_sleep);
}

/*
 * The thread that ran longest in a gap, if the fair server let it in. The server's timer shows
 * that, but for a nohz_full CPU it runs elsewhere, and an interrupt names only its first function.
 * So it is enough that an ordinary thread ran for long while a real-time one waited.
 */
static const struct noise_link *find_served(const struct diagnose_context *context,
					    const struct noise_cpu *cpu,
					    const struct noise_gap *gap)
{
	const struct noise_link *served = noise_gap_longest_thread(gap);
	struct task task;

	if (!served)
		return NULL;

	/* A thread that has exited may have been real-time, so then only the timer is evidence. */
	bool is_known = diagnose_read_task(context, &served->id.task, &task);
	if (is_known && (task.is_realtime || task.is_deadline))
		return NULL;
	if (begins_with_server_timer(gap))
		return served;
	if (noise_cpu_times_wakeups(cpu) && !rule_is_served_turn(context->noise, gap, served))
		return NULL;
	if (is_known && has_realtime_waited(context, cpu, served->duration_ns) &&
	    is_long_turn(context, cpu, served->duration_ns))
		return served;
	return NULL;
}

int rule_find_fair_server(struct candidate_list *list, const struct diagnose_context *context,
			  const struct noise_cpu *cpu)
{
	if (!fair_server_exists(context->host))
		return 0;
	FOR_EACH(gap, cpu->worst, cpu->worst_count) {
		const struct noise_link *served = find_served(context, cpu, gap);

		if (!served)
			continue;

		struct candidate *candidate = candidate_list_get(
			list, (struct candidate_key){ .rule = RULE_FAIR_SERVER });
		if (!candidate)
			return -ENOMEM;
		if (gap->duration_ns > candidate->max_ns) {
			candidate->max_ns = gap->duration_ns;
			candidate->link = served;
		}
		cpuset_add(&candidate->cpus, cpu->cpu);
		candidate->count++;
		candidate->total_ns += gap->duration_ns;
		/* The server ranks just below the thread that it let run: move that first. */
		candidate->weight_ns += (double)served->duration_ns - 1;
		candidate->matters = true;
	}
	return 0;
}

void rule_fair_server(struct draft *draft)
{
	if (!fair_server_exists(draft->host) || !diagnose_is_realtime(draft->context))
		return;
	draft_summary(draft, "gap", "Among the longest gaps, the fair server");
	draft_evidence(draft,
		       "The kernel let the ordinary thread \"%s\" run ahead of a real-time one. "
		       "kernel.sched_rt_runtime_us does not control the fair server.",
		       draft->candidate->link->id.name);
	advise_fair_server(draft);
}

void rule_throttle(struct draft *draft)
{
	const struct noise_result *noise = draft->context->noise;
	const struct noise_cpu *cpu =
		noise_result_cpu(noise, cpuset_next(&draft->candidate->cpus, 0));
	bool is_passive = !cpu || noise_cpu_is_passive(cpu);
	const char *subject = is_passive ? "workload" : "probe";

	if (draft->candidate->total_ns)
		draft_summary(draft, "stop", "Idling while the %s was runnable", subject);
	rule_describe_stall(draft);
	if (noise->throttled_ns) {
		draft_evidence(draft,
			       "A CPU quota throttled the %s's cgroup for %s, summed over all the "
			       "CPUs that it uses (cpu.stat).",
			       subject, duration_label(noise->throttled_ns).text);
		if (noise->quota.file[0])
			draft_evidence(draft, "%s is \"%s\".", noise->quota.file,
				       noise->quota.value);
		draft_remedy(draft, "Lift the CPU limit of this container or service, or give it "
				    "whole CPUs through a cpuset instead.");
		return;
	}
	if (diagnose_is_realtime(draft->context) && realtime_throttle_exists(draft->host) &&
	    advise_realtime_limit(draft))
		return;
	draft_remedy(draft,
		     "Look for a CPU quota on a parent cgroup, or for a SCHED_DEADLINE runtime%s.",
		     is_passive ? " that is too short"
				: " (-P d:) that is shorter than the probe's run time");
}
