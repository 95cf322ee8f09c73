/* Keeps a counting in the state of each followed cgroup. */
#include "agent/collectors/perf/event_cgroups.h"

void event_cgroups_forget(struct followed_cgroup *cgroup)
{
	counting_close(cgroup->state);
}

static void start_counting(struct followed_cgroup *cgroup, const struct counting_request *request,
			   struct notices *notices)
{
	struct perf_counting *counting;
	struct error why;
	int rc = counting_open_cgroup(&counting, request, cgroup, &why);

	if (rc == 0)
		cgroup->state = counting;
	else if (rc != -ENOENT)
		notices_report(notices, "a %s is not counted: %s\t(%s)",
			       cgroup->is_job ? "job" : "cgroup", why.text,
			       followed_label(cgroup).text);
}

void event_cgroups_collect(struct followed_list *list, const struct counting_request *request,
			   struct outputs *outputs, const struct collector_tick *tick)
{
	followed_update(list);
	FOR_EACH(entry, list->cgroups, list->count) {
		struct perf_counting *counting = (*entry)->state;
		size_t count;

		if (!counting)
			continue;
		counting_read(counting, tick->kind == TICK_BASELINE);

		const struct perf_counter *counters = counting_counters(counting, &count);
		if (tick->kind == TICK_SAMPLE)
			outputs_send_cgroup(outputs, *entry, counters, count, tick);
	}
	/* Opening takes a while, so it comes after all readings. */
	FOR_EACH(entry, list->cgroups, list->count)
		if (!(*entry)->state && !(*entry)->has_ended)
			start_counting(*entry, request, list->notices);
}
