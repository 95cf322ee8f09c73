/* Adds a span's time to its cause, to the cause's details and stacks, and to the gap's chain. */

#include "noise/attribution/accounting.h"

#include "result/owner_table.h"

void accounting_open_gap(struct accounting *accounting)
{
	accounting->gap_number++;
	accounting->chain_count = 0;
}

void accounting_span_set_function(struct accounting_span *span, uint64_t function)
{
	span->function = function;
	span->function_counted = false;
	span->requester.name[0] = '\0';
}

void accounting_span_resume_function(struct accounting_span *span,
				     const struct accounting_span *before)
{
	span->function = before->function;
	span->function_counted = true;
	span->requester = before->requester;
	span->request = before->request;
}

static struct noise_link *find_link(struct accounting *accounting, const struct cause_id *id)
{
	FOR_EACH(link, accounting->chain, accounting->chain_count)
		if (cause_id_equal(&link->id, id))
			return link;
	return NULL;
}

static void set_link_origin(struct noise_link *link, enum cause_relation relation,
			    const struct accounting_origin *origin)
{
	STR_COPY(link->origin, origin->name);
	link->relation = relation;
	link->origin_stack = origin->stack;
}

/* A majority vote by time. It finds the function that has more than half, if there is one. */
static void vote_on_function(struct noise_link *link, uint64_t function, uint64_t ns)
{
	if (function == link->address) {
		link->address_lead_ns += ns;
	} else if (ns <= link->address_lead_ns) {
		link->address_lead_ns -= ns;
	} else {
		link->address_lead_ns = ns - link->address_lead_ns;
		link->address = 0;
		set_link_origin(link, RELATION_FUNCTION, &(struct accounting_origin){ "" });
	}
}

static void add_to_chain(struct accounting *accounting, const struct accounting_span *span,
			 uint64_t ns)
{
	struct noise_link *link = find_link(accounting, &span->id);

	if (!link) {
		noise_chain_shorten(accounting->chain, &accounting->chain_count,
				    ARRAY_SIZE(accounting->chain) - 1);
		link = &accounting->chain[accounting->chain_count++];
		*link = (struct noise_link){ 0 };
	}
	link->duration_ns += ns;
	link->id = span->id;
	if (accounting->is_of_wakeups && span->function)
		vote_on_function(link, span->function, ns);
	if (!link->address && span->function) {
		link->address = span->function;
		if (span->requester.name[0])
			set_link_origin(link, span->request, &span->requester);
	}
	if (!link->origin[0] && span->origin.name[0])
		set_link_origin(link, cause_relation_of_origin(span->id.kind), &span->origin);
}

/* Adds a detail that names the origin, and the origin's stack with the same count and time. */
static void add_origin(struct cause *cause, struct cause_detail *detail,
		       const struct accounting_origin *origin, uint64_t function)
{
	STR_COPY(detail->name, origin->name);
	cause_add_detail(cause, detail);
	if (!origin->stack)
		return;

	struct cause_stack stack = { detail->relation, .id = origin->stack, .address = function,
				     .count = detail->count, .total_ns = detail->total_ns };
	STR_COPY(stack.origin, origin->name);
	cause_add_stack(cause, &stack);
}

static void add_function(struct cause *cause, struct accounting_span *span)
{
	struct cause_detail detail = {
		.relation = RELATION_FUNCTION,
		.address = span->function,
		.count = !span->function_counted,
		.total_ns = span->unowned_ns,
	};

	if (span->id.kind == CAUSE_IPI && span->origin.name[0] && detail.count) {
		STR_COPY(detail.sender, span->origin.name);
		detail.sender_count = detail.sender_lead = 1;
	}
	cause_add_detail(cause, &detail);
	if (span->requester.name[0]) {
		detail.relation = span->request;
		add_origin(cause, &detail, &span->requester, span->function);
	}
	/* Which function is the tick shows only when they are named, so each gets this for now. */
	if (span->tick_kept_by) {
		detail.relation = RELATION_KEPT_BY;
		STR_COPY(detail.name, span->tick_kept_by);
		cause_add_detail(cause, &detail);
	}
	span->function_counted = true;
	span->unowned_ns = 0;
}

