/*
 * The interface of a receiver, which takes metrics from the network. To add one, write a file
 * that defines a `struct receiver_type`, and list it in agent/receivers/receiver.c.
 */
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
	struct message_emitter *out; /* set before `start` */
	struct notices notices;
};

struct receiver_type {
	const char *name, *source;
	size_t size;
	/* Fills in up to three tables. */
	void (*list_options)(struct receiver *receiver, struct option_table *tables);
	/* Checks the options that were read, and starts nothing. */
	int (*configure)(struct receiver *receiver, struct error *err);
	/* Where it listens, with no secret in it. */
	const char *(*target)(const struct receiver *receiver);
	/* Opens what needs root. At a reload, `running` are the old receivers. May be NULL. */
	int (*open)(struct receiver *receiver, struct receiver *const *running, size_t count,
		    struct error *err);
	int (*start)(struct receiver *receiver, struct error *err);
	/* Nothing is emitted once this returns. It is also called without `start`, and twice. */
	void (*stop)(struct receiver *receiver);
	/* Frees what `configure` and `open` have acquired, however far they came. */
	void (*close)(struct receiver *receiver);
};

/* Reads the options, and opens nothing. options_find_type has the codes for an unknown type. */
int receiver_new(const struct config_node *node, struct context *context, struct receiver **out,
		 struct error *err);
void receiver_free(struct receiver *receiver);
DEFINE_AUTO(struct receiver *, receiver_free)

/* The defaults that a request sets for all its lines. */
struct receiver_line_defaults {
	int64_t precision_ns; /* 0 for the receiver's */
	const char *cluster;  /* for lines without that tag; NULL or empty for none */
};

/*
 * Emits the good lines of `text`, which is modified and must have a NUL after it. If there were bad
 * lines too, it fails with -EINVAL and describes the first.
 */
int receiver_take(struct receiver *receiver, char *text, size_t length,
		  const struct receiver_line_defaults *defaults, struct error *err);
