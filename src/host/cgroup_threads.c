/* Walks a tree of cgroups, and reads the list of threads in each. */
#include "host/cgroup_threads.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/kfile.h"
#include "host/cgroup.h"

DEFINE_AUTO(DIR *, closedir)

static int add_group(struct cgroup_threads *threads, const char *parent, const char *name)
{
	AUTO_BUF struct buf path = { 0 };

	if (threads->group_count == CGROUP_THREADS_GROUP_LIMIT)
		return -E2BIG;
	buf_printf(&path, "%s%s%s", parent, *name ? "/" : "", name);

	AUTO_FREE char *folder = buf_take(&path);
	char **place = folder ? ARRAY_PUSH(threads->folders, threads->group_count) : NULL;
	if (!place)
		return -ENOMEM;
	*place = MOVE(folder);
	return 0;
}

static int add_members(struct cgroup_threads *threads, size_t group, const char *text,
		       const struct kfile_list *own)
{
	for (uint64_t id; scan_u64(&text, &id); text += strspn(text, "\n")) {
		bool is_own = false;

		FOR_EACH(path, own->paths, own->count)
			is_own |= strtoull(strrchr(*path, '/') + 1, NULL, 10) == id;
		threads->has_hidden |= !id;
		if (!id || is_own)
			continue;

		struct cgroup_threads_member *member = ARRAY_PUSH(threads->members, threads->count);
		if (!member)
			return -ENOMEM;
		*member = (struct cgroup_threads_member){ (pid_t)id, (uint32_t)group };
	}
	return 0;
}

/* Takes over `fd`, the open folder of that group. */
static int add_children(struct cgroup_threads *threads, size_t group, int fd)
{
	AUTO(closedir) DIR *folder = fdopendir(fd);

	if (!folder) {
		close_fd(&fd);
		return -errno;
	}
	for (const struct dirent *entry; (entry = readdir(folder));) {
		if (entry->d_type != DT_DIR || str_equal(entry->d_name, ".") ||
		    str_equal(entry->d_name, ".."))
			continue;

		int rc = add_group(threads, threads->folders[group], entry->d_name);
		if (rc < 0)
			return rc;
	}
	return 0;
}

static int add_group_id(struct cgroup_threads *threads, uint64_t id)
{
	uint64_t *place = ARRAY_PUSH(threads->group_ids, threads->group_id_count);

	if (!place)
		return -ENOMEM;
	*place = id;
	return 0;
}

static int read_group(const char *root, struct cgroup_threads *threads, size_t group,
		      const struct kfile_list *own)
{
	const char *folder = threads->folders[group];
	AUTO_CLOSE int fd = kfile_open(root, O_RDONLY | O_DIRECTORY, "%s", folder);
	AUTO_BUF struct buf text = { 0 };
	struct stat status;

	if (fd < 0)
		return fd;
	if (fstat(fd, &status) < 0)
		return -errno;

	int rc = kfile_read(root, &text, "%s/cgroup.threads", folder);
	if (rc == 0)
		rc = add_group_id(threads, status.st_ino);
	else if (rc == -ENOENT || rc == -EISDIR)
		rc = kfile_read(root, &text, "%s/tasks", folder);
	if (rc == 0)
		rc = add_members(threads, group, buf_str(&text), own);
	/* A folder has two links, and one more for each folder in it. */
	if (rc < 0 || status.st_nlink == 2)
		return rc;
	return add_children(threads, group, MOVE_FD(fd));
}

static int compare_members(const void *a, const void *b)
{
	return COMPARE(((const struct cgroup_threads_member *)a)->id,
		       ((const struct cgroup_threads_member *)b)->id);
}

