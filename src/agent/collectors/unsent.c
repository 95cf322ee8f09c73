/* Asks a collector, or takes one sample from it and throws that away. */
#include "agent/collectors/unsent.h"

#include "base/duration.h"
#include "base/thread.h"

/* A rate needs two readings at different times. */
#define BETWEEN_READINGS_NS (20 * NS_PER_MS)
#define TRIAL_LIMIT_NS (30 * NS_PER_S)

struct trial {
	struct message_emitter emitter;
	struct collector *collector;
	size_t count;
	struct error notice; /* the first */
	struct buf notices;  /* all of them, as lines of the list */
	struct error why;    /* it sent nothing */
};

static void count_message(struct message_emitter *emitter, UNUSED struct message *message)
{
	((struct trial *)emitter)->count++;
}

static void keep_notice(void *context, const char *text, UNUSED bool has_cleared)
{
	struct trial *trial = context;

	if (!trial->notice.text[0])
		error_format(&trial->notice, "%s", text);
	collector_add_unsent(trial->collector, &trial->notices, "some metrics", text);
}

static void *run_trial(void *context)
{
	struct trial *trial = context;
	struct collector *collector = trial->collector;
	struct collector_tick tick = { TICK_BASELINE, .out = &trial->emitter };

	notices_free(&collector->notices);
	collector->notices = (struct notices){ keep_notice, trial };
	collector->type->collect(collector, &tick, &trial->why);
	counter_cache_end_round(&collector->previous);
	sleep_ns(BETWEEN_READINGS_NS);
	tick.kind = TICK_SAMPLE;
	if (collector->type->collect(collector, &tick, &trial->why) == 0)
		error_format(&trial->why, "%s",
			     trial->notice.text[0] ? trial->notice.text
						   : "it finds nothing to report at present");
	if (collector->type->finish)
		collector->type->finish(collector);
	notices_free(&collector->notices);
	collector->notices = (struct notices){ 0 };
	return NULL;
}

/* A driver or a mount may hang, so the sample is taken on a thread. */
static bool try_collector(struct collector *collector, struct buf *out)
{
	struct trial *trial = malloc(sizeof(*trial));
	struct thread thread = { 0 };

	if (!trial) {
		out->failed = true;
		return true;
	}
	*trial = (struct trial){ .emitter.emit = count_message, .collector = collector };
	if (thread_start(&thread, "trial", run_trial, trial, &trial->why) == 0 &&
	    !thread_join(&thread, clock_ns(CLOCK_MONOTONIC) + TRIAL_LIMIT_NS)) {
		collector_add_unsent(collector, out, NULL, "it does not answer within 30 s");
		return false;
	}
	if (trial->count)
		buf_puts(out, buf_str(&trial->notices));
	else
		collector_add_unsent(collector, out, NULL, trial->why.text);
	out->failed |= trial->notices.failed;
	buf_free(&trial->notices);
	free(trial);
	return true;
}

bool unsent_list(struct collector *collector, struct buf *out)
{
	if (collector->type->list_unsent)
		collector->type->list_unsent(collector, out);
	else if (collector->type->is_quick || collector->type->can_be_tried)
		return try_collector(collector, out);
	return true;
}
