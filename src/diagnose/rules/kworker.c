/* Remedies for the kernel's workqueues. */

#include "base/kfile.h"
#include "diagnose/rule.h"

void remedy_unbound_work(struct advice *advice)
{
	struct cpuset mask;

	if (kfile_mask(advice->host->root, &mask, WORKQUEUE_MASK) == 0 &&
	    !cpuset_overlaps(&mask, &advice->candidate->cpus)) {
		advice_remedy(advice,
			      "The mask for unbound workqueues already leaves %s out; look "
			      "for one with a cpumask of its own in /sys/bus/workqueue.",
			      advice->where.text);
		return;
	}

	struct cpuset target = advice_target(advice, &mask);
	if (cpuset_is_empty(&target)) {
		remedy_no_other_cpu(advice, "this work");
		return;
	}
	if (cpuset_is_empty(&advice->plan->cpus)) {
		advice_remedy(advice, "Take the CPUs that must be quiet out of " WORKQUEUE_MASK
				      ". Name just those, with -c, to get the command.");
		return;
	}
	advice_remedy(advice, "Keep unbound workqueues on %s.", cpuset_label(&target).text);
	advice_write_cpus(advice, &target, true, WORKQUEUE_MASK);
}

void advise_kworker(struct advice *advice)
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
	const struct candidate *candidate = advice->candidate;
	const struct cause_detail *work = cause_top_detail(candidate->cause, RELATION_FUNCTION);
	bool is_unbound = candidate->number;

	advice_state(advice, "kworker", "run", "%s kworkers", is_unbound ? "Unbound" : "Per-CPU");
	if (work)
		advice_evidence(advice, "The busiest, %s, mostly ran %s.",
				candidate->cause->id.name, work->name);
	if (is_unbound) {
		remedy_unbound_work(advice);
		return;
	}
	advice_remedy(advice, "These cannot be moved; only their work can be stopped.");
	if (work && str_after(work->name, "vmstat_") &&
	    advice_sysctl(advice, "vm.stat_interval", 120, "Sum the memory counters less often."))
		return;
	FOR_EACH(known, known_work, work ? ARRAY_SIZE(known_work) : 0)
		if (str_after(work->name, known->prefix)) {
			advice_remedy(advice, "%s", known->words);
			return;
		}
	advice_remedy(advice,
		      "It is mostly queued by threads and interrupts on the same CPU, so "
		      "first move those that are not your workload's. This shows who queues it:");
	advice_words(advice, "perf record -ag -e workqueue:workqueue_queue_work --filter");
	advice_word(advice, "cpu == %d", cpuset_next(&candidate->cpus, 0));
	advice_words(advice, "sleep 10");
}
