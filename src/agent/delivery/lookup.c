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

struct entry {
	char host[256];
	bool is_running;
	unsigned waiter_count;
	uint64_t began_ns, ended_ns;
	int code; /* of the last look-up */
	struct lookup_addresses addresses;
};

/* These outlast a reload, as a look-up that hangs does. */
static struct entry entries[128];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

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
	struct lookup_addresses addresses;
	int code = resolve(entry->host, 0, &addresses);

	pthread_mutex_lock(&lock);
	if (code == 0 || code == EAI_NONAME)
		entry->addresses = addresses;
	entry->code = code;
	entry->ended_ns = clock_ns(CLOCK_MONOTONIC);
	entry->is_running = false;
	pthread_mutex_unlock(&lock);
	return NULL;
}

/* With the lock held. A new name takes the place of the oldest. NULL if all are in use. */
static struct entry *find_entry(const char *host)
{
	struct entry *oldest = NULL;

	FOR_EACH(entry, entries, ARRAY_SIZE(entries)) {
		if (str_equal(entry->host, host))
			return entry;
		if (!entry->is_running && !entry->waiter_count &&
		    (!oldest || entry->began_ns < oldest->began_ns))
			oldest = entry;
	}
	if (oldest) {
		*oldest = (struct entry){ 0 };
		STR_COPY(oldest->host, host);
	}
	return oldest;
}

/* With the lock held. */
static int begin(struct entry *entry, struct error *err)
{
	struct thread thread;

	if (thread_start(&thread, "lookup", look_up, entry, err) < 0)
		return -EAGAIN;
	pthread_detach(thread.id);
	entry->is_running = true;
	entry->began_ns = clock_ns(CLOCK_MONOTONIC);
	return 0;
}

/* With the lock held. It polls, as nothing wakes it when it is called off. */
static void await_answer(struct entry *entry, const struct lookup_request *request)
{
	uint64_t deadline_ns = request->deadline_ns, step_ns = POLL_NS;

	if (entry->addresses.count)
		deadline_ns = MIN(deadline_ns, entry->began_ns + REFRESH_NS);
	entry->waiter_count++;
	while (entry->is_running && clock_ns(CLOCK_MONOTONIC) < deadline_ns) {
		if (request->is_cancelled && *request->is_cancelled)
			break;
		pthread_mutex_unlock(&lock);
		sleep_ns(step_ns);
		step_ns = MIN(2 * step_ns, SLOW_POLL_NS);
		pthread_mutex_lock(&lock);
	}
	entry->waiter_count--;
}

/* With the lock held. */
static int ask(const struct lookup_request *request, struct lookup_addresses *out,
	       struct error *err)
{
	struct entry *entry = find_entry(request->host);

	if (!entry)
		return error_set(err, EAGAIN, "too many look-ups of names hang");

	bool is_fresh = entry->addresses.count &&
			clock_ns(CLOCK_MONOTONIC) - entry->ended_ns < request->max_age_ns;
	if (!is_fresh) {
		if (!entry->is_running && begin(entry, err) < 0)
			return -EAGAIN;
		await_answer(entry, request);
	}
	*out = entry->addresses;
	if (out->count)
		return 0;
	return error_set(err, EAGAIN, "cannot look up %s: %s", entry->host,
			 entry->is_running ? "the name service gives no answer in time"
					   : gai_strerror(entry->code));
}

int lookup_host(const struct lookup_request *request, struct lookup_addresses *out,
		struct error *err)
{
	if (resolve(request->host, AI_NUMERICHOST, out) == 0)
		return 0;
	if (!*request->host || strlen(request->host) >= sizeof(entries[0].host))
		return error_set(err, EAGAIN, "the host's name is empty, or too long");
	pthread_mutex_lock(&lock);

	int rc = ask(request, out, err);
	pthread_mutex_unlock(&lock);
	return rc;
}
