/* A queue's sending thread: batchs, attempts, and the pauses between them. */

#include <string.h>

#include "agent/delivery/queue_state.h"
#include "agent/metric/decode.h"
#include "base/duration.h"
#include "base/log.h"

#define RETRY_AFTER_LIMIT_NS (600 * NS_PER_S)
#define STOPPING_PAUSE_NS (200 * NS_PER_MS)
/* A batch limit that keeps shrinking and growing is logged at most this often. */
#define SILENCE_NS (600 * NS_PER_S)
/* For a sink that keeps ids: how often a batch may time out before it is cut. */
#define TIMEOUTS_IF_LARGE 3
#define TIMEOUTS_IF_SMALL 10
#define SMALL_BYTES (32U << 10)

struct attempt {
	struct queue_batch batch;
	uint64_t count, took_ns;
	bool was_cut; /* by the limit on bytes */
	int rc;
	struct error why;
};

/* The caller holds the lock. A failing sink with a spool need not retry until the deadline. */
static bool must_end(const struct queue *queue)
{
	return queue->stop_ns &&
	       (queue->has_successor || clock_ns(CLOCK_MONOTONIC) >= queue->stop_ns ||
		(queue->is_failing && queue->request.spool_folder));
}

/* Returns false if the queue has stopped. */
static bool await_work(struct queue *queue)
{
	bool has_work = false;

	pthread_mutex_lock(&queue->lock);
	while (!must_end(queue)) {
		const struct chunk *first = queue->first;

		if (queue->awaits_spool) {
			queue_wait(queue, &queue->wakes_sender, queue->stop_ns ?: UINT64_MAX);
			continue;
		}
		has_work = queue->spooled_count ||
			   (first && (queue->stop_ns || first->ticket <= queue->urgent_ticket ||
				      first->due_ns <= clock_ns(CLOCK_MONOTONIC)));
		if (has_work || queue->stop_ns)
			break;
		queue_wait(queue, &queue->wakes_sender, first ? first->due_ns : UINT64_MAX);
	}
	pthread_mutex_unlock(&queue->lock);
	return has_work;
}

static struct chunk *take_chunk(struct queue *queue)
{
	pthread_mutex_lock(&queue->disk_lock);

	struct chunk *chunk = queue_unspool(queue);
	pthread_mutex_lock(&queue->lock);
	if (!chunk && !queue->spooled_count) {
		chunk = queue->current = queue->first;
		if (chunk)
			chunk->is_sealed = true;
	}
	pthread_mutex_unlock(&queue->lock);
	pthread_mutex_unlock(&queue->disk_lock);
	return chunk;
}

static void finish_chunk(struct queue *queue, struct chunk *chunk)
{
	pthread_mutex_lock(&queue->disk_lock);
	if (chunk->row > 0 && queue->spool)
		queue_forget_spooled(queue, chunk);
	pthread_mutex_lock(&queue->lock);
	if (chunk == queue->first)
		queue_unlink_first(queue);
	queue_discard(queue, MOVE(queue->current));
	pthread_mutex_unlock(&queue->lock);
	pthread_mutex_unlock(&queue->disk_lock);
}

/* Takes as many of the chunk's unsent lines as the limits allow, but at least one. */
static void pack(const struct queue *queue, const struct chunk *chunk, struct attempt *attempt)
{
	const char *start = chunk->lines.data + chunk->sent_bytes,
		   *end = chunk->lines.data + chunk->lines.length, *at = start;
	uint64_t most = MIN(queue->request.batch_lines ?: UINT64_MAX,
			    queue->bisection.most_lines ?: UINT64_MAX),
		 left = chunk->count - chunk->sent_count, count = 0;

	if ((size_t)(end - start) <= queue->limit.bytes && left <= most)
		at = end;
	while (at < end && count < most) {
		const char *next = line_skip(at, end);

		attempt->was_cut = count && (size_t)(next - start) > queue->limit.bytes;
		if (attempt->was_cut)
			break;
		at = next;
		count++;
	}
	attempt->batch.lines = start;
	attempt->batch.length = at - start;
	attempt->count = at == end ? left : MIN(count, left);
}

