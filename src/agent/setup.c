/* Builds the components of a configuration, and opens and starts them. */

#include "agent/setup.h"

#include <assert.h>

#include "agent/collectors/unsent.h"
#include "agent/delivery/lookup.h"
#include "agent/pipeline.h"
#include "base/duration.h"
#include "base/log.h"

/* Returns NULL, with a line in the log, if the collector is skipped. */
static struct collector *make_collector(struct setup *setup, const struct config_node *node,
					size_t *error_count)
{
	const struct collector_type *type = NULL;
	struct collector *collector = NULL;
	struct error why;
	int rc = collector_find_type(node, &type, &why);

	if (rc == -ENOENT || rc == -ESRCH) {
		log_at(LOG_LEVEL_WARNING, "%s", why.text);
		setup->fault_count += rc == -ESRCH;
		buf_printf(&setup->skipped, "  %s: every metric: %s\n", node->key, why.text);
		return NULL;
	}

	const struct config_node *last = node_find(node->parent, node->key);
	if (last && last != node) {
		node_warn(node, "is ignored, as the collector is repeated");
		return NULL;
	}
	if (rc == 0)
		rc = collector_new(type, node, &setup->layout.settings, &collector, &why);
	if (rc < 0) {
		log_at(LOG_LEVEL_ERROR, "%s; %s is skipped", why.text,
		       type ? type->name : node->key);
		++*error_count;
		buf_printf(&setup->skipped, "  %s: every metric: %s\n", node->key, why.text);
	}
	return collector;
}

static int add_collectors(struct setup *setup, struct error *err)
{
	const struct config_node *section = setup->layout.sections[SECTION_COLLECTORS];
	size_t error_count = 0;

	NODE_FOR_EACH(node, section) {
		AUTO(collector_free)
		struct collector *collector = make_collector(setup, node, &error_count);

		if (!collector)
			continue;

		struct collector **slot = ARRAY_PUSH(setup->collectors, setup->collector_count);
		if (!slot)
			return error_no_memory(err);
		*slot = MOVE(collector);
	}
	setup->fault_count += error_count;
	if (setup->receiver_count || setup->collector_count)
		return 0;
	if (error_count)
		return node_fail(section, err, "no collector is left to run");
	node_warn(section ?: setup->layout.main_file, "there is no collector to run");
	return 0;
}

/* Logs a sink or a receiver that could not be made. `rc` is as options_find_type describes it. */
static void log_skipped(struct setup *setup, const char *kind, const struct config_node *node,
			int rc, const struct error *why)
{
	bool is_unknown = rc == -ENOENT || rc == -ESRCH;

	log_at(is_unknown ? LOG_LEVEL_WARNING : LOG_LEVEL_ERROR, "%s; this %s is skipped",
	       why->text, kind);
	setup->fault_count += rc != -ENOENT;
	buf_printf(&setup->skipped, "  %s %s: every metric: %s\n", kind, node->key, why->text);
}

static int add_receivers(struct setup *setup, struct error *err)
{
	NODE_FOR_EACH(node, setup->layout.sections[SECTION_RECEIVERS]) {
		AUTO(receiver_free) struct receiver *receiver = NULL;
		struct error why;

		if (node->kind == NODE_NULL)
			continue;

		int rc = receiver_new(node, &setup->router.context, &receiver, &why);
		if (rc < 0) {
			log_skipped(setup, "receiver", node, rc, &why);
			continue;
		}

		struct receiver **slot = ARRAY_PUSH(setup->receivers, setup->receiver_count);
		if (!slot)
			return error_no_memory(err);
		*slot = MOVE(receiver);
	}
	if (setup->receiver_count && setup->router.uses_tick_time)
		node_warn(node_find(setup->layout.sections[SECTION_ROUTER], "interval_timestamp"),
			  "gives received lines a new time too, so a sender's backlog would "
			  "overwrite itself in the store");
	return 0;
}

