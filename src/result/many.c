/* Lists the files first, so that too many are refused before any is read. */
#include "result/many.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>

#include "result/file.h"

DEFINE_AUTO(DIR *, closedir)

struct listed_file {
	char *path;
	size_t name_at; /* where the name starts by which the file is shown */
	bool is_in_folder;
};

struct listing {
	struct listed_file *files;
	size_t count;
};

const struct schema_field many_unread_fields[] = {
	FIELD(struct many_unread, file, "file", SCHEMA_STRING),
	FIELD(struct many_unread, reason, "reason", SCHEMA_STRING),
	{ 0 },
};

int many_add_unread(struct many_unread_list *list, const char *file, const char *reason)
{
	struct many_unread *unread = ARRAY_PUSH(list->files, list->count);

	if (!unread)
		return -ENOMEM;
	*unread = (struct many_unread){ strdup(file), strdup(reason) };
	return unread->file && unread->reason ? 0 : -ENOMEM;
}

static int by_file(const void *left, const void *right)
{
	const struct many_unread *a = left, *b = right;

	return strverscmp(a->file, b->file);
}

int many_merge_unread(struct many_unread_list *list, const struct many_unread_list *from)
{
	FOR_EACH(unread, from->files, from->count)
		if (many_add_unread(list, unread->file, unread->reason) < 0)
			return -ENOMEM;
	ARRAY_SORT(list->files, list->count, by_file);
	return 0;
}

void many_free_unread(struct many_unread_list *list)
{
	FOR_EACH(unread, list->files, list->count) {
		free(unread->file);
		free(unread->reason);
	}
	free(list->files);
	*list = (struct many_unread_list){ 0 };
}

bool many_is_folder(const char *path)
{
	struct stat status;

	return !str_equal(path, "-") && stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static void listing_free(struct listing *listing)
{
	FOR_EACH(file, listing->files, listing->count)
		free(file->path);
	free(listing->files);
}

/* `folder` is NULL for a file that the user has named. */
static int list_file(struct listing *listing, const char *folder, const char *name,
		     struct error *err)
{
	AUTO_BUF struct buf path = { 0 };

	if (listing->count == MANY_FILE_LIMIT)
		return error_set(err, E2BIG,
				 "there are more than %d JSON files, which is the limit",
				 MANY_FILE_LIMIT);
	if (folder)
		buf_printf(&path, "%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/");

	struct listed_file *file = ARRAY_PUSH(listing->files, listing->count);
	if (!file)
		return error_no_memory(err);
	*file = (struct listed_file){ .name_at = path.length, .is_in_folder = folder };
	buf_puts(&path, name);
	file->path = buf_take(&path);
	return file->path ? 0 : error_no_memory(err);
}

/* A result is written under a hidden name first. */
static bool is_result_name(const char *name)
{
	const char *suffix = strrchr(name, '.');

	return name[0] != '.' && suffix && str_equal(suffix, ".json");
}

static int list_folder(struct listing *listing, const char *path, struct error *err)
{
	AUTO(closedir) DIR *folder = opendir(path);
	int rc = 0;

	if (!folder)
		return error_system(err, errno, "cannot read %s", path);
	for (const struct dirent *entry; rc == 0 && (entry = readdir(folder));)
		if (is_result_name(entry->d_name))
			rc = list_file(listing, path, entry->d_name, err);
	return rc;
}

static int by_path(const void *left, const void *right)
{
	const struct listed_file *a = left, *b = right;

	return strverscmp(a->path, b->path);
}

static int load(const struct listed_file *file, struct result *out, struct error *why)
{
	struct stat status;

	/* Opening a named pipe would wait for ever. */
	if (file->is_in_folder && stat(file->path, &status) == 0 && !S_ISREG(status.st_mode))
		return error_set(why, EINVAL, "it is no regular file");
	return result_load(file->path, out, why);
}

static int read_file(const struct listed_file *file, const char *name, many_taker *take,
		     void *context, struct many_unread_list *unread)
{
	AUTO_RESULT struct result result = { 0 };
	struct error why;
	int rc = load(file, &result, &why);

	if (rc == 0)
		return take(context, name, &result);
	if (rc == -ENOMEM)
		return rc;

	/* The list has the file's name already. */
	const char *rest = str_after(str_after(why.text, "cannot read ") ?: why.text, file->path);
	const char *reason = rest ? str_after(rest, ": ") : NULL;
	return many_add_unread(unread, name, reason ?: why.text);
}

int many_read(const char *const *paths, size_t count, many_taker *take, void *context,
	      struct many_unread_list *unread, struct error *err)
{
	__attribute__((cleanup(listing_free))) struct listing listing = { 0 };
	size_t read_count = 0;

	FOR_EACH(path, paths, count) {
		int rc = many_is_folder(*path) ? list_folder(&listing, *path, err)
					       : list_file(&listing, NULL, *path, err);
		if (rc < 0)
			return rc;
	}
	if (!listing.count)
		return error_set(err, ENOENT,
				 "%s holds no result; quietcore why saves them with --json or "
				 "--record-above",
				 paths[0]);
	ARRAY_SORT(listing.files, listing.count, by_path);
	FOR_EACH(file, listing.files, listing.count) {
		size_t unread_before = unread->count;

		if (file > listing.files && str_equal(file->path, file[-1].path))
			continue;
		if (read_file(file, file->path + (count == 1 ? file->name_at : 0), take, context,
			      unread) < 0)
			return error_no_memory(err);
		read_count += unread->count == unread_before;
	}
	if (read_count)
		return 0;
	return error_set(err, ENOENT, "no result can be read; %.200s: %.280s", unread->files->file,
			 unread->files->reason);
}
