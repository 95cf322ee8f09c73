/* The bytes and pages that each NFS mount has moved, from /proc/self/mountstats. */

#include "agent/collectors/reading.h"
#include "host/mounts.h"

struct nfsiostat {
	struct collector collector;
	struct reading_forms forms;
	const struct config_node *excluded_mounts;
	bool names_server;
};

#define SERIES(key, rate_unit)                                                             \
	{                                                                                  \
		"nfsio_" key, "bytes", "nfsio_" key "_bw", rate_unit, "nfsio_" key "_diff" \
	}

static const struct reading_series series[] = {
	SERIES("nread", "bytes/sec"),	  SERIES("nwrite", "bytes/sec"),
	SERIES("dread", "bytes/sec"),	  SERIES("dwrite", "bytes/sec"),
	SERIES("nfsread", "bytes/sec"),	  SERIES("nfswrite", "bytes/sec"),
	SERIES("pageread", "4K_pages/s"), SERIES("pagewrite", "4K_pages/s")
};

/* The seconds since mounting are cached after the counters, as they reveal a new mount. */
#define AGE ARRAY_SIZE(series)

struct nfs_mount {
	const char *server, *path;
	const char *name; /* one of those two, for the tag */
	uint64_t values[AGE + 1];
	bool is_covered; /* by a later one with the same path and name */
	size_t depth;	 /* how many it covers */
};

struct nfs_mounts {
	struct nfs_mount *items;
	size_t count;
	struct mounts table; /* read only if two share a name */
};

/* Reads "SERVER mounted on PATH with fstype TYPE". False if that mount is not wanted. */
static bool parse_heading(const struct nfsiostat *self, char *line, struct nfs_mount *out)
{
	char *words[7];

	FOR_EACH(word, words, ARRAY_SIZE(words))
		if (!(*word = reading_word(&line)))
			return false;

	const char *server = mounts_unescape(words[0]), *path = mounts_unescape(words[3]);
	*out = (struct nfs_mount){ server, path, self->names_server ? server : path };
	memset(out->values, 0xff, sizeof(out->values));
	return str_has_word("nfs nfs4", words[6]) && !texts_have(self->excluded_mounts, path) &&
	       !texts_have(self->excluded_mounts, server);
}

static int add_mount(struct nfs_mounts *mounts, struct nfs_mount *mount)
{
	FOR_EACH(earlier, mounts->items, mounts->count)
		if (str_equal(earlier->path, mount->path) &&
		    str_equal(earlier->name, mount->name)) {
			earlier->is_covered = true;
			mount->depth++;
		}

	struct nfs_mount *added = ARRAY_PUSH(mounts->items, mounts->count);
	if (!added)
		return -ENOMEM;
	*added = *mount;
	return 0;
}

static int parse_table(const struct nfsiostat *self, char *rest, struct nfs_mounts *out)
{
	struct nfs_mount mount;
	bool is_wanted = false;

	for (char *line; (line = reading_line(&rest));) {
		const char *word = reading_word(&line) ?: "";

		if (str_equal(word, "device")) {
			is_wanted = parse_heading(self, line, &mount);
		} else if (is_wanted && str_equal(word, "age:")) {
			reading_numbers(&line, &mount.values[AGE], 1);
		} else if (is_wanted && str_equal(word, "bytes:")) {
			reading_numbers(&line, mount.values, ARRAY_SIZE(series));
			if (add_mount(out, &mount) < 0)
				return -ENOMEM;
		}
	}
	return 0;
}

static const char *device_number_of(const struct mounts *table, const struct nfs_mount *mount)
{
	const char *number = NULL;

	FOR_EACH(entry, table->entries, table->count)
		if (str_equal(entry->path, mount->path) && str_equal(entry->source, mount->server))
			number = entry->device_number;
	return number;
}

/* Mounts of one file system show the same counters, though read at slightly different moments. */
static bool share_counters(const char *root, struct mounts *table, const struct nfs_mount *one,
			   const struct nfs_mount *other)
{
	if (!table->count)
		mounts_read(root, table);

	const char *number = device_number_of(table, one),
		   *other_number = device_number_of(table, other);
	if (number && other_number)
		return str_equal(number, other_number);
	return memcmp(one->values, other->values, ARRAY_SIZE(series) * sizeof(*one->values)) == 0;
}

static void send_mount(struct nfsiostat *self, const struct collector_tick *tick,
		       const struct nfs_mount *mount, bool needs_path)
{
	struct collector *collector = &self->collector;
	AUTO_BUF struct buf key = { 0 };
	struct collector_metric base;
	struct counter_delta delta;

	/* A mount that takes over another's name must not inherit its previous values. */
	buf_printf(&key, "%zu %s %s", mount->depth, mount->server, mount->path);
	if (key.failed)
		return;
	counter_cache_delta_together(&collector->previous, key.data, mount->values,
				     ARRAY_SIZE(mount->values), collector->read_ns, &delta);
	metric_start(&base, collector, tick, "", LEVEL_NODE, 0);
	message_set_tag(&base.message, "stype", "filesystem");
	message_set_tag(&base.message, "stype-id", mount->name);
	if (needs_path)
		message_set_tag(&base.message, "mount", mount->path);
	for (size_t i = 0; i < ARRAY_SIZE(series); i++)
		if (!collector_excludes(collector, series[i].name))
			reading_send(&base, tick, &series[i], &self->forms, mount->values[i],
				     &delta, i);
}

/* The first mount of an export has the plain series. Others with their own counters get a tag. */
static void send_unless_repeated(struct nfsiostat *self, const struct collector_tick *tick,
				 struct nfs_mounts *mounts, const struct nfs_mount *mount)
{
	bool is_name_taken = false;

	for (const struct nfs_mount *earlier = mounts->items; earlier < mount; earlier++) {
		if (earlier->is_covered || !str_equal(earlier->name, mount->name))
			continue;
		if (share_counters(self->collector.settings->root, &mounts->table, earlier, mount))
			return;
		is_name_taken = true;
	}
	send_mount(self, tick, mount, is_name_taken);
}

static void nfs_mounts_free(struct nfs_mounts *mounts)
{
	free(mounts->items);
	mounts_free(&mounts->table);
}

static int collect(struct collector *collector, const struct collector_tick *tick,
		   struct error *err)
{
	struct nfsiostat *self = (void *)collector;
	char *text;
	__attribute__((cleanup(nfs_mounts_free))) struct nfs_mounts mounts = { 0 };

	int rc = reading_table(collector, "/proc/self/mountstats", &text, err);
	if (rc < 0)
		return rc;
	if (parse_table(self, text, &mounts) < 0)
		return error_no_memory(err);
	FOR_EACH(mount, mounts.items, mounts.count)
		if (!mount->is_covered)
			send_unless_repeated(self, tick, &mounts, mount);
	return 0;
}

const struct collector_type nfsiostat_collector = {
	.name = "nfsiostat",
	.source = "NfsIOStatCollector",
	.group = "NFS",
	.size = sizeof(struct nfsiostat),
	.options =
		(const struct option_row[]){
			{ "exclude_filesystem", option_texts,
			  offsetof(struct nfsiostat, excluded_mounts) },
			{ "use_server_as_stype", option_switch,
			  offsetof(struct nfsiostat, names_server) },
			TOTALS_ROW(struct nfsiostat),
			FORM_ROW(struct nfsiostat, "send_diff_values", has_changes),
			RATES_ROW(struct nfsiostat),
			{ 0 },
		},
	.defaults = &(const struct nfsiostat){ .forms.has_totals = true },
	.prefix = "nfsio_",
	.can_be_tried = true,
	.collect = collect,
};
