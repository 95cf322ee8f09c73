/* Connects the stack table to the run's result. */

#include "run/stacks.h"

#include "base/duration.h"
#include "result/stack_names.h"

/* The table gives up on a file that hangs within this time, and goes on with the others. */
#define NAMES_WAIT_NS (5 * NS_PER_S)
/* On a slow or crowded CPU, the kernel's symbols alone can take several of those. */
#define NAMES_WAITS 6
/* The gap log is long, and the table takes much more than this to forget a stack. */
#define LOG_KEEP_STEP_NS NS_PER_S

static uint32_t keep_id(void *table, uint32_t id)
{
	return table ? stack_table_keep(table, id) : 0;
}

static int copy_frames(void *table, uint32_t id, struct frames *out)
{
	return stack_table_frames(table, id, out);
}

struct stack_names_source run_stacks_source(struct stack_table *table)
{
	return (struct stack_names_source){ keep_id, copy_frames, table };
}

void run_stacks_open(struct noise_setup *setup, const struct noise_engine *active, bool has_passive,
		     struct noise_result *result)
{
	bool uses_tracer = noise_engine_has(active, NOISE_TRAIT_OWN_EVENTS);
	struct error why;

	if (!setup->options.stacks_above_ns || setup->options.depth != NOISE_CAUSES)
		return;
	result->stacks_above_ns = setup->options.stacks_above_ns;
	if (uses_tracer)
		STR_COPY(result->no_stacks, "the osnoise tracer takes none; use --engine probe");
	if (!has_passive && (uses_tracer || !active))
		return;
	if (stack_table_open(setup->host, setup->tasks, &setup->stacks, &why) < 0)
		STR_COPY(result->no_stacks, why.text);
}

static void keep_log(struct gap_log *log, const struct stack_names_source *source)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	if (now_ns < log->keep_due_ns)
		return;
	log->keep_due_ns = now_ns + LOG_KEEP_STEP_NS;
	FOR_EACH(entry, log->entries, log->count)
		stack_names_keep_gap(&entry->gap, source);
}

/* The causes come last, so that the table forgets them last if the log holds more than it can. */
void run_stacks_keep(const struct stack_names_source *source, struct noise_result *result,
		     struct gap_log *log)
{
	if (log)
		keep_log(log, source);
	stack_names_keep(result, source);
}

int run_stacks_name(struct stack_table *table, struct noise_result *result)
{
	struct stack_names_source source = run_stacks_source(table);

	return stack_names_resolve(result, &source);
}

static bool has_stacks(const struct noise_result *noise)
{
	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		FOR_EACH(cause, cpu->causes.causes, cpu->causes.count)
			if (cause->stack_count)
				return true;
	return noise_workload_last_stack(&noise->workload);
}

static int take_from_table(struct stack_table *table, struct result *result)
{
	struct noise_result *noise = &result->noise;

	for (int wait = 0; wait < NAMES_WAITS; wait++)
		if (!stack_table_settle(table, NAMES_WAIT_NS))
			break;
	if (run_stacks_name(table, noise) < 0)
		return -ENOMEM;

	/* Any busy CPU skips some, so that is worth a word only if it has left no stack. */
	noise->stacks_skipped = stack_table_skipped(table);
	if (noise->stacks_skipped && !has_stacks(noise) && !noise->no_stacks[0])
		STR_FORMAT(noise->no_stacks, "%ju exceeded the budget or the room for stacks",
			   (uintmax_t)noise->stacks_skipped);

	const char *limit_note = stack_table_limit_note(table);
	return *limit_note ? result_add_note(result, "%s", limit_note) : 0;
}

int run_stacks_finish(struct stack_table *table, struct result *result)
{
	const struct noise_result *noise = &result->noise;

	/* Without tracing, the report already says why nothing is known of the causes. */
	if (!noise->source[0])
		return 0;
	if (table && take_from_table(table, result) < 0)
		return -ENOMEM;
	if (!noise->no_stacks[0])
		return 0;
	return result_add_missing(result, has_stacks(noise) ? "some stacks" : "stacks",
				  noise->no_stacks);
}
