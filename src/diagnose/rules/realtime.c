/* Remedies for what holds back a thread that is ready to run: quotas and real-time limits. */

#include "host/realtime.h"
#include "diagnose/classify.h"
#include "result/kernel_functions.h"

/* A shorter run may be a stretch of the kernel that cannot be preempted. */
#define LONG_TURN_NS (10 * NS_PER_MS)

void advise_realtime_limit(struct draft *draft)
{
	draft_sysctl(
		draft, "kernel.sched_rt_runtime_us", -1,
		"Lift the limit on real-time threads only if yours must run without "
		"sleeping. That holds for every CPU: a real-time thread that never sleeps then "
		"starves all else on its CPU, the kernel's workers too, which can hang the "
		"machine.");
}

void advise_fair_server(struct draft *draft)
{
	struct cpuset serving = { 0 };
	struct realtime_fair_server server;

	draft_remedy(draft,
		     "It takes time only while an ordinary thread waits there, so keep "
		     "those off %s.",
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
		draft_remedy(draft, "It has since been switched off there; measure again.");
		return;
	}

	/* The plan never has CPU 0. A CPU that only lacks the tick still gets ordinary threads. */
	serving = cpuset_common(&serving, &draft->plan->cpus);
	if (!draft->plan->is_picked)
		serving = cpuset_common(&serving, &draft->host->isolated);
	if (cpuset_is_empty(&serving)) {
		draft_remedy(draft, "Switching it off is advised only for a few CPUs that are "
				    "isolated or that you "
				    "pick with -c, and never for CPU 0.");
		return;
	}
	draft_remedy(draft,
		     "If that is not enough, switch it off on %s alone. A real-time thread that "
		     "never sleeps then starves every ordinary thread there, the kernel's workers "
		     "too, and whatever waits for one of them hangs.",
		     cpuset_label(&serving).text);
	advice_write_each_cpu(draft, &serving, "0", FAIR_SERVER_FOLDER, "runtime");
}

static bool read_task(const struct candidates *all, const struct task_ids *ids, struct task *out)
{
	return task_read(all->tasks, task_view_id(all->tasks, ids), out);
}

static bool was_probe_realtime(const struct noise_result *noise)
{
	return *noise->loop.priority == 'f' || *noise->loop.priority == 'r';
}

/* A probe has one priority, but in a workload the thread that waited need not be real-time. */
static bool has_realtime_waited(const struct candidates *all, uint64_t for_ns)
{
	struct task task;

	if (!noise_cpu_is_passive(all->cpu))
		return was_probe_realtime(all->noise);
	FOR_EACH(thread, all->noise->workload.threads, all->noise->workload.thread_count)
		if (thread->cpu == all->cpu->cpu && thread->max_ns >= for_ns &&
		    read_task(all, &thread->ids, &task) && task.is_realtime)
			return true;
	return false;
}

/* A server whose settings cannot be read is taken to be on, as it is by default. */
static bool is_long_turn(const struct candidates *all, uint64_t run_ns)
{
	struct realtime_fair_server server;

	if (!fair_server_read(all->host, all->cpu->cpu, &server))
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

/*
 * The thread that ran longest in a gap, if the fair server let it in. The server's timer shows
 * that, but for a nohz_full CPU it runs elsewhere, and an interrupt names only its first function.
 * So it is enough that an ordinary thread ran for long while a real-time one waited.
 */
static const struct noise_link *find_served(const struct candidates *all,
					    const struct noise_gap *gap)
{
	const struct noise_link *served = NULL;
	struct task task;

	FOR_EACH(link, gap->chain, gap->chain_count)
		if (link->id.kind == CAUSE_THREAD &&
		    (!served || link->duration_ns > served->duration_ns))
			served = link;
	if (!served)
		return NULL;

	/* One that has ended may have been real-time, so only the timer can speak for it. */
	bool is_known = read_task(all, &served->id.task, &task);
	if (is_known && (task.is_realtime || task.is_deadline))
		return NULL;
	if (begins_with_server_timer(gap))
		return served;
	if (is_known && has_realtime_waited(all, served->duration_ns) &&
	    is_long_turn(all, served->duration_ns))
		return served;
	return NULL;
}

void candidates_gather_fair_server(struct candidates *all)
{
	if (!fair_server_exists(all->host))
		return;
	FOR_EACH(gap, all->cpu->worst, all->cpu->worst_count) {
		const struct noise_link *served = find_served(all, gap);
		struct candidate *candidate =
			served ? candidates_get(all, rule_fair_server, 0, "") : NULL;

		if (!candidate)
			continue;
		if (gap->duration_ns > candidate->max_ns) {
			candidate->max_ns = gap->duration_ns;
			candidate->link = served;
		}
		cpuset_add(&candidate->cpus, all->cpu->cpu);
		candidate->count++;
		candidate->total_ns += gap->duration_ns;
		/* It ranks just after the thread that it let in, which is the first to be moved. */
		candidate->weight_ns += (double)served->duration_ns - 1;
		candidate->matters = true;
	}
}

void rule_fair_server(struct draft *draft)
{
	if (!fair_server_exists(draft->host) || !advice_is_realtime(draft))
		return;
	draft_summary(draft, "fair-server", "gap",
		      "Among the longest gaps, the fair server's turns");
	draft_evidence(draft,
		       "The kernel let the ordinary thread \"%s\" "
		       "run ahead of a real-time one. kernel.sched_rt_runtime_us does not govern "
		       "that.",
		       draft->candidate->link->id.name);
	advise_fair_server(draft);
}

bool advice_is_realtime(const struct draft *draft)
{
	const struct noise_result *noise = &draft->result->noise;
	struct task task;

	FOR_EACH(thread, noise->workload.threads, noise->workload.thread_count)
		if (task_read(draft->tasks, task_view_id(draft->tasks, &thread->ids), &task) &&
		    task.is_realtime)
			return true;
	return was_probe_realtime(noise);
}

void rule_throttle(struct draft *draft)
{
	const struct noise_result *noise = &draft->result->noise;
	bool is_passive = noise_cpu_is_passive(
		noise_result_cpu(noise, cpuset_next(&draft->candidate->cpus, 0)));
	const char *victim = is_passive ? "workload" : "probe";

	draft->id = "throttled";
	if (draft->candidate->total_ns)
		draft_summary(draft, draft->id, "stop", "Idling while the %s was ready to run",
			      victim);
	if (noise->throttled_ns) {
		draft_evidence(draft,
			       "A CPU quota throttled the %s's cgroup for %s, summed over all "
			       "the CPUs that it uses (cpu.stat).",
			       victim, duration_label(noise->throttled_ns).text);
		draft_remedy(draft, "Lift the CPU limit of this container or service, or give it "
				    "whole CPUs through a cpuset instead.");
	} else if (advice_is_realtime(draft) && realtime_throttle_exists(draft->host)) {
		advise_realtime_limit(draft);
	}
	if (!draft->remedy.length)
		draft_remedy(
			draft,
			"Look for a CPU quota on a cgroup above this one, or a deadline runtime%s.",
			is_passive ? " that is too short" : " (-P d:) shorter than the loop's");
}
