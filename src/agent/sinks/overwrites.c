/*
 * Remembers the first series under the key that cc-metric-store would use, and reports collisions.
 */

#include "agent/sinks/overwrites.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/buf.h"
#include "base/hash.h"
#include "base/log.h"

#define MESSAGE_LIMIT 20000
#define WARNING_LIMIT 40

/* A series, keyed by the tags that the store reads; or a kind of warning that was given. */
struct slot {
	UT_hash_handle hh;
	char text[]; /* the key, and then the other tags */
};

struct overwrites {
	const char *sink;
	atomic_int left;
	pthread_mutex_t lock;
	struct slot *slots;
	int warnings;
};

struct overwrites *overwrites_new(const char *sink)
{
	struct overwrites *overwrites = calloc(1, sizeof(*overwrites));

	if (overwrites)
		*overwrites = (struct overwrites){ sink, MESSAGE_LIMIT, PTHREAD_MUTEX_INITIALIZER };
	return overwrites;
}

static void forget_all(struct overwrites *overwrites)
{
	struct slot *slot = overwrites->slots;

	HASH_CLEAR(hh, overwrites->slots);
	for (struct slot *next; slot; slot = next) {
		next = slot->hh.next;
		free(slot);
	}
}

/* Returns the slot if it was there, and otherwise adds it. */
static struct slot *find_or_add(struct overwrites *overwrites, const char *text, size_t key_length)
{
	struct slot *slot;

	HASH_FIND(hh, overwrites->slots, text, key_length, slot);
	if (slot)
		return slot;
	slot = calloc(1, sizeof(*slot) + strlen(text) + 1);
	if (!slot)
		return NULL;
	memcpy(slot->text, text, strlen(text) + 1);
	HASH_ADD_KEYPTR(hh, overwrites->slots, slot->text, key_length, slot);
	if (!HASH_WAS_ADDED(slot))
		free(slot);
	return NULL;
}

/* The store ignores stype for the type node. It treats host and hostname as one key. */
static bool is_read(const struct message *message, const char *key)
{
	if (str_equal(key, "host"))
		return !pairs_get(&message->tags, "hostname");
	if (str_has_word("type type-id stype stype-id", key))
		return !str_equal(pairs_get(&message->tags, "type") ?: "node", "node");
	return str_has_word("cluster hostname", key);
}

static void add_tags(struct buf *text, const struct message *message, bool that_it_reads)
{
	FOR_EACH(tag, message->tags.items, message->tags.count) {
		bool is_host = that_it_reads && str_equal(tag->key, "host");

		if (is_read(message, tag->key) == that_it_reads)
			buf_printf(text, ",%s=%s", is_host ? "hostname" : tag->key, tag->value);
	}
}

static const char *source_of(const struct message *message)
{
	return pairs_get(&message->meta, "source") ?: pairs_get(&message->tags, "source");
}

/*
 * The caller holds the lock. A collector gets one warning. Scripts and receivers bring the lines of
 * many programs, so they get one for each set of ignored tags.
 */
static bool is_first_of_its_kind(struct overwrites *overwrites, const struct message *message)
{
	const char *source = source_of(message) ?: message->name;
	AUTO_BUF struct buf kind = { 0 };

	buf_printf(&kind, "\n%s", source);
	if (str_equal(source, "CustomCmdCollector") || strstr(source, "Receiver("))
		FOR_EACH(tag, message->tags.items, message->tags.count)
			if (!is_read(message, tag->key))
				buf_printf(&kind, ",%s", tag->key);
	return !kind.failed && !find_or_add(overwrites, kind.data, kind.length) &&
	       overwrites->warnings++ < WARNING_LIMIT;
}

static void warn(const struct overwrites *overwrites, const struct message *message,
		 const char *one, const char *other)
{
	const char *source = source_of(message);
	bool has_two_hosts =
		pairs_get(&message->tags, "host") && pairs_get(&message->tags, "hostname");

	log_at(LOG_LEVEL_WARNING,
	       "sink %s: in cc-metric-store, the series of %.80s would overwrite each other, as "
	       "they differ only in tags that it ignores: %.100s and %.100s%s%s%s",
	       overwrites->sink, message->name, one + (*one == ','), other + (*other == ','),
	       has_two_hosts ? " (hostname wins over host, so have the senders use hostname)" : "",
	       source ? "; the same goes for any other such metric of " : "", source ?: "");
}

void overwrites_check(struct overwrites *overwrites, const struct message *message)
{
	if (overwrites->left <= 0 || message_type(message) != MESSAGE_METRIC)
		return;

	AUTO_BUF struct buf text = { 0 };
	buf_printf(&text, "%s ", message->name);
	add_tags(&text, message, true);

	size_t key_length = text.length;
	add_tags(&text, message, false);
	pthread_mutex_lock(&overwrites->lock);

	const struct slot *slot =
		text.failed ? NULL : find_or_add(overwrites, text.data, key_length);
	if (slot && !str_equal(slot->text, text.data) && is_first_of_its_kind(overwrites, message))
		warn(overwrites, message, slot->text + key_length, text.data + key_length);
	if (--overwrites->left <= 0)
		forget_all(overwrites);
	pthread_mutex_unlock(&overwrites->lock);
}

void overwrites_free(struct overwrites *overwrites)
{
	if (overwrites)
		forget_all(overwrites);
	free(overwrites);
}
