/* Resolves paths inside a process's root, one name at a time. */
#include "trace/stacks/user_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/kfile.h"

#define REWRITE_LIMIT 40

static const uint32_t kernel_file_systems[] = {
	PROC_SUPER_MAGIC, SYSFS_MAGIC,		DEBUGFS_MAGIC,	    TRACEFS_MAGIC,
	SECURITYFS_MAGIC, EFIVARFS_MAGIC,	CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC,
	BPF_FS_MAGIC,	  RDTGROUP_SUPER_MAGIC,
};

int user_file_root(const char *root, pid_t id)
{
	if (id)
		return kfile_open(root, O_PATH | O_DIRECTORY, "/proc/%d/root", id);
	return kfile_open(root, O_PATH | O_DIRECTORY, "/");
}

/* Replaces path[from, to) with `text`, and returns -EAGAIN so that the walk starts again. */
static int rewrite(char path[PATH_MAX], size_t from, size_t to, const char *text)
{
	size_t length = strlen(text), rest = strlen(path + to) + 1;

	if (from + length + rest > PATH_MAX)
		return -ENAMETOOLONG;
	memmove(path + from + length, path + to, rest);
	memcpy(path + from, text, length); /* NOLINT(bugprone-not-null-terminated-result) */
	return -EAGAIN;
}

static int rewrite_link(char path[PATH_MAX], size_t from, size_t to, int link_fd)
{
	char target[PATH_MAX];
	ssize_t length = readlinkat(link_fd, "", target, sizeof(target) - 1);

	if (length <= 0)
		return -ENOENT;
	target[length] = '\0';
	return rewrite(path, target[0] == '/' ? 0 : from, to, target);
}

/*
 * openat2 could do this, but it needs Linux 5.6, and systemd forbids it to a unit with DynamicUser.
 * The kernel is never given a link or "..": both are replaced in the text of the path.
 */
static int walk(int root_fd, char path[PATH_MAX], int flags)
{
	AUTO_CLOSE int fd = -1;
	size_t previous = 0;

	for (size_t at = strspn(path, "/"); path[at]; at += strspn(path + at, "/")) {
		size_t end = at + strcspn(path + at, "/");
		char name[NAME_MAX + 2];
		struct stat status;

		STR_FORMAT(name, "%.*s", (int)(end - at), path + at);
		if (str_equal(name, "."))
			return rewrite(path, at, end, "");
		if (str_equal(name, ".."))
			return rewrite(path, previous, end, "");

		int next = openat(fd < 0 ? root_fd : fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
		if (next < 0)
			return errno == EAGAIN ? -EIO : -errno;
		close_fd(&fd);
		fd = next;
		if (fstat(fd, &status) < 0)
			return -EIO;
		if (S_ISLNK(status.st_mode))
			return flags & O_NOFOLLOW && !path[end] ? -ELOOP
								: rewrite_link(path, at, end, fd);
		previous = at;
		at = end;
	}
	return fd < 0 ? -EISDIR : MOVE_FD(fd);
}

int user_file_find(int root_fd, const char *path, int flags)
{
	char text[PATH_MAX];

	if (root_fd < 0)
		return root_fd;
	if (strlen(path) >= sizeof(text))
		return -ENAMETOOLONG;
	STR_COPY(text, path);
	for (int i = 0; i < REWRITE_LIMIT; i++) {
		int fd = walk(root_fd, text, flags);

		if (fd != -EAGAIN)
			return fd;
	}
	return -ELOOP;
}

int user_file_open(int path_fd, struct stat *status)
{
	struct statfs file_system;

	if (path_fd < 0)
		return path_fd;
	if (fstat(path_fd, status) < 0 || fstatfs(path_fd, &file_system) < 0)
		return -errno;
	if (!S_ISREG(status->st_mode))
		return -EINVAL;
	FOR_EACH(magic, kernel_file_systems, ARRAY_SIZE(kernel_file_systems))
		if ((uint32_t)file_system.f_type == *magic)
			return -EINVAL;
	/* Without O_NONBLOCK, the holder of a lease could make us wait. */
	return kfile_open("", O_RDONLY | O_NONBLOCK, "/proc/self/fd/%d", path_fd);
}

bool user_file_read(int fd, uint64_t offset, void *out, size_t size)
{
	if (offset > INT64_MAX - size)
		return false;
	for (size_t done = 0; done < size;) {
		ssize_t length = pread(fd, (char *)out + done, size - done, (off_t)(offset + done));

		if (length <= 0)
			return false;
		done += length;
	}
	return true;
}
