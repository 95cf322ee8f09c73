/* Parses the mount table, and works out which mounts are hidden by others. */
#include "host/mounts.h"

#include <errno.h>
#include <string.h>

#include "base/kfile.h"

char *mounts_unescape(char *word)
{
	char *to = word;

	for (const char *from = word; *from; from++) {
		if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
			*to++ = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 |
				       (from[3] - '0'));
			from += 3;
		} else {
			*to++ = *from;
		}
	}
	*to = '\0';
	return word;
}

/* "ID PARENT MAJOR:MINOR ROOT PATH OPTIONS [TAG...] - TYPE SOURCE OPTIONS" */
static bool parse_mountinfo_line(char *line, struct mount_entry *out)
{
	const char *id = strsep(&line, " "), *parent = strsep(&line, " ");

	out->device_number = strsep(&line, " ");
	strsep(&line, " ");

	char *path = strsep(&line, " "), *tail = line ? strstr(line, " - ") : NULL;
	if (!tail || !scan_u64(&id, &out->id) || !scan_u64(&parent, &out->parent_id))
		return false;
	tail += strlen(" - ");
	out->type = strsep(&tail, " ");
	if (!tail)
		return false;
	out->source = mounts_unescape(strsep(&tail, " "));
	out->path = mounts_unescape(path);
	return true;
}

/* "SOURCE PATH TYPE OPTIONS 0 0" */
static bool parse_mounts_line(char *line, struct mount_entry *out)
{
	out->source = mounts_unescape(strsep(&line, " "));
	if (!line)
		return false;
	out->path = mounts_unescape(strsep(&line, " "));
	out->type = line ? strsep(&line, " ") : "";
	return true;
}

int mounts_read(const char *root, struct mounts *out)
{
	mounts_free(out);

	int rc = kfile_read(root, &out->text, "/proc/self/mountinfo");
	out->has_ids = rc == 0;
	if (rc == -ENOENT)
		rc = kfile_read(root, &out->text, "/proc/self/mounts");
	if (rc < 0) {
		mounts_free(out);
		return rc;
	}
	for (char *rest = out->text.data, *line; (line = strsep(&rest, "\n"));) {
		struct mount_entry entry = { 0 };
		bool is_valid = out->has_ids ? parse_mountinfo_line(line, &entry)
					     : parse_mounts_line(line, &entry);

		if (!is_valid)
			continue;

		struct mount_entry *added = ARRAY_PUSH(out->entries, out->count);
		if (!added) {
			mounts_free(out);
			return -ENOMEM;
		}
		*added = entry;
	}
	return 0;
}

void mounts_free(struct mounts *mounts)
{
	free(mounts->entries);
	buf_free(&mounts->text);
	*mounts = (struct mounts){ 0 };
}

/* Never true of "/": a lookup starts at the process's root, whatever was mounted there since. */
static bool is_on_way_to(const char *folder, const char *path)
{
	const char *rest = str_after(path, folder);

	return rest && !str_equal(folder, "/") && (*rest == '/' || *rest == '\0');
}

bool mounts_is_local(const struct mounts *mounts, const char *path)
{
	static const char types[] = "ext2 ext3 ext4 xfs btrfs zfs f2fs bcachefs tmpfs overlay";

	/* Our own program came from "/", so that file system is no further risk. */
	FOR_EACH(entry, mounts->entries, mounts->count)
		if (is_on_way_to(entry->path, path) && !str_has_word(types, entry->type))
			return false;
	return mounts->count;
}

/* The order is only a guess, as a mount that was moved keeps its place in the list. */
static bool is_covered_by_order(const struct mounts *mounts, const struct mount_entry *entry)
{
	for (const struct mount_entry *later = entry + 1; later < mounts->entries + mounts->count;
	     later++)
		if (str_equal(later->path, entry->path) || is_on_way_to(later->path, entry->path))
			return true;
	return false;
}

static const struct mount_entry *find_parent(const struct mounts *mounts,
					     const struct mount_entry *entry)
{
	FOR_EACH(other, mounts->entries, mounts->count)
		if (other->id == entry->parent_id && other != entry)
			return other;
	return NULL;
}

/* Whether a lookup in the parent meets another mount first. Of two in one place, the later wins. */
static bool is_behind_sibling(const struct mounts *mounts, const struct mount_entry *entry)
{
	FOR_EACH(other, mounts->entries, mounts->count)
		if (other->parent_id == entry->parent_id &&
		    is_on_way_to(other->path, entry->path) &&
		    (other > entry || !str_equal(other->path, entry->path)))
			return true;
	return false;
}

bool mounts_is_covered(const struct mounts *mounts, const struct mount_entry *entry)
{
	if (!mounts->has_ids)
		return is_covered_by_order(mounts, entry);
	FOR_EACH(other, mounts->entries, mounts->count)
		if (other->parent_id == entry->id && is_on_way_to(other->path, entry->path))
			return true;
	/* A table that changed while it was read may hold a cycle, so the climb has a limit. */
	for (size_t depth = 0; depth < mounts->count; depth++) {
		const struct mount_entry *parent = find_parent(mounts, entry);

		if (is_behind_sibling(mounts, entry))
			return true;
		if (!parent)
			return false;
		if (str_equal(entry->path, "/"))
			return true; /* it was mounted on top of the process's root */
		entry = parent;
	}
	return true;
}
