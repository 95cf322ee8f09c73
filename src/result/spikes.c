/* Reads each result of a folder, and keeps a row of it. */
#include "result/spikes.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>

#include "result/file.h"
#include "result/stall_words.h"

DEFINE_AUTO(DIR *, closedir)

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

static int add_unread(struct spikes *spikes, const char *file, const char *reason)
{
	struct spikes_unread *unread = ARRAY_PUSH(spikes->unread, spikes->unread_count);

	if (!unread)
		return -ENOMEM;
	STR_COPY(unread->file, file);
	STR_COPY(unread->reason, reason);
	return 0;
}

static int add_file(struct spikes *spikes, const char *folder, const char *file)
{
	AUTO_RESULT struct result result = { 0 };
	AUTO_BUF struct buf path = { 0 };
	struct error why;
	struct stat status;

	buf_printf(&path, "%s/%s", folder, file);
	if (path.failed)
		return -ENOMEM;
	/* Opening a named pipe would wait for ever. */
	if (stat(path.data, &status) == 0 && !S_ISREG(status.st_mode))
		return add_unread(spikes, file, "it is no regular file");

	int rc = result_load(path.data, &result, &why);
	if (rc == -ENOMEM)
		return rc;
	if (rc < 0)
		return add_unread(spikes, file,
				  str_after(str_after(why.text, path.data) ?: "", ": ")
					  ?: why.text);
	if (!result.recording.trigger_ns)
		return add_unread(spikes, file, "it is a result, but not that of a spike");
	return add_entry(spikes, file, &result);
}

static int earliest_first(const void *left, const void *right)
{
	const struct spikes_entry *a = left, *b = right;

	return COMPARE(a->unix_ns, b->unix_ns) ?: strcmp(a->file, b->file);
}

static int by_file(const void *left, const void *right)
{
	const struct spikes_unread *a = left, *b = right;

	return strcmp(a->file, b->file);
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

/* The recorder writes a file under a hidden name first. */
static bool is_result_name(const char *name)
{
	const char *suffix = strrchr(name, '.');

	return name[0] != '.' && suffix && str_equal(suffix, ".json");
}

static int add_files(struct spikes *spikes, const char *folder, struct error *err)
{
	AUTO(closedir) DIR *listing = opendir(folder);
	const struct dirent *file;
	size_t count = 0;

	if (!listing)
		return error_system(err, errno, "cannot read %s", folder);
	while ((file = readdir(listing)))
		count += is_result_name(file->d_name);
	if (count > SPIKES_FILE_LIMIT)
		return error_set(err, E2BIG, "%s has %zu JSON files, and the limit is %d", folder,
				 count, SPIKES_FILE_LIMIT);
	rewinddir(listing);
	while ((file = readdir(listing)))
		if (is_result_name(file->d_name) && add_file(spikes, folder, file->d_name) < 0)
			return error_no_memory(err);
	return 0;
}

int spikes_load(const char *folder, struct spikes *out, struct error *err)
{
	AUTO_SPIKES struct spikes spikes = { 0 };
	int rc = add_files(&spikes, folder, err);

	if (rc < 0)
		return rc;
	ARRAY_SORT(spikes.entries, spikes.count, earliest_first);
	ARRAY_SORT(spikes.unread, spikes.unread_count, by_file);
	if (!spikes.count && spikes.unread_count)
		return error_set(err, ENOENT, "%s holds no spike that can be read; %s: %.300s",
				 folder, spikes.unread->file, spikes.unread->reason);
	if (!spikes.count)
		return error_set(err, ENOENT,
				 "%s holds no spike; quietcore why --record-above saves them",
				 folder);
	if (count_causes(&spikes) < 0)
		return error_no_memory(err);
	*out = spikes;
	spikes = (struct spikes){ 0 };
	return 0;
}

void spikes_free(struct spikes *spikes)
{
	free(spikes->entries);
	free(spikes->causes);
	free(spikes->unread);
}

#define KEY(owner, member, kind, ...) FIELD(struct owner, member, #member, kind, __VA_ARGS__)

static const struct schema_field entry_fields[] = {
	KEY(spikes_entry, file, SCHEMA_CHARS),
	KEY(spikes_entry, host, SCHEMA_CHARS),
	KEY(spikes_entry, unix_ns, SCHEMA_U64),
	KEY(spikes_entry, duration_ns, SCHEMA_U64),
	KEY(spikes_entry, kind, SCHEMA_CHARS),
	KEY(spikes_entry, cpu, SCHEMA_INT),
	KEY(spikes_entry, victim, SCHEMA_CHARS, .optional = true),
	KEY(spikes_entry, victim_tid, SCHEMA_INT, .optional = true),
	KEY(spikes_entry, cause, SCHEMA_CHARS),
	KEY(spikes_entry, ended_by, SCHEMA_CHARS, .optional = true),
	{ 0 },
};

static const struct schema_field count_fields[] = {
	KEY(spikes_cause, cause, SCHEMA_CHARS),
	KEY(spikes_cause, count, SCHEMA_U64),
	KEY(spikes_cause, total_ns, SCHEMA_U64),
	KEY(spikes_cause, max_ns, SCHEMA_U64),
	{ 0 },
};

static const struct schema_field unread_fields[] = {
	KEY(spikes_unread, file, SCHEMA_CHARS),
	KEY(spikes_unread, reason, SCHEMA_CHARS),
	{ 0 },
};

static const struct schema_field spikes_fields[] = {
	FIELD_ARRAY(struct spikes, entries, count, "spikes", SCHEMA_LIST, entry_fields),
	FIELD_ARRAY(struct spikes, causes, cause_count, "causes", SCHEMA_LIST, count_fields),
	FIELD_ARRAY(struct spikes, unread, unread_count, "unread", SCHEMA_LIST, unread_fields),
	{ 0 },
};

int spikes_to_json(const struct spikes *spikes, struct buf *out)
{
	return result_write_json(SPIKES_FORMAT, SPIKES_VERSION, spikes_fields, spikes, out);
}
