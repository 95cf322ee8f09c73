/* A hash table of metric families, each with a hash table of its series. */

#include "agent/sinks/exposition.h"

#include "agent/metric/number.h"
#include "base/hash.h"

struct sample {
	double value;
	int64_t time_ns;
	uint64_t stale_ns;
};

struct series {
	UT_hash_handle hh;
	struct sample sample;
	char *original_name; /* the name in its messages, unless `text` has it verbatim */
	char text[];	     /* its name and labels; and after them its key, if that differs */
};

/* Its series stay in the order in which they came, which is the one that a histogram needs. */
struct family {
	UT_hash_handle hh;
	const char *type;
	struct series *series;
	char name[];
};

static bool is_own(const struct exposition *exposition, const struct message *message)
{
	return str_equal(pairs_get(&message->tags, exposition->hostname_tag)
				 ?: exposition->hostname,
			 exposition->hostname);
}

static struct family *find_family(struct exposition *exposition, const struct series_name *name)
{
	size_t length = name->family_length;
	struct family *family;

	HASH_FIND(hh, exposition->families, name->text.data, length, family);
	if (family || exposition->count >= exposition->max_series)
		return family;
	family = calloc(1, sizeof(*family) + length + 1);
	if (!family)
		return NULL;
	family->type = name->type;
	memcpy(family->name, name->text.data, length);
	HASH_ADD_KEYPTR(hh, exposition->families, family->name, length, family);
	if (!HASH_WAS_ADDED(family))
		free(MOVE(family));
	return family;
}

static struct series *add_series(struct family *family, const struct series_name *name,
				 const char *metric)
{
	size_t size = name->text.length + 1;
	size_t key_offset = str_equal(name->text.data, name->key.data) ? 0 : size;
	AUTO_FREE struct series *series = calloc(1, sizeof(*series) + key_offset + size);
	AUTO_FREE char *original_name = NULL;

	if (!series)
		return NULL;
	if (!series_name_is_verbatim(metric)) {
		original_name = strdup(metric);
		if (!original_name)
			return NULL;
	}
	memcpy(series->text, name->text.data, size);
	memcpy(series->text + key_offset, name->key.data, size);
	HASH_ADD_KEYPTR(hh, family->series, series->text + key_offset, name->key.length, series);
	if (!HASH_WAS_ADDED(series))
		return NULL;
	series->original_name = MOVE(original_name);
	return MOVE(series);
}

/* Adds the series for that metric if it is new. Returns NULL if there is no room. */
static struct series *find_series(struct exposition *exposition, const struct series_name *name,
				  const char *metric)
{
	struct family *family = series_name_is_usable(name) ? find_family(exposition, name) : NULL;
	struct series *series;

	if (!family)
		return NULL;
	HASH_FIND(hh, family->series, name->key.data, name->key.length, series);
	if (series || exposition->count >= exposition->max_series)
		return series;
	series = add_series(family, name, metric);
	exposition->count += series != NULL;
	return series;
}

/* Moves the metric that has held this series into a series with a distinct name. */
static void vacate(struct exposition *exposition, struct series *series)
{
	struct series_name *name = &exposition->name;

	series_name_restore(name, series->text);
	series_name_disambiguate(name, series->original_name);

	struct series *moved = find_series(exposition, name, series->original_name);
	if (moved)
		moved->sample = series->sample;
	free(MOVE(series->original_name));
	series->sample = (struct sample){ 0 };
}

/* If two metrics map to one series, the one with the verbatim name gets it, or else the first. */
static struct series *claim_series(struct exposition *exposition, const char *metric)
{
	struct series *series = find_series(exposition, &exposition->name, metric);

	if (!series)
		return NULL;
	if (series_name_is_verbatim(metric)) {
		if (series->original_name)
			vacate(exposition, series);
		return series;
	}
	if (series->original_name && str_equal(series->original_name, metric))
		return series;
	series_name_disambiguate(&exposition->name, metric);
	return find_series(exposition, &exposition->name, metric);
}

/*
 * A replayed line must not replace a later one. But a held time that lies ahead of the agent's
 * clock comes from a wrong clock, or one that has been set back, and so it gives way to a line of
 * the present.
 */
static bool is_outdated(const struct sample *held, int64_t time_ns, struct exposition_time now,
			uint64_t life_ns)
{
	if (held->stale_ns <= now.monotonic_ns || time_ns >= held->time_ns)
		return false;
	return held->time_ns <= now.unix_ns || time_ns < now.unix_ns - (int64_t)life_ns;
}

static double to_double(const struct message_field *value)
{
	switch (value->type) {
	case FIELD_FLOAT:
		return value->real;
	case FIELD_INT:
		return (double)value->integer;
	case FIELD_UINT:
		return (double)value->natural;
	default:
		return value->truth;
	}
}

bool exposition_take(struct exposition *exposition, const struct message *message,
		     struct exposition_time now)
{
	bool is_ours = is_own(exposition, message);
	uint64_t life_ns = is_ours ? exposition->own_life_ns : exposition->other_life_ns;

	series_name_make(&exposition->name, message, is_ours ? exposition->hostname_tag : NULL);

	struct series *series = claim_series(exposition, message->name);
	if (!series)
		return false;
	if (!is_outdated(&series->sample, message->time_ns, now, life_ns))
		series->sample = (struct sample){ to_double(message_field(message, "value")),
						  message->time_ns, now.monotonic_ns + life_ns };
	return true;
}

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): it loses track of uthash's links */
void exposition_expire(struct exposition *exposition, uint64_t now_ns)
{
	struct family *family, *next_family;
	struct series *series, *next;

	HASH_ITER(hh, exposition->families, family, next_family) {
		HASH_ITER(hh, family->series, series, next)
			if (series->sample.stale_ns <= now_ns) {
				HASH_DEL(family->series, series);
				free(series->original_name);
				free(series);
				exposition->count--;
			}
		if (!family->series) {
			HASH_DEL(exposition->families, family);
			free(family);
		}
	}
}
/* NOLINTEND(clang-analyzer-unix.Malloc) */

void exposition_write(const struct exposition *exposition, struct buf *out)
{
	char number[NUMBER_SIZE + 2] = " ";

	for (const struct family *family = exposition->families; family; family = family->hh.next) {
		buf_printf(out, "# HELP %s From quietcore.\n# TYPE %s %s\n", family->name,
			   family->name, family->type);
		for (const struct series *series = family->series; series;
		     series = series->hh.next) {
			buf_puts(out, series->text);
			buf_add(out, number,
				number_put_float(number + 1, series->sample.value) - number);
			buf_puts(out, "\n");
		}
	}
}

void exposition_free(struct exposition *exposition)
{
	exposition_expire(exposition, UINT64_MAX);
	series_name_free(&exposition->name);
}
