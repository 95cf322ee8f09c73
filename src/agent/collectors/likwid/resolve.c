/* Decides which counters and metrics of a plan are certain to be right on this machine. */
#include <math.h>
#include <string.h>

#include "agent/collectors/likwid/plan.h"
#include "base/kfile.h"
#include "perf/events.h"
#include "perf/scope.h"
#include "trace/clock.h"

#define CLOCK_FILE "/sys/devices/system/cpu/cpu0/cpufreq/%s"

/* The nominal clock, from the places where cc-metric-collector looks, in its order. */
static double find_inverse_clock(const char *root)
{
	static const char *const files[] = { "bios_limit", "base_frequency" };
	struct trace_clock clock;
	int64_t khz;

	FOR_EACH(file, files, ARRAY_SIZE(files))
		if (kfile_number(root, &khz, CLOCK_FILE, *file) == 0 && khz > 0)
			return 1 / (1000 * (double)khz);
	trace_clock_init(&clock, true);
	return clock.ns_per_tick / (double)NS_PER_S;
}

static int find_first_cpus(struct likwid_plan *plan, enum topology_level level)
{
	const struct topology *topology = &plan->machine->topology;
	AUTO_FREE int *of_object = calloc(topology->levels[level].count + 1, sizeof(int));

	free(plan->first_cpus[level]);
	plan->first_cpus[level] = calloc(topology->cpu_limit, sizeof(int));
	if (!of_object || !plan->first_cpus[level])
		return -ENOMEM;
	for (int cpu = topology->cpu_limit; cpu-- > 0;)
		if (topology_object_of(topology, level, cpu) >= 0)
			of_object[topology_object_of(topology, level, cpu)] = cpu;
	for (int cpu = 0; cpu < topology->cpu_limit; cpu++) {
		int object = topology_object_of(topology, level, cpu);

		plan->first_cpus[level][cpu] = object < 0 ? -1 : of_object[object];
	}
	return 0;
}

static int reset_values(const struct likwid_plan *plan, struct likwid_value **values)
{
	free(*values);
	*values = calloc(plan->machine->topology.cpu_limit, sizeof(**values));
	return *values ? 0 : -ENOMEM;
}

/* LIKWID keeps a count of anything between a core and a socket on the socket's first CPU. */
static enum topology_level find_scope(const struct machine *machine, const struct event *event)
{
	enum topology_level scope = scope_of(&machine->topology, event);

	return scope <= LEVEL_CORE || scope == LEVEL_NODE ? scope : LEVEL_SOCKET;
}

static int resolve_counter(const struct machine *machine, struct likwid_counter *counter)
{
	AUTO_EVENTS struct events events = { 0 };

	counter->problem.text[0] = '\0';
	counter->is_needed = false;
	counter->scope = LEVEL_HWTHREAD;
	/* The kernel pairs AMD's counters by itself. */
	counter->is_always_zero = str_equal(counter->event_name, "MERGE");
	if (counter->is_always_zero ||
	    likwid_translate(&machine->pmus, counter->event_name,
			     counter->is_named_by_event ? NULL : counter->name, &counter->spelling,
			     &counter->problem) < 0)
		return 0;

	int rc = events_parse(&events, &machine->pmus, counter->spelling.text, &counter->problem);
	if (rc < 0)
		return rc;
	if (!machine->pmus.core_count && (events.events->problem || !events.events->parts->pmu))
		error_format(&counter->problem,
			     "the kernel has found no PMU; most virtual machines have none");
	else if (events.events->problem)
		error_format(&counter->problem, "this kernel does not offer %s (%.*s)",
			     counter->spelling.text, (int)strcspn(events.events->problem, ";"),
			     events.events->problem);
	else
		counter->scope = find_scope(machine, events.events);
	return 0;
}

static bool are_channels_alike(const struct likwid_counter *a, const struct likwid_counter *b)
{
	return a->spelling.sums_channels && b->spelling.sums_channels && a->set == b->set &&
	       str_equal(a->event_name, b->event_name);
}

/* Computes the metric with made-up counts. `slot` has all of the channels' count, or none has. */
static double try_formula(const struct likwid_plan *plan, const struct likwid_metric *metric,
			  const struct likwid_counter *channel, size_t channel_count, size_t slot)
{
	const double whole = 7919;
	struct likwid_variables variables = { 3, 5 };
	double result = NAN;

	for (size_t i = 0; i < metric->input_count; i++)
		if (!are_channels_alike(&plan->counters[metric->inputs[i]], channel))
			variables.inputs[i] = 101 + 13 * (double)i;
		else if (slot == SIZE_MAX)
			variables.inputs[i] = whole / (double)channel_count;
		else
			variables.inputs[i] = i == slot ? whole : 0;
	expr_number(metric->expr, &variables, &result);
	return result;
}

/*
 * The kernel's memory controllers are not numbered as LIKWID's MBOXes are, so only their sum is
 * known. A formula may use it if it depends on nothing but the sum over all channels.
 */
