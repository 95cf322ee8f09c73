/* One table for each object of a result file. A key that has been released never changes. */
#include "result/fields.h"

#include "result/cause_fields.h"
#include "result/stall_fields.h"
#include "result/timeline_causes.h"

static const struct schema_field train_fields[] = {
	FIELD(struct noise_train, period_ns, "period_ns", SCHEMA_U64),
	FIELD(struct noise_train, count, "count", SCHEMA_U64),
	FIELD(struct noise_train, total_ns, "total_ns", SCHEMA_U64),
	{ 0 },
};

static const struct schema_field link_fields[] = {
	FIELD(struct noise_link, id, NULL, SCHEMA_INLINE, .fields = cause_id_fields),
	FIELD(struct noise_link, function, "function", SCHEMA_CHARS, .optional = true),
	FIELD(struct noise_link, origin, "origin", SCHEMA_CHARS, .optional = true),
	FIELD_OPEN_ENUM(struct noise_link, relation, "relation", relation_names,
			RELATION_UNRECOGNISED, unrecognised_relation, .optional = true),
	FIELD(struct noise_link, stack, "stack", SCHEMA_U64, .optional = true),
	FIELD(struct noise_link, is_at_sleep, "at_sleep", SCHEMA_BOOL, .optional = true),
	FIELD(struct noise_link, origin_stack, "origin_stack", SCHEMA_U64, .optional = true),
	FIELD(struct noise_link, duration_ns, "duration_ns", SCHEMA_U64),
	{ 0 },
};

#define PART(part, key) \
	FIELD(struct latency_split, part_ns[part], key, SCHEMA_U64, .optional = true)

static const struct schema_field split_part_fields[] = {
	PART(LATENCY_SLACK, "slack"),
	PART(LATENCY_IRQ_DELAY, "irq_delay"),
	PART(LATENCY_IRQ_HANDLER, "irq_handler"),
	PART(LATENCY_IDLE_EXIT, "idle_exit"),
	PART(LATENCY_BLOCKING_THREAD, "blocking_thread"),
	PART(LATENCY_INTERFERENCE, "interference"),
	PART(LATENCY_RETURN_TO_USER, "return_to_user"),
	PART(LATENCY_UNKNOWN, "unknown"),
	{ 0 },
};

static const struct schema_field split_fields[] = {
	{ .key = "parts", .type = SCHEMA_GROUP, .fields = split_part_fields, .optional = true },
	FIELD(struct latency_split, irq_ns, "irq_ns", SCHEMA_U64, .optional = true),
	FIELD(struct latency_split, thread_ns, "thread_ns", SCHEMA_U64, .optional = true),
	FIELD(struct latency_split, unpreempted_ns, "unpreempted_ns", SCHEMA_U64, .optional = true),
	FIELD(struct latency_split, is_from_idle, "from_idle", SCHEMA_BOOL, .optional = true),
	FIELD(struct latency_split, is_overrun, "overrun", SCHEMA_BOOL, .optional = true),
	{ 0 },
};

static const struct schema_field gap_fields[] = {
	FIELD(struct noise_gap, at_ns, "at_ns", SCHEMA_U64),
	FIELD(struct noise_gap, unix_ns, "unix_ns", SCHEMA_U64, .optional = true),
	FIELD(struct noise_gap, duration_ns, "duration_ns", SCHEMA_U64),
	FIELD(struct noise_gap, steal_ns, "steal_ns", SCHEMA_U64, .optional = true),
	FIELD(struct noise_gap, wakeup, NULL, SCHEMA_INLINE, .fields = split_fields),
	FIELD_ARRAY(struct noise_gap, chain, chain_count, "chain", SCHEMA_LIST, link_fields),
	{ 0 },
};

static const struct schema_field bucket_fields[] = {
	FIELD(struct noise_bucket, from_ns, NULL, SCHEMA_U64),
	FIELD(struct noise_bucket, to_ns, NULL, SCHEMA_U64),
	FIELD(struct noise_bucket, count, NULL, SCHEMA_U64),
	{ 0 },
};

