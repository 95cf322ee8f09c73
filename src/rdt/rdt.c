/* Opens and closes a monitor, takes each reading, and reports why values are absent. */
#include "rdt/rdt.h"

#include <assert.h>

#include "base/descriptors.h"
#include "rdt/internal.h"

const char *const rdt_measure_names[RDT_MEASURES] = { "llc_occupancy", "mem_bw_total",
						      "mem_bw_local",  "mem_bw_remote",
						      "ipc",	       "llc_references",
						      "llc_misses" };

static int make_tables(struct rdt *rdt)
{
	const struct rdt_plan *plan = rdt->request.plan;
	struct cpuset cpus = cpuset_union(&rdt->host.present, &rdt->host.online);

	FOR_EACH(spec, plan->specs, plan->count)
		cpus = cpuset_union(&cpus, &spec->cpus);
	CPUSET_FOR_EACH(cpu, &cpus)
		rdt->cpu_limit = cpu + 1;
	rdt->followed = (struct followed_list){ rdt->request.root, &plan->selection,
						rdt->request.notices, rdt_forget_cgroup };
	rdt->groups =
		calloc(plan->count + (followed_selects_any(&plan->selection) ? FOLLOWED_LIMIT : 1),
		       sizeof(*rdt->groups));
	rdt->group_of = calloc(rdt->cpu_limit + 1, sizeof(void *));
	rdt->mon_group_of = calloc(rdt->cpu_limit + 1, sizeof(void *));
	rdt->domain_of = calloc(rdt->cpu_limit + 1, sizeof(int));
	if (!rdt->groups || !rdt->group_of || !rdt->mon_group_of || !rdt->domain_of)
		return -ENOMEM;
	FOR_EACH(spec, plan->specs, plan->count) {
		struct rdt_group *group = &rdt->groups[rdt->count++];

		group->spec = spec;
		CPUSET_FOR_EACH(cpu, &spec->cpus)
			if (spec->kind == RDT_CORES)
				rdt->group_of[cpu] = group;
	}
	return 0;
}

int rdt_open(struct rdt **out, const struct rdt_request *request, struct error *err)
{
	AUTO(rdt_close) struct rdt *rdt = calloc(1, sizeof(*rdt));

	if (!rdt)
		return error_no_memory(err);
	rdt->request = *request;

	int rc = resctrl_open(&rdt->resctrl, request->root, err);
	if (rc < 0)
		return rc;
	rc = host_read(request->root, &rdt->host, err);
	if (rc < 0)
		return rc;
	host_choose_quiet(&rdt->host, request->quiet);
	rdt->ignores_snc = resctrl_ignores_snc(&rdt->resctrl, &rdt->host);
	if (make_tables(rdt) < 0)
		return error_no_memory(err);
	descriptors_reserve((size_t)rdt->cpu_limit * (RDT_EVENTS + 2 + COUNTS + 1));
	*out = MOVE(rdt);
	return 0;
}

void rdt_close(struct rdt *rdt)
{
	if (!rdt)
		return;
	rdt_release_counters(rdt);
	FOR_EACH(group, rdt->groups, rdt->count) {
		FOR_EACH(share, group->shares, group->share_count)
			rdt_share_close(share);
		free(group->shares);
		free(group->threads);
	}
	/* Our groups go even if someone else keeps the lock. */
	if (rdt->mon_group_count)
		resctrl_lock(&rdt->resctrl);
	FOR_EACH(mon_group, rdt->mon_groups, rdt->mon_group_count)
		rdt_mon_group_remove(&rdt->resctrl, *mon_group);
	resctrl_close(&rdt->resctrl);
	followed_clear(&rdt->followed);
	events_free(&rdt->events);
	machine_free(&rdt->machine);
	free(rdt->mon_groups);
	free(rdt->groups);
	free(rdt->group_of);
	free(rdt->mon_group_of);
	free(rdt->domain_of);
	free(rdt);
}

/*
 * The kernel reads a domain on its first CPU, or since Linux 6.9 its first that is not nohz_full.
 */
static int reading_cpu(const struct rdt *rdt, int domain)
{
	bool avoids_nohz = !host_kernel_is_before(&rdt->host, 6, 9);
	int first = -1;

	CPUSET_FOR_EACH(cpu, &rdt->host.online) {
		if (cpu >= rdt->cpu_limit || rdt->domain_of[cpu] != domain)
			continue;
		if (!avoids_nohz || !cpuset_has(&rdt->host.nohz_full, cpu))
			return cpu;
		first = first < 0 ? cpu : first;
	}
	return first;
}

