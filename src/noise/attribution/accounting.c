/* Adds a span's time to its cause, to the cause's details, and to the gap's chain. */

#include "noise/attribution/accounting.h"

#include <string.h>

void accounting_open_gap(struct accounting *accounting)
{
	accounting->gap_number++;
	accounting->chain_count = 0;
}

void accounting_span_set_function(struct accounting_span *span, uint64_t function)
{
	span->function = function;
	span->function_counted = false;
}

static void add_to_chain(struct accounting *accounting, const struct accounting_span *span,
			 uint64_t ns)
{
	struct noise_link *link = accounting->chain, *end = link + accounting->chain_count;

	while (link < end && !cause_id_equal(&link->id, &span->id))
		link++;
	if (link == end) {
		noise_chain_shorten(accounting->chain, &accounting->chain_count,
				    ARRAY_SIZE(accounting->chain) - 1);
		link = &accounting->chain[accounting->chain_count++];
		*link = (struct noise_link){ 0 };
	}
	link->duration_ns += ns;
	link->id = span->id;
	if (!link->address)
		link->address = span->function;
	if (!link->origin[0])
		STR_COPY(link->origin, span->origin);
}

static void add_details(struct cause *cause, struct accounting_span *span, uint64_t ns, bool is_new)
{
	span->unowned_ns += ns;
	if (span->function) {
		struct cause_detail function = {
			.relation = RELATION_FUNCTION,
			.address = span->function,
			.count = !span->function_counted,
			.total_ns = span->unowned_ns,
		};
		if (span->id.kind == CAUSE_IPI && span->origin[0] && function.count) {
			STR_COPY(function.sender, span->origin);
			function.sender_count = function.sender_lead = 1;
		}
		cause_add_detail(cause, &function);
		span->function_counted = true;
		span->unowned_ns = 0;
	}
	if (span->origin[0]) {
		struct cause_detail origin = {
			.relation = span->id.kind == CAUSE_THREAD ? RELATION_WOKEN_BY
								  : RELATION_SENT_BY,
			.count = is_new,
			.total_ns = ns,
		};
		STR_COPY(origin.name, span->origin);
		cause_add_detail(cause, &origin);
	}
}

void accounting_charge(struct accounting *accounting, struct accounting_span *span, uint64_t ns)
{
	struct cause *cause = cause_table_get(accounting->causes, &span->id);
	bool is_new = span->gap_number != accounting->gap_number;

	if (!cause)
		return;
	if (is_new) {
		/* A thread that comes back for another time slice was not woken again. */
		if (span->gap_number)
			span->origin[0] = '\0';
		span->gap_number = accounting->gap_number;
		span->run_ns = span->unowned_ns = 0;
		cause->count++;
	}
	span->run_ns += ns;
	cause->total_ns += ns;
	cause->max_ns = MAX(cause->max_ns, span->run_ns);
	if (span->id.kind == CAUSE_THREAD && !cause->threads) {
		/* A switch names the thread that arrives by its host number only. */
		if (!span->id.task.pid && (cause->id.task.pid || !span->id.task.tid) &&
		    cause->id.task.tid) {
			span->id.task = cause->id.task;
			span->id.is_quietcore |= cause->id.is_quietcore;
		}
		cause->id = span->id;
	}
	add_details(cause, span, ns, is_new);
	add_to_chain(accounting, span, ns);
}
