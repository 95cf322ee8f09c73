/* The thread that moves a queue's lines to disk while the sender may be waiting for a server. */

#include "agent/delivery/queue_state.h"
#include "agent/delivery/spool_salvage.h"
#include "agent/metric/decode.h"
#include "base/duration.h"
#include "base/log.h"

/* A line is on disk within a second. The rest of that second is for the write. */
#define SPOOL_AFTER_NS (750 * NS_PER_MS)
#define RETRY_NS NS_PER_S

static void report_spool_fault(struct queue *queue, const char *consequence,
			       const struct error *why)
{
	pthread_mutex_lock(&queue->lock);
	queue->flow.failed++;
	notices_report(&queue->notices, "%s: %s", consequence, why->text);
	pthread_mutex_unlock(&queue->lock);
}

/* Records an attempt to open a spool, whose `count` lines replace those counted so far. */
static void note_spool(struct queue *queue, int rc, uint64_t count, const struct error *why)
{
	count = rc < 0 ? 0 : count;
	pthread_mutex_lock(&queue->lock);
	queue->flow.in += count - MIN(count, queue->spooled_count);
	queue->flow.dropped += queue->spooled_count - MIN(count, queue->spooled_count);
	queue->spooled_count = count;
	queue->lacks_spool = rc < 0;
	queue->reopen_ns = rc < 0 ? clock_ns(CLOCK_MONOTONIC) + RETRY_NS : 0;
	pthread_mutex_unlock(&queue->lock);
	pthread_cond_signal(rc < 0 ? &queue->wakes_spooler : &queue->wakes_sender);
	if (rc < 0)
		report_spool_fault(queue, "lines cannot be spooled, and wait in memory", why);
}

static void renew(struct queue *queue, struct error *damage)
{
	const struct queue_request *request = &queue->request;
	struct spool_salvage salvage = { 0 };
	struct error why;

	/* This is logged first, as the agent may be killed during the copy. */
	log_at(LOG_LEVEL_WARNING, "sink %s: copying the intact batches of a damaged spool in %s",
	       request->name, request->spool_folder);

	int rc = spool_renew(&queue->spool, request->spool_folder, request->name,
			     request->max_spool_bytes, &salvage, damage, &why);
	if (salvage.left)
		error_prefix(damage,
			     "%ju lines were copied to a new spool, and %ju more are intact but "
			     "did not fit",
			     (uintmax_t)salvage.copied, (uintmax_t)salvage.left);
	else
		error_prefix(damage, "%ju lines were copied to a new spool",
			     (uintmax_t)salvage.copied);
	report_spool_fault(queue, "spooled lines are lost", damage);
	pthread_mutex_lock(&queue->lock);
	queue->has_lost = true;
	/* At a start, the lines that were left behind have not been counted as input yet. */
	if (!queue->spooled_count) {
		queue->flow.in += salvage.left;
		queue->flow.dropped += salvage.left;
	}
	if (queue->current && queue->current->row)
		queue->current->row = -1;
	pthread_mutex_unlock(&queue->lock);
	note_spool(queue, rc, salvage.copied, &why);
}

static void open_spool(struct queue *queue)
{
	const struct queue_request *request = &queue->request;
	uint64_t count = 0;
	struct error why;

	if (queue->spool || clock_ns(CLOCK_MONOTONIC) < queue->reopen_ns)
		return;

	int rc = spool_open(&queue->spool, request->spool_folder, request->name,
			    request->max_spool_bytes, &count, &why);
	if (rc == -EBADMSG)
		renew(queue, &why);
	else
		note_spool(queue, rc, count, &why);
}

void queue_forget_spooled(struct queue *queue, const struct chunk *chunk)
{
	if (spool_forget(queue->spool, chunk))
		return;
	spool_close(MOVE(queue->spool));
	pthread_mutex_lock(&queue->lock);
	/* The file had no more rows, so any lines that are still counted were damaged. */
	queue->flow.dropped += queue->spooled_count;
	queue->has_lost |= queue->spooled_count > 0;
	queue->spooled_count = 0;
	queue->lacks_spool = true;
	pthread_mutex_unlock(&queue->lock);
	pthread_cond_signal(&queue->wakes_spooler);
}