static void make_attempt(struct queue *queue, const struct chunk *chunk, struct attempt *attempt)
{
	char id[sizeof(chunk->id) + 40];
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);

	*attempt = (struct attempt){ { .id = id, .is_cancelled = &queue->is_cancelled } };
	pack(queue, chunk, attempt);
	STR_FORMAT(id, "%.*s-%zx-%zx", (int)strcspn(chunk->id, "+"), chunk->id,
		   chunk_offset(chunk) + chunk->sent_bytes, attempt->batch.length);
	attempt->rc = queue->request.send(queue->request.context, &attempt->batch, &attempt->why);
	attempt->took_ns = clock_ns(CLOCK_MONOTONIC) - start_ns;
	attempt->batch.id = NULL;
}

static void log_limit_change(struct queue *queue)
{
	const struct batch_limit *limit = &queue->limit;

	if (batch_limit_is_shrunk(limit) == queue->has_logged_shrinking)
		return;

	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	if (queue->has_logged_shrinking) {
		log_at(LOG_LEVEL_INFO, "sink %s: batches have their full size again",
		       queue->request.name);
		queue->has_logged_shrinking = false;
		queue->silent_until_ns = now_ns + SILENCE_NS;
	} else if (now_ns >= queue->silent_until_ns) {
		log_at(LOG_LEVEL_WARNING,
		       "sink %s: batches are made smaller, as one of %zu bytes %s",
		       queue->request.name, limit->failed_bytes,
		       limit->timeout_ns ? "ran out of time" : "was too large for the server");
		queue->has_logged_shrinking = true;
	}
}

/*
 * A batch that timed out may have been stored, and its pieces would have new ids. So if the server
 * deduplicates by id, the batch is first repeated unchanged.
 */
static enum queue_verdict judge_timeout(struct queue *queue, const struct attempt *attempt)
{
	size_t length = attempt->batch.length;
	unsigned needed = length > SMALL_BYTES ? TIMEOUTS_IF_LARGE : TIMEOUTS_IF_SMALL;

	queue->timeouts++;
	if (attempt->count < 2 || (queue->request.keeps_ids && queue->timeouts < needed))
		return VERDICT_WAIT;
	if (!batch_limit_after_timeout(&queue->limit, length, attempt->took_ns))
		return VERDICT_WAIT;
	return VERDICT_WAIT_BRIEFLY;
}

static enum queue_verdict judge_too_large(struct queue *queue, const struct attempt *attempt)
{
	const struct queue_batch *batch = &attempt->batch;

	if (attempt->count > 1) {
		batch_limit_after_too_large(&queue->limit, batch->length, batch->most_bytes);
		return VERDICT_SEND_AGAIN;
	}
	/* This line may be all that made the batches shrink. */
	if (!batch->most_bytes)
		queue->limit = batch_limit_of(queue->request.batch_bytes);
	return VERDICT_GIVE_UP;
}

static enum queue_verdict judge(struct queue *queue, const struct chunk *chunk,
				struct attempt *attempt)
{
	enum queue_verdict verdict;

	switch (attempt->rc) {
	case -EAGAIN:
		return VERDICT_WAIT;
	case -EACCES:
		return queue->request.spool_folder ? VERDICT_WAIT : VERDICT_GIVE_UP;
	case -ETIMEDOUT:
		return judge_timeout(queue, attempt);
	case -EMSGSIZE:
		return judge_too_large(queue, attempt);
	case -EREMOTEIO:
		if (attempt->batch.retry_after_ns)
			return VERDICT_WAIT;
		verdict = queue_judge_failure(queue, chunk, attempt->count);
		if (verdict == VERDICT_GIVE_UP)
			error_prefix(&attempt->why,
				     "the server accepts other lines, but never these");
		return verdict;
	default:
		return VERDICT_GIVE_UP;
	}
}

/* The caller holds the lock. Returns false if the queue has stopped meanwhile. */
static bool pause_for(struct queue *queue, uint64_t ns)
{
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);

	pthread_cond_signal(&queue->wakes_spooler);
	while (!must_end(queue)) {
		uint64_t end_ns = start_ns + (queue->stop_ns ? MIN(ns, STOPPING_PAUSE_NS) : ns);

		if (clock_ns(CLOCK_MONOTONIC) >= end_ns)
			return true;
		queue_wait(queue, &queue->wakes_sender, end_ns);
	}
	return false;
}

/* The caller holds the lock. */
static void count_batch(struct queue *queue, int rc, uint64_t count, uint64_t refused,
			const struct error *why)
{
	refused = rc < 0 ? count : MIN(refused, count);
	queue->flow.out += count - refused;
	queue->flow.dropped += refused;
	queue->is_broken |= rc == -EPIPE;
	queue->has_lost |= refused && why->text[0] && rc != -EPIPE;
	if (refused && why->text[0])
		notices_report(&queue->notices, "lines are lost: %s", why->text);
	notices_end_round(&queue->notices);
}

