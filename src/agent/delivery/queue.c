/* A queue's public side: adding lines, counting them, and starting and stopping its threads. */

#include <assert.h>

#include "agent/delivery/queue_state.h"
#include "agent/metric/decode.h"
#include "base/duration.h"
#include "base/log.h"

#define SPOOLED_DELAY_NS (400 * NS_PER_MS)
#define OPENING_TIMEOUT_NS (100 * NS_PER_MS)
#define CANCEL_TIMEOUT_NS (300 * NS_PER_MS)
/* Spoolers get this long beyond the stop's shared deadline, and each gets at least the second. */
#define SPOOLER_TIMEOUT_NS (10 * NS_PER_S)
#define LEAST_SPOOLER_TIMEOUT_NS NS_PER_S

static void log_notice(void *context, const char *text, bool has_cleared)
{
	const struct queue *queue = context;

	log_at(has_cleared ? LOG_LEVEL_INFO : LOG_LEVEL_ERROR, "sink %s: %s%s", queue->request.name,
	       has_cleared ? "this no longer holds: " : "", text);
}

int queue_new(const struct queue_request *request, struct queue **out, struct error *err)
{
	assert(request->send && request->batch_bytes && request->pause_factor);

	struct queue *queue = calloc(1, sizeof(*queue));

	if (!queue)
		return error_no_memory(err);
	*queue = (struct queue){ *request,
				 .id_prefix = random_u64(),
				 .limit = batch_limit_of(request->batch_bytes),
				 .disk_lock = PTHREAD_MUTEX_INITIALIZER,
				 .lock = PTHREAD_MUTEX_INITIALIZER,
				 .notices = { log_notice, queue } };
	if (request->spool_folder)
		queue->request.delay_ns = MIN(request->delay_ns, SPOOLED_DELAY_NS);
	thread_cond_init(&queue->wakes_sender);
	thread_cond_init(&queue->wakes_spooler);
	thread_cond_init(&queue->has_settled);
	*out = queue;
	return 0;
}

void queue_wait(struct queue *queue, pthread_cond_t *condition, uint64_t deadline_ns)
{
	struct timespec deadline = timespec_of(deadline_ns);

	if (deadline_ns == UINT64_MAX)
		pthread_cond_wait(condition, &queue->lock);
	else
		pthread_cond_timedwait(condition, &queue->lock, &deadline);
}

uint64_t queue_spread(uint64_t ns)
{
	return ns ? ns - random_u64() % (ns / 2 + 1) : 0;
}

static void link_last(struct queue *queue, struct chunk *chunk)
{
	chunk->next = NULL;
	chunk->ticket = ++queue->tickets;
	*(queue->last ? &queue->last->next : &queue->first) = chunk;
	queue->last = chunk;
	queue->bytes += chunk->lines.length;
}

void queue_unlink_first(struct queue *queue)
{
	assert(queue->first && queue->bytes >= queue->first->lines.length);
	queue->bytes -= queue->first->lines.length;
	queue->first = queue->first->next;
	queue->last = queue->first ? queue->last : NULL;
	pthread_cond_broadcast(&queue->has_settled);
}

void queue_discard(struct queue *queue, struct chunk *chunk)
{
	buf_retire(&chunk->lines, &queue->spare);
	free(chunk);
}

/*
 * The caller holds the lock. A sender that hangs keeps its chunk, so the caller gets a copy, or
 * NULL.
 */
static struct chunk *take_first(struct queue *stopped)
{
	struct chunk *chunk = stopped->first;

	queue_unlink_first(stopped);
	if (chunk != stopped->current)
		return chunk;
	if (stopped->has_sender_ended)
		return MOVE(stopped->current);

	struct chunk *copy = malloc(sizeof(*copy));
	if (!copy)
		return NULL;
	*copy = *chunk;
	copy->lines = (struct buf){ 0 };
	buf_add(&copy->lines, chunk->lines.data, chunk->lines.length);
	if (copy->lines.failed) {
		queue_discard(stopped, copy);
		return NULL;
	}
	chunk_trim(copy);
	return copy;
}

