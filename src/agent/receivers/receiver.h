/* What a receiver is. Adding one takes a file, and a row in agent/receivers/receiver.c. */
#pragma once

#include "agent/metric/decode.h"
#include "agent/metric/stats.h"
#include "agent/processor/context.h"
#include "base/notices.h"

/* The first member of each receiver's own state, which starts zeroed. */
struct receiver {
	struct stats stats;
	const struct receiver_type *type;
	const struct config_node *node; /* its key is the receiver's name */
	const struct context *context;
	struct processor_request rules;
	struct processor *processor;
	int64_t precision_ns; /* 0 to infer it */
	uint64_t max_line_bytes;
	char source[128];
	struct message_emitter *out; /* from the start on */
	struct notices notices;
};

struct receiver_type {
	const char *name, *source;
	size_t size;
	/* Fills in up to three tables. */
	void (*list_options)(struct receiver *receiver, struct option_table *tables);
	/* After the options are read; it starts nothing. */
	int (*configure)(struct receiver *receiver, struct error *err);
	/* Where it listens, with no secret in it. */
	const char *(*target)(const struct receiver *receiver);
	/* Takes what needs root. At a reload, `running` are the receivers before. May be NULL. */
	int (*open)(struct receiver *receiver, struct receiver *const *running, size_t count,
		    struct error *err);
	int (*start)(struct receiver *receiver, struct error *err);
	/* It takes nothing more when this returns. Also without a start. */
	void (*stop)(struct receiver *receiver);
	/* Once `configure` has been called, also after a failure. */
	void (*close)(struct receiver *receiver);
};

/* Opens nothing. -ENOENT for a type that we lack. */
int receiver_new(const struct config_node *node, struct context *context, struct receiver **out,
		 struct error *err);
void receiver_free(struct receiver *receiver);
DEFINE_AUTO(struct receiver *, receiver_free)

/* What a request says of all its lines. */
struct receiver_line_defaults {
	int64_t precision_ns; /* 0 for the receiver's */
	const char *cluster;  /* for lines without that tag; NULL or empty for none */
};

/*
 * Passes on the good lines of `text`, which is changed and has a NUL after it. Returns false if
 * there were bad ones, with the first in `why`.
 */
bool receiver_take(struct receiver *receiver, char *text, size_t length,
		   const struct receiver_line_defaults *defaults, struct error *why);
