/* Reads the router's section, and keeps the ticks and the aggregates that pipelines share. */

#include "agent/router.h"

#include <string.h>
#include <unistd.h>

#include "agent/delivery/lookup.h"
#include "base/duration.h"

#define ALIGNED_WITHIN_NS (10 * NS_PER_US)

struct router_options {
	const char *hostname_tag;
	bool uses_tick_time;
	const struct config_node *rules, *aggregates;
	uint64_t cached_intervals;
};

#define AT(member) offsetof(struct router_options, member)

static const struct option_row rows[] = {
	{ "hostname_tag", option_text, AT(hostname_tag) },
	{ "interval_timestamp", option_switch, AT(uses_tick_time) },
	{ "process_messages process_message", option_object, AT(rules) },
	{ "interval_aggregates", option_list, AT(aggregates) },
	{ "num_cache_intervals", option_count, AT(cached_intervals) },
	{ "max_forward" },
	{ 0 },
};

static void name_host(struct router *router, const struct layout *layout)
{
	STR_COPY(router->hostname, layout->hostname ?: layout->host.identity.name);
	if (!router->hostname[0])
		gethostname(router->hostname, sizeof(router->hostname) - 1);
	if (!layout->hostname)
		*strchrnul(router->hostname, '.') = '\0';
}

static int read_aggregates(struct router *router, const struct router_options *options,
			   struct error *err)
{
	if (!options->aggregates || !options->aggregates->count)
		return 0;

	int rc = aggregates_new(options->aggregates, &router->context.scope, &router->aggregates,
				err);
	if (rc < 0)
		return rc;
	if (!options->cached_intervals) {
		node_warn(options->aggregates, "do not run, as num_cache_intervals is not above 0");
		aggregates_free(MOVE(router->aggregates));
	}
	return 0;
}

int router_configure(struct router *router, const struct layout *layout, struct error *err)
{
	const struct config_node *node = layout->sections[SECTION_ROUTER];
	struct router_options options = { 0 };
	const struct option_table tables[] = { { rows, &options }, { processor_legacy_options } };
	int rc = node ? options_read_all(node, tables, ARRAY_SIZE(tables), err) : 0;

	if (rc < 0)
		return rc;
	if (!options.hostname_tag || !*options.hostname_tag)
		options.hostname_tag = "hostname";
	*router = (struct router){
		.context = { { &layout->host, router->hostname },
			     options.hostname_tag,
			     layout->settings.interval_ns,
			     &layout->user,
			     .aligns_ticks = layout->aligns_ticks },
		.uses_tick_time = options.uses_tick_time,
		.stats = { "router" },
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	name_host(router, layout);

	const struct processor_request rules = { options.rules, node,
						 .scope = &router->context.scope };
	rc = processor_new(&rules, &router->processor, err);
	if (rc == 0)
		rc = read_aggregates(router, &options, err);
	if (rc < 0)
		router_free(router);
	return rc;
}

/* The wall clock less the monotonic one. Being preempted between the two reads would spoil it. */
static uint64_t wall_offset_ns(void)
{
	uint64_t best_width_ns = UINT64_MAX, offset_ns = 0;

	for (int attempt = 0; attempt < 3; attempt++) {
		uint64_t before_ns = clock_ns(CLOCK_MONOTONIC), wall_ns = clock_ns(CLOCK_REALTIME);
		uint64_t width_ns = clock_ns(CLOCK_MONOTONIC) - before_ns;

		if (width_ns < best_width_ns) {
			best_width_ns = width_ns;
			offset_ns = wall_ns - before_ns - width_ns / 2;
		}
	}
	return offset_ns;
}

void router_align(struct router *router)
{
	uint64_t interval_ns = router->context.interval_ns;

	if (!router->context.aligns_ticks)
		return;
	pthread_mutex_lock(&router->lock);

	uint64_t late_ns = (router->start_ns + wall_offset_ns()) % interval_ns;
	if (MIN(late_ns, interval_ns - late_ns) > ALIGNED_WITHIN_NS)
		router->start_ns += late_ns <= interval_ns / 2 ? -late_ns : interval_ns - late_ns;
	pthread_mutex_unlock(&router->lock);
}

/* An aligned time is exact, so that cutting it to whole seconds gives the same on every node. */
static int64_t unix_time_of(const struct router *router, uint64_t tick)
{
	uint64_t interval_ns = router->context.interval_ns;
	uint64_t unix_ns = wall_offset_ns() + router->start_ns + tick * interval_ns;
	uint64_t aligned_ns = (unix_ns + interval_ns / 2) / interval_ns * interval_ns;

	return (int64_t)(router->context.aligns_ticks ? aligned_ns : unix_ns);
}

void router_start(struct router *router, struct message_emitter *aggregates_out)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	router->start_ns = now_ns;
	/* Soon after the boot this wraps around, which no difference of two times notices. */
	if (router->context.aligns_ticks)
		router->start_ns -= (now_ns + wall_offset_ns()) % router->context.interval_ns;
	router->tick_unix_ns = unix_time_of(router, 0);
	router->aggregates_out = aggregates_out;
	stats_register(&router->stats);
}

/* The caller holds the lock. */
static void send_aggregates(struct router *router)
{
	struct message_emitter *out = router->aggregates_out;
	struct stats_flow flow = { 0 };

	if (!router->aggregates)
		return;
	aggregates_send(router->aggregates, out, &flow.failed);
	stats_add(&router->stats, &flow);
	out->flush(out);
}

int64_t router_begin_tick(struct router *router, uint64_t tick)
{
	int64_t interval_ns = (int64_t)router->context.interval_ns;

	pthread_mutex_lock(&router->lock);
	if (tick > router->tick) {
		send_aggregates(router);
		router->tick = tick;
		router->tick_unix_ns = unix_time_of(router, tick);
		if (router->aggregates)
			aggregates_begin(router->aggregates, router->tick_unix_ns,
					 router->tick_unix_ns + interval_ns);
	}

	int64_t unix_ns = router->tick_unix_ns - (int64_t)(router->tick - tick) * interval_ns;
	pthread_mutex_unlock(&router->lock);
	return unix_ns;
}

int64_t router_latest_tick_ns(struct router *router)
{
	return router_begin_tick(router, (clock_ns(CLOCK_MONOTONIC) - router->start_ns) /
						 router->context.interval_ns);
}

void router_aggregate(struct router *router, uint64_t tick, const struct message *message,
		      uint64_t *failure_count)
{
	pthread_mutex_lock(&router->lock);
	if (tick == router->tick)
		aggregates_take(router->aggregates, message, failure_count);
	pthread_mutex_unlock(&router->lock);
}

void router_end_interval(struct router *router, uint64_t finished_tick)
{
	pthread_mutex_lock(&router->lock);
	if (finished_tick >= router->tick)
		send_aggregates(router);
	pthread_mutex_unlock(&router->lock);
}

void router_free(struct router *router)
{
	FOR_EACH(sink, router->sinks, router->sink_count)
		sink_free(*sink);
	free(router->sinks);
	aggregates_free(router->aggregates);
	processor_free(router->processor);
	scope_free(&router->context.scope);
	lookup_cache_unref(router->context.names);
	*router = (struct router){ 0 };
}
