/* A bounded table of cgroup ids, with the paths that the sink has not yet needed. */

#include "trace/perf_cgroups.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/kfile.h"
#include "host/cgroup.h"
#include "perf/event.h"

/* The oldest entry makes room, and is looked up again if its id comes back. */
#define ENTRY_LIMIT 2048
/* The type of a file handle that is a cgroup's id. */
#define FILEID_KERNFS 0xfe

struct entry {
	uint64_t id;
	char *path; /* until the sink has it */
	bool is_sampled, is_announced;
	UT_hash_handle hh;
};

struct perf_cgroups {
	const char *root;
	struct trace_sink sink;
	const char *mount; /* NULL unless it shows the whole of cgroup v2 */
	struct entry *entries;
};

bool perf_cgroups_are_sampled(void)
{
	AUTO_BUF struct buf of_perf = { 0 }, of_v2 = { 0 };
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_DUMMY,
					.sample_type = PERF_SAMPLE_CGROUP,
					.disabled = true,
					.cgroup = true };
	AUTO_CLOSE int fd = perf_open_on_cpu(&attr, MAX(sched_getcpu(), 0), -1);

	cgroup_of("", 0, "perf_event", &of_perf);
	cgroup_of("", 0, NULL, &of_v2);
	return fd >= 0 && str_equal(buf_str(&of_perf), buf_str(&of_v2));
}

struct perf_cgroups *perf_cgroups_new(const struct trace_request *request)
{
	struct perf_cgroups *cgroups = calloc(1, sizeof(*cgroups));
	const char *root = request->tasks->root, *mount = cgroup_v2_mount(root);

	if (!cgroups)
		return NULL;
	*cgroups = (struct perf_cgroups){ root, request->sink };
	/* Only the true root lacks this file. A container's mount would give false paths. */
	if (mount && !kfile_exists(root, "%s/cgroup.events", mount))
		cgroups->mount = mount;
	return cgroups;
}

static void remove_oldest(struct perf_cgroups *cgroups)
{
	struct entry *entry = cgroups->entries;

	HASH_DEL(cgroups->entries, entry); /* NOLINT(clang-analyzer-unix.Malloc) */
	free(entry->path);
	free(entry);
}

void perf_cgroups_free(struct perf_cgroups *cgroups)
{
	while (cgroups && cgroups->entries)
		remove_oldest(cgroups);
	free(cgroups);
}

/* NULL if memory ran out. */
static struct entry *entry_of(struct perf_cgroups *cgroups, uint64_t id)
{
	struct entry *entry;

	HASH_FIND(hh, cgroups->entries, &id, sizeof(id), entry);
	if (entry)
		return entry;
	if (HASH_COUNT(cgroups->entries) == ENTRY_LIMIT)
		remove_oldest(cgroups);
	entry = calloc(1, sizeof(*entry));
	if (!entry)
		return NULL;
	entry->id = id;
	HASH_ADD(hh, cgroups->entries, id, sizeof(id), entry);
	if (HASH_WAS_ADDED(entry))
		return entry;
	free(entry);
	return NULL;
}

static bool read_path_of(int fd, char path[PATH_MAX])
{
	char link[32];

	STR_FORMAT(link, "/proc/self/fd/%d", fd);

	ssize_t length = readlink(link, path, PATH_MAX - 1);
	path[MAX(length, 0)] = '\0';
	return length > 0;
}

/* Opens the folder by its id, which needs CAP_DAC_READ_SEARCH. */
static int open_by_id(int mount_fd, uint64_t id)
{
	union {
		struct file_handle handle;
		char room[sizeof(struct file_handle) + sizeof(id)];
	} key = { .handle = { .handle_bytes = sizeof(id), .handle_type = FILEID_KERNFS } };

	memcpy(key.room + offsetof(struct file_handle, f_handle), &id, sizeof(id));
	return open_by_handle_at(mount_fd, &key.handle, O_PATH | O_CLOEXEC);
}

/* The caller frees the path. NULL if the cgroup was not found. */
static char *look_up(const struct perf_cgroups *cgroups, uint64_t id)
{
	char top[PATH_MAX], folder[PATH_MAX];
	AUTO_CLOSE int mount_fd = kfile_open(cgroups->root, O_RDONLY, "%s", cgroups->mount);
	AUTO_CLOSE int fd = open_by_id(mount_fd, id);

	if (fd < 0 || !read_path_of(mount_fd, top) || !read_path_of(fd, folder))
		return NULL;

	const char *path = str_after(folder, top);
	return path ? strdup(*path ? path : "/") : NULL;
}

static void tell_sink(const struct perf_cgroups *cgroups, struct entry *entry)
{
	if (!entry->is_sampled || !entry->path)
		return;
	cgroups->sink.on_cgroup(cgroups->sink.context, entry->id, entry->path);
	entry->is_announced = true;
	free(MOVE(entry->path));
}

void perf_cgroups_announce(struct perf_cgroups *cgroups, uint64_t id)
{
	struct entry *entry = entry_of(cgroups, id);

	if (!entry || entry->is_sampled)
		return;
	if (!entry->path && cgroups->mount)
		entry->path = look_up(cgroups, id);
	entry->is_sampled = true;
	tell_sink(cgroups, entry);
}

void perf_cgroups_note_path(struct perf_cgroups *cgroups, uint64_t id, const char *path)
{
	struct entry *entry = entry_of(cgroups, id);

	if (!entry || entry->is_announced || entry->path)
		return;
	entry->path = strdup(path);
	tell_sink(cgroups, entry);
}