void queue_inherit(struct queue *queue, struct queue *stopped)
{
	const struct metric_line_format *old = &stopped->request.format,
					*new = &queue->request.format;

	assert(stopped->stop_ns && !queue->sender.is_running);
	/* A spooler that hangs may be reading the chunks, and will write them if it recovers. */
	if (stopped->spooler.is_running)
		return;
	pthread_mutex_lock(&stopped->lock);
	if (old->precision_ns == new->precision_ns)
		queue_keep_sample(&queue->newest_line, stopped->newest_line.data,
				  stopped->newest_line.length);
	/*
	 * A slow store stays slow, and a batch that was under way must be cut the same way to keep
	 * its id.
	 */
	if (stopped->has_sender_ended && queue->request.batch_bytes == stopped->request.batch_bytes)
		queue->limit = stopped->limit;
	while (stopped->first) {
		uint64_t count = stopped->first->count - stopped->first->sent_count;
		struct chunk *chunk = take_first(stopped);

		if (!chunk) {
			queue->flow.in += count;
			queue->flow.dropped += count;
			queue->has_lost = true;
			notices_report(&queue->notices,
				       "lines are dropped, as the agent is out of memory");
			continue;
		}
		if (old->precision_ns != new->precision_ns ||
		    old->has_no_uints != new->has_no_uints)
			lines_convert(&chunk->lines, old->precision_ns, new);
		chunk->is_sealed = true;
		queue->flow.in += chunk->count;
		link_last(queue, chunk);
	}
	pthread_mutex_unlock(&stopped->lock);
}

/* An intact spool opens at once, and its lines are then counted from the first sample on. */
static void await_spool_briefly(struct queue *queue)
{
	uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + OPENING_TIMEOUT_NS;

	pthread_mutex_lock(&queue->lock);
	while (queue->awaits_spool && clock_ns(CLOCK_MONOTONIC) < deadline_ns)
		queue_wait(queue, &queue->has_settled, deadline_ns);
	pthread_mutex_unlock(&queue->lock);
}

int queue_start(struct queue *queue, struct error *err)
{
	if (queue->request.spool_folder) {
		queue->awaits_spool = true;

		int rc = thread_start(&queue->spooler, "spool", queue_spool_all, queue, err);
		if (rc < 0)
			return rc;
		await_spool_briefly(queue);
	}
	return thread_start(&queue->sender, "sink", queue_send_all, queue, err);
}

bool queue_has_room(struct queue *queue, size_t bytes)
{
	pthread_mutex_lock(&queue->lock);

	bool has_room = !queue->is_broken &&
			(!queue->bytes || queue->bytes + bytes <= queue->request.max_bytes);
	if (!has_room) {
		queue->urgent_ticket = queue->tickets;
		pthread_cond_signal(&queue->wakes_sender);
		pthread_cond_signal(&queue->wakes_spooler);
	}
	pthread_mutex_unlock(&queue->lock);
	return has_room;
}

static struct chunk *open_chunk(struct queue *queue, size_t bytes)
{
	struct chunk *chunk = queue->last;

	if (chunk && !chunk->is_sealed && chunk->lines.length + bytes <= queue->request.batch_bytes)
		return chunk;
	if (chunk && !queue->request.delays_full_batches)
		chunk->due_ns = 0;
	if (!(chunk = calloc(1, sizeof(*chunk))))
		return NULL;
	chunk->lines = queue->spare;
	queue->spare = (struct buf){ 0 };
	buf_clear(&chunk->lines);
	STR_FORMAT(chunk->id, "%016jx-%jx", (uintmax_t)queue->id_prefix, (uintmax_t)queue->tickets);
	chunk->born_ns = clock_ns(CLOCK_MONOTONIC);
	chunk->due_ns = chunk->born_ns + queue_spread(queue->request.delay_ns);
	link_last(queue, chunk);
	return chunk;
}

