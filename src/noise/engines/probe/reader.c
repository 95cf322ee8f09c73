/* Converts a probe's records to nanoseconds, and copes with a probe that laps the reader. */

#include "noise/engines/probe/reader.h"

#define PAUSE_MIN_NS NS_PER_MS

struct record {
	uint64_t start, end, gaps_before, type;
};

struct probe_view probe_reader_peek(const struct probe_reader *reader)
{
	struct probe_view view = { .alive_at = reader->shared->status.alive_at };
	uint64_t now_ns = reader->trace_clock->latest.ns;

	if (!view.alive_at ||
	    trace_clock_ns(reader->trace_clock, view.alive_at) + PROBE_SILENCE_NS < now_ns) {
		view.alive_at = reader->shared->last_read;
		view.is_silent = true;
	}
	/* Last, so that it covers every gap before that time. */
	view.head = reader->shared->status.head;
	return view;
}

/* False if the loop has gone round the ring and reached this slot again. */
static bool copy_record(struct probe_shared *shared, uint64_t index, struct record *out)
{
	struct probe_record *slot = &shared->ring[index % PROBE_RING_SLOTS];

	*out = (struct record){ slot->start, slot->end, slot->gaps_before, slot->type };
	/* The loop may fill two slots before it publishes them. */
	return shared->status.head + 2 <= index + PROBE_RING_SLOTS;
}

static uint64_t to_ns(const struct probe_reader *reader, uint64_t ticks)
{
	return ticks ? trace_clock_ns(reader->trace_clock, ticks) : 0;
}

static void take_gap(struct probe_reader *reader, uint64_t start_ns, uint64_t end_ns)
{
	gap_writer_on(&reader->writer, start_ns);
	if (end_ns - start_ns >= PAUSE_MIN_NS && start_ns < reader->paused_to_ns &&
	    end_ns > reader->paused_from_ns) {
		gap_writer_off(&reader->writer, start_ns);
		gap_writer_on(&reader->writer, end_ns);
		return;
	}
	/* The loop compared ticks; rounding must not put its gap under the threshold. */
	if (start_ns)
		end_ns = MAX(end_ns, start_ns + reader->writer.threshold_ns);
	gap_writer_gap(&reader->writer, start_ns, end_ns);
}

static void take_record(struct probe_reader *reader, const struct record *record)
{
	uint64_t start_ns = to_ns(reader, record->start), end_ns = to_ns(reader, record->end);
	struct gap_writer *writer = &reader->writer;

	if (end_ns > writer->window.start_ns && writer->written_ns < writer->window.end_ns)
		writer->queue->result->lost_gaps += record->gaps_before - reader->gaps;
	reader->gaps = record->gaps_before + (record->type == PROBE_GAP);
	switch (record->type) {
	case PROBE_GAP:
		take_gap(reader, start_ns, end_ns);
		break;
	case PROBE_PERIOD_END:
		gap_writer_period_end(writer, end_ns, 0);
		gap_writer_on(writer, end_ns);
		break;
	case PROBE_SLEEP:
		gap_writer_period_end(writer, end_ns, 0);
		gap_writer_off(writer, end_ns);
		break;
	default:
		gap_writer_on(writer, end_ns);
	}
}

void probe_reader_read(struct probe_reader *reader, const struct probe_view *view)
{
	struct gap_writer *writer = &reader->writer;
	uint64_t alive_ns = to_ns(reader, view->alive_at);
	bool lapped = false;

	while (reader->tail < view->head) {
		struct record record;

		lapped = !copy_record(reader->shared, reader->tail, &record);
		if (!lapped) {
			take_record(reader, &record);
			reader->tail++;
			continue;
		}
		/*
		 * The overwritten stretch counts as not measured. Resume well clear of the writer.
		 */
		gap_writer_off(writer, writer->written_ns);
		reader->tail = reader->shared->status.head - PROBE_RING_SLOTS * 3 / 4;
	}
	if (lapped)
		return;
	/* A probe that was suspended stays silent for a moment after SIGCONT. */
	if (view->is_silent && alive_ns >= reader->paused_to_ns)
		gap_writer_silence(
			writer, alive_ns,
			MAX(alive_ns, reader->trace_clock->latest.ns - PROBE_SILENCE_NS / 2));
	else
		gap_writer_progress(writer, alive_ns);
}
