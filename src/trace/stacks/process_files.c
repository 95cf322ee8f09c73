/* Reads a process's maps, stat and status. */
#include "trace/stacks/process_files.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "base/duration.h"
#include "base/kfile.h"

#define MAPS_LIMIT (32U << 20)

enum {
	STAT_FIELD_START_TIME = 22,
	STAT_FIELD_START_CODE = 26,
	STAT_FIELD_START_STACK = 28
};

struct listing_task {
	char root[PATH_MAX];
	pid_t ids[2];
	bool keeps_data;
	int rc;
	struct process_files_listing listing;
};

static int read_maps(struct listing_task *task, pid_t id)
{
	AUTO_CLOSE int fd = kfile_open(task->root, O_RDONLY, "/proc/%d/maps", id);
	AUTO_BUF struct buf text = { 0 };
	int rc = fd < 0 ? fd : buf_read_fd(&text, fd, MAPS_LIMIT);

	if (rc < 0)
		return rc;
	mappings_parse(text.data, task->keeps_data, (int64_t)clock_ns(CLOCK_REALTIME),
		       &task->listing.mappings, &task->listing.count);
	return task->listing.count ? 0 : -ESRCH;
}

static void listing_run(void *context)
{
	struct listing_task *task = context;

	task->rc = read_maps(task, task->ids[0]);
	if (task->rc == -ESRCH && task->ids[1] != task->ids[0] &&
	    kfile_exists(task->root, "/proc/%d/task/%d", task->ids[0], task->ids[1]))
		task->rc = read_maps(task, task->ids[1]);
}

static void listing_discard(void *context)
{
	struct listing_task *task = context;

	mappings_free(task->listing.mappings, task->listing.count);
	free(task);
}

int process_files_read_listing(struct errands *errands, const char *root, pid_t id, pid_t thread_id,
			       bool keeps_data, struct process_files_listing *out)
{
	static const struct errand_ops ops = { listing_run, listing_discard };
	struct listing_task *task = malloc(sizeof(*task));

	if (!task)
		return -ENOMEM;
	*task = (struct listing_task){ .ids = { id, thread_id }, .keeps_data = keeps_data };
	STR_COPY(task->root, root);

	int rc = errand_run(errands, &ops, task);
	if (rc < 0)
		return rc;
	rc = task->rc;
	*out = task->listing;
	free(task);
	return rc;
}

/* The process's name is field 2, and may hold blanks and brackets. */
static uint64_t stat_field(const char *stat, int field)
{
	const char *at = strrchr(stat, ')');
	uint64_t value;

	for (int i = 2; at && i < field; i++)
		at = strchr(at + 1, ' ');
	if (!at)
		return 0;
	at++;
	return scan_u64(&at, &value) ? value : 0;
}

/* The last of the numbers in a line of the status, or 0. */
static uint64_t status_number(const char *status, const char *key)
{
	const char *at = kfile_find_key(status, key);
	uint64_t last = 0, value;

	while (at && scan_u64(&at, &value)) {
		last = value;
		at += strspn(at, "\t ");
	}
	return last;
}

static bool read_both(const char *root, pid_t id, struct buf *stat, struct buf *status)
{
	return kfile_read(root, stat, "/proc/%d/stat", id) == 0 &&
	       kfile_read(root, status, "/proc/%d/status", id) == 0;
}

uint64_t process_files_read_signature(const char *root, pid_t id)
{
	AUTO_BUF struct buf stat = { 0 }, status = { 0 };

	if (!read_both(root, id, &stat, &status) || !kfile_find_key(buf_str(&status), "VmLib"))
		return 0;

	uint64_t parts[] = {
		stat_field(buf_str(&stat), STAT_FIELD_START_TIME),
		stat_field(buf_str(&stat), STAT_FIELD_START_CODE),
		stat_field(buf_str(&stat), STAT_FIELD_START_STACK),
		status_number(buf_str(&status), "VmExe"),
		status_number(buf_str(&status), "VmLib"),
	};
	return crc32(0, (const Bytef *)parts, sizeof(parts)) + UINT64_C(1);
}

bool process_files_read_identity(const char *root, pid_t id, struct process_files_identity *out)
{
	AUTO_BUF struct buf stat = { 0 }, status = { 0 };

	if (!read_both(root, id, &stat, &status))
		return false;

	uint64_t tick_ns = NS_PER_S / sysconf(_SC_CLK_TCK);
	uint64_t booted_ns = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME);

	out->own_pid = (pid_t)status_number(buf_str(&status), "NStgid") ?: id;
	out->uid = (uid_t)status_number(buf_str(&status), "Uid");
	out->started_ns =
		(int64_t)(booted_ns + stat_field(buf_str(&stat), STAT_FIELD_START_TIME) * tick_ns);
	return true;
}
