#include "noise/attribution/accounting.h"

#include <string.h>

void ledger_open_gap(struct ledger *ledger)
{
	ledger->gap_number++;
	ledger->chain_count = 0;
}

void activity_set_function(struct activity *activity, uint64_t function)
{
	activity->function = function;
	activity->function_counted = false;
}

static void add_to_chain(struct ledger *ledger, const struct activity *activity, uint64_t ns)
{
	struct noise_link *link = ledger->chain, *end = link + ledger->chain_count;

	while (link < end && !cause_id_equal(&link->id, &activity->id))
		link++;
	if (link == end) {
		chain_shorten(ledger->chain, &ledger->chain_count, ARRAY_SIZE(ledger->chain) - 1);
		link = &ledger->chain[ledger->chain_count++];
		*link = (struct noise_link){ 0 };
	}
	link->duration_ns += ns;
	link->id = activity->id;
	if (!link->address)
		link->address = activity->function;
	if (!link->origin[0])
		STR_COPY(link->origin, activity->origin);
}

static void add_details(struct cause *cause, struct activity *activity, uint64_t ns, bool is_new)
{
	activity->unowned_ns += ns;
	if (activity->function) {
		struct cause_detail function = {
			.relation = RELATION_FUNCTION,
			.address = activity->function,
			.count = !activity->function_counted,
			.total_ns = activity->unowned_ns,
		};
		if (activity->id.kind == CAUSE_IPI && activity->origin[0] && function.count) {
			STR_COPY(function.sender, activity->origin);
			function.sender_count = function.sender_lead = 1;
		}
		cause_add_detail(cause, &function);
		activity->function_counted = true;
		activity->unowned_ns = 0;
	}
	if (activity->origin[0]) {
		struct cause_detail origin = {
			.relation = activity->id.kind == CAUSE_THREAD ? RELATION_WOKEN_BY
								      : RELATION_SENT_BY,
			.count = is_new,
			.total_ns = ns,
		};
		STR_COPY(origin.name, activity->origin);
		cause_add_detail(cause, &origin);
	}
}

void ledger_charge(struct ledger *ledger, struct activity *activity, uint64_t ns)
{
	struct cause *cause = cause_table_get(ledger->causes, &activity->id);
	bool is_new = activity->gap_number != ledger->gap_number;

	if (!cause)
		return;
	if (is_new) {
		/* A thread that comes back for another time slice was not woken again. */
		if (activity->gap_number)
			activity->origin[0] = '\0';
		activity->gap_number = ledger->gap_number;
		activity->run_ns = activity->unowned_ns = 0;
		cause->count++;
	}
	activity->run_ns += ns;
	cause->total_ns += ns;
	cause->max_ns = MAX(cause->max_ns, activity->run_ns);
	if (activity->id.kind == CAUSE_THREAD && !cause->threads) {
		/* A switch names the thread that arrives by its host number only. */
		if (!activity->id.task.pid && (cause->id.task.pid || !activity->id.task.tid) &&
		    cause->id.task.tid) {
			activity->id.task = cause->id.task;
			activity->id.is_self |= cause->id.is_self;
		}
		cause->id = activity->id;
	}
	add_details(cause, activity, ns, is_new);
	add_to_chain(ledger, activity, ns);
}
