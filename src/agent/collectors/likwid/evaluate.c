/* A count that is missing makes a result absent. It never becomes 0, as an invalid result may. */
#include "agent/collectors/likwid/evaluate.h"

const char likwid_invalid[] = "its formula gives no finite number, as on an idle CPU";

static void add(struct likwid_value *sum, const struct likwid_value *part)
{
	sum->absent = sum->absent ?: part->absent;
	sum->number += part->number;
	sum->running = MIN(sum->running, part->running);
}

static struct likwid_value sum_over(const struct likwid_plan *plan,
				    const struct likwid_value *values, enum topology_level level,
				    int first_cpu)
{
	struct likwid_value sum = { .running = 1 };

	for (int cpu = first_cpu; cpu < plan->machine->topology.cpu_limit; cpu++)
		if (plan->first_cpus[level][cpu] == first_cpu &&
		    values[cpu].absent != likwid_invalid)
			add(&sum, &values[cpu]);
	return sum;
}

static struct likwid_value read_input(const struct likwid_plan *plan,
				      const struct likwid_metric *metric, size_t input, int cpu)
{
	if (metric->set == LIKWID_GLOBAL)
		return plan->metrics[input].values[cpu];
	if (metric->level == LEVEL_HWTHREAD || metric->is_of_first_cpu)
		return plan->counters[input].values[cpu];
	return sum_over(plan, plan->counters[input].values, metric->level, cpu);
}

static struct likwid_value compute(const struct likwid_plan *plan,
				   const struct likwid_metric *metric, int cpu, double seconds)
{
	struct likwid_variables variables = { seconds, plan->inverse_clock };
	struct likwid_value result = { .running = 1 };

	for (size_t i = 0; i < metric->input_count; i++) {
		struct likwid_value input = read_input(plan, metric, metric->inputs[i], cpu);

		variables.inputs[i] = input.number;
		add(&result, &input);
	}
	result.number = 0;
	if (!result.absent && expr_number(metric->expr, &variables, &result.number) &&
	    !plan->has_zero_for_invalid)
		result.absent = likwid_invalid;
	return result;
}

struct cpuset likwid_objects(const struct likwid_plan *plan, enum topology_level level)
{
	struct cpuset first_cpus = { 0 };

	CPUSET_FOR_EACH(cpu, &plan->cpus)
		if (plan->first_cpus[level][cpu] >= 0)
			cpuset_add(&first_cpus, plan->first_cpus[level][cpu]);
	return first_cpus;
}

void likwid_evaluate(struct likwid_plan *plan, double seconds)
{
	FOR_EACH(metric, plan->metrics, plan->metric_count) {
		struct cpuset first_cpus = likwid_objects(plan, metric->level);

		FOR_EACH(value, metric->values, plan->machine->topology.cpu_limit)
			*value = (struct likwid_value){ .running = 1 };
		if (metric->problem.text[0])
			continue;
		CPUSET_FOR_EACH(cpu, &first_cpus)
			metric->values[cpu] = compute(plan, metric, cpu, seconds);
	}
}

struct likwid_value likwid_total(const struct likwid_plan *plan, const struct likwid_metric *metric,
				 enum topology_level level, int first_cpu)
{
	return sum_over(plan, metric->values, level, first_cpu);
}
