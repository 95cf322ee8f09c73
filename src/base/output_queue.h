/*
 * The queue behind each destination of base/output.h, and the thread that writes it out. Only
 * output.c and output_wait.c use this header.
 */
#pragma once

#include <sys/stat.h>

#include "base/buf.h"
#include "base/thread.h"

struct output {
	struct output *next;
	const char *name; /* for a message; the path, unless it is a standard stream */
	bool is_standard;
	struct stat file;
	int fd; /* -1 while a FIFO has no reader yet, and when it is closed */
	bool is_closing, is_closed;
	bool lacks_nowait;  /* the file does not support RWF_NOWAIT */
	bool must_be_whole; /* a reader that goes away is an error */

	struct thread thread;
	pthread_cond_t has_work;
	struct buf waiting, writing; /* only the thread touches `writing` */
	/* Positions in all the bytes that were ever queued. A loss before `owed` is an error. */
	uint64_t queued, owed, written;
	uint64_t progress_ns; /* when the reader last took something, or had nothing to take */
	int error;	      /* of the first write that failed; -EINTR if we gave up waiting */
	bool is_error_reported;
};

/* The output of STDOUT_FILENO or STDERR_FILENO. */
struct output *output_queue_standard(int fd);

/* One lock guards the list and every queue. It is never held during a write that may block. */
void output_queue_lock(void);
void output_queue_unlock(void);

/* The functions below need the lock. */

/* The head of the list of all outputs. An output is never removed from the list. */
struct output *output_queue_first(void);
/* Reuses a closed output of that path, so that a loop adds no threads. NULL without memory. */
struct output *output_queue_find_or_add(const char *path);
/* Starts the output's thread, unless it is running. False if no thread can be created. */
bool output_queue_start_thread(struct output *output);
/* Queues `bytes`. With `is_owed`, losing them is an error. The caller then signals `has_work`. */
int output_queue_append(struct output *output, const struct buf *bytes, bool is_owed);
/* Closes the descriptor, and releases the lock meanwhile. */
void output_queue_close_file(struct output *output);
/* Whether bytes were lost that the user must hear of. */
bool output_queue_has_loss(const struct output *output);

/* The bytes that are still to be written. After an error there are none. */
static inline uint64_t output_queue_backlog(const struct output *output)
{
	return output->error ? 0 : output->queued - output->written;
}
