/*
 * The inside of a queue, shared by queue.c (adding lines), queue_send.c (the sender thread),
 * queue_bisect.c (finding rejected lines) and queue_spool.c (the spooler thread).
 */
#pragma once

#include "agent/delivery/batch_limit.h"
#include "agent/delivery/queue.h"
#include "agent/delivery/spool.h"
#include "base/notices.h"
#include "base/thread.h"

/* The search for lines that the server will never take. */
struct queue_bisection {
	unsigned failures, failed_probes; /* since lines were last delivered or dropped */
	unsigned proofs;		  /* probes in a row that passed between those failures */
	unsigned pieces;		  /* of the current chunk that were dropped */
	uint64_t most_lines;		  /* in a batch; 0 unless the chunk is being searched */
	bool has_taken_later_line;	  /* as a probe, in the search of this chunk */
	uint64_t trusted_until_ns;	  /* fewer proofs are needed until then */
};

/* What becomes of a batch that has failed. */
enum queue_verdict {
	VERDICT_WAIT, /* with exponential back-off */
	VERDICT_WAIT_BRIEFLY,
	VERDICT_SEND_AGAIN,
	VERDICT_GIVE_UP,
};

struct queue {
	struct queue_request request;
	struct thread sender, spooler;
	atomic_bool is_cancelled;
	uint64_t id_prefix; /* random; it starts the id of each chunk */

	/* Only the sender uses these. */
	struct batch_limit limit;
	unsigned timeouts; /* since lines were last delivered or dropped */
	bool has_logged_shrinking;
	uint64_t silent_until_ns; /* shrinking is not logged again before this */
	struct queue_bisection bisection;
	struct buf taken_line;	  /* a line that the server accepted recently */
	bool is_taken_line_ahead; /* that line was a probe, and is still queued */

	/* Guards the spool, and taking a chunk off the list. Lock it before `lock`. */
	pthread_mutex_t disk_lock;
	struct spool *spool; /* NULL while it cannot be opened */
	uint64_t reopen_ns;

	pthread_mutex_t lock; /* for all below */
	pthread_cond_t wakes_sender, wakes_spooler, has_settled;
	struct chunk *first, *last; /* in memory, and newer than all spooled chunks */
	struct chunk *current;	    /* being sent: the first, or one of the spool */
	struct buf spare;
	struct buf newest_line; /* a line that was added recently */
	uint64_t bytes, tickets, urgent_ticket;
	uint64_t spooled_count; /* without the current chunk */
	struct stats_flow flow;
	bool is_failing, is_broken, has_lost;
	bool has_successor, is_spooler_done, has_sender_ended;
	bool awaits_spool;   /* nothing is sent before the first attempt to open it */
	bool lacks_spool;    /* it has a folder, but no spool is open there */
	bool changes_folder; /* the successor would not find what is spooled */
	uint64_t stop_ns;    /* the deadline of queue_begin_stop; 0 before that call */
	struct notices notices;
};

/* The two threads; each takes the queue. */
void *queue_send_all(void *context);
void *queue_spool_all(void *context);

/* The caller holds the lock. UINT64_MAX is no deadline. */
void queue_wait(struct queue *queue, pthread_cond_t *condition, uint64_t deadline_ns);
void queue_unlink_first(struct queue *queue);
void queue_discard(struct queue *queue, struct chunk *chunk);
/* A random time from half of `ns` to all of it, so that a cluster's nodes do not send together. */
uint64_t queue_spread(uint64_t ns);

/* Copies the first of these lines, to serve as a probe. */
void queue_keep_sample(struct buf *sample, const char *lines, size_t length);
/* The sender calls this with no lock, when the chunk's next `count` lines got -EREMOTEIO. */
enum queue_verdict queue_judge_failure(struct queue *queue, const struct chunk *chunk,
				       uint64_t count);
/* The sender calls this after lines of the chunk were delivered or dropped. */
void queue_bisection_advance(struct queue *queue, const struct chunk *chunk);

/* Once the sender has ended: drops the part of the current chunk that it has sent. */
void queue_trim_current(struct queue *queue);

/* For these two, the caller holds `disk_lock` but not `lock`. */
void queue_forget_spooled(struct queue *queue, const struct chunk *chunk);
/* The oldest chunk of the spool, which becomes the current one; or NULL. */
struct chunk *queue_unspool(struct queue *queue);