/* The caller holds the lock. The chunk's spool was damaged, so it exists only in memory. */
static void requeue_current(struct queue *queue)
{
	struct chunk *chunk = queue->current;

	chunk->row = 0;
	chunk->next = queue->first;
	queue->first = chunk;
	if (!queue->last)
		queue->last = chunk;
	queue->bytes += chunk->lines.length;
}

void queue_trim_current(struct queue *queue)
{
	struct chunk *chunk = queue->current;

	if (!chunk)
		return;
	pthread_mutex_lock(&queue->disk_lock);
	pthread_mutex_lock(&queue->lock);

	size_t sent_bytes = chunk->sent_bytes;
	uint64_t sent_count = chunk->sent_count;
	if (chunk == queue->first)
		queue->bytes -= sent_bytes;
	chunk_trim(chunk);
	if (chunk->row < 0)
		requeue_current(queue);
	pthread_mutex_unlock(&queue->lock);
	if (sent_bytes && chunk->row > 0 && queue->spool)
		spool_replace(queue->spool, chunk, sent_count, queue->request.format.precision_ns);
	pthread_mutex_unlock(&queue->disk_lock);
}

/* Moves every chunk to the disk. Returns false if some had to stay. */
static bool spool_chunks(struct queue *queue)
{
	size_t count = 0, written = 0;
	struct error why;

	open_spool(queue);
	if (!queue->spool)
		return false;
	pthread_mutex_lock(&queue->lock);

	struct chunk *first = queue->first;
	for (struct chunk *chunk = first; chunk; chunk = chunk->next, count++)
		chunk->is_sealed = true;
	pthread_mutex_unlock(&queue->lock);

	int rc = count ? spool_write(queue->spool, first, count, queue->request.format.precision_ns,
				     &written, &why)
		       : 0;
	pthread_mutex_lock(&queue->lock);
	for (size_t i = 0; i < written; i++) {
		struct chunk *chunk = queue->first;

		queue_unlink_first(queue);
		if (chunk == queue->current)
			continue;
		queue->spooled_count += chunk->count;
		queue_discard(queue, chunk);
	}
	pthread_mutex_unlock(&queue->lock);
	pthread_cond_signal(&queue->wakes_sender);
	if (rc == -EBADMSG)
		renew(queue, &why);
	else if (rc < 0)
		report_spool_fault(queue, "lines cannot be spooled, and wait in memory", &why);
	return rc == 0;
}

struct chunk *queue_unspool(struct queue *queue)
{
	const struct metric_line_format *format = &queue->request.format;
	int64_t precision_ns = 0;
	struct error why;

	/* Only the holder of `disk_lock` changes this count. */
	if (!queue->spooled_count)
		return NULL;

	struct chunk *chunk = calloc(1, sizeof(*chunk));
	int rc = chunk ? spool_read(queue->spool,
				    queue->request.keeps_ids ? 0 : queue->request.batch_bytes,
				    chunk, &precision_ns, &why)
		       : -ENOMEM;
	if (rc == -ENOMEM)
		sleep_ns(RETRY_NS / 10);
	if (rc == -EBADMSG)
		renew(queue, &why);
	if (rc == -EILSEQ) {
		queue_forget_spooled(queue, chunk);
		report_spool_fault(queue, "spooled lines are lost", &why);
	}
	pthread_mutex_lock(&queue->lock);