static int add_sinks(struct setup *setup, struct error *err)
{
	const struct config_node *section = setup->layout.sections[SECTION_SINKS];
	struct router *router = &setup->router;

	NODE_FOR_EACH(node, section) {
		AUTO(sink_free) struct sink *sink = NULL;
		struct error why;

		if (node->kind == NODE_NULL)
			continue;

		int rc = sink_new(node, &router->context, &sink, &why);
		if (rc < 0) {
			log_skipped(setup, "sink", node, rc, &why);
			continue;
		}

		struct sink **slot = ARRAY_PUSH(router->sinks, router->sink_count);
		if (!slot)
			return error_no_memory(err);
		*slot = MOVE(sink);
	}
	if (!router->sink_count)
		return node_fail(section ?: setup->layout.main_file, err,
				 "there is no sink to send to; the simplest is \"sinks\": "
				 "{\"out\": {\"type\": \"stdout\"}}");
	return 0;
}

int setup_load(const struct agent_request *request, const struct setup *running, struct setup **out,
	       struct error *err)
{
	AUTO(setup_free) struct setup *setup = calloc(1, sizeof(*setup));

	if (!setup)
		return error_no_memory(err);

	int rc = layout_read(&setup->layout, request, err);
	if (rc < 0)
		return rc;
	rc = router_configure(&setup->router, &setup->layout, err);
	if (rc < 0)
		return rc;

	/* Known addresses carry over, so that a reload works while the name service is down. */
	struct context *context = &setup->router.context;
	context->names =
		running ? lookup_cache_ref(running->router.context.names) : lookup_cache_new();
	if (!context->names)
		return error_no_memory(err);
	rc = add_sinks(setup, err);
	if (rc < 0)
		return rc;
	rc = add_receivers(setup, err);
	if (rc < 0)
		return rc;
	rc = add_collectors(setup, err);
	if (rc < 0)
		return rc;
	*out = MOVE(setup);
	return 0;
}

void setup_describe(const struct setup *setup, struct buf *out)
{
	const struct layout *layout = &setup->layout;

	buf_printf(out, "every %s, with a window of %s, tagged %s=%s\n",
		   duration_label_exact(layout->settings.interval_ns).text,
		   duration_label_exact(layout->settings.duration_ns).text,
		   setup->router.context.hostname_tag, setup->router.hostname);
	if (!cpuset_is_empty(&layout->host.quiet))
		buf_printf(out, "quiet: %s\n", cpuset_label(&layout->host.quiet).text);
	if (layout->user.name)
		buf_printf(out, "as the user %s\n", layout->user.name);
	if (layout->pause_file)
		buf_printf(out, "no hardware counter is held while %s exists\n",
			   layout->pause_file);
	FOR_EACH(collector, setup->collectors, setup->collector_count) {
		buf_printf(out, "collector %s\n", (*collector)->type->name);
		if ((*collector)->type->describe)
			(*collector)->type->describe(*collector, out);
	}
	FOR_EACH(receiver, setup->receivers, setup->receiver_count)
		buf_printf(out, "receiver %s: %s, from %s\n", (*receiver)->node->key,
			   (*receiver)->type->name, (*receiver)->type->target(*receiver));
	if (setup->router.processor || setup->router.aggregates)
		buf_printf(out, "router: %zu rules%s\n",
			   processor_rule_count(setup->router.processor),
			   setup->router.aggregates ? ", and interval_aggregates" : "");
	FOR_EACH(sink, setup->router.sinks, setup->router.sink_count)
		sink_describe(*sink, out);
}

bool setup_list_unsent(struct setup *setup, struct buf *out)
{
	bool is_idle = true;
	struct error why;

	buf_puts(out, buf_str(&setup->skipped));
	out->failed |= setup->skipped.failed;
	FOR_EACH(collector, setup->collectors, setup->collector_count) {
		const struct collector_type *type = (*collector)->type;

		if (type->must_pause && type->must_pause(*collector, setup->layout.user.uid, &why))
			collector_add_unsent(*collector, out, NULL, why.text);
		is_idle &= unsent_list(*collector, out);
	}
	return is_idle;
}

