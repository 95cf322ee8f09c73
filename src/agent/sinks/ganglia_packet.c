/* Ganglia's names and types for metrics, and its packets, which are in XDR (RFC 4506). */
#include "agent/sinks/ganglia_packet.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "agent/metric/number.h"

#define DESCRIPTION_PACKET 128
#define TEXT_VALUE_PACKET 133
#define TEXT_LIMIT 200 /* so that a packet stays below what gmond reads */
#define USUAL_TMAX_S 300

enum slope {
	SLOPE_ZERO = 0,
	SLOPE_BOTH = 3
};

static const char *const renamed[][2] = {
	{ "net_bytes_in", "bytes_in" }, { "net_bytes_out", "bytes_out" },
	{ "net_pkts_in", "pkts_in" },	{ "net_pkts_out", "pkts_out" },
	{ "cpu_iowait", "cpu_wio" },
};

/* Besides type-id, these tell the values of one name apart. */
static const char *const part_tags[] = { "stype-id", "device", "filesystem" };

/* The metrics that gmond has itself. Its web pages expect them in these groups. */
static const struct kind {
	const char *names, *group, *type, *unit;
	uint32_t tmax_s; /* the longest time between two values */
	bool is_constant;
} standard_kinds[] = {
	{ "mem_total swap_total", "memory", "float", "KB", 1200, true },
	{ "mem_free mem_shared mem_buffers mem_cached swap_free mem_sreclaimable mem_slab",
	  "memory", "float", "KB", 180 },
	{ "cpu_num", "cpu", "uint32", "CPUs", 1200, true },
	{ "cpu_speed", "cpu", "uint32", "MHz", 1200, true },
	{ "cpu_user cpu_nice cpu_system cpu_aidle cpu_wio cpu_intr cpu_sintr cpu_steal cpu_guest "
	  "cpu_gnice",
	  "cpu", "float", "%", 90 },
	{ "cpu_idle", "cpu", "float", "%", 3800 },
	{ "load_one", "load", "float", "", 70 },
	{ "load_five", "load", "float", "", 325 },
	{ "load_fifteen", "load", "float", "", 950 },
	{ "disk_total", "disk", "double", "GB", 1200 },
	{ "disk_free", "disk", "double", "GB", 180 },
	{ "part_max_used", "disk", "float", "%", 180 },
	{ "bytes_in bytes_out", "network", "float", "bytes/sec", 300 },
	{ "pkts_in pkts_out", "network", "float", "packets/sec", 300 },
	{ "proc_run proc_total", "process", "uint32", "", 950 },
	{ "boottime sys_clock", "system", "uint32", "s", 1200, true },
	{ "machine_type os_name os_release", "system", "string", "", 1200, true },
	{ "mtu", "system", "uint32", "", 1200 },
};

static void add_number(struct buf *out, uint32_t number)
{
	buf_add(out, &(uint32_t){ htonl(number) }, sizeof(number));
}

/* gmond copies texts into its XML as they are, so one wrong letter would break the whole page. */
static void add_text(struct buf *out, const char *text)
{
	size_t length = strnlen(text, TEXT_LIMIT);

	add_number(out, length);
	for (size_t i = 0; i < length; i++)
		buf_repeat(out,
			   (unsigned char)text[i] < ' ' || strchr("\"'<>&", text[i]) ? '_'
										     : text[i],
			   1);
	buf_repeat(out, '\0', (long)(-length % 4));
}

static const char *tag_of(const struct message *message, const char *key)
{
	return pairs_get(&message->tags, key) ?: "";
}

/* A metric that a rule has renamed keeps its first name here, as in cc-metric-collector. */
static const char *plain_name(const struct message *message)
{
	const char *name = pairs_get(&message->tags, "oldname") ?: message->name;

	FOR_EACH(pair, renamed, ARRAY_SIZE(renamed))
		if (str_equal((*pair)[0], name))
			return (*pair)[1];
	return name;
}

static void name_with_type(const struct message *message, struct ganglia_packets *out)
{
	const char *name = message->name, *type = tag_of(message, "type");
	const char *id = tag_of(message, "type-id");
	const char *inside = *type ? strstr(name, type) : NULL;

	if (*id && inside)
		STR_FORMAT(out->name, "%.*s%s%s", (int)(inside - name + strlen(type)), name, id,
			   inside + strlen(type));
	else if (*id)
		STR_FORMAT(out->name, "%s%s_%s", type, id, name);
	else
		STR_COPY(out->name, name);
	FOR_EACH(key, part_tags, ARRAY_SIZE(part_tags)) {
		size_t used = strlen(out->name);

		if (*tag_of(message, *key))
			snprintf(out->name + used, sizeof(out->name) - used, "_%s",
				 tag_of(message, *key));
	}
}

