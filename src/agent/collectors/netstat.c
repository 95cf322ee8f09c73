/* The traffic of network interfaces, from /proc/net/dev. */

#include "agent/collectors/reading.h"

struct netstat {
	struct collector collector;
	struct reading_forms forms;
	const struct config_node *devices, *aliases;
};

/* The columns of a line. Only the named ones are sent, and checked for a reset. */
enum {
	BYTES_IN,
	PACKETS_IN,
	BYTES_OUT = 8,
	PACKETS_OUT,
	COLUMNS
};

static const struct reading_series series[] = {
	{ "net_bytes_in", "bytes", "net_bytes_in_bw", "bytes/sec" },
	{ "net_pkts_in", "packets", "net_pkts_in_bw", "packets/sec" },
	{ "net_bytes_out", "bytes", "net_bytes_out_bw", "bytes/sec" },
	{ "net_pkts_out", "packets", "net_pkts_out_bw", "packets/sec" },
};

struct interface {
	const char *real_name, *listed_name;
	char *numbers;
};

static int configure(struct collector *collector, const struct config_node *node, struct error *err)
{
	const struct netstat *self = (void *)collector;
	const struct config_node *names;

	if (!texts_count(self->devices))
		node_warn(node, "include_devices is empty, so nothing is sent");
	NODE_FOR_EACH(alias, self->aliases) {
		int rc = option_texts(alias, &names, err);

		if (rc < 0)
			return rc;
	}
	return 0;
}

/* The name under which an interface is listed, or NULL. */
static const char *listed_name(const struct netstat *self, const char *name)
{
	NODE_FOR_EACH(alias, self->aliases)
		if (texts_have(alias, name) && texts_have(self->devices, alias->key))
			return alias->key;
	return texts_have(self->devices, name) ? name : NULL;
}

/* Aliases can give two interfaces of one machine the same name. */
static bool shares_name(const struct interface *interface, const struct interface *interfaces,
			size_t count)
{
	FOR_EACH(other, interfaces, count)
		if (other != interface && str_equal(other->listed_name, interface->listed_name))
			return true;
	return false;
}

static void send_interface(struct netstat *self, const struct collector_tick *tick,
			   struct interface *interface, bool needs_real_name)
{
	struct collector *collector = &self->collector;
	uint64_t columns[COLUMNS];
	struct collector_metric base;
	struct counter_delta delta;

	reading_numbers(&interface->numbers, columns, COLUMNS);

	const uint64_t values[ARRAY_SIZE(series)] = { columns[BYTES_IN], columns[PACKETS_IN],
						      columns[BYTES_OUT], columns[PACKETS_OUT] };
	counter_cache_delta_together(&collector->previous, interface->real_name, values,
				     ARRAY_SIZE(values), collector->read_ns, &delta);
	metric_start(&base, collector, tick, "", LEVEL_NODE, 0);
	message_set_tag(&base.message, "stype", "network");
	message_set_tag(&base.message, "stype-id", interface->listed_name);
	if (needs_real_name)
		message_set_tag(&base.message, "device", interface->real_name);
	for (size_t i = 0; i < ARRAY_SIZE(series); i++)
		reading_send(&base, tick, &series[i], &self->forms, values[i], &delta, i);
}

static int collect(struct collector *collector, const struct collector_tick *tick,
		   struct error *err)
{
	struct netstat *self = (void *)collector;
	char *rest;
	AUTO_FREE struct interface *interfaces = NULL;
	size_t count = 0;

	int rc = reading_table(collector, "/proc/net/dev", &rest, err);
	if (rc < 0)
		return rc;
	for (char *line; (line = reading_line(&rest));) {
		char *colon = strrchr(line, ':');

		if (!colon)
			continue;
		*colon++ = '\0';
		line += strspn(line, " ");

		const char *name = listed_name(self, line);
		if (!name)
			continue;

		struct interface *interface = ARRAY_PUSH(interfaces, count);
		if (!interface)
			return error_no_memory(err);
		*interface = (struct interface){ line, name, colon };
	}
	if (!count && texts_count(self->devices))
		return error_set(err, ENODEV, "this machine has none of include_devices");
	FOR_EACH(interface, interfaces, count)
		send_interface(self, tick, interface,
			       self->aliases && shares_name(interface, interfaces, count));
	return 0;
}

const struct collector_type netstat_collector = {
	.name = "netstat",
	.source = "NetstatCollector",
	.group = "Network",
	.size = sizeof(struct netstat),
	.options =
		(const struct option_row[]){
			{ "include_devices", option_texts, offsetof(struct netstat, devices) },
			{ "interface_aliases", option_object, offsetof(struct netstat, aliases) },
			TOTALS_ROW(struct netstat),
			RATES_ROW(struct netstat),
			{ 0 },
		},
	.defaults = &(const struct netstat){ .forms.has_totals = true },
	.is_quick = true,
	.configure = configure,
	.collect = collect,
};
