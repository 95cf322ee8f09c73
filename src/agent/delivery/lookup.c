/* A cache of host names, which detached threads fill from getaddrinfo(). */

#include "agent/delivery/lookup.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <string.h>

#include "base/duration.h"
#include "base/thread.h"

#define POLL_NS (2 * NS_PER_MS)
#define SLOW_POLL_NS (50 * NS_PER_MS)
/* With an earlier answer at hand, a new one is awaited no longer than this. */
#define REFRESH_NS (500 * NS_PER_MS)

#define ENTRY_LIMIT 128
#define HOST_SIZE 256

struct entry {
	struct entry *next;
	struct lookup_cache *cache;
	char host[HOST_SIZE];
	bool is_running;
	unsigned waiter_count;
	uint64_t began_ns, ended_ns;
	int code; /* of the last look-up */
	struct lookup_addresses addresses;
};

struct lookup_cache {
	atomic_uint references; /* each running look-up holds one */
	pthread_mutex_t lock;	/* for the entries */
	struct entry *entries;
	size_t count;
};

struct lookup_cache *lookup_cache_new(void)
{
	struct lookup_cache *cache = malloc(sizeof(*cache));

	if (cache)
		*cache = (struct lookup_cache){ 1, PTHREAD_MUTEX_INITIALIZER };
	return cache;
}

struct lookup_cache *lookup_cache_ref(struct lookup_cache *cache)
{
	cache->references++;
	return cache;
}

void lookup_cache_unref(struct lookup_cache *cache)
{
	if (!cache || --cache->references)
		return;
	while (cache->entries) {
		struct entry *entry = cache->entries;

		cache->entries = entry->next;
		free(entry);
	}
	free(cache);
}

static int resolve(const char *host, int flags, struct lookup_addresses *out)
{
	const struct addrinfo hints = { .ai_flags = flags, .ai_socktype = SOCK_STREAM };
	struct addrinfo *found;
	int code = getaddrinfo(host, NULL, &hints, &found);

	out->count = 0;
	if (code)
		return code;
	for (const struct addrinfo *one = found; one; one = one->ai_next)
		if (out->count < ARRAY_SIZE(out->texts) &&
		    getnameinfo(one->ai_addr, one->ai_addrlen, out->texts[out->count],
				sizeof(out->texts[0]), NULL, 0, NI_NUMERICHOST) == 0)
			out->count++;
	freeaddrinfo(found);
	return out->count ? 0 : EAI_NONAME;
}

bool host_is_address(const char *host)
{
	struct lookup_addresses addresses;

	return resolve(host, AI_NUMERICHOST, &addresses) == 0;
}

bool host_is_loopback(const char *host)
{
	const char *name = strcasestr(host, ".localhost");
	struct lookup_addresses addresses;

	name = name ? name + 1 : host;
	if (!strcasecmp(name, "localhost") || !strcasecmp(name, "localhost."))
		return true;
	if (resolve(host, AI_NUMERICHOST, &addresses) != 0)
		return false;

	const char *address = str_after(addresses.texts[0], "::ffff:") ?: addresses.texts[0];
	return str_after(address, "127.") || str_has_word("::1 :: 0.0.0.0", address);
}

static void *look_up(void *context)
{
	struct entry *entry = context;
	struct lookup_cache *cache = entry->cache;
	struct lookup_addresses addresses;
	int code = resolve(entry->host, 0, &addresses);

	pthread_mutex_lock(&cache->lock);
	if (code == 0 || code == EAI_NONAME)
		entry->addresses = addresses;
	entry->code = code;
	entry->ended_ns = clock_ns(CLOCK_MONOTONIC);
	entry->is_running = false;
	pthread_mutex_unlock(&cache->lock);
	lookup_cache_unref(cache);
	return NULL;
}

/* The caller holds the lock. In a full cache, a new name replaces the oldest idle one. */
static int find_entry(struct lookup_cache *cache, const char *host, struct entry **out,
		      struct error *err)
{
	struct entry *slot = NULL;

	for (struct entry *entry = cache->entries; entry; entry = entry->next) {
		if (str_equal(entry->host, host)) {
			*out = entry;
			return 0;
		}
		if (!entry->is_running && !entry->waiter_count &&
		    (!slot || entry->began_ns < slot->began_ns))
			slot = entry;
	}
	if (cache->count < ENTRY_LIMIT) {
		slot = malloc(sizeof(*slot));
		if (!slot)
			return error_set(err, EAGAIN, "out of memory");
		slot->next = cache->entries;
		cache->entries = slot;
		cache->count++;
	}
	if (!slot)
		return error_set(err, EAGAIN, "too many look-ups of host names hang");
	*slot = (struct entry){ slot->next, cache };
	STR_COPY(slot->host, host);
	*out = slot;
	return 0;
}

/* The caller holds the lock, so the thread cannot finish before it has its reference. */
static int begin(struct entry *entry, struct error *err)
{
	struct thread thread;

	if (thread_start(&thread, "lookup", look_up, entry, err) < 0)
		return -EAGAIN;
	pthread_detach(thread.id);
	lookup_cache_ref(entry->cache);
	entry->is_running = true;
	entry->began_ns = clock_ns(CLOCK_MONOTONIC);
	return 0;
}

/* The caller holds the lock. This polls, because cancelling only sets a flag. */
static void await_answer(struct entry *entry, const struct lookup_request *request)
{
	uint64_t deadline_ns = request->deadline_ns, step_ns = POLL_NS;

	if (entry->addresses.count)
		deadline_ns = MIN(deadline_ns, entry->began_ns + REFRESH_NS);
	entry->waiter_count++;
	while (entry->is_running && clock_ns(CLOCK_MONOTONIC) < deadline_ns) {
		if (request->is_cancelled && *request->is_cancelled)
			break;
		pthread_mutex_unlock(&entry->cache->lock);
		sleep_ns(step_ns);
		step_ns = MIN(2 * step_ns, SLOW_POLL_NS);
		pthread_mutex_lock(&entry->cache->lock);
	}
	entry->waiter_count--;
}

/* The caller holds the lock. */
static int ask(struct lookup_cache *cache, const struct lookup_request *request,
	       struct lookup_addresses *out, struct error *err)
{
	struct entry *entry = NULL;
	int rc = find_entry(cache, request->host, &entry, err);

	if (rc < 0)
		return rc;

	bool is_fresh = entry->addresses.count &&
			clock_ns(CLOCK_MONOTONIC) - entry->ended_ns < request->max_age_ns;
	if (!is_fresh) {
		if (!entry->is_running && begin(entry, err) < 0)
			return -EAGAIN;
		await_answer(entry, request);
	}
	if (entry->addresses.count) {
		*out = entry->addresses;
		return 0;
	}
	return error_set(err, EAGAIN, "cannot look up %s: %s", entry->host,
			 entry->is_running ? "the name service gives no answer in time"
					   : gai_strerror(entry->code));
}

int lookup_host(struct lookup_cache *cache, const struct lookup_request *request,
		struct lookup_addresses *out, struct error *err)
{
	if (resolve(request->host, AI_NUMERICHOST, out) == 0)
		return 0;
	if (!*request->host || strlen(request->host) >= HOST_SIZE)
		return error_set(err, EAGAIN, "the host's name is empty, or too long");
	pthread_mutex_lock(&cache->lock);

	int rc = ask(cache, request, out, err);
	pthread_mutex_unlock(&cache->lock);
	return rc;
}
