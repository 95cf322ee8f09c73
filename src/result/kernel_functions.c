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
	bool failed;
};

static void want(struct symbols *table, uint64_t address)
{
	if (address <= FUNCTION_TLB_FLUSH)
		return;
	FOR_EACH(symbol, table->symbols, table->count)
		if (symbol->address == address)
			return;

	struct kallsyms_symbol *symbol = ARRAY_PUSH(table->symbols, table->count);
	if (symbol)
		symbol->address = address;
	else
		table->failed = true;
}

static const char *name_of(const struct symbols *table, uint64_t address)
{
	const struct kallsyms_symbol *symbol = kallsyms_find(table->symbols, table->count, address);

	return symbol ? symbol->name : address == FUNCTION_TLB_FLUSH ? "flush_tlb_func" : "";
}

static int summarise(struct cause *cause)
{
	AUTO_BUF struct buf text = { 0 };
	const struct cause_detail *top_sender = cause_top_detail(cause, RELATION_SENT_BY);
	int functions = 0;

	FOR_EACH(detail, cause->details, cause->detail_count) {
		if (detail->relation != RELATION_FUNCTION || functions++ >= SUMMARY_FUNCTIONS)
			continue;

		const char *words = purpose_words[kernel_function_purpose(detail->name)];
		buf_printf(&text, "%s%s", text.length ? ", " : "", detail->name);
		if (words)
			buf_printf(&text, " (%s)", words);
		if (detail->sender[0] && top_sender && !str_equal(detail->sender, top_sender->name))
			buf_printf(&text, " for %s", detail->sender);
	}
	for (enum cause_relation relation = RELATION_WOKEN_BY; relation < RELATIONS; relation++) {
		const struct cause_detail *origin = cause_top_detail(cause, relation);

		if (origin)
			buf_printf(&text, "%s%s by %s (%ju of %ju)", text.length ? "; " : "",
				   relation == RELATION_WOKEN_BY ? "woken" : "sent", origin->name,
				   (uintmax_t)origin->count, (uintmax_t)cause->count);
	}
	if (!text.length && !text.failed)
		return 0;
	cause->summary = buf_take(&text);
	return cause->summary ? 0 : -ENOMEM;
}

static int name_cause(struct cause *cause, const struct symbols *table)
{
	size_t kept = 0;

	FOR_EACH(detail, cause->details, cause->detail_count) {
		if (detail->relation == RELATION_FUNCTION)
			STR_COPY(detail->name, name_of(table, detail->address));
		detail->address = 0;
		if (detail->name[0])
			cause->details[kept++] = *detail;
	}
	cause->detail_count = kept;
	return summarise(cause);
}

int kernel_functions_name(struct noise_result *result, const char *root, bool *unnamed)
{
	struct symbols table = { 0 };

	FOR_EACH(cpu, result->cpus, result->cpu_count) {
		FOR_EACH(cause, cpu->causes.causes, cpu->causes.count)
			FOR_EACH(detail, cause->details, cause->detail_count)
				want(&table, detail->address);
		FOR_EACH(gap, cpu->worst, cpu->worst_count)
			FOR_EACH(link, gap->chain, gap->chain_count)
				want(&table, link->address);
		FOR_EACH(gap, cpu->gaps, cpu->gap_count)
			FOR_EACH(link, gap->chain, gap->chain_count)
				want(&table, link->address);
	}
	*unnamed = kallsyms_resolve(root, table.symbols, table.count) == 0 && table.count;
	FOR_EACH(cpu, result->cpus, result->cpu_count) {
		FOR_EACH(cause, cpu->causes.causes, cpu->causes.count)
			table.failed |= name_cause(cause, &table) < 0;
		FOR_EACH(gap, cpu->worst, cpu->worst_count)
			FOR_EACH(link, gap->chain, gap->chain_count)
				STR_COPY(link->function, name_of(&table, link->address));
		FOR_EACH(gap, cpu->gaps, cpu->gap_count)
			FOR_EACH(link, gap->chain, gap->chain_count)
				STR_COPY(link->function, name_of(&table, link->address));
	}
	free(table.symbols);
	return table.failed ? -ENOMEM : 0;
}