#define PART_SUM(member, ...) \
	FIELD(struct latency_part_sums, member, #member, SCHEMA_U64, __VA_ARGS__)

static const struct schema_field part_fields[] = {
	FIELD_OPEN_ENUM(struct latency_part_sums, part, "name", latency_part_names,
			LATENCY_UNRECOGNISED, unrecognised_name),
	PART_SUM(total_ns),
	PART_SUM(p50_ns),
	PART_SUM(p99_ns),
	PART_SUM(p999_ns),
	PART_SUM(max_ns),
	{ 0 },
};

static bool has_period(const void *record, UNUSED const struct schema_field *field)
{
	return ((const struct noise_latency *)record)->period_ns;
}

#define LATENCY(member, ...) FIELD(struct noise_latency, member, #member, SCHEMA_U64, __VA_ARGS__)

/* What a CPU keeps of its wake-ups. Its own keys have the rest. */
static const struct schema_field latency_own_fields[] = {
	LATENCY(period_ns, .optional = true),
	LATENCY(missed, .applies = has_period),
	LATENCY(overruns, .optional = true),
	LATENCY(split, .optional = true),
	FIELD(struct noise_latency, ends_at_switch, "ends_at_switch", SCHEMA_BOOL,
	      .optional = true),
	FIELD_ARRAY(struct noise_latency, parts, part_count, "parts", SCHEMA_LIST, part_fields),
	{ 0 },
};

static const struct schema_field latency_fields[] = {
	LATENCY(count),
	LATENCY(min_ns),
	LATENCY(avg_ns),
	LATENCY(p50_ns),
	LATENCY(p99_ns),
	LATENCY(p999_ns),
	LATENCY(max_ns),
	LATENCY(total_ns),
	{ .type = SCHEMA_INLINE, .fields = latency_own_fields },
	FIELD_ARRAY(struct noise_latency, causes.causes, causes.count, "causes", SCHEMA_LIST,
		    cause_fields),
	FIELD_ARRAY(struct noise_latency, worst, worst_count, "worst", SCHEMA_LIST, gap_fields),
	FIELD_ARRAY(struct noise_latency, histogram, histogram_count, "histogram", SCHEMA_ROWS,
		    bucket_fields),
	{ 0 },
};

static int write_cpu_latency(const void *cpu, json_object *object)
{
	static const struct schema_field whole[] = {
		{ .key = "latency",
		  .type = SCHEMA_GROUP,
		  .fields = latency_fields,
		  .optional = true },
		{ 0 },
	};

	if (!noise_cpu_times_wakeups(cpu))
		return 0;

	struct noise_latency latency = noise_cpu_latency(cpu);
	return schema_write(whole, &latency, object);
}

static int read_nothing(UNUSED const struct schema_reader *reader, UNUSED json_object *object,
			UNUSED void *record)
{
	return 0;
}

static const struct schema_field step_fields[] = {
	FIELD(struct noise_step, runtime_ns, NULL, SCHEMA_U64),
	FIELD(struct noise_step, noise_ns, NULL, SCHEMA_U64),
	FIELD(struct noise_step, max_ns, NULL, SCHEMA_U64),
	{ 0 },
};

static const struct schema_field step_index_fields[] = {
	FIELD(struct timeline_causes_step, index, NULL, SCHEMA_U64),
	{ 0 },
};

static const struct schema_field timeline_cause_fields[] = {
	FIELD(struct timeline_causes_entry, id, NULL, SCHEMA_INLINE, .fields = cause_id_fields),
	FIELD_ARRAY(struct timeline_causes_entry, steps, step_count, "steps", SCHEMA_VALUES,
		    step_index_fields),
	{ 0 },
};

static const struct schema_field timeline_causes_fields[] = {
	FIELD_ARRAY(struct timeline_causes, entries, count, "timeline_causes", SCHEMA_LIST,
		    timeline_cause_fields, .optional = true),
	{ 0 },
};

static int write_timeline_causes(const void *cpu, json_object *object)
{
	AUTO_TIMELINE_CAUSES struct timeline_causes causes = { 0 };
	int rc = timeline_causes_collect(cpu, &causes);

	if (rc < 0)
		return rc;
	return schema_write(timeline_causes_fields, &causes, object);
}

static int read_timeline_causes(const struct schema_reader *reader, json_object *object, void *cpu)
{
	AUTO_TIMELINE_CAUSES struct timeline_causes causes = { 0 };
	int rc = schema_read(reader, timeline_causes_fields, object, &causes);

	if (rc < 0)
		return rc;
	return timeline_causes_apply(&causes, cpu, reader->err);
}

static const struct schema_field count_fields[] = {
	FIELD(struct noise_count, name, "name", SCHEMA_CHARS),
	FIELD(struct noise_count, label, "label", SCHEMA_CHARS),
	FIELD(struct noise_count, is_soft, "softirq", SCHEMA_BOOL, .optional = true),
	FIELD(struct noise_count, count, "count", SCHEMA_U64),
	{ 0 },
};

static const struct schema_field absent_fields[] = {
	FIELD(struct noise_absent, key, NULL, SCHEMA_CHARS),
	FIELD(struct noise_absent, reason, NULL, SCHEMA_CHARS),
	{ 0 },
};

static const struct schema_field recorded_event_fields[] = {
	FIELD(struct noise_recorded_event, at_ns, "at_ns", SCHEMA_U64),
	FIELD(struct noise_recorded_event, type, "event", SCHEMA_CHARS),
	FIELD(struct noise_recorded_event, id, NULL, SCHEMA_INLINE, .fields = cause_id_fields),
	{ 0 },
};

#define CONTENTION(member) \
	FIELD(struct noise_contention, member, #member, SCHEMA_OPTIONAL_DOUBLE, .optional = true)

static const struct schema_field contention_fields[] = {
	CONTENTION(ipc),
	CONTENTION(misses_per_kilo_instruction),
	CONTENTION(frequency_hz),
	CONTENTION(nominal_hz),
	CONTENTION(thermal_throttles),
	CONTENTION(thermal_throttle_ns),
	CONTENTION(power_throttles),
	CONTENTION(package_watts),
	CONTENTION(package_limit_watts),
	CONTENTION(sibling_busy),
	CONTENTION(llc_bytes),
	CONTENTION(memory_bytes_per_s),
	CONTENTION(neighbours_llc_bytes),
	CONTENTION(neighbours_memory_bytes_per_s),
	CONTENTION(top_neighbour),
	{ 0 },
};

static bool has_policy(const void *record, UNUSED const struct schema_field *field)
{
	return ((const struct noise_thread *)record)->policy[0];
}

#define THREAD_SUM(member) FIELD(struct noise_thread, member, #member, SCHEMA_U64)

static const struct schema_field thread_fields[] = {
	FIELD(struct noise_thread, name, "name", SCHEMA_CHARS),
	FIELD(struct noise_thread, ids.pid, "pid", SCHEMA_INT, .optional = true),
	FIELD(struct noise_thread, ids.tid, "tid", SCHEMA_INT, .optional = true),
	FIELD(struct noise_thread, ids.host_tid, "host_tid", SCHEMA_INT),
	FIELD(struct noise_thread, has_ended, "ended", SCHEMA_BOOL, .optional = true),
	FIELD(struct noise_thread, is_unwatched, "unwatched", SCHEMA_BOOL, .optional = true),
	FIELD(struct noise_thread, cpu, "cpu", SCHEMA_INT),
	FIELD(struct noise_thread, policy, "policy", SCHEMA_CHARS, .optional = true),
	FIELD(struct noise_thread, priority, "priority", SCHEMA_INT, .applies = has_policy),
	THREAD_SUM(run_ns),
	THREAD_SUM(noise_ns),
	THREAD_SUM(count),
	THREAD_SUM(max_ns),
	THREAD_SUM(wakeups),
	THREAD_SUM(wakeup_ns),
	THREAD_SUM(wakeup_max_ns),
	THREAD_SUM(migrations),
	THREAD_SUM(minor_faults),
	THREAD_SUM(major_faults),
	THREAD_SUM(fault_ns),
	FIELD(struct noise_thread, cgroup, "cgroup", SCHEMA_CHARS, .optional = true),
	FIELD(struct noise_thread, owner, "owner", SCHEMA_GROUP, .fields = cause_owner_fields,
	      .optional = true),
	FIELD(struct noise_thread, stalls, NULL, SCHEMA_INLINE, .fields = stall_summary_fields),
	FIELD(struct noise_thread, latency, "latency", SCHEMA_GROUP, .fields = latency_fields,
	      .optional = true),
	{ 0 },
};

static const struct schema_field delayed_thread_fields[] = {
	FIELD(struct noise_delayed_thread, name, "name", SCHEMA_CHARS),
	FIELD(struct noise_delayed_thread, ids.pid, "pid", SCHEMA_INT, .optional = true),
	FIELD(struct noise_delayed_thread, ids.tid, "tid", SCHEMA_INT, .optional = true),
	FIELD(struct noise_delayed_thread, ids.host_tid, "host_tid", SCHEMA_INT),
	FIELD(struct noise_delayed_thread, cpu, "cpu", SCHEMA_INT),
	FIELD(struct noise_delayed_thread, is_realtime, "realtime", SCHEMA_BOOL, .optional = true),
	FIELD(struct noise_delayed_thread, is_pinned, "pinned", SCHEMA_BOOL, .optional = true),
	FIELD(struct noise_delayed_thread, is_kernel, "kernel", SCHEMA_BOOL, .optional = true),
	FIELD(struct noise_delayed_thread, count, "count", SCHEMA_U64),
	FIELD(struct noise_delayed_thread, total_ns, "total_ns", SCHEMA_U64),
	FIELD(struct noise_delayed_thread, max_ns, "max_ns", SCHEMA_U64),
	{ 0 },
};

static bool has_passive_value(const void *record, const struct schema_field *field)
{
	return noise_cpu_measured(record) && noise_cpu_is_passive(record) &&
	       !noise_cpu_absent(record, field->key);
}

static bool has_value(const void *record, const struct schema_field *field)
{
	return noise_cpu_measured(record) && !noise_cpu_absent(record, field->key);
}

#define VALUE(member, kind) FIELD(struct noise_cpu, member, #member, kind, .applies = has_value)
#define VALUES(member, count, key, kind, fields) \
	FIELD_ARRAY(struct noise_cpu, member, count, key, kind, fields, .applies = has_value)

static const struct schema_field cpu_fields[] = {
	FIELD(struct noise_cpu, cpu, "cpu", SCHEMA_INT),
	FIELD(struct noise_cpu, engine, "engine", SCHEMA_CHARS),
	FIELD(struct noise_cpu, passive.occupied, "occupied", SCHEMA_CHARS, .optional = true),
	FIELD(struct noise_cpu, not_measured, "not_measured", SCHEMA_CHARS, .optional = true),
	FIELD(struct noise_cpu, loop.blind_ns, "blind_ns", SCHEMA_U64, .optional = true),
	FIELD(struct noise_cpu, caveat, "caveat", SCHEMA_CHARS, .optional = true),
	FIELD_ARRAY(struct noise_cpu, absent, absent_count, "absent", SCHEMA_MAP, absent_fields),
	VALUE(runtime_ns, SCHEMA_U64),
	VALUE(noise_ns, SCHEMA_U64),
	VALUE(count, SCHEMA_U64),
	VALUE(min_ns, SCHEMA_U64),
	VALUE(p50_ns, SCHEMA_U64),
	VALUE(p99_ns, SCHEMA_U64),
	VALUE(p999_ns, SCHEMA_U64),
	VALUE(max_ns, SCHEMA_U64),
	FIELD(struct noise_cpu, loop.iteration_ns, "loop_ns", SCHEMA_DOUBLE, .applies = has_value),
	FIELD(struct noise_cpu, passive.busy_ns, "busy_ns", SCHEMA_U64,
	      .applies = has_passive_value),
	FIELD(struct noise_cpu, passive.thread_changes, "main_user_changes", SCHEMA_U64,
	      .optional = true),
	VALUE(lost_events, SCHEMA_U64),
	VALUE(lost_gaps, SCHEMA_U64),
	VALUE(smi_count, SCHEMA_U64),
	VALUE(steal_ns, SCHEMA_U64),
	FIELD(struct noise_cpu, unexplained_steal_ns, "unexplained_steal_ns", SCHEMA_U64,
	      .optional = true),
	VALUES(causes.causes, causes.count, "causes", SCHEMA_LIST, cause_fields),
	FIELD_ARRAY(struct noise_cpu, trains, train_count, "trains", SCHEMA_LIST, train_fields,
		    .optional = true),
	VALUES(worst, worst_count, "worst", SCHEMA_LIST, gap_fields),
	VALUES(histogram, histogram_count, "histogram", SCHEMA_ROWS, bucket_fields),
	VALUE(step_ns, SCHEMA_U64),
	VALUES(timeline, timeline_count, "timeline", SCHEMA_ROWS, step_fields),
	FIELD_ARRAY(struct noise_cpu, interrupts, interrupt_count, "interrupts", SCHEMA_LIST,
		    count_fields, .optional = true),
	FIELD(struct noise_cpu, contention, "surroundings", SCHEMA_GROUP,
	      .fields = contention_fields, .optional = true),
	FIELD_ARRAY(struct noise_cpu, gaps, gap_count, "gaps", SCHEMA_LIST, gap_fields,
		    .optional = true),
	FIELD_ARRAY(struct noise_cpu, events, event_count, "events", SCHEMA_LIST,
		    recorded_event_fields, .optional = true),
	/* The second row writes this key again, with the copies of the CPU's own lists. */
	FIELD(struct noise_cpu, latency, "latency", SCHEMA_GROUP, .fields = latency_own_fields,
	      .optional = true),
	{ .type = SCHEMA_CONVERTED, .write = write_cpu_latency, .read = read_nothing },
	/* This comes last, since reading it needs the timeline and the gaps. */
	{ .type = SCHEMA_CONVERTED, .write = write_timeline_causes, .read = read_timeline_causes },
	{ 0 },
};

int result_mark_not_measured(struct noise_cpu *cpu)
{
	for (const struct schema_field *field = cpu_fields; field->type; field++)
		if (field->applies == has_value &&
		    noise_cpu_set_absent(cpu, field->key, cpu->not_measured) < 0)
			return -ENOMEM;
	return 0;
}

static const struct schema_field host_fields[] = {
	FIELD(struct result, host.name, "name", SCHEMA_CHARS),
	FIELD(struct result, host.kernel, "kernel", SCHEMA_CHARS),
	FIELD(struct result, host.cmdline, "cmdline", SCHEMA_CHARS),
	FIELD(struct result, host.cpu_model, "cpu_model", SCHEMA_CHARS),
	FIELD(struct result, version, "quietcore", SCHEMA_CHARS),
	{ 0 },
};

static const struct schema_field recording_fields[] = {
	FIELD(struct result_recording, above_ns, "above_ns", SCHEMA_U64),
	FIELD(struct result_recording, spikes, "spikes", SCHEMA_U64),
	FIELD(struct result_recording, saved, "saved", SCHEMA_U64),
	FIELD(struct result_recording, unwritten, "unwritten", SCHEMA_U64, .optional = true),
	FIELD(struct result_recording, trigger_at_ns, "trigger_at_ns", SCHEMA_U64,
	      .optional = true),
	FIELD(struct result_recording, trigger_ns, "trigger_ns", SCHEMA_U64, .optional = true),
	FIELD(struct result_recording, takes_stalls, "stalls", SCHEMA_BOOL, .optional = true),
	FIELD(struct result_recording, is_of_stall, "of_stall", SCHEMA_BOOL, .optional = true),
	{ 0 },
};

static bool has_stall(const void *record, UNUSED const struct schema_field *field)
{
	return ((const struct result *)record)->recording.is_of_stall;
}

static const struct schema_field stall_sight_fields[] = {
	FIELD(struct noise_stall_sight, are_followed, "followed", SCHEMA_BOOL),
	FIELD(struct noise_stall_sight, has_sleeps, "sleeps", SCHEMA_BOOL),
	FIELD(struct noise_stall_sight, calls, "calls", SCHEMA_CHARS, .optional = true),
	FIELD(struct noise_stall_sight, lacks_first_sleeps, "lacks_first_sleeps", SCHEMA_BOOL,
	      .optional = true),
	FIELD(struct noise_stall_sight, longest_unclassified_ns, "longest_unclassified_ns",
	      SCHEMA_U64, .optional = true),
	{ 0 },
};

const struct schema_field result_fields[] = {
	FIELD(struct result, noise.engine, "engine", SCHEMA_CHARS),
	FIELD(struct result, noise.clock, "clock", SCHEMA_CHARS, .optional = true),
	FIELD(struct result, noise.loop.priority, "priority", SCHEMA_CHARS, .optional = true),
	FIELD(struct result, noise.loop.period_ns, "period_ns", SCHEMA_U64, .optional = true),
	FIELD(struct result, noise.loop.preemption, "preemption", SCHEMA_CHARS, .optional = true),
	FIELD(struct result, noise.threshold_ns, "threshold_ns", SCHEMA_U64),
	FIELD(struct result, noise.start_unix_ns, "start_unix_ns", SCHEMA_U64),
	FIELD(struct result, utc_offset_s, "utc_offset_s", SCHEMA_INT),
	FIELD(struct result, noise.duration_ns, "duration_ns", SCHEMA_U64),
	FIELD(struct result, noise.was_interrupted, "interrupted", SCHEMA_BOOL, .optional = true),
	FIELD(struct result, noise.abort_reason, "spoilt", SCHEMA_CHARS, .optional = true),
	FIELD(struct result, noise.throttled_ns, "throttled_ns", SCHEMA_U64, .optional = true),
	FIELD(struct result, noise.quota.file, "quota_file", SCHEMA_CHARS, .optional = true),
	FIELD(struct result, noise.quota.value, "quota_value", SCHEMA_CHARS, .optional = true),
	FIELD(struct result, noise.not_traced, "not_traced", SCHEMA_CHARS, .optional = true),
	FIELD(struct result, noise.source, "source", SCHEMA_CHARS, .optional = true),
	FIELD(struct result, noise.fallback_reason, "fallback_reason", SCHEMA_CHARS,
	      .optional = true),
	FIELD(struct result, noise.stacks_above_ns, "stacks_above_ns", SCHEMA_U64,
	      .optional = true),
	FIELD(struct result, noise.stacks_skipped, "stacks_skipped", SCHEMA_U64, .optional = true),
	FIELD(struct result, noise.workload.pid, "pid", SCHEMA_INT, .optional = true),
	FIELD(struct result, noise.workload.cgroup, "cgroup", SCHEMA_CHARS, .optional = true),
	FIELD(struct result, noise.workload.owner, "owner", SCHEMA_GROUP,
	      .fields = cause_owner_fields, .optional = true),
	FIELD(struct result, noise.workload.has_ended, "workload_ended", SCHEMA_BOOL,
	      .optional = true),
	FIELD(struct result, noise.workload.longest_wait_ns, "longest_wait_ns", SCHEMA_U64,
	      .optional = true),
	FIELD(struct result, noise.workload.untimed_wakeups, "untimed_wakeups", SCHEMA_U64,
	      .optional = true),
	FIELD(struct result, noise.workload.longest_wakeup_ns, "longest_wakeup_ns", SCHEMA_U64,
	      .optional = true),
	FIELD(struct result, recording, "recording", SCHEMA_GROUP, .fields = recording_fields,
	      .optional = true),
	FIELD(struct result, noise.workload.victim, "victim", SCHEMA_GROUP,
	      .fields = stall_party_fields, .optional = true),
	FIELD(struct result, noise.workload.spike, "stall", SCHEMA_GROUP, .fields = stall_fields,
	      .applies = has_stall),
	FIELD(struct result, noise.workload.sight, "stall_sight", SCHEMA_GROUP,
	      .fields = stall_sight_fields, .optional = true),
	FIELD(struct result, noise.workload.picked, "picked_threads", SCHEMA_CHARS,
	      .optional = true),
	FIELD(struct result, noise.gap_limit_ns, "gap_limit_ns", SCHEMA_U64, .optional = true),
	FIELD(struct result, noise.stall_limit_ns, "stall_limit_ns", SCHEMA_U64, .optional = true),
	FIELD(struct result, max_gap_ns, "max_gap_ns", SCHEMA_U64, .optional = true),
	FIELD(struct result, max_stall_ns, "max_stall_ns", SCHEMA_U64, .optional = true),
	FIELD(struct result, max_latency_ns, "max_latency_ns", SCHEMA_U64, .optional = true),
	FIELD_OPEN_ENUM(struct result, verdict, "verdict", verdict_names, VERDICT_UNRECOGNISED,
			unrecognised_verdict, .optional = true),
	FIELD(struct result, verdict_reason, "verdict_reason", SCHEMA_CHARS, .optional = true),
	{ .key = "host", .type = SCHEMA_GROUP, .fields = host_fields },
	FIELD_ARRAY(struct result, noise.cpus, noise.cpu_count, "cpus", SCHEMA_LIST, cpu_fields),
	FIELD_ARRAY(struct result, noise.gap_stacks, noise.gap_stack_count, "gap_stacks",
		    SCHEMA_LIST, cause_frames_fields, .optional = true),
	FIELD_ARRAY(struct result, noise.workload.threads, noise.workload.thread_count, "threads",
		    SCHEMA_LIST, thread_fields, .optional = true),
	FIELD(struct result, noise.workload.threads_left_out, "threads_left_out", SCHEMA_U64,
	      .optional = true),
	FIELD_ARRAY(struct result, noise.loop.delayed, noise.loop.delayed_count, "kept_waiting",
		    SCHEMA_LIST, delayed_thread_fields, .optional = true),
	FIELD(struct result, noise.workload.faults, "faults", SCHEMA_U64, .optional = true),
	FIELD(struct result, noise.workload.major_faults, "major_faults", SCHEMA_U64,
	      .optional = true),
	FIELD(struct result, noise.workload.fault_ns, "fault_ns", SCHEMA_U64, .optional = true),
	FIELD_ARRAY(struct result, findings, finding_count, "findings", SCHEMA_LIST,
		    finding_fields),
	FIELD_ARRAY(struct result, settings, setting_count, "audit", SCHEMA_LIST, finding_fields,
		    .optional = true),
	FIELD_ARRAY(struct result, missing, missing_count, "missing", SCHEMA_MAP, absent_fields,
		    .optional = true),
	FIELD_ARRAY(struct result, notes, note_count, "notes", SCHEMA_VALUES, line_fields,
		    .optional = true),
	{ 0 },
};