/*
 * The caller holds the lock. Only a successor writes to the same place, and so can finish half a
 * line.
 */
static void count_part(struct queue *queue, struct chunk *chunk, const struct queue_batch *batch)
{
	const char *at = batch->lines, *end = at + batch->length;
	const char *taken_end = at + batch->taken_bytes;

	while (at < end && line_skip(at, end) <= taken_end) {
		at = line_skip(at, end);
		chunk->sent_count++;
		queue->flow.out++;
	}
	chunk->sent_bytes += (queue->has_successor ? taken_end : at) - batch->lines;
}

/* The batch was delivered or dropped. Returns false if the queue has stopped. */
static bool move_on(struct queue *queue, struct chunk *chunk, const struct attempt *attempt)
{
	pthread_mutex_lock(&queue->lock);
	queue->flow.failed += attempt->rc < 0;
	queue->is_failing = false;
	chunk->sent_bytes += attempt->batch.length;
	chunk->sent_count += attempt->count;
	count_batch(queue, attempt->rc, attempt->count, attempt->batch.refused_count,
		    &attempt->why);

	bool goes_on = !must_end(queue);
	pthread_mutex_unlock(&queue->lock);
	queue->timeouts = 0;
	queue_bisection_advance(queue, chunk);
	return goes_on;
}

/* Returns false if the queue has stopped. */
static bool await_retry(struct queue *queue, const struct attempt *attempt, uint64_t pause_ns)
{
	pthread_mutex_lock(&queue->lock);
	if (attempt->rc != -EMSGSIZE) {
		queue->flow.failed++;
		queue->is_failing = true;
		notices_report(&queue->notices, "lines wait, and will be sent again: %s",
			       attempt->why.text);
	}

	bool goes_on = pause_for(queue, queue_spread(pause_ns) + MIN(attempt->batch.retry_after_ns,
								     RETRY_AFTER_LIMIT_NS));
	pthread_mutex_unlock(&queue->lock);
	return goes_on;
}

static uint64_t next_pause_ns(const struct queue_request *request, uint64_t pause_ns)
{
	if (pause_ns < request->longest_pause_ns / request->pause_factor)
		return pause_ns * request->pause_factor;
	return request->longest_pause_ns;
}

/* Returns false if the queue has stopped first. */
static bool send_chunk(struct queue *queue, struct chunk *chunk)
{
	const struct queue_request *request = &queue->request;
	uint64_t pause_ns = request->first_pause_ns;
	struct attempt attempt;
	bool goes_on = true;

	while (goes_on && chunk->sent_bytes < chunk->lines.length) {
		const struct queue_batch *batch = &attempt.batch;

		make_attempt(queue, chunk, &attempt);
		if (attempt.rc == -ECANCELED) {
			pthread_mutex_lock(&queue->lock);
			count_part(queue, chunk, batch);
			pthread_mutex_unlock(&queue->lock);
			break;
		}
		if (attempt.rc == 0) {
			batch_limit_after_success(&queue->limit, batch->length, attempt.was_cut,
						  attempt.took_ns);
			if (!batch->refused_count) {
				queue_keep_sample(&queue->taken_line, batch->lines, batch->length);
				queue->is_taken_line_ahead = false;
			}
			log_limit_change(queue);
			goes_on = move_on(queue, chunk, &attempt);
			pause_ns = request->first_pause_ns;
			continue;
		}

		enum queue_verdict verdict = judge(queue, chunk, &attempt);
		log_limit_change(queue);
		if (verdict != VERDICT_WAIT)
			pause_ns = request->first_pause_ns;
		if (verdict == VERDICT_GIVE_UP)
			goes_on = move_on(queue, chunk, &attempt);
		else
			goes_on = await_retry(queue, &attempt,
					      verdict == VERDICT_SEND_AGAIN ? 0 : pause_ns);
		if (verdict == VERDICT_WAIT)
			pause_ns = next_pause_ns(request, pause_ns);
	}
	return chunk->sent_bytes == chunk->lines.length;
}

void *queue_send_all(void *context)
{
	struct queue *queue = context;

	while (await_work(queue)) {
		struct chunk *chunk = take_chunk(queue);

		if (chunk && !send_chunk(queue, chunk))
			break;
		if (chunk)
			finish_chunk(queue, chunk);
	}
	return NULL;
}
