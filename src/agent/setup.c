#include "agent/setup.h"

#include <string.h>

#include "agent/pipeline.h"
#include "base/duration.h"
#include "base/log.h"

static const struct collector_type *find_collector(struct setup *setup,
						   const struct config_node *node)
{
	struct option_spelling spelling = { node->key };

	FOR_EACH(type, collector_types, collector_type_count) {
		if (strcasecmp((*type)->name, node->key) == 0)
			return *type;
		spelling_offer(&spelling, (*type)->name);
	}

	const char *substitute = collector_substitute(node->key);
	node_warn(node, "quietcore has no such collector, so it is skipped%s%s",
		  substitute ? "; " : "", substitute ?: spelling.hint);
	setup->fault_count += !substitute && spelling.hint[0];
	return NULL;
}

/* LIKWID writes the counters' registers itself, unless it was built for perf_event. */
static void warn_of_likwid(const struct config_node *collectors)
{
	const struct config_node *likwid = node_find(collectors, "likwid");

	if (likwid && (node_find(collectors, "perf_event") || node_find(collectors, "perf_cmd")))
		node_warn(likwid,
			  "if LIKWID still runs on this machine, it and our counters corrupt "
			  "each other's counts; stop one, or keep pause_file in place while it "
			  "measures");
}

static int add_collectors(struct setup *setup, struct error *err)
{
	const struct config_node *section = setup->layout.sections[SECTION_COLLECTORS];
	size_t wrong = 0;

	NODE_FOR_EACH(node, section) {
		const struct collector_type *type = find_collector(setup, node);
		AUTO(collector_free) struct collector *collector = NULL;

		if (type && (node_find(section, node->key) ?: node) != node) {
			node_warn(node, "is ignored, as the collector comes again");
		} else if (type && collector_new(type, node, &setup->layout.settings, &collector,
						 err) < 0) {
			log_at(SAY_ERROR, "%s; %s is skipped", err->text, type->name);
			wrong++;
			setup->fault_count++;
		} else if (type) {
			struct collector **slot =
				ARRAY_PUSH(setup->collectors, setup->collector_count);

			if (!slot)
				return error_no_memory(err);
			*slot = MOVE(collector);
		}
	}
	warn_of_likwid(section);
	if (setup->receiver_count)
		return 0;
	if (wrong && !setup->collector_count)
		return node_fail(section, err, "no collector is left to run");
	if (!setup->collector_count)
		node_warn(section ?: setup->layout.main_file, "there is no collector to run");
	return 0;
}

/* Of two with one name the last counts, as in JSON. */
static bool comes_again(const struct config_node *node)
{
	NODE_FOR_EACH(other, node->parent)
		if (other->index > node->index && str_equal(other->key, node->key)) {
			node_warn(node, "is ignored, as its name comes again");
			return true;
		}
	return node->kind == NODE_NULL;
}

static void skip(struct setup *setup, const char *kind, int rc, const struct error *why)
{
	log_at(rc == -ENOENT ? SAY_WARNING : SAY_ERROR, "%s; this %s is skipped", why->text, kind);
	setup->fault_count += rc != -ENOENT || strstr(why->text, "did you mean");
}