/* Returns how many bytes of whole lines fit in `room`. If not all fit, it lowers `*count`. */
static size_t fit(const struct buf *lines, uint64_t room, uint64_t *count)
{
	const char *at = lines->data, *end = at + lines->length;

	if (lines->length <= room)
		return lines->length;
	*count = 0;
	for (;;) {
		const char *next = line_skip(at, end);

		if ((size_t)(next - lines->data) > room)
			break;
		at = next;
		++*count;
	}
	return at - lines->data;
}

uint64_t queue_add(struct queue *queue, const struct buf *lines, uint64_t count, bool is_admitted)
{
	const struct queue_request *request = &queue->request;
	uint64_t taken = count;

	pthread_mutex_lock(&queue->lock);

	uint64_t tickets = queue->tickets;
	uint64_t room = request->max_bytes - MIN(request->max_bytes, queue->bytes);
	size_t length = fit(lines, is_admitted ? UINT64_MAX : room, &taken);
	bool has_fitted = taken == count;
	struct chunk *chunk = length ? open_chunk(queue, length) : NULL;
	if (chunk)
		buf_add(&chunk->lines, lines->data, length);
	if (!chunk || chunk->lines.failed) {
		length = taken = 0;
		if (chunk)
			chunk->lines.failed = false;
	}
	if (chunk)
		chunk->count += taken;
	queue_keep_sample(&queue->newest_line, lines->data, lines->length);
	queue->bytes += length;
	queue->flow.in += count;
	queue->flow.dropped += count - taken;
	if (taken < count) {
		queue->has_lost = true;
		notices_report(&queue->notices, "lines are dropped, as %s",
			       has_fitted ? "the agent is out of memory"
					  : "its queue is full (max_queue_bytes)");
	}

	bool is_crowded = queue->bytes > request->max_bytes / 2;
	bool is_full =
		is_crowded || (chunk && request->batch_lines && !request->delays_full_batches &&
			       chunk->count >= request->batch_lines);
	bool must_wake = is_full || tickets != queue->tickets;
	if (is_full && chunk)
		chunk->due_ns = 0;
	if (is_crowded && request->delays_full_batches)
		queue->urgent_ticket = queue->tickets;
	tickets = queue->tickets;
	pthread_mutex_unlock(&queue->lock);
	if (must_wake) {
		pthread_cond_signal(&queue->wakes_sender);
		pthread_cond_signal(&queue->wakes_spooler);
	}
	return tickets;
}

void queue_report_drop(struct queue *queue, const char *fault, const char *name)
{
	pthread_mutex_lock(&queue->lock);
	notices_report(&queue->notices, "a message is dropped, as %s\t(%.80s)", fault, name);
	pthread_mutex_unlock(&queue->lock);
}

static bool has_settled(const struct queue *queue, uint64_t ticket)
{
	return !queue->first || queue->first->ticket > ticket;
}

bool queue_settle(struct queue *queue, uint64_t ticket, uint64_t deadline_ns)
{
	pthread_mutex_lock(&queue->lock);
	queue->urgent_ticket = MAX(queue->urgent_ticket, ticket);
	pthread_cond_signal(&queue->wakes_sender);
	pthread_cond_signal(&queue->wakes_spooler);
	while (!has_settled(queue, ticket) && clock_ns(CLOCK_MONOTONIC) < deadline_ns)
		queue_wait(queue, &queue->has_settled, deadline_ns);

	bool is_settled = has_settled(queue, ticket);
	pthread_mutex_unlock(&queue->lock);
	return is_settled;
}

static uint64_t count_in_memory(const struct queue *queue)
{
	uint64_t count = 0;

	for (const struct chunk *chunk = queue->first; chunk; chunk = chunk->next)
		count += chunk->count - chunk->sent_count;
	return count;
}

void queue_count(struct queue *queue, struct stats_flow *sum)
{
	pthread_mutex_lock(&queue->lock);
	sum->in += queue->flow.in;
	sum->out += queue->flow.out;
	sum->dropped += queue->flow.dropped;
	sum->failed += queue->flow.failed;
	sum->queued += count_in_memory(queue) + queue->spooled_count;
	if (queue->current && queue->current != queue->first)
		sum->queued += queue->current->count - queue->current->sent_count;
	pthread_mutex_unlock(&queue->lock);
}