static void add_details(struct cause *cause, struct accounting_span *span, uint64_t ns, bool is_new)
{
	span->unowned_ns += ns;
	if (span->function)
		add_function(cause, span);
	if (!span->origin.name[0])
		return;

	struct cause_detail detail = { cause_relation_of_origin(span->id.kind), .count = is_new,
				       .total_ns = ns };
	add_origin(cause, &detail, &span->origin, span->id.kind == CAUSE_IPI ? span->function : 0);
}

static struct cause_stack stack_of(struct accounting_sample sample, uint64_t ns)
{
	return (struct cause_stack){ .id = sample.stack,
				     .is_at_sleep = sample.kind != SAMPLE_AT_WORK,
				     .total_ns = ns };
}

/* The latest sample gets the time as it passes, since nothing says that another will come. */
static void add_to_sample(struct cause *cause, struct accounting_span *span, uint64_t ns)
{
	span->since_sample_ns += ns;
	if (span->sample.kind == SAMPLE_NONE)
		return;

	struct cause_stack stack = stack_of(span->sample, ns);
	cause_add_stack(cause, &stack);
}

/* Returns the time that goes to the next sample, and takes it back from the latest. */
static uint64_t take_from_sample(struct cause *cause, const struct accounting_span *span)
{
	/* A full table may have dropped the cause, and with it the span's earlier time. */
	if (span->sample.kind == SAMPLE_NONE)
		return MIN(span->since_sample_ns, cause->total_ns);

	struct cause_stack key = stack_of(span->sample, 0);
	struct cause_stack *latest = cause_find_stack(cause, &key);
	if (!latest)
		return 0;

	uint64_t ns = span->since_sample_ns / (span->sample.kind == SAMPLE_AT_WORK ? 2 : 1);
	ns = MIN(ns, latest->total_ns);
	latest->total_ns -= ns;
	if (span->has_lone_sample && latest->lone_count)
		latest->lone_count--;
	return ns;
}

/* Boyer and Moore's majority vote. A stack at sleep has no lead, so one at work replaces it. */
static void vote_for_stack(struct noise_link *link, struct accounting_sample sample)
{
	bool is_at_work = sample.kind == SAMPLE_AT_WORK;

	if (!link->stack || (!link->stack_lead && is_at_work)) {
		link->stack = sample.stack;
		link->is_at_sleep = !is_at_work;
	}
	if (!is_at_work)
		return;
	if (link->stack == sample.stack)
		link->stack_lead++;
	else
		link->stack_lead--;
}

void accounting_add_sample(struct accounting *accounting, struct accounting_span *span,
			   struct accounting_sample sample)
{
	bool is_at_work = sample.kind == SAMPLE_AT_WORK;

	if (span->gap_number != accounting->gap_number ||
	    (!is_at_work && sample.kind <= span->sample.kind))
		return;

	struct cause *cause = cause_table_find(accounting->causes, &span->id);
	if (!cause)
		return;

	struct cause_stack stack = stack_of(sample, take_from_sample(cause, span));
	span->has_lone_sample = is_at_work && span->sample.kind != SAMPLE_AT_WORK;
	span->sample = sample;
	if (is_at_work)
		span->since_sample_ns = 0;
	stack.count = 1;
	stack.lone_count = span->has_lone_sample;
	cause_add_stack(cause, &stack);

	struct noise_link *link = find_link(accounting, &span->id);
	if (link && sample.stack)
		vote_for_stack(link, sample);
}

void accounting_charge(struct accounting *accounting, struct accounting_span *span, uint64_t ns)
{
	if (span->id.kind == CAUSE_THREAD)
		span->id.cgroup_id =
			owner_table_cgroup_id(accounting->causes->owner_table, &span->id);

	struct cause *cause = cause_table_get(accounting->causes, &span->id);
	bool is_new = span->gap_number != accounting->gap_number;

	if (!cause)
		return;
	if (is_new) {
		/* A thread that comes back for another time slice was not woken again. */
		if (span->gap_number)
			span->origin.name[0] = '\0';
		span->gap_number = accounting->gap_number;
		span->run_ns = span->unowned_ns = span->since_sample_ns = 0;
		span->sample.kind = SAMPLE_NONE;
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
	add_to_sample(cause, span, ns);
	add_to_chain(accounting, span, ns);
}