static const struct sink *find_predecessor(const struct setup *running, const struct sink *sink)
{
	if (!running)
		return NULL;
	FOR_EACH(other, running->router.sinks, running->router.sink_count)
		if (sink_has_same_target(sink, *other))
			return *other;
	return NULL;
}

static int open_sinks(struct router *router, const struct setup *running, struct error *err)
{
	size_t kept = 0;
	struct error why;

	FOR_EACH(sink, router->sinks, router->sink_count) {
		if (sink_open(*sink, find_predecessor(running, *sink), &why) == 0) {
			router->sinks[kept++] = *sink;
			continue;
		}
		log_at(LOG_LEVEL_ERROR, "%s; this sink is skipped", why.text);
		sink_free(*sink);
	}
	router->sink_count = kept;
	return kept ? 0 : error_set(err, ENODEV, "no sink could be started");
}

static int open_receivers(struct setup *setup, const struct setup *running, struct error *err)
{
	size_t count = setup->receiver_count;
	struct error why;

	setup->receiver_count = 0;
	FOR_EACH(each, setup->receivers, count) {
		struct receiver *receiver = *each;

		if (!receiver->type->open ||
		    receiver->type->open(receiver, running ? running->receivers : NULL,
					 running ? running->receiver_count : 0, &why) == 0) {
			setup->receivers[setup->receiver_count++] = receiver;
			continue;
		}
		log_at(LOG_LEVEL_ERROR, "%s: %s; this receiver is skipped",
		       node_place(receiver->node).text, why.text);
		receiver_free(receiver);
	}
	if (count && !setup->receiver_count && !setup->collector_count)
		return error_set(err, ENODEV,
				 "no receiver could be started, and there is no collector");
	return 0;
}

int setup_open(struct setup *setup, const struct setup *running, struct error *err)
{
	int rc = open_sinks(&setup->router, running, err);

	if (rc < 0)
		return rc;
	return open_receivers(setup, running, err);
}

static int start_receiver(struct receiver *receiver, struct router *router, struct error *err)
{
	struct pipeline *pipeline =
		pipeline_new(router, PIPELINE_RECEIVED, &receiver->stats, receiver->processor);

	if (!pipeline)
		return error_no_memory(err);
	receiver->out = &pipeline->emitter;
	stats_register(&receiver->stats);
	return receiver->type->start(receiver, err);
}

int setup_start(struct setup *setup, struct error *err)
{
	struct router *router = &setup->router;

	assert(!setup->aggregates_pipeline);
	FOR_EACH(sink, router->sinks, router->sink_count) {
		int rc = sink_start(*sink, err);

		if (rc < 0)
			return rc;
	}
	setup->aggregates_pipeline = pipeline_new(router, PIPELINE_AGGREGATED, NULL, NULL);
	if (!setup->aggregates_pipeline)
		return error_no_memory(err);
	router_start(router, &setup->aggregates_pipeline->emitter);
	FOR_EACH(receiver, setup->receivers, setup->receiver_count) {
		int rc = start_receiver(*receiver, router, err);

		if (rc < 0)
			return rc;
	}
	return 0;
}

struct sink *setup_find_sink(const struct setup *setup, const char *name)
{
	FOR_EACH(sink, setup->router.sinks, setup->router.sink_count)
		if (str_equal((*sink)->node->key, name))
			return *sink;
	return NULL;
}

void setup_free_receiver(struct receiver *receiver)
{
	if (!receiver)
		return;

	/* The emitter is the pipeline's first member. */
	struct pipeline *pipeline = (struct pipeline *)receiver->out;
	receiver_free(receiver);
	pipeline_free(pipeline);
}

void setup_free(struct setup *setup)
{
	if (!setup)
		return;
	FOR_EACH(collector, setup->collectors, setup->collector_count)
		collector_free(*collector);
	FOR_EACH(receiver, setup->receivers, setup->receiver_count)
		setup_free_receiver(*receiver);
	free(setup->collectors);
	free(setup->receivers);
	free(setup->stoppers);
	buf_free(&setup->skipped);
	pipeline_free(setup->aggregates_pipeline);
	router_free(&setup->router);
	layout_free(&setup->layout);
	free(setup);
}
