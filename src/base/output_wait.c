/* Waits for the readers of the queues, and words what they did not get. */
#include <poll.h>

#include "base/duration.h"
#include "base/output.h"
#include "base/output_queue.h"
#include "base/signals.h"

/* A wait that takes longer than this is a long one. */
#define BRIEF_NS (200 * NS_PER_MS)
/* A reader that takes nothing for this long has stalled. */
#define STALL_NS NS_PER_S
/* After a signal, even a reader that makes progress gets only this long. */
#define AFTER_SIGNAL_NS (10 * NS_PER_S)

static void (*before_long_wait)(void *context);
static void *before_long_wait_context;

/* On a busy machine our own thread may get no CPU, so the file must be full too. */
static bool has_stalled(const struct output *output, uint64_t for_ns)
{
	return clock_ns(CLOCK_MONOTONIC) - output->progress_ns >= for_ns &&
	       poll(&(struct pollfd){ .fd = output->fd, .events = POLLOUT }, 1, 0) == 0;
}

static uint64_t next_nap_ns(uint64_t nap_ns)
{
	return MIN(MAX(2 * nap_ns, 50 * NS_PER_US), 20 * NS_PER_MS);
}

bool output_catch_up(uint64_t limit_ns)
{
	uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + limit_ns, nap_ns = 0;

	for (;;) {
		bool is_behind = false, is_moving = false;

		output_queue_lock();
		for (struct output *output = output_queue_first(); output; output = output->next) {
			is_behind |= output_queue_backlog(output) > 0;
			is_moving |= output_queue_backlog(output) && !has_stalled(output, limit_ns);
		}
		output_queue_unlock();
		if (!is_moving || clock_ns(CLOCK_MONOTONIC) >= end_ns)
			return !is_behind;
		nap_ns = next_nap_ns(nap_ns);
		sleep_ns(nap_ns);
	}
}

/* Abandons the readers that get no more time. True if any other reader is still behind. */
static bool is_worth_waiting(bool is_signalled, bool is_time_up)
{
	bool is_worth = false;

	output_queue_lock();
	for (struct output *output = output_queue_first(); output; output = output->next) {
		if (!output_queue_backlog(output))
			continue;
		if (output->written >= output->owed)
			is_worth |= !is_time_up && !has_stalled(output, STALL_NS);
		else if (is_time_up || (is_signalled && has_stalled(output, STALL_NS)))
			output->error = -EINTR;
		else
			is_worth = true;
	}
	output_queue_unlock();
	return is_worth;
}

void output_before_long_wait(void (*release)(void *context), void *context)
{
	before_long_wait = release;
	before_long_wait_context = context;
}

void output_wait(void)
{
	uint64_t end_ns = UINT64_MAX, nap_ns = 0;

	if (output_catch_up(BRIEF_NS))
		return;
	if (before_long_wait)
		before_long_wait(before_long_wait_context);
	while (is_worth_waiting(signals_have_come(), clock_ns(CLOCK_MONOTONIC) >= end_ns)) {
		nap_ns = next_nap_ns(nap_ns);
		signals_take(nap_ns);
		if (signals_have_come())
			end_ns = MIN(end_ns, clock_ns(CLOCK_MONOTONIC) + AFTER_SIGNAL_NS);
	}
}

static void describe_loss(const struct output *output, struct error *loss)
{
	if (output->error == -EINTR) {
		error_format(loss,
			     "a signal ended the wait for the reader of %.300s, so the last %ju "
			     "bytes were not written",
			     output->name, (uintmax_t)(output->owed - output->written));
	} else {
		error_format(loss, "cannot write %s%s", output->is_standard ? "to " : "",
			     output->name);
		error_explain(loss, -output->error);
	}
}

int output_take_error(struct error *err)
{
	int rc = 0;

	output_queue_lock();
	for (struct output *output = output_queue_first(); output; output = output->next) {
		if (!output_queue_has_loss(output) || output->is_error_reported)
			continue;
		output->is_error_reported = true;
		describe_loss(output, err);
		rc = output->error;
		break;
	}
	output_queue_unlock();
	return rc;
}

int output_write_part(struct output *output, const struct buf *bytes)
{
	int rc = output_write(output, bytes);

	if (output_is_full(output))
		output_wait();
	return rc;
}
