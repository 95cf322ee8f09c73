/* Decides whether a binary in memory is still the one that a mapping shows, and loads it if not. */
#include "trace/stacks/binary_cache.h"

#include <limits.h>
#include <utlist.h>

#include "base/duration.h"
#include "trace/stacks/limit_note.h"
#include "trace/stacks/user_file.h"

#define COUNT_LIMIT 256
#define BYTE_LIMIT (96U << 20)
#define MISSING_RETRY_NS (10 * NS_PER_S)
#define SLOW_RETRY_NS (60 * NS_PER_S)

/* What changes when a file is written to or replaced. */
struct version {
	int64_t changed_ns;
	off_t size;
};

struct cached_binary {
	struct cached_binary *prev, *next;
	dev_t device; /* as mappings show it */
	uint64_t inode;
	struct version version;
	int64_t from_ns, to_ns; /* on CLOCK_REALTIME: the inode had these contents all that time */
	struct binary binary;
};

struct load {
	char root[PATH_MAX], path[PATH_MAX];
	struct mapping mapping;
	struct mapped_file_users users;
	struct version version; /* of the latest copy in the cache, and afterwards of the file */
	int rc;
	struct cached_binary *loaded; /* NULL if that copy is still good */
};

static void cached_free(struct cached_binary *cached)
{
	if (cached)
		binary_free(&cached->binary);
	free(cached);
}

static void load_discard(void *task)
{
	cached_free(((struct load *)task)->loaded);
	free(task);
}

static struct version version_of(const struct stat *status)
{
	return (struct version){ user_file_time_ns(status->st_ctim), status->st_size };
}

static bool is_version(const struct stat *status, struct version version)
{
	return version_of(status).changed_ns == version.changed_ns &&
	       status->st_size == version.size;
}

static int read_file(struct load *load, const struct mapped_file *file)
{
	AUTO_CLOSE int our_root = user_file_root(load->root, 0);
	const int root_fds[] = { file->root_fd, our_root };
	struct stat after;

	load->version = version_of(&file->status);
	load->loaded = calloc(1, sizeof(*load->loaded));
	if (!load->loaded)
		return -ENOMEM;
	binary_read(file->fd, load->path, root_fds, ARRAY_SIZE(root_fds), &load->loaded->binary);
	return fstat(file->fd, &after) == 0 && is_version(&after, load->version) ? 0 : -ESTALE;
}

static void load_run(void *task)
{
	struct load *load = task;
	struct mapped_file file;

	load->rc = mapped_file_open(load->root, &load->mapping, &load->users, &file);
	if (load->rc == 0 && !is_version(&file.status, load->version))
		load->rc = read_file(load, &file);
	mapped_file_close(&file);
}

static void forget(struct binary_cache *cache, struct cached_binary *cached)
{
	DL_DELETE(cache->binaries, cached);
	cache->count--;
	cache->bytes -= cached->binary.bytes;
	cached_free(cached);
}

static struct cached_binary *insert(struct binary_cache *cache, struct load *load)
{
	struct cached_binary *cached = MOVE(load->loaded);

	cached->device = load->mapping.device;
	cached->inode = load->mapping.inode;
	cached->version = load->version;
	cached->from_ns = load->version.changed_ns;
	cache->count++;
	cache->bytes += cached->binary.bytes;
	while (cache->binaries && (cache->count > COUNT_LIMIT || cache->bytes > BYTE_LIMIT))
		forget(cache, cache->binaries->prev);
	DL_PREPEND(cache->binaries, cached);
	return cached;
}

static bool is_on_slow_device(const struct binary_cache *cache, dev_t device, uint64_t now_ns)
{
	FOR_EACH(slow, cache->slow_devices, ARRAY_SIZE(cache->slow_devices))
		if (slow->device == device && now_ns < slow->retry_ns)
			return true;
	return false;
}

static void note_slow_device(struct binary_cache *cache, dev_t device)
{
	struct binary_cache_slow_device *oldest = cache->slow_devices;

	FOR_EACH(slow, cache->slow_devices, ARRAY_SIZE(cache->slow_devices))
		if (slow->retry_ns < oldest->retry_ns)
			oldest = slow;
	oldest->device = device;
	oldest->retry_ns = clock_ns(CLOCK_MONOTONIC) + SLOW_RETRY_NS;
	cache->limits |= STACK_LIMIT_SLOW_FILE;
}

/* Looks at the file, and reads it unless it is still the same as `latest`, which may be NULL. */
static struct cached_binary *load_file(struct binary_cache *cache, const struct mapping *mapping,
				       const struct mapped_file_users *users,
				       struct cached_binary *latest)
{
	static const struct errand_ops ops = { load_run, load_discard };
	int64_t now_ns = (int64_t)clock_ns(CLOCK_REALTIME);
	struct load *load = calloc(1, sizeof(*load));

	if (!load)
		return NULL;
	STR_COPY(load->root, cache->root);
	STR_COPY(load->path, mapping->path);
	load->mapping = *mapping;
	load->mapping.path = load->path;
	load->users = *users;
	load->version = latest ? latest->version : (struct version){ .size = -1 };

	int rc = errand_run(cache->errands, &ops, load);
	if (rc == -ETIMEDOUT)
		note_slow_device(cache, mapping->device);
	if (rc < 0)
		return NULL;
	if (load->rc == -EPERM)
		cache->limits |= STACK_LIMIT_REPLACED;

	struct cached_binary *cached = NULL;
	if (load->rc == 0)
		cached = load->loaded ? insert(cache, load) : latest;
	if (cached) {
		cached->from_ns = MIN(cached->from_ns, mapping->seen_ns);
		cached->to_ns = MAX(now_ns, mapping->seen_ns);
	}
	load_discard(load);
	return cached;
}

static const struct binary *get_file(struct binary_cache *cache, struct mapping *mapping,
				     const struct mapped_file_users *users)
{
	struct cached_binary *cached, *latest = NULL;

	DL_FOREACH(cache->binaries, cached)
	{
		if (cached->device != mapping->device || cached->inode != mapping->inode)
			continue;
		if (mapping->seen_ns >= cached->from_ns && mapping->seen_ns <= cached->to_ns)
			break;
		if (!latest || cached->to_ns > latest->to_ns)
			latest = cached;
	}
	if (!cached) {
		uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

		if (now_ns < mapping->retry_ns || is_on_slow_device(cache, mapping->device, now_ns))
			return NULL;
		cached = load_file(cache, mapping, users, latest);
		/* Even if the cache is too small, a file is not read again for each stack. */
		mapping->retry_ns = now_ns + MISSING_RETRY_NS;
	}
	if (!cached)
		return NULL;
	DL_DELETE(cache->binaries, cached);
	DL_PREPEND(cache->binaries, cached);
	return &cached->binary;
}

const struct binary *binary_cache_get(struct binary_cache *cache, struct mapping *mapping,
				      const struct mapped_file_users *users)
{
	if (mapping->kind == MAPPING_FILE)
		return get_file(cache, mapping, users);
	if (mapping->kind != MAPPING_VDSO)
		return NULL;
	if (!cache->has_read_vdso)
		binary_read_vdso(&cache->vdso);
	cache->has_read_vdso = true;
	return &cache->vdso;
}

void binary_cache_free(struct binary_cache *cache)
{
	while (cache->binaries)
		forget(cache, cache->binaries);
	binary_free(&cache->vdso);
}
