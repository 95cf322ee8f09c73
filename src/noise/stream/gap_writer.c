#include "noise/stream/gap_writer.h"

#include "base/duration.h"

static uint64_t clamp(const struct gap_feed *feed, uint64_t at_ns)
{
	return MIN(MAX(at_ns, feed->said_ns), feed->window.end_ns);
}

static void say(struct gap_feed *feed, enum noise_event_type type, uint64_t at_ns)
{
	feed->said_ns = clamp(feed, at_ns);
	lanes_mark(feed->lanes, feed->lane, type, feed->said_ns);
}

/* Whether measuring counts at `at_ns`. Tells the lane when it first does. */
static bool counts_at(struct gap_feed *feed, uint64_t at_ns)
{
	if (feed->is_on && !feed->said_on && at_ns > feed->window.start_ns) {
		say(feed, NOISE_MEASURE_ON, MAX(feed->on_since_ns, feed->window.start_ns));
		feed->said_on = true;
	}
	return feed->said_on;
}

static void close_gap(struct gap_feed *feed, uint64_t at_ns)
{
	if (feed->gap_is_open)
		say(feed, NOISE_GAP_END, at_ns);
	feed->gap_is_open = false;
}

/* Unless the window leaves less than the threshold of it. */
static void open_gap(struct gap_feed *feed, uint64_t start_ns, uint64_t end_ns)
{
	if (feed->gap_is_open || !counts_at(feed, end_ns))
		return;

	uint64_t from_ns = clamp(feed, start_ns);
	if (clamp(feed, end_ns) < from_ns + feed->threshold_ns)
		return;
	lanes_push(feed->lanes, feed->lane,
		   &(struct noise_event){ .type = NOISE_GAP_BEGIN,
					  .time_ns = from_ns,
					  .is_cut = feed->is_exact ||
						    from_ns - start_ns > NS_PER_US });
	feed->said_ns = from_ns;
	feed->gap_is_open = true;
}

void gap_feed_on(struct gap_feed *feed, uint64_t at_ns)
{
	if (!feed->is_on)
		feed->on_since_ns = at_ns;
	feed->is_on = true;
}

void gap_feed_off(struct gap_feed *feed, uint64_t at_ns)
{
	close_gap(feed, at_ns);
	if (counts_at(feed, at_ns))
		say(feed, NOISE_MEASURE_OFF, at_ns);
	feed->is_on = feed->said_on = false;
}

void gap_feed_period_end(struct gap_feed *feed, uint64_t at_ns, uint64_t runtime_ns)
{
	close_gap(feed, at_ns);
	if (!counts_at(feed, at_ns))
		return;
	feed->said_ns = clamp(feed, at_ns);
	lanes_push(feed->lanes, feed->lane,
		   &(struct noise_event){ .type = NOISE_PERIOD_END,
					  .time_ns = feed->said_ns,
					  .runtime_ns = runtime_ns });
}

void gap_feed_note_break(struct gap_feed *feed, const char *what, uint64_t at_ns)
{
	STR_FORMAT(feed->lane->result->caveat, "%s after %s", what,
		   duration_label(at_ns - MIN(at_ns, feed->window.start_ns)).text);
}

void gap_feed_gap(struct gap_feed *feed, uint64_t start_ns, uint64_t end_ns)
{
	/* The CPU was lost while this gap was being recorded, so the open gap has it already. */
	if (feed->gap_is_open && end_ns < feed->said_ns)
		return;
	/* Clock readings are converted one by one, so a gap may seem to overlap the one before. */
	if (!feed->gap_is_open && start_ns < feed->said_ns &&
	    feed->said_ns - start_ns < NS_PER_US) {
		end_ns += feed->said_ns - start_ns;
		start_ns = feed->said_ns;
	}
	open_gap(feed, start_ns, end_ns);
	close_gap(feed, end_ns);
}

void gap_feed_progress(struct gap_feed *feed, uint64_t at_ns)
{
	counts_at(feed, at_ns);
	feed->said_ns = clamp(feed, at_ns);
	feed->lane->horizon_ns = feed->said_ns;
}

void gap_feed_silence(struct gap_feed *feed, uint64_t since_ns, uint64_t until_ns)
{
	open_gap(feed, since_ns, until_ns);

	bool is_decided = feed->gap_is_open || !feed->is_on || until_ns <= feed->window.start_ns ||
			  until_ns >= feed->window.end_ns;
	gap_feed_progress(feed, is_decided ? until_ns : since_ns);
}
