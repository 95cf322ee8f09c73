/*
 * The outputs of perf_event and perf_cmd. An output is one configured metric: either the count of
 * an event, or an expression over earlier outputs. Each is sent at one or more topology levels.
 */
#pragma once

#include "agent/collectors/collector.h"
#include "agent/metric/aggregate.h"
#include "agent/metric/expr.h"
#include "perf/series.h"

struct perf_output {
	const struct config_node *node;
	const char *name, *unit;
	const struct config_node *tags, *meta;
	bool wants_level[LEVELS]; /* with none, the finest that it has */
	bool has_aggregation;
	enum metric_aggregation aggregation;
	bool is_published;
	bool is_unsigned;	   /* a whole count is sent as such, not as a float */
	bool shows_event_unit;	   /* if the event has one */
	const struct event *event; /* set by the collector; NULL while it is not counted */

	struct expr *expr; /* NULL for a count */
	bool *needs;	   /* for each earlier output, whether the expression depends on it */

	/* For each level that is sent, the level at which it is computed before aggregating. */
	enum topology_level computed_at[LEVELS];
	enum topology_level for_cgroup_at; /* the same for the one value of a cgroup */
	struct series series[LEVELS];
	bool is_fresh[LEVELS];
};

/* The counts come first, in the order in which they were added. */
struct outputs {
	struct collector *collector;
	const struct topology *topology;
	struct perf_output *items;
	size_t count, count_of_counts;
	size_t rejected;
	uint64_t longest_ns; /* a plain count over more time is not sent; 0 is no limit */
};

/*
 * Adds a count, and reads its common keys and the collector's `own` keys. A wrong entry is logged
 * and skipped, and then this returns NULL.
 */
struct perf_output *outputs_add_count(struct outputs *outputs, const struct config_node *node,
				      bool is_published, struct option_table own);
/* Removes the output that was added last, and logs why. */
void outputs_reject(struct outputs *outputs, const struct error *why);
/* Adds the expressions, after all counts. Fails if every count was rejected. */
int outputs_add_expressions(struct outputs *outputs, const struct config_node *list,
			    const struct config_node *collector_node, struct error *err);

/* Chooses the levels. Call it when each count's `event` is set, or is known to be NULL. */
void outputs_plan(struct outputs *outputs, const struct topology *topology);
void outputs_describe(const struct outputs *outputs, struct buf *out);
void outputs_list_unsent(const struct outputs *outputs, const struct pmus *pmus, struct buf *out);
/* Sends the outputs that have a value, and reports why the others have none. */
void outputs_send(struct outputs *outputs, const struct perf_counter *counters, size_t count,
		  const struct collector_tick *tick);
/* The same for the counters of a cgroup. Each output has one value, for all of its CPUs. */
void outputs_send_cgroup(struct outputs *outputs, const struct followed_cgroup *cgroup,
			 const struct perf_counter *counters, size_t count,
			 const struct collector_tick *tick);
void outputs_free(struct outputs *outputs);
