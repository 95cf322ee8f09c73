/* Remedies for the kernel's workqueues. */

#include "base/kfile.h"
#include "diagnose/draft.h"

void advise_unbound_work(struct draft *draft)
{
	struct cpuset mask;

	if (kfile_mask(draft->host->root, &mask, WORKQUEUE_MASK) == 0 &&
	    !cpuset_overlaps(&mask, &draft->candidate->cpus)) {
		draft_remedy(draft,
			     "The mask for unbound workqueues already leaves %s out; look "
			     "for one with a cpumask of its own in /sys/bus/workqueue.",
			     draft->where.text);
		return;
	}

	struct cpuset target = draft_destination(draft, &mask);
	if (cpuset_is_empty(&target)) {
		draft_no_other_cpu(draft, "this work");
		return;
	}
	if (cpuset_is_empty(&draft->plan->cpus)) {
		draft_remedy(draft, "Take the CPUs that must be quiet out of " WORKQUEUE_MASK
				    ". Name just those, with -c, to get the command.");
		return;
	}
	draft_remedy(draft, "Keep unbound workqueues on %s.", cpuset_label(&target).text);
	advice_write_cpus(draft, &target, true, WORKQUEUE_MASK);
}

void rule_kworker(struct draft *draft)
{
	static const struct {
		const char *prefix, *words;
	} known_work[] = {
		{ "vmstat_", "It runs while the CPU's memory counters keep changing." },
		{ "lru_add_drain", "Another CPU asked for it, to migrate, lock or drop pages." },
		{ "blk_mq_", "Submit disk I/O from other CPUs." },
		{ "dbs_work_handler", "Use the performance governor, which does not sample load." },
		{ "psi_avgs_work", "It goes away when you boot with psi=0." },
	};
	const struct candidate *candidate = draft->candidate;
	const struct cause_detail *work = cause_top_detail(candidate->cause, RELATION_FUNCTION);
	bool is_unbound = candidate->number;

	draft_summary(draft, "kworker", "run", "%s kworkers", is_unbound ? "Unbound" : "Per-CPU");
	if (work)
		draft_evidence(draft, "The busiest, %s, mostly ran %s.", candidate->cause->id.name,
			       work->name);
	if (is_unbound) {
		advise_unbound_work(draft);
		return;
	}
	draft_remedy(draft, "These cannot be moved; only their work can be stopped.");
	if (work && str_after(work->name, "vmstat_") &&
	    draft_sysctl(draft, "vm.stat_interval", 120, "Sum the memory counters less often."))
		return;
	FOR_EACH(known, known_work, work ? ARRAY_SIZE(known_work) : 0)
		if (str_after(work->name, known->prefix)) {
			draft_remedy(draft, "%s", known->words);
			return;
		}
	draft_remedy(draft,
		     "It is mostly queued by threads and interrupts on the same CPU, so "
		     "first move those that are not your workload's. This shows who queues it:");
	advice_words(draft, "perf record -ag -e workqueue:workqueue_queue_work --filter");
	advice_word(draft, "cpu == %d", cpuset_next(&candidate->cpus, 0));
	advice_words(draft, "sleep 10");
}