static int add_receivers(struct setup *setup, struct error *err)
{
	NODE_FOR_EACH(node, setup->layout.sections[SECTION_RECEIVERS]) {
		AUTO(receiver_free) struct receiver *receiver = NULL;
		int rc = comes_again(node)
				 ? 0
				 : receiver_new(node, &setup->router.context, &receiver, err);

		if (rc < 0)
			skip(setup, "receiver", rc, err);
		if (!receiver)
			continue;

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
		int rc = comes_again(node) ? 0 : sink_new(node, &router->context, &sink, err);

		if (rc < 0)
			skip(setup, "sink", rc, err);
		if (!sink)
			continue;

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

int setup_load(const char *path, const char *root, struct setup **out, struct error *err)
{
	AUTO(setup_free) struct setup *setup = calloc(1, sizeof(*setup));

	if (!setup)
		return error_no_memory(err);

	int rc = layout_read(&setup->layout, path, root, err)
?: router_configure(&setup->router, &setup->layout, err) ?: add_sinks(setup, err) ?: add_receivers(setup, err) ?: add_collectors(setup, err);
	if (rc == 0)
		*out = MOVE(setup);
	return rc;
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

static const struct sink *find_twin(const struct setup *before, const struct sink *sink)
{
	FOR_EACH(other, before ? before->router.sinks : NULL, before->router.sink_count)
		if (sink_has_same_target(sink, *other))
			return *other;
	return NULL;
}

static int open_sinks(struct router *router, const struct setup *before, struct error *err)
{
	size_t kept = 0;

	FOR_EACH(sink, router->sinks, router->sink_count)
		if (sink_open(*sink, find_twin(before, *sink), err) == 0) {
			router->sinks[kept++] = *sink;
		} else {
			log_at(SAY_ERROR, "%s; this sink is skipped", err->text);
			sink_free(*sink);
		}
	router->sink_count = kept;
	return kept ? 0 : error_set(err, ENODEV, "no sink could be started");
}

static int open_receivers(struct setup *setup, const struct setup *before, struct error *err)
{
	size_t count = setup->receiver_count;

	setup->receiver_count = 0;
	FOR_EACH(each, setup->receivers, count) {
		struct receiver *receiver = *each;

		if (!receiver->type->open ||
		    receiver->type->open(receiver, before ? before->receivers : NULL,
					 before ? before->receiver_count : 0, err) == 0) {
			setup->receivers[setup->receiver_count++] = receiver;
		} else {
			log_at(SAY_ERROR, "%s: %s; this receiver is skipped",
			       node_place(receiver->node).text, err->text);
			receiver_free(receiver);
		}
	}
	return count && !setup->receiver_count && !setup->collector_count
		       ? error_set(err, ENODEV,
				   "no receiver could be started, and there is no collector")
		       : 0;
}

struct sink *setup_find_sink(const struct setup *setup, const char *name)
{
	FOR_EACH(sink, setup ? setup->router.sinks : NULL, setup->router.sink_count)
		if (str_equal((*sink)->node->key, name))
			return *sink;
	return NULL;
}

static bool runs(const struct setup *setup, enum layout_section section, const char *name)
{
	FOR_EACH(collector, setup->collectors,
		 section == SECTION_COLLECTORS ? setup->collector_count : 0)
		if (strcasecmp((*collector)->type->name, name) == 0)
			return true;
	FOR_EACH(receiver, setup->receivers,
		 section == SECTION_RECEIVERS ? setup->receiver_count : 0)
		if (str_equal((*receiver)->node->key, name))
			return true;
	return section == SECTION_SINKS && setup_find_sink(setup, name);
}

static int check_for_typos(const struct setup *setup, const struct setup *before, struct error *err)
{
	FOR_EACH(collector, before->collectors, before->collector_count) {
		const char *name = (*collector)->type->name;

		NODE_FOR_EACH(node, runs(setup, SECTION_COLLECTORS, name)
					    ? NULL
					    : setup->layout.sections[SECTION_COLLECTORS]) {
			struct option_spelling spelling = { node->key };

			spelling_offer(&spelling, name);
			if (spelling.hint[0] && spelling.distance &&
			    !runs(setup, SECTION_COLLECTORS, node->key))
				return node_fail(node, err, "would end a collector that runs now%s",
						 spelling.hint);
		}
	}
	if (!setup->collector_count && !setup->receiver_count &&
	    before->collector_count + before->receiver_count)
		return node_fail(setup->layout.main_file, err,
				 "it has no collector and no receiver");
	return 0;
}

int setup_open(struct setup *setup, const struct setup *before, struct error *err)
{
	int rc = open_sinks(&setup->router, before, err) ?: open_receivers(setup, before, err);

	for (enum layout_section section = 0; rc == 0 && before && section < SECTIONS; section++)
		NODE_FOR_EACH(node, setup->layout.sections[section])
			if (node->kind != NODE_NULL && runs(before, section, node->key) &&
			    !runs(setup, section, node->key))
				return node_fail(node, err, "runs now, and would not");
	return rc < 0 || !before ? rc : check_for_typos(setup, before, err);
}

void setup_free(struct setup *setup)
{
	if (!setup)
		return;
	FOR_EACH(collector, setup->collectors, setup->collector_count)
		collector_free(*collector);
	FOR_EACH(receiver, setup->receivers, setup->receiver_count) {
		struct pipeline *pipeline = *receiver ? (struct pipeline *)(*receiver)->out : NULL;

		receiver_free(*receiver);
		pipeline_free(pipeline);
	}
	free(setup->collectors);
	free(setup->receivers);
	free(setup->stoppers);
	pipeline_free(setup->aggregates_pipeline);
	router_free(&setup->router);
	layout_free(&setup->layout);
	free(setup);
}
