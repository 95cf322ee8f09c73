/* A sink's bounded queue of lines, with the thread that sends them: oldest first, at least once. */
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

	uint64_t retry_after_ns; /* set by the sink, if the server asks for a pause */
	size_t most_bytes;	 /* and with -EMSGSIZE, if it knows what would fit */
	size_t taken_bytes;	 /* and with -ECANCELED, if it has written a part */
	uint64_t refused_count;	 /* and with success, if it left some out; with an error's text if
				    that is a fault */
};

struct queue_request {
	const char *name; /* of the sink */
	struct metric_line_format format;
	uint64_t max_bytes;
	uint64_t delay_ns;		   /* how long a line may wait for others */
	uint64_t batch_lines, batch_bytes; /* the first may be 0 */
	uint64_t first_pause_ns, longest_pause_ns, pause_factor; /* between attempts */
	const char *spool_folder;				 /* NULL for none */
	uint64_t max_spool_bytes;
	bool keeps_ids; /* the server knows a repeat by its id, so a repeat should be the same */
	bool resumes;	/* an attempt can be called off at no cost, as it tells how far it came */
	/*
	 * Returns 0, or one of these. Any other failure gives the lines up.
	 * -EAGAIN	The server cannot be reached, or asks for another attempt.
	 * -ETIMEDOUT	A connection was made, but the transfer or its answer ran out of time.
	 * -EREMOTEIO	The server answered with a failure that may be its own or the parcel's.
	 * -EMSGSIZE	The parcel is too large.
	 * -EACCES	We are refused, and not the lines, which wait if there is a spool.
	 * -ECANCELED	It was called off.
	 * -EPIPE	Nothing can ever be sent.
	 */
	int (*send)(void *context, struct queue_batch *batch, struct error *err);
	void *context;
};

struct queue;

int queue_new(const struct queue_request *request, struct queue **out, struct error *err);
/* Takes over what a queue that has stopped could not send. Before queue_start. */
void queue_inherit(struct queue *queue, struct queue *stopped);
/* The spool is opened in the background, and its lines go first. */
int queue_start(struct queue *queue, struct error *err);

bool queue_has_room(struct queue *queue, size_t bytes);
/*
 * Never waits for the sink: lines that have no room are dropped and counted, unless they were
 * admitted. Returns a ticket for queue_settle.
 */
uint64_t queue_add(struct queue *queue, const struct buf *lines, uint64_t count, bool is_admitted);
/* Says once that a message of that name could not be queued. */
void queue_report_drop(struct queue *queue, const char *fault, const char *name);
/* Hurries the lines up to that ticket. True if they are delivered or spooled by the deadline. */
bool queue_settle(struct queue *queue, uint64_t ticket, uint64_t deadline_ns);
void queue_count(struct queue *queue, struct stats_flow *sum);
bool queue_is_broken(struct queue *queue);
bool queue_has_lost(struct queue *queue);

/* Sends the rest until the deadline; or with an heir, only ends the attempt that is under way. */
void queue_begin_stop(struct queue *queue, uint64_t deadline_ns, const struct queue *successor);
/* Spools what is left. False if the sink or the disk still hangs; then it must not be freed. */
bool queue_stop(struct queue *queue);
/* After queue_stop: whether what hung has ended since. */
bool queue_has_ended(struct queue *queue);
void queue_free(struct queue *queue);
