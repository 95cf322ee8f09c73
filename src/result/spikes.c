/* Keeps a row of each recorded spike, and counts the rows by cause. */
#include "result/spikes.h"

#include <string.h>

#include "result/file.h"
#include "result/stall_words.h"

/* A thread's wait can span several gaps, so the cause with most time in the spike leads. */
static const struct cause_id *find_leader(const struct result *result)
{
	const struct noise_cpu *cpu = result->noise.cpus;
	uint64_t from_ns = result->recording.trigger_at_ns, most_ns = 0;
	uint64_t to_ns = from_ns + result->recording.trigger_ns;
	const struct cause_id *leader = NULL;

	FOR_EACH(cause, cpu->causes.causes, MIN(cpu->causes.count, CAUSE_LIMIT)) {
		uint64_t total_ns = 0;

		FOR_EACH(gap, cpu->gaps, cpu->gap_count) {
			if (gap->at_ns >= to_ns || gap->at_ns + gap->duration_ns <= from_ns)
				continue;
			FOR_EACH(link, gap->chain, gap->chain_count)
				if (link->id.kind == cause->id.kind &&
				    str_equal(link->id.name, cause->id.name))
					total_ns += link->duration_ns;
		}
		if (total_ns > most_ns) {
			most_ns = total_ns;
			leader = &cause->id;
		}
	}
	return leader;
}

static void describe_gap(const struct result *result, struct spikes_entry *entry)
{
	const struct cause_id *leader = find_leader(result);

	STR_COPY(entry->kind, noise_cpu_times_wakeups(result->noise.cpus) ? "wakeup" : "gap");
	entry->cpu = result->noise.cpus->cpu;
	if (!leader)
		STR_COPY(entry->cause, cause_kind_names[CAUSE_UNKNOWN]);
	else if (leader->kind == CAUSE_WAKEUP ||
		 str_equal(leader->name, cause_id_kind_name(leader)))
		STR_COPY(entry->cause, leader->name);
	else
		STR_FORMAT(entry->cause, "%s %s", cause_id_kind_name(leader), leader->name);
}

static void describe_stall(const struct stall *stall, struct spikes_entry *entry)
{
	STR_COPY(entry->kind, "stall");
	entry->cpu = stall->cpu;
	entry->unix_ns = stall->unix_ns ?: entry->unix_ns;
	STR_COPY(entry->cause, stall_label_with_root(stall).text);
	if (!stall_reason_is_runnable(stall->reason))
		STR_COPY(entry->ended_by, stall->chain->other.id.name);
}

static int add_entry(struct spikes *spikes, const char *file, const struct result *result)
{
	const struct noise_workload *workload = &result->noise.workload;
	struct spikes_entry *entry = ARRAY_PUSH(spikes->entries, spikes->count);

	if (!entry)
		return -ENOMEM;
	STR_COPY(entry->file, file);
	STR_COPY(entry->host, result->host.name);
	entry->unix_ns = result->noise.start_unix_ns + result->recording.trigger_at_ns;
	entry->duration_ns = result->recording.trigger_ns;
	entry->utc_offset_s = result->utc_offset_s;
	STR_COPY(entry->victim, workload->victim.id.name);
	entry->victim_tid = task_shown_tid(&workload->victim.id.task);
	if (result->recording.is_of_stall)
		describe_stall(&workload->spike, entry);
	else
		describe_gap(result, entry);
	return 0;
}

int spikes_add(struct spikes *spikes, const char *file, const struct result *result)
{
	if (!spikes->count && !spikes->unread.count)
		STR_COPY(spikes->host, result->host.name);
	spikes->has_other_hosts |= !str_equal(spikes->host, result->host.name);
	if (spikes->has_other_hosts)
		return 0;
	if (!result->recording.trigger_ns)
		return many_add_unread(&spikes->unread, file,
				       "it is a result, but not that of a spike");
	return add_entry(spikes, file, result);
}

static int earliest_first(const void *left, const void *right)
{
	const struct spikes_entry *a = left, *b = right;

	return COMPARE(a->unix_ns, b->unix_ns) ?: strcmp(a->file, b->file);
}

static int most_frequent_first(const void *left, const void *right)
{
	const struct spikes_cause *a = left, *b = right;

	return COMPARE(b->count, a->count) ?: COMPARE(b->max_ns, a->max_ns) ?: strcmp(a->cause, b->cause);
}

static int count_causes(struct spikes *spikes)
{
	FOR_EACH(entry, spikes->entries, spikes->count) {
		struct spikes_cause *found = NULL;

		FOR_EACH(cause, spikes->causes, spikes->cause_count)
			if (str_equal(cause->cause, entry->cause))
				found = cause;
		found = found ?: ARRAY_PUSH(spikes->causes, spikes->cause_count);
		if (!found)
			return -ENOMEM;
		STR_COPY(found->cause, entry->cause);
		found->count++;
		found->total_ns += entry->duration_ns;
		found->max_ns = MAX(found->max_ns, entry->duration_ns);
	}
	ARRAY_SORT(spikes->causes, spikes->cause_count, most_frequent_first);
	return 0;
}

int spikes_finish(struct spikes *spikes)
{
	ARRAY_SORT(spikes->entries, spikes->count, earliest_first);
	return count_causes(spikes);
}

void spikes_free(struct spikes *spikes)
{
	free(spikes->entries);
	free(spikes->causes);
	many_free_unread(&spikes->unread);
}

static const struct schema_field entry_fields[] = {
	FIELD_KEY(struct spikes_entry, file, SCHEMA_CHARS),
	FIELD_KEY(struct spikes_entry, host, SCHEMA_CHARS),
	FIELD_KEY(struct spikes_entry, unix_ns, SCHEMA_U64),
	FIELD_KEY(struct spikes_entry, duration_ns, SCHEMA_U64),
	FIELD_KEY(struct spikes_entry, kind, SCHEMA_CHARS),
	FIELD_KEY(struct spikes_entry, cpu, SCHEMA_INT),
	FIELD_KEY(struct spikes_entry, victim, SCHEMA_CHARS, .optional = true),
	FIELD_KEY(struct spikes_entry, victim_tid, SCHEMA_INT, .optional = true),
	FIELD_KEY(struct spikes_entry, cause, SCHEMA_CHARS),
	FIELD_KEY(struct spikes_entry, ended_by, SCHEMA_CHARS, .optional = true),
	{ 0 },
};

static const struct schema_field count_fields[] = {
	FIELD_KEY(struct spikes_cause, cause, SCHEMA_CHARS),
	FIELD_KEY(struct spikes_cause, count, SCHEMA_U64),
	FIELD_KEY(struct spikes_cause, total_ns, SCHEMA_U64),
	FIELD_KEY(struct spikes_cause, max_ns, SCHEMA_U64),
	{ 0 },
};

static const struct schema_field spikes_fields[] = {
	FIELD_ARRAY(struct spikes, entries, count, "spikes", SCHEMA_LIST, entry_fields),
	FIELD_ARRAY(struct spikes, causes, cause_count, "causes", SCHEMA_LIST, count_fields),
	FIELD_ARRAY(struct spikes, unread.files, unread.count, "unread", SCHEMA_LIST,
		    many_unread_fields),
	{ 0 },
};

int spikes_to_json(const struct spikes *spikes, struct buf *out)
{
	return result_write_json(SPIKES_FORMAT, SPIKES_VERSION, spikes_fields, spikes, out);
}
