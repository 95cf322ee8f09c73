/* Tries the ways to a mapped file in turn, and checks the identity of what it finds. */
#include "trace/stacks/mapped_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>

#include "base/kfile.h"
#include "trace/stacks/user_file.h"

/* On btrfs and overlayfs, stat gives other numbers than a mapping shows. So we map it ourselves. */
static bool maps_alike(int fd, const struct mapping *mapping)
{
	char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
	AUTO_BUF struct buf text = { 0 };
	struct mapping *own;
	size_t count;
	bool is_alike = false;

	if (page == MAP_FAILED)
		return false;
	kfile_read("", &text, "/proc/self/maps");
	mappings_parse(text.data, true, 0, &own, &count);
	FOR_EACH(range, own, count)
		if (mapping_holds(range, (uintptr_t)page))
			is_alike =
				range->device == mapping->device && range->inode == mapping->inode;
	mappings_free(own, count);
	munmap(page, 1);
	return is_alike;
}

enum way {
	BY_OTHER_ROOT,
	BY_OWN_ROOT,
	BY_LINK, /* of /proc, which leads to the file even if it was deleted */
};

static bool is_same(const struct mapped_file *file, const struct mapping *mapping, enum way way)
{
	int64_t changed_ns = user_file_time_ns(file->status.st_ctim);

	/* A new file often gets a deleted one's inode. Deleting changes a file's ctime too. */
	if (way == BY_LINK)
		changed_ns = MIN(changed_ns, user_file_time_ns(file->status.st_mtim));
	if (changed_ns > mapping->seen_ns)
		return false;
	if (file->status.st_ino == mapping->inode &&
	    (file->status.st_dev == mapping->device || way != BY_OTHER_ROOT))
		return true;
	return maps_alike(file->fd, mapping);
}

/* Takes over `path_fd`. */
static bool try_file(int path_fd, const struct mapping *mapping, enum way way,
		     struct mapped_file *out)
{
	out->fd = user_file_open(path_fd, &out->status);
	close_fd(&path_fd);
	if (out->fd >= 0 && is_same(out, mapping, way))
		return true;
	close_fd(&out->fd);
	return false;
}

static bool try_root(const char *root, pid_t id, const struct mapping *mapping, enum way way,
		     struct mapped_file *out)
{
	AUTO_CLOSE int root_fd = user_file_root(root, id);

	if (!try_file(user_file_find(root_fd, mapping->path, 0), mapping, way, out))
		return false;
	out->root_fd = MOVE_FD(root_fd);
	return true;
}

/* These come last, as map_files takes the process's mmap lock. */
static int try_links(const char *root, pid_t id, const struct mapping *mapping,
		     struct mapped_file *out)
{
	if (!try_file(kfile_open(root, O_PATH, "/proc/%d/exe", id), mapping, BY_LINK, out)) {
		int path_fd = kfile_open(root, O_PATH, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64,
					 id, mapping->start, mapping->end);

		if (!try_file(path_fd, mapping, BY_LINK, out))
			return path_fd == -EPERM ? -EPERM : -ENOENT;
	}
	out->root_fd = user_file_root(root, id);
	return 0;
}

int mapped_file_open(const char *root, const struct mapping *mapping,
		     const struct mapped_file_users *users, struct mapped_file *out)
{
	pid_t own = users->ids[0];

	*out = (struct mapped_file){ .fd = -1, .root_fd = -1 };
	FOR_EACH(id, users->ids, ARRAY_SIZE(users->ids))
		if (*id &&
		    try_root(root, *id, mapping, *id == own ? BY_OWN_ROOT : BY_OTHER_ROOT, out))
			return 0;
	if (try_root(root, 0, mapping, BY_OTHER_ROOT, out))
		return 0;
	return own ? try_links(root, own, mapping, out) : -ENOENT;
}

void mapped_file_close(struct mapped_file *file)
{
	close_fd(&file->fd);
	close_fd(&file->root_fd);
}
