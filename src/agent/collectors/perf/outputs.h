/* What perf_event and perf_cmd make of counts: metrics and expressions, by level. */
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
	bool *needs;	   /* for each earlier output, whether the expression rests on it */

	/* For each level that is sent: the one at which it is worked out, before aggregating. */
	enum topology_level computed_at[LEVELS];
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
 * Reads the keys that all counts have into a new output, and the `own` ones. One that is wrong is
 * named in the log and left out: then this returns NULL.
 */
struct perf_output *outputs_add_count(struct outputs *outputs, const struct config_node *node,
				      bool is_published, struct option_table own);
/* Leaves out the last output after all. */
void outputs_reject(struct outputs *outputs, const struct error *why);
/* After the counts. Fails if all of those were wrong. */
int outputs_add_expressions(struct outputs *outputs, const struct config_node *list,
			    const struct config_node *collector_node, struct error *err);

/* Once each count has its event, or has none: chooses the levels. */
void outputs_plan(struct outputs *outputs, const struct topology *topology);
void outputs_describe(const struct outputs *outputs, struct buf *out);
/* Sends what has a value, and tells why the rest has none. */
void outputs_send(struct outputs *outputs, const struct perf_counter *counters, size_t count,
		  const struct collector_tick *tick);
void outputs_free(struct outputs *outputs);