static void check_channels(const struct likwid_plan *plan, struct likwid_metric *metric,
			   const struct likwid_counter *channel)
{
	size_t wanted = likwid_channel_count(&plan->machine->host), in_set = 0, in_formula = 0;

	FOR_EACH(counter, plan->counters, plan->counter_count)
		in_set += are_channels_alike(counter, channel);
	FOR_EACH(input, metric->inputs, metric->input_count)
		in_formula += are_channels_alike(&plan->counters[*input], channel);

	double even = try_formula(plan, metric, channel, in_formula, SIZE_MAX);
	bool is_sum = in_formula == in_set && in_formula >= wanted;
	for (size_t slot = 0; slot < metric->input_count; slot++)
		if (are_channels_alike(&plan->counters[metric->inputs[slot]], channel))
			is_sum &= fabs(try_formula(plan, metric, channel, in_formula, slot) -
				       even) <= 1e-9 * fabs(even);
	if (!is_sum)
		error_format(&metric->problem,
			     "only the sum of %.60s over all memory channels is known, so its calc "
			     "must add every MBOX of its set alike, and at least %zu of them",
			     channel->event_name, wanted);
}

static void resolve_metric_of_set(const struct likwid_plan *plan, struct likwid_metric *metric)
{
	FOR_EACH(input, metric->inputs, metric->input_count) {
		const struct likwid_counter *counter = &plan->counters[*input];

		if (counter->problem.text[0])
			error_format(&metric->problem, "it needs %.80s, but %.400s",
				     counter->event_name, counter->problem.text);
		else if (metric->level != LEVEL_HWTHREAD &&
			 !topology_nests(&plan->machine->topology, counter->scope, metric->level))
			error_format(&metric->problem, "it is per %s, but %.80s counts a whole %s",
				     level_names[metric->level], counter->event_name,
				     level_names[counter->scope]);
		else if (counter->spelling.sums_channels && !counter->is_named_by_event)
			check_channels(plan, metric, counter);
		if (metric->problem.text[0])
			return;
	}
}

/* Results cannot be summed in general, so a global metric needs them on its own CPUs. */
static void resolve_global_metric(const struct likwid_plan *plan, struct likwid_metric *metric)
{
	FOR_EACH(index, metric->inputs, metric->input_count) {
		const struct likwid_metric *input = &plan->metrics[*index];

		if (input->problem.text[0])
			error_format(&metric->problem, "it needs %.60s: %.420s", input->name,
				     input->problem.text);
		else if (input->level != metric->level &&
			 !(metric->is_of_first_cpu && input->level == LEVEL_HWTHREAD))
			error_format(&metric->problem, "it is per %s, but %.60s is per %s",
				     level_names[metric->level], input->name,
				     level_names[input->level]);
		if (metric->problem.text[0])
			return;
	}
}

static void resolve_metric(struct likwid_plan *plan, struct likwid_metric *metric)
{
	metric->problem = metric->fault;
	if (metric->problem.text[0])
		return;
	if (!plan->machine->topology.levels[metric->level].count)
		error_format(&metric->problem, "sysfs shows no %s on this machine",
			     level_names[metric->level]);
	else if (metric->set == LIKWID_GLOBAL)
		resolve_global_metric(plan, metric);
	else
		resolve_metric_of_set(plan, metric);
	if (!metric->problem.text[0] && metric->uses_clock && plan->inverse_clock == 0)
		plan->inverse_clock = find_inverse_clock(plan->machine->host.root);
}

static void mark_inputs(struct likwid_plan *plan, const struct likwid_metric *metric)
{
	FOR_EACH(input, metric->inputs, metric->input_count)
		plan->counters[*input].is_needed = true;
}

/* Only the counters behind a published metric are opened. */
static void mark_needed(struct likwid_plan *plan)
{
	FOR_EACH(metric, plan->metrics, plan->metric_count) {
		if (!metric->is_published || metric->problem.text[0])
			continue;
		if (metric->set != LIKWID_GLOBAL)
			mark_inputs(plan, metric);
		else
			FOR_EACH(input, metric->inputs, metric->input_count)
				mark_inputs(plan, &plan->metrics[*input]);
	}
	FOR_EACH(counter, plan->counters, plan->counter_count)
		FOR_EACH(earlier, plan->counters, counter - plan->counters)
			counter->is_always_zero |= are_channels_alike(earlier, counter);
}

int likwid_resolve(struct likwid_plan *plan, const struct machine *machine,
		   const struct cpuset *cpus, struct error *err)
{
	plan->machine = machine;
	plan->cpus = *cpus;
	for (enum topology_level level = 0; level < LEVELS; level++)
		if (find_first_cpus(plan, level) < 0)
			return error_no_memory(err);
	FOR_EACH(counter, plan->counters, plan->counter_count)
		if (reset_values(plan, &counter->values) < 0 ||
		    resolve_counter(machine, counter) < 0)
			return error_no_memory(err);
	/* A global metric comes after those that it reads. */
	FOR_EACH(metric, plan->metrics, plan->metric_count) {
		if (reset_values(plan, &metric->values) < 0)
			return error_no_memory(err);
		resolve_metric(plan, metric);
	}
	mark_needed(plan);
	return 0;
}
