/* Finds a process's perf map in its own root, and reads what was added to it. */
#include "trace/stacks/jit_cache.h"

#include <fcntl.h>
#include <limits.h>

#include "trace/clock.h"
#include "trace/stacks/process_files.h"
#include "trace/stacks/user_file.h"

/* Of more than this, only the end is read. */
#define READ_LIMIT (16U << 20)
#define MISSING_RETRY_NS NS_PER_S
#define SLOW_RETRY_NS (60 * NS_PER_S)
/* A file's times are as coarse as the tick. */
#define TIME_SLACK_NS (20 * (int64_t)NS_PER_MS)

struct reading {
	char root[PATH_MAX];
	pid_t id;
	struct jit_cache_position position; /* afterwards, where `text` starts */
	bool is_read;
	bool starts_anew; /* what was read before is out of date */
	struct buf text;
};

static int open_map(const struct reading *reading, struct stat *status)
{
	struct process_files_identity identity;
	char path[48];

	if (!process_files_read_identity(reading->root, reading->id, &identity))
		return -ESRCH;
	STR_FORMAT(path, "/tmp/perf-%d.map", identity.own_pid);

	AUTO_CLOSE int root_fd = user_file_root(reading->root, reading->id);
	AUTO_CLOSE int path_fd = user_file_find(root_fd, path, O_NOFOLLOW);
	AUTO_CLOSE int fd = user_file_open(path_fd, status);

	/* Any user can make a file of that name, and an earlier process may have left one. */
	if (fd < 0 || (status->st_uid != identity.uid && status->st_uid != 0) ||
	    status->st_nlink > 1 ||
	    user_file_time_ns(status->st_mtim) < identity.started_ns - TIME_SLACK_NS)
		return -ENOENT;
	return MOVE_FD(fd);
}

static void reading_run(void *task)
{
	struct reading *reading = task;
	struct jit_cache_position *position = &reading->position;
	struct stat status;
	AUTO_CLOSE int fd = open_map(reading, &status);

	if (fd < 0)
		return;

	uint64_t size = status.st_size;
	reading->starts_anew = status.st_ino != position->inode || size < position->offset ||
			       size - position->offset > READ_LIMIT;
	if (reading->starts_anew)
		*position =
			(struct jit_cache_position){ status.st_ino, size - MIN(size, READ_LIMIT) };

	size_t length = size - position->offset;
	char *text = buf_reserve(&reading->text, length);
	reading->is_read = text && user_file_read(fd, position->offset, text, length);
	if (reading->is_read)
		buf_end_at(&reading->text, text + length);
}

static void reading_discard(void *task)
{
	buf_free(&((struct reading *)task)->text);
	free(task);
}

static void take_text(struct jit_cache_entry *entry, const struct reading *reading)
{
	const char *text = buf_str(&reading->text);
	size_t length = reading->text.length, skipped = 0;

	if (reading->starts_anew) {
		perf_map_free(&entry->map);
		/* The end of a file starts in the middle of a line. */
		while (reading->position.offset && skipped < length && text[skipped++] != '\n')
			continue;
	}

	size_t used = skipped + perf_map_add(&entry->map, text + skipped, length - skipped);
	entry->position = reading->position;
	/* A line that is still being written is read again, but not one that is far too long. */
	entry->position.offset += length - used > PATH_MAX ? length : used;
}

/* Returns how long there is no point in looking again. */
static uint64_t refresh(struct jit_cache *cache, struct jit_cache_entry *entry, pid_t id)
{
	static const struct errand_ops ops = { reading_run, reading_discard };
	struct reading *reading = malloc(sizeof(*reading));

	if (!reading)
		return MISSING_RETRY_NS;
	*reading = (struct reading){ .id = id, .position = entry->position };
	STR_COPY(reading->root, cache->root);
	if (errand_run(cache->errands, &ops, reading) < 0)
		return SLOW_RETRY_NS;

	bool is_read = reading->is_read, is_long = reading->text.length >= READ_LIMIT;
	if (is_read)
		take_text(entry, reading);
	reading_discard(reading);
	return is_read && !is_long ? 0 : MISSING_RETRY_NS;
}

static struct jit_cache_entry *entry_of(struct jit_cache *cache, uint64_t serial)
{
	struct jit_cache_entry *spare = cache->entries;

	FOR_EACH(entry, cache->entries, ARRAY_SIZE(cache->entries)) {
		if (entry->serial == serial)
			return entry;
		if (entry->used_ns < spare->used_ns)
			spare = entry;
	}
	perf_map_free(&spare->map);
	*spare = (struct jit_cache_entry){ .serial = serial };
	return spare;
}

const char *jit_cache_find(struct jit_cache *cache, const struct address_space *space, pid_t id,
			   uint64_t time_ns, uint64_t address)
{
	struct jit_cache_entry *entry = entry_of(cache, space->serial);

	if (time_ns > entry->good_until_ns && id && space->until_ns == ADDRESS_SPACE_LASTS) {
		uint64_t now_ns = clock_ns(NOISE_CLOCK);

		entry->good_until_ns = now_ns + refresh(cache, entry, id);
	}
	/* Processes without a map do not push out those that have one. */
	entry->used_ns = entry->map.symbols.count ? time_ns : space->serial;
	return perf_map_find(&entry->map, address);
}

void jit_cache_free(struct jit_cache *cache)
{
	FOR_EACH(entry, cache->entries, ARRAY_SIZE(cache->entries))
		perf_map_free(&entry->map);
}
