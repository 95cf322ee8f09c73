/* Reads, writes and lists kernel files under a root. */
#include "base/kfile.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* /proc/interrupts of the largest machines is tens of megabytes. */
#define FILE_LIMIT (512U << 20)

struct path {
	char text[PATH_MAX];
};

PRINTF_LIKE(2, 0) static struct path join(const char *root, const char *format, va_list args)
{
	struct path path;
	size_t at = MIN(strlen(root), sizeof(path.text) - 1);

	memcpy(path.text, root, at);
	if ((size_t)vsnprintf(path.text + at, sizeof(path.text) - at, format, args) >=
	    sizeof(path.text) - at)
		path.text[0] = '\0'; /* names no file */
	return path;
}

#define JOIN(root, format)                                     \
	({                                                     \
		va_list args;                                  \
		va_start(args, format);                        \
		struct path joined = join(root, format, args); \
		va_end(args);                                  \
		joined;                                        \
	})

static int open_path(const struct path *path, int flags)
{
	int fd = open(path->text, flags | O_CLOEXEC | O_NOCTTY);

	return fd < 0 ? -errno : fd;
}

static int read_path(const struct path *path, struct buf *out)
{
	AUTO_CLOSE int fd = open_path(path, O_RDONLY);

	buf_clear(out);

	int rc = fd < 0 ? fd : buf_read_fd(out, fd, FILE_LIMIT);
	if (rc < 0)
		buf_clear(out);
	/* Some files, and captures of them, are padded with NULs. */
	out->length = strlen(buf_str(out));
	if (out->length && out->data[out->length - 1] == '\n')
		out->data[--out->length] = '\0';
	return rc;
}

/* Reads a file that holds one value. Older kernels end some of them with a second newline. */
static int read_value(const struct path *path, struct buf *out)
{
	int rc = read_path(path, out);

	while (out->length && strchr("\n ", out->data[out->length - 1]))
		out->data[--out->length] = '\0';
	return rc;
}

int kfile_open(const char *root, int flags, const char *path, ...)
{
	struct path full = JOIN(root, path);

	return open_path(&full, flags);
}

bool kfile_exists(const char *root, const char *path, ...)
{
	struct path full = JOIN(root, path);

	return access(full.text, F_OK) == 0;
}

int kfile_read(const char *root, struct buf *out, const char *path, ...)
{
	struct path full = JOIN(root, path);

	return read_path(&full, out);
}

int kfile_number(const char *root, int64_t *out, const char *path, ...)
{
	AUTO_BUF struct buf text = { 0 };
	struct path full = JOIN(root, path);
	int rc = read_value(&full, &text);

	if (rc < 0)
		return rc;
	return parse_i64(buf_str(&text), INT64_MIN, INT64_MAX, out) ? 0 : -EINVAL;
}

int kfile_cpus(const char *root, struct cpuset *out, const char *path, ...)
{
	AUTO_BUF struct buf text = { 0 };
	struct path full = JOIN(root, path);
	struct error ignored;
	int rc = read_value(&full, &text);

	*out = (struct cpuset){ 0 };
	/* Some kernels print an unallocated nohz_full mask as a null pointer. */
	if (rc < 0 || strstr(buf_str(&text), "(null)"))
		return rc;
	return cpuset_parse(buf_str(&text), out, &ignored);
}

int kfile_mask(const char *root, struct cpuset *out, const char *path, ...)
{
	AUTO_BUF struct buf text = { 0 };
	struct path full = JOIN(root, path);
	int rc = read_value(&full, &text);

	*out = (struct cpuset){ 0 };
	if (rc < 0)
		return rc;
	return cpuset_parse_mask(buf_str(&text), out) ? 0 : -EINVAL;
}

int kfile_write(const char *root, const char *text, const char *path, ...)
{
	struct path full = JOIN(root, path);
	AUTO_CLOSE int fd = open_path(&full, O_WRONLY | O_TRUNC);

	if (fd < 0)
		return fd;
	return TEMP_FAILURE_RETRY(write(fd, text, strlen(text))) < 0 ? -errno : 0;
}

struct kfile_list kfile_glob(const char *root, const char *pattern, ...)
{
	AUTO_BUF struct buf literal_root = { 0 };
	struct kfile_list list = { 0 };

	for (const char *at = root; *at; at++)
		buf_printf(&literal_root, "%s%c", strchr("*?[\\", *at) ? "\\" : "", *at);
	if (literal_root.failed)
		return list;

	struct path full = JOIN(buf_str(&literal_root), pattern);
	int outcome = glob(full.text, 0, NULL, &list.glob);
	if (outcome == GLOB_NOSPACE)
		memory_note_error();
	if (outcome != 0)
		return list;
	list.paths = memory_resize(NULL, list.glob.gl_pathc, sizeof(*list.paths));
	if (!list.paths)
		return list;
	list.count = list.glob.gl_pathc;
	for (size_t i = 0; i < list.count; i++)
		list.paths[i] = list.glob.gl_pathv[i] + strlen(root);
	return list;
}

void kfile_list_free(struct kfile_list *list)
{
	free(list->paths);
	globfree(&list->glob);
	*list = (struct kfile_list){ 0 };
}

const char *kfile_find_key(const char *text, const char *key)
{
	for (const char *line = text; *line;) {
		const char *rest = str_after(line, key);

		if (rest && *rest && strchr(" \t:", *rest))
			return rest + strspn(rest, " \t:");
		line = strchrnul(line, '\n');
		line += *line == '\n';
	}
	return NULL;
}
