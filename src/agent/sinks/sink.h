/* What a sink is. Adding one takes a file, and a row in agent/sinks/sink.c. */
#pragma once

#include "agent/delivery/queue.h"
#include "agent/delivery/trust.h"
#include "agent/processor/context.h"

/* The first member of each sink's own state, which starts zeroed. */
struct sink {
	struct stats stats;
	const struct sink_type *type;
	const struct config_node *node; /* its key is the sink's name */
	struct context *context;
	struct processor_request rules;
	struct processor *processor;
	struct trust trust;
	bool skips_overwrite_check;
	struct overwrites *overwrites; /* NULL unless it may feed cc-metric-store */
	struct queue_request request;
	struct queue *queue; /* once it is open */
};

struct sink_type {
	const char *name;
	size_t size;
	const struct option_row *options;
	struct option_table (*more_options)(struct sink *sink); /* may be NULL */
	/* It pushes to a server, and so takes the keys on batches and retries. These are defaults:
	 */
	bool is_remote;
	uint64_t delay_ns, batch_lines;

	/* After the options are read; it starts nothing. */
	int (*configure)(struct sink *sink, struct error *err);
	/* Where it sends to, with no secret in it. */
	const char *(*target)(const struct sink *sink);
	/*
	 * At a reload we may be root no more; `twin` is then a running sink of this type that
	 * `has_same_target` accepts, or NULL. Without that function, the targets must be equal. May
	 * be NULL.
	 */
	int (*open)(struct sink *sink, const struct sink *predecessor, struct error *err);
	bool (*has_same_target)(const struct sink *sink, const struct sink *other);
	/* For one that serves; both may be NULL. `close` stops it too. */
	int (*start)(struct sink *sink, struct error *err);
	void (*stop)(struct sink *sink);
	/* On the sink's own thread; see struct queue_request. */
	int (*send)(void *sink, struct queue_batch *batch, struct error *err);
	/* Once `configure` has been called, also after a failure. */
	void (*close)(struct sink *sink);
};

/* Opens nothing. -ENOENT for a type that we lack. */
int sink_new(const struct config_node *node, struct context *context, struct sink **out,
	     struct error *err);
/* For `configure` of a sink that may feed cc-metric-store: it warns of what that would misread. */
void sink_expect_metric_store(struct sink *sink);
bool sink_has_same_target(const struct sink *sink, const struct sink *other);
int sink_open(struct sink *sink, const struct sink *predecessor, struct error *err);
int sink_start(struct sink *sink, struct error *err);
void sink_describe(const struct sink *sink, struct buf *out);
void sink_free(struct sink *sink);
DEFINE_AUTO(struct sink *, sink_free)

/* One thread's lines for a sink, before they are queued. Start with the sink. */
struct sink_buffer {
	struct sink *sink;
	struct buf lines;
	uint64_t count;
	struct stats_flow flow; /* of those that never reach the queue */
	uint64_t ticket;	/* of the last that did */
	bool is_admitted;
};

/* The message may be changed. */
void sink_buffer_take(struct sink_buffer *sink_buffer, struct message *message);
void sink_buffer_flush(struct sink_buffer *sink_buffer);
