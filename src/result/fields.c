#include "result/fields.h"

static bool is_device(const void *record, const struct schema_field *field)
{
	(void)field;
	return ((const struct cause_id *)record)->is_device;
}

static const struct schema_field id_fields[] = {
	FIELD(struct cause_id, kind, "kind", FIELD_ENUM, .names = cause_kind_names),
	FIELD(struct cause_id, name, "name", FIELD_CHARS),
	FIELD(struct cause_id, task.pid, "pid", FIELD_INT, .optional = true),
	FIELD(struct cause_id, task.tid, "tid", FIELD_INT, .optional = true),
	FIELD(struct cause_id, task.host_tid, "host_tid", FIELD_INT, .optional = true),
	FIELD(struct cause_id, is_quietcore, "self", FIELD_BOOL, .optional = true),
	FIELD(struct cause_id, is_workload, "own", FIELD_BOOL, .optional = true),
	FIELD(struct cause_id, is_device, "device", FIELD_BOOL, .optional = true),
	FIELD(struct cause_id, irq, "irq", FIELD_INT, .applies = is_device),
	{ 0 },
};

static const struct schema_field detail_fields[] = {
	FIELD(struct cause_detail, relation, "relation", FIELD_ENUM, .names = relation_names),
	FIELD(struct cause_detail, name, "name", FIELD_CHARS),
	FIELD(struct cause_detail, count, "count", FIELD_U64),
	FIELD(struct cause_detail, total_ns, "total_ns", FIELD_U64),
	FIELD(struct cause_detail, sender, "sender", FIELD_CHARS, .optional = true),
	FIELD(struct cause_detail, sender_count, "sender_count", FIELD_U64, .optional = true),
	{ 0 },
};

static const struct schema_field parent_fields[] = {
	FIELD(struct cause_parent, name, "name", FIELD_CHARS, .optional = true),
	FIELD(struct cause_parent, ids.pid, "pid", FIELD_INT, .optional = true),
	FIELD(struct cause_parent, ids.tid, "tid", FIELD_INT, .optional = true),
	FIELD(struct cause_parent, ids.host_tid, "host_tid", FIELD_INT, .optional = true),
	{ 0 },
};

static const struct schema_field cause_fields[] = {
	FIELD(struct cause, id, NULL, FIELD_INLINE, .fields = id_fields),
	FIELD(struct cause, has_ended, "ended", FIELD_BOOL, .optional = true),
	FIELD(struct cause, threads, "threads", FIELD_U64, .optional = true),
	FIELD(struct cause, parent, "parent", FIELD_GROUP, .fields = parent_fields,
	      .optional = true),
	FIELD(struct cause, summary, "detail", FIELD_STRING, .optional = true),
	FIELD(struct cause, count, "count", FIELD_U64),
	FIELD(struct cause, total_ns, "total_ns", FIELD_U64),
	FIELD(struct cause, max_ns, "max_ns", FIELD_U64),
	FIELD_ARRAY(struct cause, details, detail_count, "details", FIELD_LIST, detail_fields,
		    .optional = true),
	{ 0 },
};

static const struct schema_field link_fields[] = {
	FIELD(struct noise_link, id, NULL, FIELD_INLINE, .fields = id_fields),
	FIELD(struct noise_link, function, "function", FIELD_CHARS, .optional = true),
	FIELD(struct noise_link, origin, "origin", FIELD_CHARS, .optional = true),
	FIELD(struct noise_link, duration_ns, "duration_ns", FIELD_U64),
	{ 0 },
};

static const struct schema_field gap_fields[] = {
	FIELD(struct noise_gap, at_ns, "at_ns", FIELD_U64),
	FIELD(struct noise_gap, unix_ns, "unix_ns", FIELD_U64, .optional = true),
	FIELD(struct noise_gap, duration_ns, "duration_ns", FIELD_U64),
	FIELD_ARRAY(struct noise_gap, chain, chain_count, "chain", FIELD_LIST, link_fields),
	{ 0 },
};

static const struct schema_field bucket_fields[] = {
	FIELD(struct noise_bucket, from_ns, NULL, FIELD_U64),
	FIELD(struct noise_bucket, to_ns, NULL, FIELD_U64),
	FIELD(struct noise_bucket, count, NULL, FIELD_U64),
	{ 0 },
};

