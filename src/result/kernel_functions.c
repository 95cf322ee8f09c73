/* Looks up all of a result's addresses in one pass over /proc/kallsyms. */

#include "result/kernel_functions.h"

#include <string.h>

#include "host/kallsyms.h"

#define SUMMARY_FUNCTIONS 2

static const struct known_function {
	const char *prefix;
	enum kernel_function_purpose purpose;
} known_functions[] = {
	{ "tick_sched_timer", PURPOSE_TICK },
	{ "tick_nohz_handler", PURPOSE_TICK },
	{ "tick_nohz_highres_handler", PURPOSE_TICK },
	{ "flush_tlb_func", PURPOSE_TLB },
	{ "do_flush_tlb_all", PURPOSE_TLB },
	{ "do_kernel_range_flush", PURPOSE_TLB },
	{ "__cpa_flush_", PURPOSE_TLB },
	{ "tlb_remove_table_smp_sync", PURPOSE_TLB },
	{ "hrtimer_wakeup", PURPOSE_SLEEPER },
	{ "timerlat_irq", PURPOSE_SLEEPER },
	{ "timerfd_tmrproc", PURPOSE_SLEEPER },
	{ "posix_timer_fn", PURPOSE_SLEEPER },
	{ "it_real_fn", PURPOSE_SLEEPER },
	{ "process_timeout", PURPOSE_SLEEPER },
	{ "sched_ttwu_pending", PURPOSE_WAKEUP },
	{ "rps_trigger_softirq", PURPOSE_RPS },
	{ "rcu_", PURPOSE_RCU },
	{ "watchdog_timer_fn", PURPOSE_WATCHDOG },
	{ "clocksource_watchdog", PURPOSE_CLOCK_WATCHDOG },
	{ "mce_timer_fn", PURPOSE_MACHINE_CHECK },
	{ "perf_mux_hrtimer_handler", PURPOSE_MULTIPLEXING },
	{ "dl_task_timer", PURPOSE_DEADLINE },
};

static const char *const purpose_words[PURPOSES] = {
	[PURPOSE_TICK] = "the tick",
	[PURPOSE_TLB] = "TLB shootdown",
	[PURPOSE_RPS] = "packet steering",
	[PURPOSE_WATCHDOG] = "lockup watchdog",
	[PURPOSE_MACHINE_CHECK] = "polling for hardware errors",
	[PURPOSE_MULTIPLEXING] = "multiplexed counters",
};

enum kernel_function_purpose kernel_function_purpose(const char *name)
{
	FOR_EACH(known, known_functions, ARRAY_SIZE(known_functions))
		if (str_after(name, known->prefix))
			return known->purpose;
	return PURPOSE_OTHER;
}

struct symbols {
	struct kallsyms_symbol *symbols;
	size_t count;
};

static int want(struct symbols *table, uint64_t address)
{
	if (!address || address == FUNCTION_TLB_FLUSH)
		return 0;
	FOR_EACH(symbol, table->symbols, table->count)
		if (symbol->address == address)
			return 0;

	struct kallsyms_symbol *symbol = ARRAY_PUSH(table->symbols, table->count);
	if (!symbol)
		return -ENOMEM;
	symbol->address = address;
	return 0;
}

static int want_gaps(struct symbols *table, const struct noise_gap *gaps, size_t count)
{
	FOR_EACH(gap, gaps, count)
		FOR_EACH(link, gap->chain, gap->chain_count)
			if (want(table, link->address) < 0)
				return -ENOMEM;
	return 0;
}

static int want_cause(struct symbols *table, const struct cause *cause)
{
	FOR_EACH(detail, cause->details, cause->detail_count)
		if (want(table, detail->address) < 0)
			return -ENOMEM;
	FOR_EACH(stack, cause->stacks, cause->stack_count)
		if (want(table, stack->address) < 0)
			return -ENOMEM;
	return 0;
}

static int want_cpu(struct symbols *table, const struct noise_cpu *cpu)
{
	FOR_EACH(cause, cpu->causes.causes, cpu->causes.count)
		if (want_cause(table, cause) < 0)
			return -ENOMEM;
	if (want_gaps(table, cpu->worst, cpu->worst_count) < 0)
		return -ENOMEM;
	return want_gaps(table, cpu->gaps, cpu->gap_count);
}

static const char *name_of(const struct symbols *table, uint64_t address)
{
	const struct kallsyms_symbol *symbol = kallsyms_find(table->symbols, table->count, address);

	if (symbol)
		return symbol->name;
	return address == FUNCTION_TLB_FLUSH ? "flush_tlb_func" : "";
}

struct verb {
	enum cause_relation relation;
	const char *verb;
};

/* The relations that concern one function of a cause, and those that concern all of it. */
static const struct verb request_verbs[] = {
	{ RELATION_ARMED_BY, "armed" },
	{ RELATION_QUEUED_BY, "queued" },
	{ RELATION_KEPT_BY, "kept" },
};
static const struct verb origin_verbs[] = {
	{ RELATION_WOKEN_BY, "woken" },
	{ RELATION_SENT_BY, "sent" },
	{ RELATION_RAISED_BY, "raised" },
};

