/* One table for each object that describes stalls. A key that has been released never changes. */
#include "result/stall_fields.h"

#include "result/cause_fields.h"

static bool has_class(const void *record, UNUSED const struct schema_field *field)
{
	return ((const struct stall_party *)record)->class != STALL_CLASS_NOT_KNOWN;
}

/* A reader does not know yet whether the record has a CPU, so the key has functions of its own. */
static int write_cpu(const void *record, json_object *object);
static int read_cpu(const struct schema_reader *reader, json_object *object, void *record);

const struct schema_field stall_party_fields[] = {
	FIELD(struct stall_party, id, NULL, SCHEMA_INLINE, .fields = cause_id_fields),
	FIELD(struct stall_party, class, "class", SCHEMA_ENUM, .names = stall_class_names,
	      .optional = true),
	FIELD(struct stall_party, priority, "priority", SCHEMA_INT, .applies = has_class),
	{ .type = SCHEMA_CONVERTED, .write = write_cpu, .read = read_cpu },
	{ 0 },
};

static const struct schema_field cpu_fields[] = {
	FIELD(struct stall_party, cpu, "cpu", SCHEMA_INT),
	{ 0 },
};

static int write_cpu(const void *record, json_object *object)
{
	const struct stall_party *party = record;

	return party->has_cpu ? schema_write(cpu_fields, party, object) : 0;
}

static int read_cpu(const struct schema_reader *reader, json_object *object, void *record)
{
	struct stall_party *party = record;

	party->has_cpu = json_object_object_get_ex(object, "cpu", NULL);
	return party->has_cpu ? schema_read(reader, cpu_fields, object, party) : 0;
}

static bool was_runnable(const void *record, UNUSED const struct schema_field *field)
{
	return stall_reason_is_runnable(((const struct stall_link *)record)->reason);
}

static bool was_not_runnable(const void *record, const struct schema_field *field)
{
	return !was_runnable(record, field);
}

/* What a link and a group have in common. */
static const struct schema_field reason_fields[] = {
	FIELD_OPEN_ENUM(struct stall_link, reason, "reason", stall_reason_names, STALL_UNRECOGNISED,
			unrecognised_reason),
	FIELD(struct stall_link, name, "name", SCHEMA_CHARS, .optional = true),
	FIELD(struct stall_link, address, "address", SCHEMA_U64, .optional = true),
	FIELD(struct stall_link, device, "device", SCHEMA_CHARS, .optional = true),
	FIELD(struct stall_link, mapping, "mapping", SCHEMA_CHARS, .optional = true),
	FIELD(struct stall_link, other, "cause", SCHEMA_GROUP, .fields = stall_party_fields,
	      .optional = true, .applies = was_runnable),
	FIELD(struct stall_link, other, "ended_by", SCHEMA_GROUP, .fields = stall_party_fields,
	      .optional = true, .applies = was_not_runnable),
	FIELD(struct stall_link, is_inversion, "priority_inversion", SCHEMA_BOOL, .optional = true),
	{ 0 },
};

static const struct schema_field link_fields[] = {
	{ .type = SCHEMA_INLINE, .fields = reason_fields },
	FIELD(struct stall_link, duration_ns, "duration_ns", SCHEMA_U64),
	FIELD(struct stall_link, depth, "depth", SCHEMA_U64, .optional = true),
	FIELD(struct stall_link, thread, "thread", SCHEMA_GROUP, .fields = stall_party_fields,
	      .optional = true),
	FIELD(struct stall_link, stack, "stack", SCHEMA_U64, .optional = true),
	FIELD(struct stall_link, other_stack, "ended_by_stack", SCHEMA_U64, .optional = true),
	{ 0 },
};

const struct schema_field stall_fields[] = {
	FIELD(struct stall, at_ns, "at_ns", SCHEMA_U64),
	FIELD(struct stall, unix_ns, "unix_ns", SCHEMA_U64, .optional = true),
	FIELD(struct stall, duration_ns, "duration_ns", SCHEMA_U64),
	FIELD_OPEN_ENUM(struct stall, reason, "reason", stall_reason_names, STALL_UNRECOGNISED,
			unrecognised_reason),
	FIELD(struct stall, cpu, "cpu", SCHEMA_INT),
	FIELD(struct stall, is_sampled, "sampled", SCHEMA_BOOL, .optional = true),
	FIELD(struct stall, is_unfinished, "unfinished", SCHEMA_BOOL, .optional = true),
	FIELD_ARRAY(struct stall, chain, chain_count, "chain", SCHEMA_LIST, link_fields),
	{ 0 },
};

static const struct schema_field group_fields[] = {
	FIELD(struct stall_group, longest, NULL, SCHEMA_INLINE, .fields = reason_fields),
	FIELD(struct stall_group, count, "count", SCHEMA_U64),
	FIELD(struct stall_group, total_ns, "total_ns", SCHEMA_U64),
	FIELD(struct stall_group, max_ns, "max_ns", SCHEMA_U64),
	FIELD(struct stall_group, over_limit, "over_limit", SCHEMA_U64, .optional = true),
	FIELD(struct stall_group, over_limit_ns, "over_limit_ns", SCHEMA_U64, .optional = true),
	FIELD(struct stall_group, is_unjudged, "not_judged", SCHEMA_BOOL, .optional = true),
	FIELD_ARRAY(struct stall_group, stacks, stack_count, "stacks", SCHEMA_LIST,
		    cause_stack_fields, .optional = true),
	{ 0 },
};

#define TIME(member, ...) FIELD(struct stall_times, member, #member, SCHEMA_U64, __VA_ARGS__)

static const struct schema_field times_fields[] = {
	TIME(lifetime_ns),     TIME(own_ns),	TIME(idle_ns), TIME(waking_ns),
	TIME(unclassified_ns), TIME(unseen_ns), { 0 },
};

#define SUM(member) FIELD(struct stall_summary, member, #member, SCHEMA_U64)

static const struct schema_field sums_fields[] = {
	SUM(count), SUM(total_ns), SUM(p50_ns), SUM(p99_ns), SUM(p999_ns), SUM(max_ns), { 0 },
};

const struct schema_field stall_summary_fields[] = {
	FIELD(struct stall_summary, times, "time", SCHEMA_GROUP, .fields = times_fields,
	      .optional = true),
	{ .key = "stalled", .type = SCHEMA_GROUP, .fields = sums_fields, .optional = true },
	FIELD_ARRAY(struct stall_summary, groups, group_count, "stalls", SCHEMA_LIST, group_fields,
		    .optional = true),
	FIELD_ARRAY(struct stall_summary, worst, worst_count, "worst", SCHEMA_LIST, stall_fields,
		    .optional = true),
	{ 0 },
};
