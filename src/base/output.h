/*
 * Output that cannot hold up a measurement. A terminal can be stopped and a pipe can go unread.
 * O_NONBLOCK does not help, because the shell shares that flag with us. So each destination has a
 * queue, and a thread that empties it with blocking writes. Any thread may add to a queue.
 */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* A queue of this size is full. It still accepts more, but a periodic writer must then pause. */
#define OUTPUT_FULL_MB 4

struct output;

/*
 * Turns the queues on. Before this call, and in a command that measures nothing, a write blocks
 * until the reader takes it, and returns its own error.
 */
void output_start_queues(void);
/* Gives the writer threads the caller's CPUs and priority. Call it when those have changed. */
void output_follow_caller(void);

/*
 * `fd` is STDOUT_FILENO or STDERR_FILENO. If both are one file, they share a queue, which keeps
 * their lines in order.
 */
struct output *output_standard(int fd);
/* Creates or truncates a file, or opens a device or a FIFO without waiting for its reader. */
int output_open(const char *path, struct output **out, struct error *err);
/* Makes it an error if the reader goes away, for a file of which a part is useless. */
void output_require_complete(struct output *output);
/* The file is closed once its queue is empty. Accepts NULL and the standard streams. */
void output_close(struct output *output);

/* Writes or queues `bytes`. output_take_error returns a later error with the queued bytes. */
int output_write(struct output *output, const struct buf *bytes);
/* The same for a part of a long text. It waits while the queue is full, so nothing may be
 * measuring. */
int output_write_part(struct output *output, const struct buf *bytes);
/* Writes text that is soon out of date, such as a progress line. Losing it is no error. */
void output_write_transient(struct output *output, const struct buf *bytes);

/* Whether the queue is empty, and whether it holds OUTPUT_FULL_MB or more. */
bool output_is_idle(struct output *output);
bool output_is_full(struct output *output);
/* Whether a queued write has failed, other than by the reader's going away. */
bool output_has_failed(struct output *output);
const char *output_name(const struct output *output);

/*
 * Waits up to `limit_ns` for the queues to empty, but not for a reader that has already stalled.
 * True if everything is written.
 */
bool output_catch_up(uint64_t limit_ns);
/*
 * Waits until everything is written, however slow the readers are, so nothing may be measuring or
 * tracing meanwhile. After a signal has asked us to end, it abandons a reader that takes nothing
 * for a second, and every reader after ten seconds.
 */
void output_wait(void);
/* Makes output_wait call `release` before it starts a long wait. NULL removes the callback. */
void output_before_long_wait(void (*release)(void *context), void *context);
/* Returns the error of a queued write, once for each output that has lost bytes; then 0. */
int output_take_error(struct error *err);
