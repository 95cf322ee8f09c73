/*
 * A message is a metric or an event on its way through the agent. It owns none of its texts, which
 * are valid only until `emit` returns, so making a message allocates nothing.
 */
#pragma once

#include "base/util.h"

#define PAIR_LIMIT 256
#define FIELD_LIMIT 256

/* Sorted by key. */
struct message_pairs {
	size_t count;
	struct message_pair {
		const char *key, *value;
	} items[PAIR_LIMIT];
};

enum message_field_type {
	FIELD_FLOAT,
	FIELD_INT,
	FIELD_UINT,
	FIELD_BOOL,
	FIELD_STRING
};

struct message_field {
	const char *key;
	enum message_field_type type;
	union {
		double real;
		int64_t integer;
		uint64_t natural;
		bool truth;
		const char *text;
	};
};

/* The one field of a metric. */
#define VALUE_FLOAT(x) ((struct message_field){ "value", FIELD_FLOAT, .real = (x) })
#define VALUE_INT(x) ((struct message_field){ "value", FIELD_INT, .integer = (x) })
#define VALUE_UINT(x) ((struct message_field){ "value", FIELD_UINT, .natural = (x) })
#define VALUE_TEXT(x) ((struct message_field){ "value", FIELD_STRING, .text = (x) })

/* A message's type follows from which field it has. */
enum message_type {
	MESSAGE_METRIC,
	MESSAGE_EVENT,
	MESSAGE_LOG,
	MESSAGE_CONTROL,
	MESSAGE_QUERY,
	MESSAGE_UNKNOWN
};
extern const char *const message_type_names[], *const message_type_fields[];

struct message {
	const char *name;
	int64_t time_ns;
	bool is_overfull; /* something did not fit, so it must not be sent */
	struct message_pairs tags;
	struct message_pairs meta; /* not sent, unless moved to the tags */
	size_t field_count;
	struct message_field fields[FIELD_LIMIT]; /* sorted by key */
	size_t kept_bytes;
	char kept[2048]; /* storage for message_keep */
};

/* A message is large and mostly unused, so it is neither zeroed nor assigned. */
void message_start(struct message *message, const char *name, int64_t time_ns);
void message_copy(struct message *to, const struct message *from);

/* These replace what has the same key. */
void message_set_tag(struct message *message, const char *key, const char *value);
void message_set_meta(struct message *message, const char *key, const char *value);
void message_set_field(struct message *message, struct message_field field);

/* A copy that lasts as long as the message. */
const char *message_keep(struct message *message, const char *text);
const struct message_field *message_field(const struct message *message, const char *key);
void message_remove_field(struct message *message, const char *key);
enum message_type message_type(const struct message *message);

const char *pairs_get(const struct message_pairs *pairs, const char *key);
void pairs_remove(struct message_pairs *pairs, const char *key);

/* Where messages go next. `emit` may change the message. It serves one thread at a time. */
struct message_emitter {
	void (*emit)(struct message_emitter *emitter, struct message *message);
	void (*flush)(struct message_emitter *emitter); /* a batch is complete */
	/*
	 * For a receiver, before a batch of about that size. Returns true if one sink has room for
	 * the batch, or with `needs_all` if every sink has. The sinks with room then accept all of
	 * it.
	 */
	bool (*admit)(struct message_emitter *emitter, size_t bytes, bool needs_all);
	/* Waits up to `ns` for all that was flushed to be delivered or spooled. */
	bool (*settle)(struct message_emitter *emitter, uint64_t ns);
	/* Counts input that never became a message, such as bad lines. */
	void (*reject)(struct message_emitter *emitter, uint64_t count);
};
