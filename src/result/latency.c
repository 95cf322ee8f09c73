/* The names of a wake-up's parts and steps. */
#include "result/latency.h"

const char *const latency_part_names[LATENCY_PARTS + 1] = {
	[LATENCY_SLACK] = "slack",
	[LATENCY_IRQ_DELAY] = "irq_delay",
	[LATENCY_IRQ_HANDLER] = "irq_handler",
	[LATENCY_IDLE_EXIT] = "idle_exit",
	[LATENCY_BLOCKING_THREAD] = "blocking_thread",
	[LATENCY_INTERFERENCE] = "interference",
	[LATENCY_RETURN_TO_USER] = "return_to_user",
	[LATENCY_UNKNOWN] = "unknown",
};

const char *const latency_part_words[LATENCY_PARTS] = {
	[LATENCY_SLACK] = "timer slack",
	[LATENCY_IRQ_DELAY] = "IRQ delay",
	[LATENCY_IRQ_HANDLER] = "IRQ handler",
	[LATENCY_IDLE_EXIT] = "idle exit",
	[LATENCY_BLOCKING_THREAD] = "blocking thread",
	[LATENCY_INTERFERENCE] = "interference",
	[LATENCY_RETURN_TO_USER] = "return to user",
	[LATENCY_UNKNOWN] = "unknown",
};

/* These names are released. */
static const char *const step_names[LATENCY_STEPS] = {
	[LATENCY_STEP_SLACK] = "timer slack",
	[LATENCY_STEP_LATE_IRQ] = "late interrupt",
	[LATENCY_STEP_LATE_IRQ_IN_IDLE] = "late interrupt in idle",
	[LATENCY_STEP_IDLE_EXIT] = "idle exit",
	[LATENCY_STEP_SWITCH] = "context switch",
	[LATENCY_STEP_RETURN] = "return to user",
};

struct cause_id latency_step_cause(enum latency_step step)
{
	struct cause_id id = { .kind = CAUSE_WAKEUP };

	STR_COPY(id.name, step_names[step]);
	return id;
}

bool latency_step_is(enum latency_step step, const struct cause_id *id)
{
	return id->kind == CAUSE_WAKEUP && str_equal(id->name, step_names[step]);
}

bool latency_split_is_set(const struct latency_split *split)
{
	FOR_EACH(ns, split->part_ns, LATENCY_PARTS)
		if (*ns)
			return true;
	return false;
}

const char *latency_part_label(const struct latency_part_sums *sums)
{
	return sums->part == LATENCY_UNRECOGNISED ? sums->unrecognised_name
						  : latency_part_words[sums->part];
}
