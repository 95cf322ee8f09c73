/* Reads a selection of cgroups and jobs from a configuration, and tags their metrics. */
#include "agent/collectors/by_cgroup.h"

static int read_names(const struct config_node *node, struct followed_selection *selection,
		      int (*add)(struct followed_selection *, const char *, struct error *),
		      struct error *err)
{
	const struct config_node *texts = NULL;
	int rc = option_texts(node, (void *)&texts, err);

	if (rc < 0)
		return rc;
	for (size_t i = 0; i < texts_count(texts); i++) {
		rc = add(selection, texts_at(texts, i)->text, err);
		if (rc < 0)
			return node_wrap(texts_at(texts, i), err, rc);
	}
	return 0;
}

int by_cgroup_read_cgroups(const struct config_node *node, void *place, struct error *err)
{
	return read_names(node, place, followed_select_cgroup, err);
}

int by_cgroup_read_jobs(const struct config_node *node, void *place, struct error *err)
{
	return read_names(node, place, followed_select_job, err);
}

void by_cgroup_describe(const struct followed_selection *selection, struct buf *out)
{
	FOR_EACH(name, selection->names, selection->count)
		buf_printf(out, "  follows %s %s\n", name->is_job ? "Slurm job" : "cgroup",
			   name->text);
	if (selection->has_all_jobs)
		buf_puts(out, "  follows every Slurm job\n");
}

/* No tag is named job, as Prometheus sets a label of that name itself. */
void by_cgroup_start_metric(struct collector_metric *metric, const struct collector *collector,
			    const struct collector_tick *tick, const char *name,
			    const struct followed_cgroup *cgroup)
{
	metric_start_named(metric, collector, tick, name, cgroup->is_job ? "slurm_job" : "cgroup",
			   followed_id(cgroup));
	if (cgroup->job.user[0])
		message_set_tag(&metric->message, "user", cgroup->job.user);
}