	uint64_t count = 0;
	if (rc == -ENOENT)
		count = queue->spooled_count;
	else if (rc == 0 || rc == -EILSEQ)
		count = MIN(chunk->count, queue->spooled_count);
	queue->spooled_count -= count;
	if (rc == 0) {
		queue->flow.in += chunk->count - count;
		queue->current = chunk;
	} else if (chunk) {
		queue->flow.dropped += count;
		queue->has_lost |= count > 0;
		queue_discard(queue, MOVE(chunk));
	}
	pthread_mutex_unlock(&queue->lock);
	if (chunk && (precision_ns != format->precision_ns || format->has_no_uints))
		lines_convert(&chunk->lines, precision_ns, format);
	return chunk;
}

/* The caller holds the lock. Returns when the first chunk must go to disk. */
static uint64_t due_ns(const struct queue *queue)
{
	const struct chunk *first = queue->first;
	bool is_behind = queue->is_failing || queue->spooled_count ||
			 (queue->current && queue->current->row);

	if (queue->lacks_spool)
		return queue->reopen_ns;
	if (!first)
		return UINT64_MAX;
	if (queue->bytes > queue->request.max_bytes / 2 ||
	    (is_behind && first->ticket <= queue->urgent_ticket))
		return 0;
	return first->born_ns + SPOOL_AFTER_NS;
}

/* Closes the spool, so that the next configuration's queue can open it. */
static void leave_spool(struct queue *queue)
{
	spool_close(MOVE(queue->spool));
	pthread_mutex_lock(&queue->lock);

	const struct chunk *current = queue->current;
	uint64_t count = queue->spooled_count +
			 (current && current->row > 0 ? current->count - current->sent_count : 0);
	if (count && (!queue->has_successor || queue->changes_folder))
		log_at(LOG_LEVEL_WARNING,
		       "sink %s: %ju lines stay in %s, until a sink of this name has that "
		       "spool_dir",
		       queue->request.name, (uintmax_t)count, queue->request.spool_folder);
	queue->spooled_count = 0;
	pthread_mutex_unlock(&queue->lock);
}

/* Sleeps until chunks are due, but at least until `retry_ns`. Returns true if the queue stops. */
static bool await_spooling(struct queue *queue, uint64_t retry_ns)
{
	pthread_mutex_lock(&queue->lock);
	while (!queue->is_spooler_done) {
		uint64_t next_ns = MAX(due_ns(queue), retry_ns);

		if (clock_ns(CLOCK_MONOTONIC) >= next_ns)
			break;
		queue_wait(queue, &queue->wakes_spooler, next_ns);
	}

	bool is_done = queue->is_spooler_done;
	pthread_mutex_unlock(&queue->lock);
	return is_done;
}

void *queue_spool_all(void *context)
{
	struct queue *queue = context;
	uint64_t retry_ns = 0;

	pthread_mutex_lock(&queue->disk_lock);
	open_spool(queue);
	pthread_mutex_unlock(&queue->disk_lock);
	pthread_mutex_lock(&queue->lock);
	queue->awaits_spool = false;
	pthread_mutex_unlock(&queue->lock);
	pthread_cond_broadcast(&queue->has_settled);
	pthread_cond_signal(&queue->wakes_sender);
	for (bool is_done = false; !is_done;) {
		is_done = await_spooling(queue, retry_ns);
		if (is_done && queue->has_sender_ended)
			queue_trim_current(queue);
		pthread_mutex_lock(&queue->disk_lock);
		pthread_mutex_lock(&queue->lock);

		/* This is the last chance to open the spool, so the retry delay does not apply. */
		if (is_done)
			queue->reopen_ns = 0;

		/* The sender may have caught up while we waited for the disk. */
		bool is_due = is_done ? !queue->changes_folder
				      : due_ns(queue) <= clock_ns(CLOCK_MONOTONIC);
		pthread_mutex_unlock(&queue->lock);
		if (is_due && !spool_chunks(queue))
			retry_ns = clock_ns(CLOCK_MONOTONIC) + RETRY_NS;
		if (is_done)
			leave_spool(queue);
		pthread_mutex_unlock(&queue->disk_lock);
	}
	return NULL;
}
