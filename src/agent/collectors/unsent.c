/* Asks a collector, or takes one sample from it and throws that away. */
#include "agent/collectors/unsent.h"

#include "base/duration.h"

/* A rate needs two readings at different times. */
#define BETWEEN_READINGS_NS (20 * NS_PER_MS)

struct trial {
	struct message_emitter emitter;
	size_t count;
	struct error notice; /* the first */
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
}

static void try_collector(struct collector *collector, struct buf *out)
{
	struct trial trial = { .emitter.emit = count_message };
	struct collector_tick tick = { TICK_BASELINE, .out = &trial.emitter };
	struct error why;

	notices_free(&collector->notices);
	collector->notices = (struct notices){ keep_notice, &trial };
	collector->type->collect(collector, &tick, &why);
	counter_cache_end_round(&collector->previous);
	sleep_ns(BETWEEN_READINGS_NS);
	tick.kind = TICK_SAMPLE;
	if (collector->type->collect(collector, &tick, &why) == 0)
		error_format(&why, "%s",
			     trial.notice.text[0] ? trial.notice.text
						  : "it finds nothing to report at present");
	if (collector->type->finish)
		collector->type->finish(collector);
	notices_free(&collector->notices);
	collector->notices = (struct notices){ 0 };
	if (!trial.count)
		collector_add_unsent(collector, out, NULL, why.text);
}

void unsent_list(struct collector *collector, struct buf *out)
{
	if (collector->type->list_unsent)
		collector->type->list_unsent(collector, out);
	else if (collector->type->is_quick || collector->type->can_be_tried)
		try_collector(collector, out);
}
