/* Builds a plan, and compiles its formulas. */
#include "agent/collectors/likwid/plan.h"

#include <string.h>

#define EVENT_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

struct binder {
	struct likwid_plan *plan;
	struct likwid_metric *metric;
	bool names_events, has_too_many;
};

int likwid_add_counter(struct likwid_plan *plan, size_t set, const char *name,
		       const char *event_name)
{
	struct likwid_counter *counter = ARRAY_PUSH(plan->counters, plan->counter_count);

	if (!counter || !(counter->name = strdup(name))) {
		plan->counter_count -= counter != NULL;
		return -ENOMEM;
	}
	counter->event_name = event_name ?: counter->name;
	counter->is_named_by_event = !event_name;
	counter->set = set;
	plan->set_count = MAX(plan->set_count, set + 1);
	return 0;
}

const struct likwid_metric *likwid_find_metric(const struct likwid_plan *plan, const char *name)
{
	for (size_t i = plan->metric_count; i-- > 0;)
		if (str_equal(plan->metrics[i].name, name))
			return &plan->metrics[i];
	return NULL;
}

/* A counter's name may have LIKWID's options after a colon, which a formula leaves out. */
static size_t find_counter(const struct binder *binder, const char *name)
{
	struct likwid_plan *plan = binder->plan;

	for (size_t i = plan->counter_count; i-- > 0;) {
		const char *rest = str_after(plan->counters[i].name, name);

		if (plan->counters[i].set == binder->metric->set && rest && strchr(":", *rest))
			return i;
	}
	if (binder->names_events && !name[strspn(name, EVENT_LETTERS)] &&
	    likwid_add_counter(plan, binder->metric->set, name, NULL) == 0)
		return plan->counter_count - 1;
	return SIZE_MAX;
}

static size_t find_metric_of_set(const struct likwid_plan *plan, const char *name)
{
	for (size_t i = plan->metric_count; i-- > 0;)
		if (plan->metrics[i].set != LIKWID_GLOBAL && str_equal(plan->metrics[i].name, name))
			return i;
	return SIZE_MAX;
}

/* The binding's number is an offset in struct likwid_variables. */
static struct value get_variable(struct expr_run *run, const struct expr_binding *self,
				 UNUSED const struct value *arguments, UNUSED size_t count)
{
	double number;

	memcpy(&number, (const char *)run->subject + self->number, sizeof(number));
	return FLOAT(number);
}

static bool bind_name(void *context, const char *name, bool is_call, struct expr_binding *out)
{
	struct binder *binder = context;
	struct likwid_metric *metric = binder->metric;
	size_t slot = 0;

	if (is_call)
		return false;
	*out = (struct expr_binding){ get_variable };
	if (str_has_word("time gotime", name)) {
		out->number = offsetof(struct likwid_variables, seconds);
		return true;
	}
	if (str_equal(name, "inverseClock")) {
		out->number = offsetof(struct likwid_variables, inverse_clock);
		metric->uses_clock = true;
		return true;
	}

	size_t input = metric->set == LIKWID_GLOBAL ? find_metric_of_set(binder->plan, name)
						    : find_counter(binder, name);
	while (slot < metric->input_count && metric->inputs[slot] != input)
		slot++;
	binder->has_too_many |= input != SIZE_MAX && slot == LIKWID_INPUT_LIMIT;
	if (input == SIZE_MAX || slot == LIKWID_INPUT_LIMIT)
		return false;
	metric->inputs[slot] = input;
	metric->input_count = MAX(metric->input_count, slot + 1);
	out->number = offsetof(struct likwid_variables, inputs) + slot * sizeof(double);
	return true;
}

int likwid_add_metric(struct likwid_plan *plan, const struct likwid_metric *metric,
		      const char *formula, bool names_events)
{
	struct likwid_metric *added = ARRAY_PUSH(plan->metrics, plan->metric_count);
	struct binder binder = { plan, added, names_events };
	struct error why;

	if (!added)
		return -ENOMEM;
	*added = *metric;
	if (added->fault.text[0])
		return 0;

	int rc = expr_compile(formula, &(struct expr_names){ bind_name, &binder }, &added->expr,
			      &why);
	if (binder.has_too_many)
		error_format(&added->fault, "its calc has more than %d variables",
			     LIKWID_INPUT_LIMIT);
	else if (rc < 0)
		error_format(&added->fault, "its calc is wrong: %.400s", why.text);
	return rc == -ENOMEM ? rc : 0;
}

void likwid_plan_free(struct likwid_plan *plan)
{
	FOR_EACH(counter, plan->counters, plan->counter_count) {
		free(counter->name);
		free(counter->values);
	}
	FOR_EACH(metric, plan->metrics, plan->metric_count) {
		expr_free(metric->expr);
		free(metric->values);
	}
	FOR_EACH(first_cpus, plan->first_cpus, LEVELS)
		free(*first_cpus);
	free(plan->counters);
	free(plan->metrics);
	*plan = (struct likwid_plan){ 0 };
}