static void add_function(struct buf *text, const struct cause *cause,
			 const struct cause_detail *function)
{
	const char *words = purpose_words[kernel_function_purpose(function->name)];
	const struct cause_detail *top_sender = cause_top_detail(cause, RELATION_SENT_BY);

	buf_printf(text, "%s%s", text->length ? ", " : "", function->name);
	if (words)
		buf_printf(text, " (%s)", words);
	if (function->sender[0] && top_sender && !str_equal(function->sender, top_sender->name))
		buf_printf(text, " for %s", function->sender);
	FOR_EACH(row, request_verbs, ARRAY_SIZE(request_verbs)) {
		const struct cause_detail *request =
			cause_top_request(cause, row->relation, function->name);

		if (request)
			buf_printf(text, " %s by %s (%ju of %ju)", row->verb, request->name,
				   (uintmax_t)request->count,
				   (uintmax_t)MAX(function->count, request->count));
	}
}

static int summarise(struct cause *cause)
{
	AUTO_BUF struct buf text = { 0 };
	int functions = 0;

	FOR_EACH(detail, cause->details, cause->detail_count)
		if (detail->relation == RELATION_FUNCTION && functions++ < SUMMARY_FUNCTIONS)
			add_function(&text, cause, detail);
	FOR_EACH(row, origin_verbs, ARRAY_SIZE(origin_verbs)) {
		const struct cause_detail *origin = cause_top_detail(cause, row->relation);

		if (origin)
			buf_printf(&text, "%s%s by %s (%ju of %ju)", text.length ? "; " : "",
				   row->verb, origin->name, (uintmax_t)origin->count,
				   (uintmax_t)cause->count);
	}
	if (!text.length && !text.failed)
		return 0;
	cause->summary = buf_take(&text);
	return cause->summary ? 0 : -ENOMEM;
}

/* The tick arms itself, which tells nothing; and it is the only function that can be kept. */
static bool relation_fits(enum cause_relation relation, const char *function)
{
	bool is_tick = kernel_function_purpose(function) == PURPOSE_TICK;

	if (relation == RELATION_KEPT_BY)
		return is_tick;
	return relation != RELATION_ARMED_BY || !is_tick;
}

static void name_details(struct cause *cause, const struct symbols *table)
{
	size_t kept = 0;

	FOR_EACH(detail, cause->details, cause->detail_count) {
		if (detail->relation == RELATION_FUNCTION)
			STR_COPY(detail->name, name_of(table, detail->address));
		else
			STR_COPY(detail->function, name_of(table, detail->address));
		detail->address = 0;
		if (detail->name[0] && relation_fits(detail->relation, detail->function))
			cause->details[kept++] = *detail;
	}
	cause->detail_count = kept;
}

static void name_stacks(struct cause *cause, const struct symbols *table)
{
	size_t kept = 0;

	FOR_EACH(stack, cause->stacks, cause->stack_count) {
		STR_COPY(stack->function, name_of(table, stack->address));
		stack->address = 0;
		if (relation_fits(stack->relation, stack->function))
			cause->stacks[kept++] = *stack;
		else
			frames_free(&stack->frames);
	}
	cause->stack_count = kept;
}

static int name_cause(struct cause *cause, const struct symbols *table)
{
	name_details(cause, table);
	name_stacks(cause, table);
	return summarise(cause);
}

static void name_link(struct noise_link *link, const struct symbols *table)
{
	STR_COPY(link->function, name_of(table, link->address));
	if (relation_fits(link->relation, link->function))
		return;
	link->relation = RELATION_FUNCTION;
	link->origin[0] = '\0';
	link->origin_stack = 0;
}

static void name_gaps(struct noise_gap *gaps, size_t count, const struct symbols *table)
{
	FOR_EACH(gap, gaps, count)
		FOR_EACH(link, gap->chain, gap->chain_count)
			name_link(link, table);
}

static void symbols_free(struct symbols *table)
{
	free(table->symbols);
}

int kernel_functions_name(struct noise_result *result, const char *root, bool *unnamed)
{
	__attribute__((cleanup(symbols_free))) struct symbols table = { 0 };

	FOR_EACH(cpu, result->cpus, result->cpu_count)
		if (want_cpu(&table, cpu) < 0)
			return -ENOMEM;

	bool has_names = kallsyms_resolve(root, table.symbols, table.count) != 0;
	FOR_EACH(cpu, result->cpus, result->cpu_count) {
		FOR_EACH(cause, cpu->causes.causes, cpu->causes.count)
			if (name_cause(cause, &table) < 0)
				return -ENOMEM;
		name_gaps(cpu->worst, cpu->worst_count, &table);
		name_gaps(cpu->gaps, cpu->gap_count, &table);
	}
	*unnamed = table.count && !has_names;
	return 0;
}
