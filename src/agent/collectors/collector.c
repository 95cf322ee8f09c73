/* Creates collectors, and builds the messages that they emit. */

#include "agent/collectors/collector.h"

#include <string.h>

#include "base/log.h"

static void log_notice(void *context, const char *text, bool has_cleared)
{
	const struct collector *collector = context;

	log_at(has_cleared ? LOG_LEVEL_INFO : LOG_LEVEL_WARNING, "%s: %s%s", collector->type->name,
	       has_cleared ? "this no longer holds: " : "", text);
}

int collector_new(const struct collector_type *type, const struct config_node *node,
		  const struct collector_settings *settings, struct collector **out,
		  struct error *err)
{
	AUTO(collector_free) struct collector *collector = calloc(1, type->size);

	if (!collector)
		return error_no_memory(err);
	if (type->defaults)
		memcpy(collector, type->defaults, type->size);
	*collector = (struct collector){ type,
					 settings,
					 { log_notice, collector },
					 .stats = { "collector", type->name },
					 .table_fd = -1 };

	static const struct option_row common[] = {
		{ "exclude_metrics", option_texts, offsetof(struct collector, excluded) }, { 0 }
	};
	const struct option_table tables[] = { { common, collector },
					       { type->options, collector } };
	int rc = options_read_all(node, tables, ARRAY_SIZE(tables), err);
	if (rc < 0)
		return rc;
	if (type->configure) {
		rc = type->configure(collector, node, err);
		if (rc < 0)
			return rc;
	}
	*out = MOVE(collector);
	return 0;
}

void collector_free(struct collector *collector)
{
	if (!collector)
		return;
	if (collector->type->close)
		collector->type->close(collector);
	notices_free(&collector->notices);
	close_fd(&collector->table_fd);
	buf_free(&collector->table);
	counter_cache_free(&collector->previous);
	free(collector);
}

void metric_start_named(struct collector_metric *metric, const struct collector *collector,
			const struct collector_tick *tick, const char *name, const char *type,
			const char *id)
{
	struct message *message = &metric->message;

	metric->collector = collector;
	message_start(message, name, tick->unix_ns);
	message_set_meta(message, "group", collector->type->group);
	message_set_meta(message, "source", collector->type->source);
	message_set_tag(message, "type", type);
	if (id)
		message_set_tag(message, "type-id", id);
}

void metric_start(struct collector_metric *metric, const struct collector *collector,
		  const struct collector_tick *tick, const char *name, enum topology_level level,
		  int id)
{
	char *digits = NULL;

	/* This runs for every metric of every CPU, where printf would be most of the cost. */
	if (level != LEVEL_NODE) {
		digits = metric->id + sizeof(metric->id);
		*--digits = '\0';
		do
			*--digits = (char)('0' + id % 10);
		while (id /= 10);
	}
	metric_start_named(metric, collector, tick, name, level_names[level], digits);
}

void metric_send(struct collector_metric *metric, const struct collector_tick *tick,
		 struct message_field value)
{
	message_set_field(&metric->message, value);
	if (tick->kind == TICK_SAMPLE &&
	    !collector_excludes(metric->collector, metric->message.name))
		tick->out->emit(tick->out, &metric->message);
}

void metric_put(const struct collector_metric *base, const struct collector_tick *tick,
		const char *name, const char *unit, struct message_field value)
{
	struct collector_metric metric;

	metric.collector = base->collector;
	message_copy(&metric.message, &base->message);
	metric.message.name = name;
	if (unit)
		message_set_meta(&metric.message, "unit", unit);
	metric_send(&metric, tick, value);
}

void collector_add_unsent(const struct collector *collector, struct buf *out, const char *name,
			  const char *why)
{
	/* A notice has a tab before its details. */
	size_t first = strcspn(why, "\t");

	buf_printf(out, "  %s: %s: %.*s%s%s\n", collector->type->name, name ?: "every metric",
		   (int)first, why, why[first] ? " " : "", why + first + (why[first] != '\0'));
}

bool collector_excludes(const struct collector *collector, const char *name)
{
	if (!collector->excluded)
		return false;

	const char *rest =
		collector->type->prefix ? str_after(name, collector->type->prefix) : NULL;
	return texts_have(collector->excluded, name) ||
	       (rest && texts_have(collector->excluded, rest));
}
