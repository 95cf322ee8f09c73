/*
 * A status like 500 may mean that the server is down, or that it will never take some line. Only
 * its answer to another line shows which. So after several such failures we send a probe: a copy of
 * one line. If the server takes probes and still fails the batch, the batch is halved until the
 * lines at fault are found. If it fails a probe too, it is down, and nothing is dropped. Nothing is
 * dropped either until the server has accepted a later line, as a store may be unable to accept any
 * new data.
 */

#include "agent/delivery/queue_state.h"
#include "agent/metric/decode.h"
#include "base/duration.h"

#define FAILURES_BEFORE_PROBES 5
/* A server that fails at random passes a probe and fails the line at most once in four times. */
#define FIRST_PROOFS 8
/* Once a server has shown that it fails single lines, fewer proofs are needed for a while. */
#define LATER_PROOFS 3
#define MOST_PROBES_IN_A_ROW 3
#define TRUST_NS (600 * NS_PER_S)
/*
 * After this many pieces are dropped, their size doubles, which bounds the requests for one chunk.
 */
#define PIECES_OF_ONE_SIZE 16
#define SAMPLE_LIMIT_BYTES 4096

void queue_keep_sample(struct buf *sample, const char *lines, size_t length)
{
	size_t first_length = length ? line_skip(lines, lines + length) - lines : 0;

	if (!first_length || first_length > SAMPLE_LIMIT_BYTES)
		return;
	buf_clear(sample);
	buf_add(sample, lines, first_length);
}

static bool is_taken(struct queue *queue, const char *line, size_t length)
{
	char id[40];
	struct queue_batch batch = { line, length, id, &queue->is_cancelled };
	struct error why;

	if (!length || queue->is_cancelled)
		return false;
	STR_FORMAT(id, "probe-%016jx", (uintmax_t)random_u64());
	if (queue->request.send(queue->request.context, &batch, &why) < 0)
		return false;
	if (line != queue->taken_line.data) {
		queue_keep_sample(&queue->taken_line, line, length);
		queue->is_taken_line_ahead = true;
	}
	return true;
}

/* Probes with a random unsent line, but not the first, which was in every failed batch. */
static bool takes_line_of_chunk(struct queue *queue, const struct chunk *chunk)
{
	const char *line = chunk->lines.data + chunk->sent_bytes,
		   *end = chunk->lines.data + chunk->lines.length;
	uint64_t left = chunk->count - chunk->sent_count;

	if (left < 2)
		return false;
	for (uint64_t skips = 1 + random_u64() % (left - 1); skips; skips--)
		line = line_skip(line, end);
	return line < end && is_taken(queue, line, line_skip(line, end) - line);
}

static bool takes_newest_line(struct queue *queue)
{
	AUTO_BUF struct buf line = { 0 };

	pthread_mutex_lock(&queue->lock);
	queue_keep_sample(&line, queue->newest_line.data, queue->newest_line.length);
	pthread_mutex_unlock(&queue->lock);

	/* The newest line proves nothing if it was the last to be delivered. */
	const struct buf *taken = &queue->taken_line;
	if (!queue->is_taken_line_ahead && str_equal(buf_str(&line), buf_str(taken)))
		return false;
	return is_taken(queue, line.data, line.length);
}

/*
 * A line that the server has already is the best probe, as it leaves the order alone. But there may
 * be none, or it may have become too old for the server.
 */
static bool takes_probe(struct queue *queue, const struct chunk *chunk)
{
	const struct buf *taken = &queue->taken_line;

	if (is_taken(queue, taken->data, taken->length))
		return true;
	if (taken->length && ++queue->bisection.failed_probes % 4)
		return false;
	return takes_line_of_chunk(queue, chunk) || takes_newest_line(queue);
}

/* The number of probes varies, or a round-robin load balancer could mislead every round. */
static bool takes_probes(struct queue *queue, const struct chunk *chunk)
{
	for (unsigned i = 0; i <= queue->bisection.proofs % MOST_PROBES_IN_A_ROW; i++)
		if (!takes_probe(queue, chunk))
			return false;
	return true;
}

/* Once for each chunk is enough, and spares the store more lines out of order. */
static bool takes_later_line(struct queue *queue, const struct chunk *chunk)
{
	if (!queue->bisection.has_taken_later_line)
		queue->bisection.has_taken_later_line =
			takes_line_of_chunk(queue, chunk) || takes_newest_line(queue);
	return queue->bisection.has_taken_later_line;
}

enum queue_verdict queue_judge_failure(struct queue *queue, const struct chunk *chunk,
				       uint64_t count)
{
	struct queue_bisection *bisection = &queue->bisection;
	bool is_trusted = clock_ns(CLOCK_MONOTONIC) < bisection->trusted_until_ns;
	uint64_t piece_lines = UINT64_C(1) << MIN(bisection->pieces / PIECES_OF_ONE_SIZE, 32);

	if (!is_trusted && ++bisection->failures < FAILURES_BEFORE_PROBES && !bisection->most_lines)
		return VERDICT_WAIT;
	if (count > piece_lines && (bisection->proofs || bisection->most_lines)) {
		bisection->most_lines = count / 2;
		return VERDICT_SEND_AGAIN;
	}
	if (!takes_probes(queue, chunk)) {
		*bisection = (struct queue_bisection){ .failures = bisection->failures,
						       .failed_probes = bisection->failed_probes };
		return VERDICT_WAIT;
	}
	if (++bisection->proofs < (is_trusted ? LATER_PROOFS : FIRST_PROOFS))
		return is_trusted ? VERDICT_SEND_AGAIN : VERDICT_WAIT_BRIEFLY;
	if (!takes_later_line(queue, chunk))
		return VERDICT_WAIT;
	bisection->pieces++;
	bisection->trusted_until_ns = clock_ns(CLOCK_MONOTONIC) + TRUST_NS;
	return VERDICT_GIVE_UP;
}

void queue_bisection_advance(struct queue *queue, const struct chunk *chunk)
{
	struct queue_bisection *bisection = &queue->bisection;

	bisection->failures = bisection->proofs = bisection->failed_probes = 0;
	bisection->most_lines = MIN(2 * bisection->most_lines, chunk->count);
	if (chunk->sent_bytes == chunk->lines.length)
		*bisection =
			(struct queue_bisection){ .trusted_until_ns = bisection->trusted_until_ns };
}
