/* Reads the ids of tracepoints, and caches them for when tracefs is no longer readable. */
#include "perf/tracepoint.h"

#include <pthread.h>
#include <string.h>

#include "base/kfile.h"
#include "host/tracefs.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct cached_id {
	char name[128];
	int64_t id; /* negative if there is none */
} * cache;
static size_t cache_count;

static int read_id(const char *root, const char *name, int64_t *id, struct error *err)
{
	AUTO_TRACEFS struct tracefs tracefs = TRACEFS_CLOSED;
	const char *colon = strchr(name, ':');
	int rc = tracefs_open(root, &tracefs, err);

	if (rc < 0)
		return rc;
	return kfile_number(tracefs.dir, id, "/events/%.*s/%s/id", (int)(colon - name), name,
			    colon + 1);
}

int tracepoint_find(const char *root, const char *name, uint64_t *id, struct error *err)
{
	struct cached_id *entry = NULL;
	int64_t number = -1;

	if (!strchr(name, ':') || strpbrk(name, "./"))
		return -ENOENT;

	int rc = read_id(root, name, &number, err);
	pthread_mutex_lock(&lock);
	FOR_EACH(other, cache, cache_count)
		if (str_equal(other->name, name))
			entry = other;
	if (rc < 0 && rc != -ENOENT && entry) {
		number = entry->id;
		rc = number < 0 ? -ENOENT : 0;
	} else if ((rc == 0 || rc == -ENOENT) &&
		   (entry = entry ?: ARRAY_PUSH(cache, cache_count))) {
		STR_COPY(entry->name, name);
		entry->id = number;
	}
	pthread_mutex_unlock(&lock);
	if (rc == 0)
		*id = number;
	else if (rc != -ENOENT)
		error_format(err,
			     "tracefs cannot be read, which CAP_PERFMON alone does not allow; run "
			     "as root, or give the tracepoint's id as tracepoint/config=ID/");
	return rc;
}