static void warn_of_quiet(const struct rdt *rdt)
{
	struct cpuset seen = { 0 };

	if (cpuset_is_empty(&rdt->host.quiet))
		return;
	FOR_EACH(group, rdt->groups, rdt->count)
		FOR_EACH(share, group->shares, group->share_count) {
			if (!share->is_used || cpuset_has(&seen, share->domain))
				continue;
			cpuset_add(&seen, share->domain);

			int cpu = reading_cpu(rdt, share->domain);
			if (cpuset_has(&rdt->host.quiet, cpu))
				notices_report_once(
					rdt->request.notices,
					"the kernel does the readings of L3 cache %d on the quiet "
					"CPU %d; leave the first CPU of each cache to housekeeping",
					share->domain, cpu);
		}
}

static bool shares_reason(const struct rdt_group *group, enum rdt_measure measure,
			  const char *reason)
{
	const struct rdt_value *value = &group->values[measure];

	return value->absent && !value->is_no_fault && !group->is_idle &&
	       str_equal(value->absent, reason);
}

static void report_reason(const struct rdt *rdt, const char *reason)
{
	AUTO_BUF struct buf groups = { 0 }, measures = { 0 };
	bool is_missing[RDT_MEASURES] = { 0 };
	size_t count = 0;

	FOR_EACH(group, rdt->groups, rdt->count) {
		bool has_it = false;

		for (enum rdt_measure measure = 0; measure < RDT_MEASURES; measure++)
			if (shares_reason(group, measure, reason))
				has_it = is_missing[measure] = true;
		if (has_it)
			buf_printf(&groups, " \"%s\"", group->spec->name);
		count += has_it;
	}
	for (enum rdt_measure measure = 0; measure < RDT_MEASURES; measure++)
		if (is_missing[measure])
			buf_printf(&measures, "%s%s", measures.length ? ", " : "",
				   rdt_measure_names[measure]);
	notices_report(rdt->request.notices, "no %s for%s: %s", buf_str(&measures),
		       count == rdt->count && count > 1 ? " any group" : buf_str(&groups), reason);
}

static bool is_listed(const char *const *reasons, size_t count, const char *reason)
{
	FOR_EACH(listed, reasons, count)
		if (str_equal(*listed, reason))
			return true;
	return false;
}

static void report_reasons(const struct rdt *rdt)
{
	const char *reported[32];
	size_t count = 0;

	FOR_EACH(group, rdt->groups, rdt->count) {
		if (group->is_idle)
			continue;
		FOR_EACH(value, group->values, RDT_MEASURES) {
			if (!value->absent || value->is_no_fault ||
			    is_listed(reported, count, value->absent))
				continue;
			if (count == ARRAY_SIZE(reported))
				return;
			reported[count++] = value->absent;
			report_reason(rdt, value->absent);
		}
	}
}

void rdt_read(struct rdt *rdt, bool may_count)
{
	bool has_changed = host_refresh(&rdt->host) || !rdt->is_settled;
	size_t mon_groups = rdt->mon_group_count;

	if (rdt->ignores_snc)
		notices_report_once(rdt->request.notices, RESCTRL_IGNORES_SNC);
	rdt->shortage.text[0] = '\0';
	rdt_follow_cgroups(rdt);
	rdt_place_cores(rdt);
	rdt_place_tasks(rdt);
	if (has_changed || mon_groups != rdt->mon_group_count)
		warn_of_quiet(rdt);
	FOR_EACH(group, rdt->groups, rdt->count)
		rdt_group_read(rdt, group);
	rdt_read_counters(rdt, may_count);
	rdt_release_ended(rdt);
	if (!rdt_refusal(rdt))
		report_reasons(rdt);
}

size_t rdt_count_groups(const struct rdt *rdt)
{
	return rdt->count;
}

const struct rdt_spec *rdt_spec_of(const struct rdt *rdt, size_t index)
{
	assert(index < rdt->count);
	return rdt->groups[index].spec;
}

const struct rdt_value *rdt_values(const struct rdt *rdt, size_t index)
{
	assert(index < rdt->count);
	return rdt->groups[index].values;
}

const char *rdt_doubt(const struct rdt *rdt)
{
	return rdt->ignores_snc ? RESCTRL_IGNORES_SNC : NULL;
}

const char *rdt_refusal(const struct rdt *rdt)
{
	return rdt->refusal.text[0] && !rdt->mon_group_count ? rdt->refusal.text : NULL;
}
