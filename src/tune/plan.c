/* Divides the CPUs, and has each part of the planner add its changes. */
#include "host/cgroup.h"
#include "tune/planner.h"

#define NAMES_SHOWN 3

void tune_names_add(struct tune_names *names, const char *number, const char *name)
{
	if (names->count < NAMES_SHOWN)
		buf_printf(&names->text, *name ? "%s%s (%s)" : "%s%s", names->count ? ", " : "",
			   number, name);
	else if (names->count == NAMES_SHOWN)
		buf_puts(&names->text, ", and more");
	names->count++;
}

/* The SMT siblings of the quiet CPUs that do other work. */
static struct cpuset find_siblings(const struct host *host, const struct cpuset *quiet)
{
	struct cpuset cores = { 0 };

	CPUSET_FOR_EACH(cpu, quiet) {
		struct cpuset core = host_core_of(host, cpu);

		cores = cpuset_union(&cores, &core);
	}
	cores = cpuset_common(&cores, &host->online);
	cores = cpuset_minus(&cores, quiet);
	return cpuset_minus(&cores, &host->quiet);
}

static int plan_siblings(struct planner *planner)
{
	struct tune_plan *plan = planner->plan;
	struct cpuset siblings = find_siblings(planner->host, &plan->quiet);

	if (cpuset_is_empty(&siblings))
		return 0;
	if (!planner_wants(planner, KNOB_CPU_ONLINE)) {
		planner_note(planner,
			     "Other work on %s shares cores with the quiet CPUs. Add %s to -c, or "
			     "use --with cpu-online.",
			     cpuset_label(&siblings).text,
			     cpuset_count(&siblings) == 1 ? "it" : "them");
		return 0;
	}
	if (cpuset_has(&siblings, 0))
		return error_set(planner->err, EINVAL,
				 "--with cpu-online: one of the siblings is CPU 0, which must stay "
				 "online; choose the CPUs of other cores");
	/* The kernel would move what is pinned there, and would not move it back. */
	if (!planner_wants(planner, KNOB_IRQ_AFFINITY) ||
	    !planner_wants(planner, KNOB_THREAD_AFFINITY))
		return error_set(planner->err, EINVAL,
				 "--with cpu-online cannot be undone exactly without irq-affinity "
				 "and thread-affinity");
	if (cgroup_has_v1(planner->host->root))
		return error_set(planner->err, EINVAL,
				 "--with cpu-online cannot be undone exactly on cgroup v1, whose "
				 "cpusets lose a CPU for good when it goes offline");
	plan->avoided = cpuset_union(&plan->avoided, &siblings);
	return 0;
}

/* Work never goes to CPUs that someone else has isolated. */
static int find_housekeeping(struct planner *planner)
{
	const struct host *host = planner->host;
	struct tune_plan *plan = planner->plan;
	struct cpuset partitions = cgroup_partition_cpus(host->root);
	struct cpuset taken = cpuset_union(&partitions, &host->quiet);
	struct cpuset others = cpuset_minus(&host->online, &plan->avoided);

	plan->housekeeping = cpuset_minus(&others, &taken);
	if (cpuset_is_empty(&plan->housekeeping))
		return error_set(
			planner->err, EINVAL,
			"-c: no CPU would be left for other work%s; leave at least one out",
			cpuset_is_empty(&others) ? "" : ", as the others are isolated too");
	if (cpuset_has(&plan->quiet, 0))
		planner_note(planner, "CPU 0 is the boot CPU. It keeps its tick and some of the "
				      "kernel's work, so another CPU will be quieter.");
	return 0;
}

static int check_journal(struct planner *planner)
{
	const struct tune_journal *journal = planner->journal;

	if (tune_journal_exists(journal) && !cpuset_equal(&journal->cpus, &planner->plan->quiet))
		return error_set(planner->err, EEXIST,
				 "tune has already been applied to %s; run 'quietcore tune undo' "
				 "before you choose other CPUs",
				 cpuset_label(&journal->cpus).text);
	return 0;
}

int tune_plan_make(struct tune_plan *out, const struct host *host,
		   const struct tune_request *request, const struct tune_journal *journal,
		   enum tune_purpose purpose, struct error *err)
{
	static const struct {
		int (*add)(struct planner *planner);
		bool is_for_threads, is_for_export;
	} parts[] = {
		{ check_journal },
		{ plan_siblings, true, true },
		{ find_housekeeping, true, true },
		{ plan_threads, true, false },
		{ plan_settings, false, true },
		{ plan_boot_options, false, true },
		{ plan_check_rivals },
	};
	struct planner planner = { out,	    host, task_view_read(host->root), request, journal,
				   purpose, err };
	int rc = host_check_online(host, &request->cpus, err);

	if (rc < 0)
		return error_wrap(err, rc, "-c");
	out->quiet = out->avoided = request->cpus;
	for (size_t i = 0; i < ARRAY_SIZE(parts) && rc == 0; i++)
		if ((purpose != TUNE_FOR_THREADS || parts[i].is_for_threads) &&
		    (purpose != TUNE_FOR_EXPORT || parts[i].is_for_export))
			rc = parts[i].add(&planner);
	tune_changes_sort(&out->changes);
	/* A reader takes a lack of memory for a missing file, and the plan would lack a change. */
	return memory_take_error() < 0 ? error_no_memory(err) : rc;
}

void tune_plan_free(struct tune_plan *plan)
{
	tune_changes_free(&plan->changes);
	tune_changes_free(&plan->boot_options);
	lines_free(plan->notes, plan->note_count);
	buf_free(&plan->stuck_threads.text);
	buf_free(&plan->stuck_irqs.text);
	*plan = (struct tune_plan){ 0 };
}