static const struct schema_field step_fields[] = {
	FIELD(struct noise_step, runtime_ns, NULL, FIELD_U64),
	FIELD(struct noise_step, noise_ns, NULL, FIELD_U64),
	FIELD(struct noise_step, max_ns, NULL, FIELD_U64),
	{ 0 },
};

static const struct schema_field count_fields[] = {
	FIELD(struct noise_count, name, "name", FIELD_CHARS),
	FIELD(struct noise_count, label, "label", FIELD_CHARS),
	FIELD(struct noise_count, is_soft, "softirq", FIELD_BOOL, .optional = true),
	FIELD(struct noise_count, count, "count", FIELD_U64),
	{ 0 },
};

static const struct schema_field absent_fields[] = {
	FIELD(struct noise_absent, key, NULL, FIELD_CHARS),
	FIELD(struct noise_absent, reason, NULL, FIELD_CHARS),
	{ 0 },
};

static const struct schema_field recorded_event_fields[] = {
	FIELD(struct noise_recorded_event, at_ns, "at_ns", FIELD_U64),
	FIELD(struct noise_recorded_event, type, "event", FIELD_CHARS),
	FIELD(struct noise_recorded_event, id, NULL, FIELD_INLINE, .fields = id_fields),
	{ 0 },
};

#define AROUND(member) \
	FIELD(struct noise_contention, member, #member, FIELD_OPTIONAL_DOUBLE, .optional = true)

static const struct schema_field contention_fields[] = {
	AROUND(ipc),
	AROUND(misses_per_kilo_instruction),
	AROUND(frequency_hz),
	AROUND(nominal_hz),
	AROUND(thermal_throttles),
	AROUND(thermal_throttle_ns),
	AROUND(power_throttles),
	AROUND(package_watts),
	AROUND(package_limit_watts),
	AROUND(sibling_busy),
	AROUND(llc_bytes),
	AROUND(memory_bytes_per_s),
	AROUND(neighbours_llc_bytes),
	AROUND(neighbours_memory_bytes_per_s),
	AROUND(top_neighbour),
	{ 0 },
};

#define SUM(member) FIELD(struct noise_thread, member, #member, FIELD_U64)

static const struct schema_field thread_fields[] = {
	FIELD(struct noise_thread, name, "name", FIELD_CHARS),
	FIELD(struct noise_thread, ids.pid, "pid", FIELD_INT, .optional = true),
	FIELD(struct noise_thread, ids.tid, "tid", FIELD_INT, .optional = true),
	FIELD(struct noise_thread, ids.host_tid, "host_tid", FIELD_INT),
	FIELD(struct noise_thread, has_ended, "ended", FIELD_BOOL, .optional = true),
	FIELD(struct noise_thread, is_unwatched, "unwatched", FIELD_BOOL, .optional = true),
	FIELD(struct noise_thread, cpu, "cpu", FIELD_INT),
	SUM(run_ns),
	SUM(noise_ns),
	SUM(count),
	SUM(max_ns),
	SUM(wakeups),
	SUM(wakeup_ns),
	SUM(wakeup_max_ns),
	SUM(migrations),
	SUM(minor_faults),
	SUM(major_faults),
	SUM(fault_ns),
	{ 0 },
};

static const struct schema_field waiter_fields[] = {
	FIELD(struct noise_delayed_thread, name, "name", FIELD_CHARS),
	FIELD(struct noise_delayed_thread, ids.pid, "pid", FIELD_INT, .optional = true),
	FIELD(struct noise_delayed_thread, ids.tid, "tid", FIELD_INT, .optional = true),
	FIELD(struct noise_delayed_thread, ids.host_tid, "host_tid", FIELD_INT),
	FIELD(struct noise_delayed_thread, cpu, "cpu", FIELD_INT),
	FIELD(struct noise_delayed_thread, is_realtime, "realtime", FIELD_BOOL, .optional = true),
	FIELD(struct noise_delayed_thread, is_pinned, "pinned", FIELD_BOOL, .optional = true),
	FIELD(struct noise_delayed_thread, is_kernel, "kernel", FIELD_BOOL, .optional = true),
	FIELD(struct noise_delayed_thread, count, "count", FIELD_U64),
	FIELD(struct noise_delayed_thread, total_ns, "total_ns", FIELD_U64),
	FIELD(struct noise_delayed_thread, max_ns, "max_ns", FIELD_U64),
	{ 0 },
};

static bool was_watched(const void *record, const struct schema_field *field)
{
	return noise_cpu_measured(record) && noise_cpu_is_passive(record) &&
	       !noise_cpu_absent(record, field->key);
}

static bool is_there(const void *record, const struct schema_field *field)
{
	return noise_cpu_measured(record) && !noise_cpu_absent(record, field->key);
}

#define VALUE(member, kind) FIELD(struct noise_cpu, member, #member, kind, .applies = is_there)
#define VALUES(member, count, key, kind, fields) \
	FIELD_ARRAY(struct noise_cpu, member, count, key, kind, fields, .applies = is_there)

static const struct schema_field cpu_fields[] = {
	FIELD(struct noise_cpu, cpu, "cpu", FIELD_INT),
	FIELD(struct noise_cpu, engine, "engine", FIELD_CHARS),
	FIELD(struct noise_cpu, occupied, "occupied", FIELD_CHARS, .optional = true),
	FIELD(struct noise_cpu, not_measured, "not_measured", FIELD_CHARS, .optional = true),
	FIELD(struct noise_cpu, blind_ns, "blind_ns", FIELD_U64, .optional = true),
	FIELD(struct noise_cpu, caveat, "caveat", FIELD_CHARS, .optional = true),
	FIELD_ARRAY(struct noise_cpu, absent, absent_count, "absent", FIELD_MAP, absent_fields),
	VALUE(runtime_ns, FIELD_U64),
	VALUE(noise_ns, FIELD_U64),
	VALUE(count, FIELD_U64),
	VALUE(min_ns, FIELD_U64),
	VALUE(p50_ns, FIELD_U64),
	VALUE(p99_ns, FIELD_U64),
	VALUE(p999_ns, FIELD_U64),
	VALUE(max_ns, FIELD_U64),
	VALUE(loop_ns, FIELD_DOUBLE),
	FIELD(struct noise_cpu, busy_ns, "busy_ns", FIELD_U64, .applies = was_watched),
	FIELD(struct noise_cpu, user_changes, "main_user_changes", FIELD_U64, .optional = true),
	VALUE(lost_events, FIELD_U64),
	VALUE(lost_gaps, FIELD_U64),
	VALUE(smi_count, FIELD_U64),
	VALUE(steal_ns, FIELD_U64),
	VALUES(causes.causes, causes.count, "causes", FIELD_LIST, cause_fields),
	VALUES(worst, worst_count, "worst", FIELD_LIST, gap_fields),
	VALUES(histogram, histogram_count, "histogram", FIELD_ROWS, bucket_fields),
	VALUE(step_ns, FIELD_U64),
	VALUES(timeline, timeline_count, "timeline", FIELD_ROWS, step_fields),
	FIELD_ARRAY(struct noise_cpu, interrupts, interrupt_count, "interrupts", FIELD_LIST,
		    count_fields, .optional = true),
	FIELD(struct noise_cpu, contention, "surroundings", FIELD_GROUP,
	      .fields = contention_fields, .optional = true),
	FIELD_ARRAY(struct noise_cpu, gaps, gap_count, "gaps", FIELD_LIST, gap_fields,
		    .optional = true),
	FIELD_ARRAY(struct noise_cpu, events, event_count, "events", FIELD_LIST,
		    recorded_event_fields, .optional = true),
	{ 0 },
};

int result_mark_not_measured(struct noise_cpu *cpu)
{
	for (const struct schema_field *field = cpu_fields; field->type; field++)
		if (field->applies == is_there &&
		    noise_cpu_set_absent(cpu, field->key, cpu->not_measured) < 0)
			return -ENOMEM;
	return 0;
}

static const struct schema_field line_fields[] = {
	FIELD(struct result_line, text, NULL, FIELD_STRING),
	{ 0 },
};

const struct schema_field finding_fields[] = {
	FIELD(struct result_finding, id, "id", FIELD_CHARS),
	FIELD(struct result_finding, cpus, "cpus", FIELD_STRING),
	FIELD(struct result_finding, total_ns, "total_ns", FIELD_U64),
	FIELD(struct result_finding, basis, "basis", FIELD_ENUM, .names = basis_names,
	      .optional = true),
	FIELD(struct result_finding, evidence, "evidence", FIELD_STRING),
	FIELD(struct result_finding, remedy, "remedy", FIELD_STRING),
	FIELD_ARRAY(struct result_finding, command, command_count, "command", FIELD_VALUES,
		    line_fields, .optional = true),
	{ 0 },
};

static const struct schema_field host_fields[] = {
	FIELD(struct result, host.name, "name", FIELD_CHARS),
	FIELD(struct result, host.kernel, "kernel", FIELD_CHARS),
	FIELD(struct result, host.cmdline, "cmdline", FIELD_CHARS),
	FIELD(struct result, host.cpu_model, "cpu_model", FIELD_CHARS),
	FIELD(struct result, version, "quietcore", FIELD_CHARS),
	{ 0 },
};

static const struct schema_field recording_fields[] = {
	FIELD(struct result_recording, above_ns, "above_ns", FIELD_U64),
	FIELD(struct result_recording, spikes, "spikes", FIELD_U64),
	FIELD(struct result_recording, saved, "saved", FIELD_U64),
	FIELD(struct result_recording, unwritten, "unwritten", FIELD_U64, .optional = true),
	FIELD(struct result_recording, trigger_at_ns, "trigger_at_ns", FIELD_U64, .optional = true),
	FIELD(struct result_recording, trigger_ns, "trigger_ns", FIELD_U64, .optional = true),
	{ 0 },
};

const struct schema_field result_fields[] = {
	FIELD(struct result, noise.engine, "engine", FIELD_CHARS),
	FIELD(struct result, noise.clock, "clock", FIELD_CHARS, .optional = true),
	FIELD(struct result, noise.priority, "priority", FIELD_CHARS, .optional = true),
	FIELD(struct result, noise.threshold_ns, "threshold_ns", FIELD_U64),
	FIELD(struct result, noise.start_unix_ns, "start_unix_ns", FIELD_U64),
	FIELD(struct result, utc_offset_s, "utc_offset_s", FIELD_INT),
	FIELD(struct result, noise.duration_ns, "duration_ns", FIELD_U64),
	FIELD(struct result, noise.was_interrupted, "interrupted", FIELD_BOOL, .optional = true),
	FIELD(struct result, noise.abort_reason, "spoilt", FIELD_CHARS, .optional = true),
	FIELD(struct result, noise.throttled_ns, "throttled_ns", FIELD_U64, .optional = true),
	FIELD(struct result, noise.not_traced, "not_traced", FIELD_CHARS, .optional = true),
	FIELD(struct result, noise.pid, "pid", FIELD_INT, .optional = true),
	FIELD(struct result, noise.has_workload_ended, "workload_ended", FIELD_BOOL,
	      .optional = true),
	FIELD(struct result, noise.longest_wait_ns, "longest_wait_ns", FIELD_U64, .optional = true),
	FIELD(struct result, recording, "recording", FIELD_GROUP, .fields = recording_fields,
	      .optional = true),
	FIELD(struct result, max_gap_ns, "max_gap_ns", FIELD_U64, .optional = true),
	FIELD(struct result, verdict, "verdict", FIELD_ENUM, .names = verdict_names,
	      .optional = true),
	FIELD(struct result, verdict_reason, "verdict_reason", FIELD_CHARS, .optional = true),
	{ .key = "host", .type = FIELD_GROUP, .fields = host_fields },
	FIELD_ARRAY(struct result, noise.cpus, noise.cpu_count, "cpus", FIELD_LIST, cpu_fields),
	FIELD_ARRAY(struct result, noise.threads, noise.thread_count, "threads", FIELD_LIST,
		    thread_fields, .optional = true),
	FIELD(struct result, noise.threads_left_out, "threads_left_out", FIELD_U64,
	      .optional = true),
	FIELD_ARRAY(struct result, noise.kept_waiting, noise.kept_waiting_count, "kept_waiting",
		    FIELD_LIST, waiter_fields, .optional = true),
	FIELD(struct result, noise.faults, "faults", FIELD_U64, .optional = true),
	FIELD(struct result, noise.major_faults, "major_faults", FIELD_U64, .optional = true),
	FIELD(struct result, noise.fault_ns, "fault_ns", FIELD_U64, .optional = true),
	FIELD_ARRAY(struct result, findings, finding_count, "findings", FIELD_LIST, finding_fields),
	FIELD_ARRAY(struct result, settings, setting_count, "audit", FIELD_LIST, finding_fields,
		    .optional = true),
	FIELD_ARRAY(struct result, missing, missing_count, "missing", FIELD_MAP, absent_fields,
		    .optional = true),
	FIELD_ARRAY(struct result, notes, note_count, "notes", FIELD_VALUES, line_fields,
		    .optional = true),
	{ 0 },
};
