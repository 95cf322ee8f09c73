/* One table for each object that describes a cause. A key that has been released never changes. */
#include "result/cause_fields.h"

static bool is_device(const void *record, UNUSED const struct schema_field *field)
{
	return ((const struct cause_id *)record)->is_device;
}

const struct schema_field cause_id_fields[] = {
	FIELD_OPEN_ENUM(struct cause_id, kind, "kind", cause_kind_names, CAUSE_UNRECOGNISED,
			unrecognised_kind),
	FIELD(struct cause_id, name, "name", SCHEMA_CHARS),
	FIELD(struct cause_id, task.pid, "pid", SCHEMA_INT, .optional = true),
	FIELD(struct cause_id, task.tid, "tid", SCHEMA_INT, .optional = true),
	FIELD(struct cause_id, task.host_tid, "host_tid", SCHEMA_INT, .optional = true),
	FIELD(struct cause_id, is_quietcore, "self", SCHEMA_BOOL, .optional = true),
	FIELD(struct cause_id, is_workload, "own", SCHEMA_BOOL, .optional = true),
	FIELD(struct cause_id, is_device, "device", SCHEMA_BOOL, .optional = true),
	FIELD(struct cause_id, irq, "irq", SCHEMA_INT, .applies = is_device),
	{ 0 },
};

static const struct schema_field detail_fields[] = {
	FIELD_OPEN_ENUM(struct cause_detail, relation, "relation", relation_names,
			RELATION_UNRECOGNISED, unrecognised_relation),
	FIELD(struct cause_detail, name, "name", SCHEMA_CHARS),
	FIELD(struct cause_detail, function, "function", SCHEMA_CHARS, .optional = true),
	FIELD(struct cause_detail, count, "count", SCHEMA_U64),
	FIELD(struct cause_detail, total_ns, "total_ns", SCHEMA_U64),
	FIELD(struct cause_detail, sender, "sender", SCHEMA_CHARS, .optional = true),
	FIELD(struct cause_detail, sender_count, "sender_count", SCHEMA_U64, .optional = true),
	{ 0 },
};

static const struct schema_field parent_fields[] = {
	FIELD(struct cause_parent, name, "name", SCHEMA_CHARS, .optional = true),
	FIELD(struct cause_parent, ids.pid, "pid", SCHEMA_INT, .optional = true),
	FIELD(struct cause_parent, ids.tid, "tid", SCHEMA_INT, .optional = true),
	FIELD(struct cause_parent, ids.host_tid, "host_tid", SCHEMA_INT, .optional = true),
	{ 0 },
};

static const struct schema_field frame_fields[] = {
	FIELD(struct frames_entry, name, NULL, SCHEMA_STRING),
	{ 0 },
};

const struct schema_field cause_frames_fields[] = {
	FIELD_ARRAY(struct frames, entries, count, "frames", SCHEMA_VALUES, frame_fields),
	FIELD(struct frames, kernel_count, "kernel_frames", SCHEMA_U64, .optional = true),
	{ 0 },
};

const struct schema_field cause_stack_fields[] = {
	FIELD_OPEN_ENUM(struct cause_stack, relation, "relation", relation_names,
			RELATION_UNRECOGNISED, unrecognised_relation, .optional = true),
	FIELD(struct cause_stack, origin, "origin", SCHEMA_CHARS, .optional = true),
	FIELD(struct cause_stack, function, "function", SCHEMA_CHARS, .optional = true),
	FIELD(struct cause_stack, is_at_sleep, "at_sleep", SCHEMA_BOOL, .optional = true),
	FIELD(struct cause_stack, frames, NULL, SCHEMA_INLINE, .fields = cause_frames_fields),
	FIELD(struct cause_stack, count, "count", SCHEMA_U64),
	FIELD(struct cause_stack, total_ns, "total_ns", SCHEMA_U64),
	{ 0 },
};

const struct schema_field cause_owner_fields[] = {
	FIELD(struct owner, kind, "kind", SCHEMA_CHARS, .optional = true),
	FIELD(struct owner, name, "name", SCHEMA_CHARS, .optional = true),
	FIELD(struct owner, user, "user", SCHEMA_CHARS, .optional = true),
	FIELD(struct owner, namespace, "namespace", SCHEMA_CHARS, .optional = true),
	FIELD(struct owner, container, "container", SCHEMA_CHARS, .optional = true),
	{ 0 },
};

const struct schema_field cause_fields[] = {
	FIELD(struct cause, id, NULL, SCHEMA_INLINE, .fields = cause_id_fields),
	FIELD(struct cause, has_ended, "ended", SCHEMA_BOOL, .optional = true),
	FIELD(struct cause, threads, "threads", SCHEMA_U64, .optional = true),
	FIELD(struct cause, parent, "parent", SCHEMA_GROUP, .fields = parent_fields,
	      .optional = true),
	FIELD(struct cause, summary, "detail", SCHEMA_STRING, .optional = true),
	FIELD(struct cause, count, "count", SCHEMA_U64),
	FIELD(struct cause, total_ns, "total_ns", SCHEMA_U64),
	FIELD(struct cause, max_ns, "max_ns", SCHEMA_U64),
	FIELD(struct cause, over_limit, "over_limit", SCHEMA_U64, .optional = true),
	FIELD(struct cause, over_limit_ns, "over_limit_ns", SCHEMA_U64, .optional = true),
	FIELD_ARRAY(struct cause, details, detail_count, "details", SCHEMA_LIST, detail_fields,
		    .optional = true),
	FIELD(struct cause, cgroup, "cgroup", SCHEMA_CHARS, .optional = true),
	FIELD(struct cause, owner, "owner", SCHEMA_GROUP, .fields = cause_owner_fields,
	      .optional = true),
	FIELD(struct cause, period_ns, "period_ns", SCHEMA_U64, .optional = true),
	FIELD_ARRAY(struct cause, stacks, stack_count, "stacks", SCHEMA_LIST, cause_stack_fields,
		    .optional = true),
	{ 0 },
};
