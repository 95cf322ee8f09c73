/* Saves a file through a temporary one and a rename, or writes to a device or pipe in place. */
#include "base/outfile.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/output.h"

struct target {
	char path[PATH_MAX]; /* with a link followed, so that the link itself stays */
	char temporary[PATH_MAX + 32];
	struct stat old; /* st_mode is 0 if there is no file yet */
	int fd;		 /* of the temporary file; -1 for a device or pipe, written in place */
};

static void target_close(struct target *target)
{
	if (target->fd >= 0 && target->temporary[0])
		unlink(target->temporary);
	close_fd(&target->fd);
}

/* Returns our standard output or error if `file` is one of them under another name, else -1. */
static int standard_stream(const struct stat *file)
{
	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
		struct stat stream;

		if (file->st_mode && fstat(fd, &stream) == 0 && stream.st_dev == file->st_dev &&
		    stream.st_ino == file->st_ino)
			return fd;
	}
	return -1;
}

static int target_open(struct target *target, const char *path)
{
	if (!*path)
		return -ENOENT;
	if (stat(path, &target->old) < 0 && errno != ENOENT)
		return -errno;
	if (standard_stream(&target->old) >= 0)
		return 0;
	if (S_ISDIR(target->old.st_mode))
		return -EISDIR;
	if (target->old.st_mode && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) < 0)
		return -errno;
	if (target->old.st_mode && !S_ISREG(target->old.st_mode))
		return 0;
	if (!realpath(path, target->path))
		STR_COPY(target->path, path);

	const char *slash = strrchr(target->path, '/');
	STR_FORMAT(target->temporary, "%.*s.quietcore-XXXXXX",
		   slash ? (int)(slash + 1 - target->path) : 0, target->path);
	target->fd = mkostemp(target->temporary, O_CLOEXEC);
	return target->fd < 0 ? -errno : 0;
}

int outfile_check(const char *path, struct error *err)
{
	__attribute__((cleanup(target_close))) struct target target = { .fd = -1 };
	int rc = str_equal(path, "-") ? 0 : target_open(&target, path);

	/* A full disk lets the file be made, and fails its first byte. */
	if (rc == 0 && target.fd >= 0 && write(target.fd, "\n", 1) < 0)
		rc = -errno;
	return rc < 0 ? error_system(err, -rc, "cannot write %s", path) : 0;
}

/* What is saved: `bytes`, or the rest of the file `fd` if `bytes` is NULL. */
struct content {
	const struct buf *bytes;
	int fd;
	bool skips_sync;
};

/* Writes to `output`, or to `fd` if `output` is NULL. */
static int write_bytes(const struct buf *bytes, struct output *output, int fd)
{
	return output ? output_write(output, bytes) : buf_write_fd(bytes, fd);
}

static int write_content(const struct content *content, struct output *output, int fd)
{
	char block[65536];

	if (content->bytes)
		return write_bytes(content->bytes, output, fd);
	for (;;) {
		ssize_t got = TEMP_FAILURE_RETRY(read(content->fd, block, sizeof(block)));

		if (got <= 0)
			return got < 0 ? -errno : 0;

		int rc = write_bytes(&(struct buf){ .data = block, .length = got }, output, fd);
		if (rc < 0)
			return rc;
	}
}

static int write_to_reader(struct output *output, const struct content *content, struct error *err)
{
	/* A trace may be saved again and again in one run, and each copy would stay in memory. */
	if (!content->bytes && output_is_full(output))
		return error_set(err, ENOBUFS, "cannot write to %s: its reader is %d MiB behind",
				 output_name(output), OUTPUT_FULL_MB);

	int rc = write_content(content, output, -1);
	return rc < 0 ? error_system(err, -rc, "cannot write to %s", output_name(output)) : 0;
}

static int write_in_place(const char *path, const struct stat *file, const struct content *content,
			  struct error *err)
{
	int stream = standard_stream(file);
	struct output *output;

	if (stream >= 0)
		return write_to_reader(output_standard(stream), content, err);

	int rc = output_open(path, &output, err);
	if (rc < 0)
		return rc;
	output_require_complete(output);
	rc = write_to_reader(output, content, err);
	output_close(output);
	return rc;
}

static int fill_temporary(const struct target *target, const struct content *content)
{
	mode_t mode = target->old.st_mode & 0777;

	if (!target->old.st_mode) {
		mode_t mask = umask(0);
		umask(mask);
		mode = 0666 & ~mask;
	} else if (fchown(target->fd, target->old.st_uid, target->old.st_gid) < 0) {
		mode |= S_IRUSR; /* the new file is ours then, so we must be able to read it */
	}
	fchmod(target->fd, mode);

	int rc = write_content(content, NULL, target->fd);
	if (rc < 0)
		return rc;
	if (!content->skips_sync)
		return fsync(target->fd) < 0 && errno != EINVAL ? -errno : 0;

	/* A network file system reports a full disk when any descriptor of the file is closed. */
	int copy = dup(target->fd);
	return copy >= 0 && close(copy) < 0 ? -errno : 0;
}

static int save(const char *path, const struct content *content, struct error *err)
{
	__attribute__((cleanup(target_close))) struct target target = { .fd = -1 };
	int rc;

	if (str_equal(path, "-"))
		return write_to_reader(output_standard(STDOUT_FILENO), content, err);
	rc = target_open(&target, path);
	if (rc == 0 && target.fd < 0)
		return write_in_place(path, &target.old, content, err);
	if (rc == 0)
		rc = fill_temporary(&target, content);
	if (rc < 0)
		return error_system(err, -rc, "cannot write %s", path);
	if (rename(target.temporary, target.path) < 0)
		rc = error_system(err, errno, "the output is kept in %s, as it cannot replace %s",
				  target.temporary, path);
	target.temporary[0] = '\0';
	return rc;
}

int outfile_save(const char *path, const struct buf *content, struct error *err)
{
	return save(path, &(struct content){ .bytes = content }, err);
}

int outfile_save_unsynced(const char *path, const struct buf *content, struct error *err)
{
	return save(path, &(struct content){ .bytes = content, .skips_sync = true }, err);
}

int outfile_copy(const char *path, int source_fd, struct error *err)
{
	return save(path, &(struct content){ .fd = source_fd }, err);
}

int outfile_make_directory(const char *path, unsigned mode, struct error *err)
{
	AUTO_FREE char *above = strdup(path);
	struct stat folder;

	if (!above)
		return error_no_memory(err);
	for (char *slash = above; *slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		mkdir(above, 0777);
	}
	if (mkdir(path, mode) < 0 && errno != EEXIST)
		return error_system(err, errno, "cannot make the folder %s", path);
	if (stat(path, &folder) < 0 || !S_ISDIR(folder.st_mode))
		return error_system(err, ENOTDIR, "%s", path);
	return 0;
}
