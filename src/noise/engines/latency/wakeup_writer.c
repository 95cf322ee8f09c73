/* A sleeper proves nothing about the time since its last wake-up, so the watermark lags. */

#include "noise/engines/latency/wakeup_writer.h"

#include "base/duration.h"

/* The kernel stamps an event before it writes the record, and so does a sleeper. */
#define LATENESS_NS (10 * NS_PER_MS)

int wakeup_writer_init(struct gap_writer *writer, struct cpu_queues *queues,
		       struct cpu_queue *queue, uint64_t period_ns)
{
	*writer = (struct gap_writer){
		queues, queue, 1, { NOISE_NEVER, NOISE_NEVER }, .is_exact = true, .is_on = true
	};
	queue->result->latency.period_ns = period_ns;
	return noise_cpu_set_absent(queue->result, "loop_ns", "no loop ran");
}

bool wakeup_writer_wants(const struct gap_writer *writer, uint64_t deadline_ns, uint64_t end_ns)
{
	const struct noise_window *window = &writer->window;

	if (writer->gap_is_open)
		return true;
	if (deadline_ns < window->start_ns || deadline_ns >= window->end_ns)
		return false;
	return end_ns <= window->end_ns ||
	       window->end_ns - deadline_ns > writer->queue->result->max_ns;
}

void wakeup_writer_add(struct gap_writer *writer, uint64_t deadline_ns, uint64_t end_ns)
{
	gap_writer_on(writer, deadline_ns);
	if (wakeup_writer_wants(writer, deadline_ns, end_ns))
		gap_writer_gap(writer, deadline_ns,
			       MAX(MAX(end_ns, deadline_ns + 1), writer->written_ns));
}

void wakeup_writer_wait(struct gap_writer *writer, uint64_t due_ns, uint64_t now_ns)
{
	uint64_t until_ns = now_ns - LATENESS_NS;

	/* Near the deadline, an earlier reading of the two clocks may be off by a little. */
	if (due_ns != NOISE_NEVER && due_ns + LATENESS_NS < until_ns)
		gap_writer_silence(writer, due_ns, until_ns);
	else
		gap_writer_progress(writer, MIN(until_ns, due_ns - MIN(due_ns, NS_PER_MS)));
}