static bool read_flag(struct queue *queue, const bool *flag)
{
	pthread_mutex_lock(&queue->lock);

	bool is_set = *flag;
	pthread_mutex_unlock(&queue->lock);
	return is_set;
}

bool queue_is_broken(struct queue *queue)
{
	return read_flag(queue, &queue->is_broken);
}

bool queue_has_lost(struct queue *queue)
{
	return read_flag(queue, &queue->has_lost);
}

void queue_begin_stop(struct queue *queue, uint64_t deadline_ns, const struct queue *successor)
{
	pthread_mutex_lock(&queue->lock);
	queue->stop_ns = deadline_ns;
	queue->has_successor = successor;
	if (successor && queue->request.resumes)
		queue->is_cancelled = true;
	queue->changes_folder = successor && !str_equal(successor->request.spool_folder ?: "",
							queue->request.spool_folder ?: "");
	pthread_mutex_unlock(&queue->lock);
	pthread_cond_signal(&queue->wakes_sender);
}

/* The caller holds the lock. The lines are freed here, as a queue that hangs may never be. */
static void drop_unsent(struct queue *queue)
{
	uint64_t left = count_in_memory(queue);

	queue->has_lost |= left > 0;
	if (left && queue->spooler.is_running)
		notices_report(
			&queue->notices,
			"the disk of its spool hangs, so %ju lines are lost unless it recovers",
			(uintmax_t)left);
	else if (left)
		notices_report(&queue->notices,
			       "it was stopped before it could deliver, so %ju lines are lost",
			       (uintmax_t)left);
	if (queue->spooler.is_running)
		return;
	queue->flow.dropped += left;
	while (queue->first) {
		struct chunk *chunk = take_first(queue);

		if (chunk)
			queue_discard(queue, chunk);
	}
}

bool queue_stop(struct queue *queue)
{
	assert(queue->stop_ns);
	thread_join(&queue->sender, queue->stop_ns);
	queue->is_cancelled = true;

	bool has_sender_ended =
		thread_join(&queue->sender, clock_ns(CLOCK_MONOTONIC) + CANCEL_TIMEOUT_NS);
	pthread_mutex_lock(&queue->lock);
	queue->has_sender_ended = has_sender_ended;
	queue->is_spooler_done = true;
	pthread_mutex_unlock(&queue->lock);
	pthread_cond_signal(&queue->wakes_spooler);
	/* With a spool, this writes to the disk, and so is left to the spooler. */
	if (has_sender_ended && !queue->spooler.is_running)
		queue_trim_current(queue);

	uint64_t soonest_ns = clock_ns(CLOCK_MONOTONIC) + LEAST_SPOOLER_TIMEOUT_NS;
	bool has_spooler_ended =
		thread_join(&queue->spooler, MAX(queue->stop_ns + SPOOLER_TIMEOUT_NS, soonest_ns));
	pthread_mutex_lock(&queue->lock);
	if (!queue->has_successor || !has_spooler_ended)
		drop_unsent(queue);
	pthread_mutex_unlock(&queue->lock);
	return has_sender_ended && has_spooler_ended;
}

bool queue_has_ended(struct queue *queue)
{
	return thread_join(&queue->sender, 0) && thread_join(&queue->spooler, 0);
}

void queue_free(struct queue *queue)
{
	if (!queue)
		return;
	if (queue->current && queue->current != queue->first)
		queue_discard(queue, queue->current);
	while (queue->first) {
		struct chunk *chunk = queue->first;

		queue_unlink_first(queue);
		queue_discard(queue, chunk);
	}
	spool_close(queue->spool);
	buf_free(&queue->spare);
	buf_free(&queue->newest_line);
	buf_free(&queue->taken_line);
	notices_free(&queue->notices);
	free(queue);
}
