/*
 * The interface of a sink. To add one, write a file that defines a `struct sink_type`, and list it
 * in agent/sinks/sink.c. The sink's queue does the batching, retrying and spooling.
 */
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
	bool is_remote; /* it pushes to a server, and so has the keys for batches and retries */
	uint64_t delay_ns, batch_lines; /* the defaults of flush_delay and batch_size */

	/* Checks the options that were read, and starts nothing. */
	int (*configure)(struct sink *sink, struct error *err);
	/* Where it sends to, with no secret in it. */
	const char *(*target)(const struct sink *sink);
	/*
	 * Opens files and sockets; may be NULL. At a reload the agent may no longer be root, so a
	 * sink can share those of `predecessor`, the running sink with the same target. Otherwise
	 * that is NULL.
	 */
	int (*open)(struct sink *sink, const struct sink *predecessor, struct error *err);
	/* If this is NULL, the texts from `target` are compared. */
	bool (*has_same_target)(const struct sink *sink, const struct sink *other);
	/* For a sink that runs a server; both may be NULL. `close` must stop it too. */
	int (*start)(struct sink *sink, struct error *err);
	void (*stop)(struct sink *sink);
	/* On the sink's own thread; see struct queue_request. */
	int (*send)(void *sink, struct queue_batch *batch, struct error *err);
	/* Frees what `configure` and `open` have acquired, however far they came. */
	void (*close)(struct sink *sink);
};

/* Reads the options, and opens nothing. options_find_type has the codes for an unknown type. */
int sink_new(const struct config_node *node, struct context *context, struct sink **out,
	     struct error *err);
/* Turns on the warnings about lines that cc-metric-store would misread. For `configure`. */
void sink_expect_metric_store(struct sink *sink);
bool sink_has_same_target(const struct sink *sink, const struct sink *other);
int sink_open(struct sink *sink, const struct sink *predecessor, struct error *err);
int sink_start(struct sink *sink, struct error *err);
void sink_describe(const struct sink *sink, struct buf *out);
void sink_free(struct sink *sink);
DEFINE_AUTO(struct sink *, sink_free)

/* One thread's lines for a sink, before they are queued. Set `sink`, and zero the rest. */
struct sink_buffer {
	struct sink *sink;
	struct buf lines;
	uint64_t count;
	struct stats_flow flow; /* of the messages that never reach the queue */
	uint64_t ticket;	/* of the last lines that were queued */
	bool is_admitted;
};

/* Applies the sink's rules, which may change the message, and encodes it. */
void sink_buffer_take(struct sink_buffer *sink_buffer, struct message *message);
void sink_buffer_flush(struct sink_buffer *sink_buffer);
