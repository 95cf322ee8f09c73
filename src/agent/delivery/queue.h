/*
 * A sink's bounded queue of lines, and the thread that sends them: oldest first, and at least once.
 * With a spool folder, a second thread moves lines that cannot be sent to disk.
 *
 * The main thread creates, starts, stops and frees a queue. Any thread may add lines.
 */
#pragma once

#include <stdatomic.h>

#include "agent/metric/encode.h"
#include "agent/metric/stats.h"
#include "base/error.h"

/* Whole lines, for one attempt to send them. */
struct queue_batch {
	const char *lines;
	size_t length;
	const char *id; /* the same at each attempt, and after a restart */
	const atomic_bool *is_cancelled;

	/* The sink may set these. */
	uint64_t retry_after_ns; /* the pause that the server asks for */
	size_t most_bytes;	 /* with -EMSGSIZE: the size that would fit, if known */
	size_t taken_bytes;	 /* with -ECANCELED: how much was written */
	/* With success: lines that were left out. They count as lost if `err` has a text. */
	uint64_t refused_count;
};

struct queue_request {
	const char *name; /* of the sink */
	struct metric_line_format format;
	uint64_t max_bytes;
	bool delays_full_batches; /* so that nodes whose ticks are aligned do not send together */
	uint64_t delay_ns;	  /* how long a line may wait for its batch to fill */
	uint64_t batch_lines, batch_bytes; /* limits; the first is 0 for none */
	uint64_t first_pause_ns, longest_pause_ns, pause_factor; /* back-off between attempts */
	const char *spool_folder;				 /* NULL for none */
	uint64_t max_spool_bytes;
	bool keeps_ids; /* the server deduplicates by id, so avoid merging or splitting batches */
	bool resumes;	/* `send` reports `taken_bytes`, so cancelling it repeats nothing */
	/*
	 * Sends a batch, on the queue's thread. Returns 0 or one of these codes. Any other failure
	 * drops the lines.
	 * -EAGAIN	The server cannot be reached, or asks for another attempt.
	 * -ETIMEDOUT	A connection was made, but the transfer or its answer timed out.
	 * -EREMOTEIO	The server failed, either by itself or because of this batch.
	 * -EMSGSIZE	The batch is too large.
	 * -EACCES	The server rejects the client, not the lines. They wait if there is a spool.
	 * -ECANCELED	The attempt was cancelled.
	 * -EPIPE	Nothing can ever be sent again.
	 */
	int (*send)(void *context, struct queue_batch *batch, struct error *err);
	void *context;
};

struct queue;

int queue_new(const struct queue_request *request, struct queue **out, struct error *err);
/* Takes over the lines that a stopped queue could not send. Call it before queue_start. */
void queue_inherit(struct queue *queue, struct queue *stopped);
/* The spool is opened in the background, and its lines are sent first. */
int queue_start(struct queue *queue, struct error *err);

/* Whether `bytes` more would fit. If not, the queued lines are sent or spooled at once. */
bool queue_has_room(struct queue *queue, size_t bytes);
/*
 * Queues `count` lines, and never waits for the sink. Lines that do not fit are dropped and
 * counted, unless queue_has_room has admitted them. Returns a ticket for queue_settle.
 */
uint64_t queue_add(struct queue *queue, const struct buf *lines, uint64_t count, bool is_admitted);
/* Logs, once for each cause, that the message `name` could not be queued. */
void queue_report_drop(struct queue *queue, const char *fault, const char *name);
/* Flushes the lines up to that ticket. True if they are delivered or spooled by the deadline. */
bool queue_settle(struct queue *queue, uint64_t ticket, uint64_t deadline_ns);
/* Adds the queue's counters to `sum`. */
void queue_count(struct queue *queue, struct stats_flow *sum);
/* Whether `send` has returned -EPIPE. */
bool queue_is_broken(struct queue *queue);
/* Whether any line has been lost to a fault. */
bool queue_has_lost(struct queue *queue);

/*
 * Asks the queue to send its remaining lines by the deadline, and returns at once. With a
 * successor, the queue only finishes the attempt that is under way.
 */
void queue_begin_stop(struct queue *queue, uint64_t deadline_ns, const struct queue *successor);
/*
 * Waits for the stop, and spools what is left. Returns false if the sink or the disk still hangs;
 * the queue must then not be freed until queue_has_ended.
 */
bool queue_stop(struct queue *queue);
bool queue_has_ended(struct queue *queue);
/* Accepts NULL. */
void queue_free(struct queue *queue);
