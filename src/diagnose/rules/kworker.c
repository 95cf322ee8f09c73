/* Rules for kworkers, the threads that run the kernel's workqueues. */

#include "base/kfile.h"
#include "diagnose/origin.h"
#include "diagnose/rules/advise.h"
#include "diagnose/rules/rules.h"

#define LONGEST_STAT_INTERVAL_S 120

void advise_unbound_work(struct draft *draft)
{
	struct cpuset mask;

	if (kfile_mask(draft->host->root, &mask, KNOB_WORKQUEUE_FILE) == 0 &&
	    !cpuset_overlaps(&mask, &draft->candidate->cpus)) {
		draft_remedy(draft,
			     "The mask for unbound workqueues already excludes %s. Look in "
			     "/sys/bus/workqueue for a workqueue that has a cpumask of its own.",
			     draft->where.text);
		return;
	}

	struct cpuset target = draft_destination(draft, &mask);
	if (cpuset_is_empty(&target)) {
		draft_no_other_cpu(draft, "this work");
		return;
	}
	if (cpuset_is_empty(&draft->context->plan.cpus)) {
		draft_remedy(draft, "Remove the latency-critical CPUs from " KNOB_WORKQUEUE_FILE
				    ". To get the command, name only those CPUs with -c.");
		return;
	}
	draft_remedy(draft, "Keep unbound workqueues on %s.", cpuset_label(&target).text);
	draft_set_cpus(draft, KNOB_WORKQUEUE_MASK, "", &target);
}

/* The longer interval is for a machine on which the usual one has not been enough. */
bool advise_stat_interval(struct draft *draft)
{
	const char *sentence = "Have the kernel update its memory statistics less often.";

	return draft_sysctl(draft, KNOB_STAT_INTERVAL, KNOB_STAT_INTERVAL_S, sentence) ||
	       draft_sysctl(draft, KNOB_STAT_INTERVAL, LONGEST_STAT_INTERVAL_S, sentence);
}

/* What the busiest kworker mostly ran, and who mostly queued that. Either may be NULL. */
struct main_work {
	const struct cause_detail *function, *queuer;
};

static struct main_work state_kworkers(struct draft *draft, const char *sort)
{
	const struct cause *busiest = draft->candidate->cause;
	struct main_work work = { cause_top_detail(busiest, RELATION_FUNCTION) };

	draft_summary(draft, "run", "%s kworkers", sort);
	if (!work.function)
		return work;
	draft_evidence(draft, "The busiest one, %s, mostly ran %s.", busiest->id.name,
		       work.function->name);
	work.queuer = origin_state(draft, RELATION_QUEUED_BY, work.function->name);
	return work;
}

void rule_unbound_kworker(struct draft *draft)
{
	state_kworkers(draft, "Unbound");
	advise_unbound_work(draft);
}

/* Returns false if there is no remedy for this function. */
static bool advise_known_work(struct draft *draft, const char *function)
{
	static const struct {
		const char *prefix, *words;
	} known_work[] = {
		{ "vmstat_", "This work runs as long as the CPU's memory counters keep changing." },
		{ "lru_add_drain",
		  "Another CPU requested this work in order to migrate, lock or drop pages." },
		{ "blk_mq_", "Submit disk I/O from other CPUs." },
		{ "dbs_work_handler", "Use the performance governor, which does not sample load." },
		{ "psi_avgs_work", "This work stops if you boot with psi=0." },
	};

	if (str_after(function, "vmstat_") && advise_stat_interval(draft))
		return true;
	FOR_EACH(known, known_work, ARRAY_SIZE(known_work))
		if (str_after(function, known->prefix)) {
			draft_remedy(draft, "%s", known->words);
			return true;
		}
	return false;
}

void rule_kworker(struct draft *draft)
{
	struct main_work work = state_kworkers(draft, "Per-CPU");

	draft_remedy(draft, "Per-CPU kworkers cannot be moved, so their work has to be avoided.");
	if (work.function && advise_known_work(draft, work.function->name))
		return;
	if (advise_origin(draft, work.queuer))
		return;
	draft_remedy(
		draft,
		"Most of it is queued by threads and interrupts on the same CPU, so first move "
		"those that are not part of your workload.");
	if (origin_was_traced(draft) || !origin_needs_other_tool(draft, "see who queues the work"))
		return;
	draft_hint(draft, "perf record -ag -e workqueue:workqueue_queue_work --filter");
	draft_hint_word(draft, "cpu == %d", cpuset_next(&draft->candidate->cpus, 0));
	draft_hint(draft, "sleep 10");
}