bool ganglia_is_of_part(const struct message *message)
{
	FOR_EACH(key, part_tags, ARRAY_SIZE(part_tags))
		if (*tag_of(message, *key))
			return true;
	return *tag_of(message, "type-id");
}

/* Writes the value, and returns its type. Ganglia's integers have only 32 bits. */
static const char *format_value(const struct message_field *field, struct buf *out)
{
	char digits[NUMBER_SIZE] = "";

	switch (field->type) {
	case FIELD_STRING:
		buf_puts(out, field->text);
		return "string";
	case FIELD_BOOL:
		buf_puts(out, field->truth ? "1" : "0");
		return "uint32";
	case FIELD_INT:
		buf_printf(out, "%jd", (intmax_t)field->integer);
		return field->integer == (int32_t)field->integer ? "int32" : "double";
	case FIELD_UINT:
		buf_add_u64(out, field->natural);
		return field->natural <= UINT32_MAX ? "uint32" : "double";
	default:
		*number_put_float(digits, field->real) = '\0';
		buf_puts(out, digits);
		return "double";
	}
}

static struct kind find_kind(const struct message *message, const char *type)
{
	const char *unit = pairs_get(&message->tags, "unit");

	FOR_EACH(standard, standard_kinds, ARRAY_SIZE(standard_kinds))
		if (str_has_word(standard->names, plain_name(message))) {
			struct kind kind = *standard;

			/* A rule may have changed the unit, and the value with it. */
			kind.unit = unit ?: kind.unit;
			return kind;
		}
	return (struct kind){ NULL, tag_of(message, "group"), type, unit ?: "", USUAL_TMAX_S };
}

static void start_packet(struct buf *out, uint32_t id, const char *name, const char *spoofed_host)
{
	buf_clear(out);
	add_number(out, id);
	add_text(out, spoofed_host);
	add_text(out, name);
	add_number(out, spoofed_host[0] != '\0');
}

static void add_extras(struct buf *out, const struct message *message,
		       const struct ganglia_style *style, const char *group)
{
	AUTO_BUF struct buf tags = { 0 };
	uint32_t count = 0;

	FOR_EACH(tag, message->tags.items,
		 style->adds_tags_as_description ? message->tags.count : 0)
		if (!str_has_word("unit group source oldname", tag->key))
			buf_printf(&tags, "%s%s=%s", tags.length ? "," : "", tag->key, tag->value);

	const struct message_pair extras[] = { { "CLUSTER", style->cluster ?: "" },
					       { "GROUP", style->adds_group ? group : "" },
					       { "DESC", buf_str(&tags) } };
	FOR_EACH(extra, extras, ARRAY_SIZE(extras))
		count += extra->value[0] != '\0';
	add_number(out, count);
	FOR_EACH(extra, extras, ARRAY_SIZE(extras))
		if (extra->value[0]) {
			add_text(out, extra->key);
			add_text(out, extra->value);
		}
}

bool ganglia_pack(const struct message *message, const struct ganglia_style *style,
		  const char *spoofed_host, struct ganglia_packets *out)
{
	const struct message_field *field = message_field(message, "value");
	AUTO_BUF struct buf value = { 0 };

	if (!field)
		return false;

	struct kind kind = find_kind(message, format_value(field, &value));
	if (style->adds_type_to_name)
		name_with_type(message, out);
	else
		STR_COPY(out->name, plain_name(message));

	start_packet(&out->description, DESCRIPTION_PACKET, out->name, spoofed_host);
	add_text(&out->description, kind.type);
	add_text(&out->description, out->name);
	add_text(&out->description, style->omits_unit ? "" : kind.unit);
	add_number(&out->description, kind.is_constant ? SLOPE_ZERO : SLOPE_BOTH);
	add_number(&out->description, kind.tmax_s);
	/* This is dmax: the metric never expires. */
	add_number(&out->description, 0);
	add_extras(&out->description, message, style, kind.group);

	start_packet(&out->value, TEXT_VALUE_PACKET, out->name, spoofed_host);
	add_text(&out->value, "%s");
	add_text(&out->value, buf_str(&value));
	out->value.failed |= value.failed;
	return true;
}
