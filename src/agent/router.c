/* Reads the router's section, and keeps the ticks and the aggregates that pipelines share. */

#include "agent/router.h"

#include <string.h>
#include <unistd.h>

#include "agent/delivery/lookup.h"
#include "base/duration.h"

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
			     &layout->user },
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

void router_start(struct router *router, struct message_emitter *aggregates_out)
{
	router->start_ns = clock_ns(CLOCK_MONOTONIC);
	router->tick_unix_ns = (int64_t)clock_ns(CLOCK_REALTIME);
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
		router->tick_unix_ns =
			(int64_t)(clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_MONOTONIC) +
				  router->start_ns + tick * interval_ns);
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