static int compare_ids(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

int cgroup_threads_read(const char *root, const char *folder, struct cgroup_threads *out)
{
	AUTO_KFILE_LIST struct kfile_list own = kfile_glob(root, "/proc/self/task/[0-9]*");

	*out = (struct cgroup_threads){ 0 };

	int rc = add_group(out, folder, "");
	for (size_t group = 0; group < out->group_count && rc != -ENOMEM; group++) {
		rc = read_group(root, out, group, &own);

		bool is_gone = rc == -ENOENT || rc == -ENODEV;
		if (rc < 0 && !is_gone)
			out->error = rc;
	}
	if (rc == -ENOMEM) {
		cgroup_threads_free(out);
		return rc;
	}
	ARRAY_SORT(out->members, out->count, compare_members);
	ARRAY_SORT(out->group_ids, out->group_id_count, compare_ids);
	return 0;
}

void cgroup_threads_free(struct cgroup_threads *threads)
{
	FOR_EACH(folder, threads->folders, threads->group_count)
		free(*folder);
	free(threads->folders);
	free(threads->group_ids);
	free(threads->members);
	*threads = (struct cgroup_threads){ 0 };
}

const char *cgroup_threads_folder_of(const struct cgroup_threads *threads, pid_t id)
{
	const struct cgroup_threads_member wanted = { id }, *member;

	if (!threads->count)
		return NULL;
	member =
		bsearch(&wanted, threads->members, threads->count, sizeof(wanted), compare_members);
	return member ? threads->folders[member->group] : NULL;
}

bool cgroup_threads_has_group(const struct cgroup_threads *threads, uint64_t cgroup_id)
{
	return threads->group_id_count &&
	       bsearch(&cgroup_id, threads->group_ids, threads->group_id_count, sizeof(cgroup_id),
		       compare_ids);
}

void cgroup_threads_for_each(const struct task_view *view, const char *folder,
			     void (*visit)(void *context, pid_t pid, pid_t id,
					   const struct task *task),
			     void *context)
{
	AUTO_CGROUP_THREADS struct cgroup_threads threads = { 0 };
	struct task task;

	/* base/memory.h reports a failed allocation. */
	cgroup_threads_read(view->root, folder, &threads);
	FOR_EACH(member, threads.members, threads.count)
		if (task_read(view, member->id, &task))
			visit(context, task.process, member->id, &task);
}

/* Appends each part of `name` after one slash. False if the name leads upwards. */
static bool add_parts(struct buf *out, const char *name)
{
	for (size_t length; *name; name += length + (name[length] == '/')) {
		length = strcspn(name, "/");
		if (length == 2 && str_after(name, ".."))
			return false;
		if (length > 1 || (length == 1 && *name != '.'))
			buf_printf(out, "/%.*s", (int)length, name);
	}
	return true;
}

struct search {
	const char *root, *name;
	struct buf *folder;
	bool has_threads;
};

/* Takes the cgroup of that name under `mount`, unless one as good has been found already. */
static void try_mount(struct search *search, const char *mount, size_t length)
{
	AUTO_CGROUP_THREADS struct cgroup_threads threads = { 0 };
	AUTO_BUF struct buf folder = { 0 };

	buf_add(&folder, mount, length);
	if (search->has_threads || !add_parts(&folder, search->name))
		return;
	search->folder->failed |= folder.failed;
	if (folder.failed || !folder.length ||
	    !kfile_exists(search->root, "%s/cgroup.procs", folder.data))
		return;
	search->folder->failed |= cgroup_threads_read(search->root, folder.data, &threads) < 0;
	search->has_threads = threads.count || threads.has_hidden;
	if (search->folder->failed || (search->folder->length && !search->has_threads))
		return;
	buf_clear(search->folder);
	buf_puts(search->folder, folder.data);
}

int cgroup_threads_locate(const char *root, const char *name, struct buf *folder)
{
	AUTO_KFILE_LIST struct kfile_list v1 = kfile_glob(root, "/sys/fs/cgroup/*/tasks");
	const char *v2 = cgroup_v2_mount(root);
	struct search search = { root, name, folder };

	buf_clear(folder);
	if (v2)
		try_mount(&search, v2, strlen(v2));
	FOR_EACH(file, v1.paths, v1.count)
		try_mount(&search, *file, strrchr(*file, '/') - *file);
	if (*name == '/')
		try_mount(&search, "", 0);
	if (folder->failed)
		return -ENOMEM;
	return folder->length ? 0 : -ENOENT;
}
