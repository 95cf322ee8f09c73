/* A queue, as its files share it: one takes lines in, one sends them, and one spools them. */
#pragma once

#include "agent/delivery/batch_limit.h"
#include "agent/delivery/queue.h"
#include "agent/delivery/spool.h"
#include "base/notices.h"
#include "base/thread.h"

/* The search for lines that the server will never take. */
struct queue_bisection {
	unsigned failures, failed_probes; /* since lines were last delivered or given up */
	unsigned proofs;		  /* probes in a row that passed between those failures */
	unsigned pieces;		  /* of the current chunk, that were given up */
	uint64_t most_lines;		  /* in a parcel; 0 unless the chunk is being searched */
	bool has_taken_later_line;	  /* as a probe, in the search of this chunk */
	uint64_t trusted_until_ns;
};

/* What becomes of a parcel that has failed. */
enum queue_verdict {
	VERDICT_WAIT, /* longer each time */
	VERDICT_WAIT_BRIEFLY,
	VERDICT_SEND_AGAIN,
	VERDICT_GIVE_UP,
};

struct queue {
	struct queue_request request;
	struct thread sender, spooler;
	atomic_bool is_cancelled;
	uint64_t id_prefix; /* random; it starts the id of each chunk */

	/* The sender's alone. */
	struct batch_limit limit;
	unsigned timeouts; /* since lines were last delivered or given up */
	bool has_logged_shrinking;
	uint64_t silent_until_ns; /* about shrinking */
	struct queue_bisection bisection;
	struct buf taken_line;	  /* one that the server took lately */
	bool is_taken_line_ahead; /* it was a probe, and its turn has not come */

	/* For the spool, and for taking a chunk off the list. It is locked first. */
	pthread_mutex_t disk_lock;
	struct spool *spool; /* NULL while it cannot be opened */
	uint64_t reopen_ns;

	pthread_mutex_t lock; /* for all below */
	pthread_cond_t wakes_sender, wakes_spooler, has_settled;
	struct chunk *first, *last; /* not in the spool, and newer than all that is */
	struct chunk *current;	    /* being sent: the first, or one of the spool */
	struct buf spare;
	struct buf newest_line; /* one that was offered lately */
	uint64_t bytes, tickets, urgent_ticket;
	uint64_t spooled_count; /* without the current chunk */
	struct stats_flow flow;
	bool is_failing, is_broken, has_lost;
	bool has_successor, is_spooler_done, has_sender_ended;
	bool awaits_spool;   /* nothing is sent before the first attempt to open it */
	bool lacks_spool;    /* it has a folder, but no spool is open there */
	bool changes_folder; /* the heir would not find what is spooled */
	uint64_t stop_ns;    /* 0 until it is told to */
	struct notices notices;
};

/* The two threads; each takes the queue. */
void *queue_send_all(void *context);
void *queue_spool_all(void *context);

/* With the lock held. UINT64_MAX is no deadline. */
void queue_wait(struct queue *queue, pthread_cond_t *condition, uint64_t deadline_ns);
void queue_unlink_first(struct queue *queue);
void queue_discard(struct queue *queue, struct chunk *chunk);
/* From half of `ns` to all of it, so that a cluster does not strike at once. */
uint64_t queue_spread(uint64_t ns);

/* Copies the first of these lines, to serve as a probe. */
void queue_keep_sample(struct buf *sample, const char *lines, size_t length);
/* For the sender, with no lock: after -EREMOTEIO for the chunk's next `count` lines. */
enum queue_verdict queue_judge_failure(struct queue *queue, const struct chunk *chunk,
				       uint64_t count);
/* For the sender: after lines of the chunk were delivered or given up. */
void queue_bisection_advance(struct queue *queue, const struct chunk *chunk);

/* Once the sender has ended: drops the part of the current chunk that it has sent. */
void queue_trim_current(struct queue *queue);

/* With the disk's lock alone. */
void queue_forget_spooled(struct queue *queue, const struct chunk *chunk);
/* The oldest chunk of the spool, which becomes the current one; or NULL. */
struct chunk *queue_unspool(struct queue *queue);
