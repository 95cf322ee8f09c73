/* Clamps each mark between the last one that was written and the end of the window. */

#include "noise/stream/gap_writer.h"

#include "base/duration.h"

static uint64_t clamp(const struct gap_writer *writer, uint64_t at_ns)
{
	return MIN(MAX(at_ns, writer->written_ns), writer->window.end_ns);
}

static void write_mark(struct gap_writer *writer, enum trace_event_type type, uint64_t at_ns)
{
	writer->written_ns = clamp(writer, at_ns);
	cpu_queues_mark(writer->queues, writer->queue, type, writer->written_ns);
}

/* Whether measuring counts at `at_ns`. Writes TRACE_MEASURE_ON when it first does. */
static bool counts_at(struct gap_writer *writer, uint64_t at_ns)
{
	if (writer->is_on && !writer->wrote_on && at_ns > writer->window.start_ns) {
		write_mark(writer, TRACE_MEASURE_ON,
			   MAX(writer->on_since_ns, writer->window.start_ns));
		writer->wrote_on = true;
	}
	return writer->wrote_on;
}

static void close_gap(struct gap_writer *writer, uint64_t at_ns, bool is_read)
{
	if (!writer->gap_is_open)
		return;
	writer->written_ns = clamp(writer, at_ns);
	cpu_queues_push(
		writer->queues, writer->queue,
		&(struct trace_event){ writer->written_ns, TRACE_GAP_END,
				       .is_read = is_read && at_ns <= writer->window.end_ns });
	writer->gap_is_open = false;
}

/* Opens a gap, unless the window leaves less than the threshold of it. */
static void open_gap(struct gap_writer *writer, uint64_t start_ns, uint64_t end_ns)
{
	if (writer->gap_is_open || !counts_at(writer, end_ns))
		return;

	uint64_t from_ns = clamp(writer, start_ns);
	if (clamp(writer, end_ns) < from_ns + writer->threshold_ns)
		return;
	cpu_queues_push(writer->queues, writer->queue,
			&(struct trace_event){ .type = TRACE_GAP_BEGIN,
					       .time_ns = from_ns,
					       .timer.slack_ns = writer->slack_ns,
					       .is_cut = writer->is_exact ||
							 from_ns - start_ns > NS_PER_US });
	writer->written_ns = from_ns;
	writer->gap_is_open = true;
}

void gap_writer_on(struct gap_writer *writer, uint64_t at_ns)
{
	if (!writer->is_on)
		writer->on_since_ns = at_ns;
	writer->is_on = true;
}

void gap_writer_off(struct gap_writer *writer, uint64_t at_ns)
{
	close_gap(writer, at_ns, false);
	if (counts_at(writer, at_ns))
		write_mark(writer, TRACE_MEASURE_OFF, at_ns);
	writer->is_on = writer->wrote_on = false;
}

void gap_writer_period_end(struct gap_writer *writer, uint64_t at_ns, uint64_t runtime_ns)
{
	close_gap(writer, at_ns, false);
	if (!counts_at(writer, at_ns))
		return;
	writer->written_ns = clamp(writer, at_ns);
	cpu_queues_push(writer->queues, writer->queue,
			&(struct trace_event){ .type = TRACE_PERIOD_END,
					       .time_ns = writer->written_ns,
					       .runtime_ns = runtime_ns });
}

void gap_writer_note_break(struct gap_writer *writer, const char *what, uint64_t at_ns)
{
	STR_FORMAT(writer->queue->result->caveat, "%s after %s", what,
		   duration_label(at_ns - MIN(at_ns, writer->window.start_ns)).text);
}

void gap_writer_gap(struct gap_writer *writer, uint64_t start_ns, uint64_t end_ns)
{
	/* The CPU was lost while this gap was being recorded, so the open gap has it already. */
	if (writer->gap_is_open && end_ns < writer->written_ns)
		return;
	/* Clock readings are converted one by one, so a gap may seem to overlap the one before. */
	if (!writer->gap_is_open && start_ns < writer->written_ns &&
	    writer->written_ns - start_ns < NS_PER_US) {
		end_ns += writer->written_ns - start_ns;
		start_ns = writer->written_ns;
	}
	open_gap(writer, start_ns, end_ns);
	close_gap(writer, end_ns, true);
}

void gap_writer_progress(struct gap_writer *writer, uint64_t at_ns)
{
	counts_at(writer, at_ns);
	writer->written_ns = clamp(writer, at_ns);
	writer->queue->watermark_ns = writer->written_ns;
}

void gap_writer_silence(struct gap_writer *writer, uint64_t since_ns, uint64_t until_ns)
{
	open_gap(writer, since_ns, until_ns);

	bool is_decided = writer->gap_is_open || !writer->is_on ||
			  until_ns <= writer->window.start_ns || until_ns >= writer->window.end_ns;
	gap_writer_progress(writer, is_decided ? until_ns : since_ns);
}
