/* Shares a plan's counters out among the batches, and collects their counts. */
#include "agent/collectors/likwid/counts.h"

#include "base/duration.h"
#include "perf/scope.h"

static const char not_counted[] = "no counter covers it";
const char likwid_on_quiet_cpu[] =
	"the kernel reads one of its counters on a quiet CPU, which only quiet_max_age allows";

static size_t find_event(const struct events *events, const char *name)
{
	size_t index = 0;

	while (index < events->count && !str_equal(events->events[index].name, name))
		index++;
	return index;
}

/* An event that several sets have is counted once. `set` is LIKWID_GLOBAL for all of them. */
static int list_events(struct likwid_batch *batch, const struct likwid_plan *plan, size_t set,
		       struct error *err)
{
	batch->event_of = calloc(plan->counter_count + 1, sizeof(*batch->event_of));
	if (!batch->event_of)
		return error_no_memory(err);
	for (size_t i = 0; i < plan->counter_count; i++) {
		const struct likwid_counter *counter = &plan->counters[i];

		batch->event_of[i] = SIZE_MAX;
		if (!counter->is_needed || counter->is_always_zero ||
		    (set != LIKWID_GLOBAL && counter->set != set))
			continue;
		batch->event_of[i] = find_event(&batch->events, counter->spelling.text);
		if (batch->event_of[i] < batch->events.count)
			continue;

		int rc = events_parse(&batch->events, &plan->machine->pmus, counter->spelling.text,
				      err);
		if (rc < 0)
			return rc;
	}
	return 0;
}

/* The kernel runs an uncore event on its PMU's CPU, so that one decides which batch has it. */
static int prepare_batch(struct likwid_batch *batch, const struct likwid_plan *plan, size_t set,
			 const struct cpuset *allowed, struct error *err)
{
	const struct machine *machine = plan->machine;
	int rc = list_events(batch, plan, set, err);

	if (rc < 0)
		return rc;
	batch->event_cpus = calloc(batch->events.count + 1, sizeof(*batch->event_cpus));
	if (!batch->event_cpus)
		return error_no_memory(err);
	FOR_EACH(event, batch->events.events, batch->events.count) {
		struct cpuset *cpus = &batch->event_cpus[event - batch->events.events];

		FOR_EACH(part, event->parts, event->part_count) {
			struct cpuset own =
				scope_cpus(&machine->topology, event, part, &plan->cpus);

			*cpus = cpuset_union(cpus, &own);
		}
		*cpus = cpuset_common(cpus, allowed);
	}
	batch->request.topology = &machine->topology;
	batch->request.host = &machine->host;
	batch->request.events = &batch->events;
	batch->request.event_cpus = batch->event_cpus;
	return 0;
}

/*
 * An uncore counter cannot be read by the tick. Even unread, it may run a timer on its CPU against
 * overflows, so it must not be opened there.
 */
static void spare_quiet_cpus(struct likwid_batch *batch, struct likwid_plan *plan)
{
	for (size_t i = 0; i < plan->counter_count; i++) {
		size_t index = batch->event_of[i];
		const struct pmu *pmu =
			index == SIZE_MAX ? NULL : batch->events.events[index].parts[0].pmu;

		if (pmu && pmu->is_uncore)
			plan->counters[i].spared_cpus = batch->event_cpus[index];
	}
	for (size_t i = 0; i < plan->counter_count; i++)
		if (!cpuset_is_empty(&plan->counters[i].spared_cpus))
			batch->event_cpus[batch->event_of[i]] = (struct cpuset){ 0 };
}

static bool has_work(const struct likwid_batch *batch)
{
	FOR_EACH(cpus, batch->event_cpus, batch->events.count)
		if (!cpuset_is_empty(cpus))
			return true;
	return false;
}

static void free_batch(struct likwid_batch *batch)
{
	counting_close(batch->counting);
	events_free(&batch->events);
	free(batch->event_cpus);
	free(batch->event_of);
	*batch = (struct likwid_batch){ 0 };
}

int likwid_counts_prepare(struct likwid_counts *counts, struct likwid_plan *plan,
			  const struct counting_request *how, bool takes_turns, struct error *err)
{
	const struct host *host = &plan->machine->host;
	struct cpuset together = takes_turns ? host->quiet : host->online;
	struct cpuset in_turns = cpuset_minus(&host->online, &together);

	*counts = (struct likwid_counts){ plan, .together.request = *how };
	counts->turns = calloc(plan->set_count + 1, sizeof(*counts->turns));
	if (!counts->turns)
		return error_no_memory(err);

	int rc = prepare_batch(&counts->together, plan, LIKWID_GLOBAL, &together, err);
	FOR_EACH(counter, plan->counters, plan->counter_count)
		counter->spared_cpus = (struct cpuset){ 0 };
	if (rc == 0 && takes_turns && !how->quiet_max_age_ns)
		spare_quiet_cpus(&counts->together, plan);
	for (size_t set = 0; rc == 0 && set < plan->set_count; set++) {
		struct likwid_batch *turn = &counts->turns[counts->turn_count];

		rc = prepare_batch(turn, plan, set, &in_turns, err);
		if (rc == 0 && has_work(turn))
			counts->turn_count++;
		else
			free_batch(turn);
	}
	return rc;
}

int likwid_counts_open(struct likwid_counts *counts, struct error *err)
{
	struct likwid_batch *together = &counts->together;
	int rc = has_work(together) ? counting_open(&together->counting, &together->request, err)
				    : 0;

	FOR_EACH(turn, counts->turns, counts->turn_count) {
		if (rc == 0)
			rc = counting_open(&turn->counting, &turn->request, err);
		if (rc == 0)
			counting_suspend(turn->counting);
	}
	if (rc < 0)
		likwid_counts_close(counts);
	return rc;
}

void likwid_counts_close(struct likwid_counts *counts)
{
	FOR_EACH(turn, counts->turns, counts->turn_count)
		counting_close(MOVE(turn->counting));
	counting_close(MOVE(counts->together.counting));
}

void likwid_counts_free(struct likwid_counts *counts)
{
	FOR_EACH(turn, counts->turns, counts->turn_count)
		free_batch(turn);
	free_batch(&counts->together);
	free(counts->turns);
	*counts = (struct likwid_counts){ 0 };
}

void likwid_counts_clear(struct likwid_counts *counts)
{
	const struct likwid_plan *plan = counts->plan;

	FOR_EACH(counter, plan->counters, plan->counter_count) {
		FOR_EACH(value, counter->values, plan->machine->topology.cpu_limit)
			*value = (struct likwid_value){ .running = 1 };
		if (counter->is_always_zero)
			continue;
		CPUSET_FOR_EACH(cpu, &plan->cpus)
			if (plan->first_cpus[counter->scope][cpu] >= 0)
				counter->values[plan->first_cpus[counter->scope][cpu]].absent =
					not_counted;
		/* What other CPUs count for the same object would be only a part. */
		CPUSET_FOR_EACH(cpu, &counter->spared_cpus)
			if (plan->first_cpus[counter->scope][cpu] >= 0)
				counter->values[plan->first_cpus[counter->scope][cpu]].absent =
					likwid_on_quiet_cpu;
	}
}

static void add_count(struct likwid_value *value, const struct perf_count *count, double seconds)
{
	if (!value->absent || value->absent == not_counted)
		value->absent = count->absent;
	if (count->absent)
		return;
	value->number += count->value * seconds * (double)NS_PER_S / (double)count->enabled_ns;
	value->running = MIN(value->running, (double)count->running_ns / (double)count->enabled_ns);
}

void likwid_counts_take(struct likwid_counts *counts, struct likwid_batch *batch, double seconds,
			bool may_interrupt)
{
	const struct likwid_plan *plan = counts->plan;
	size_t count;

	if (!batch->counting)
		return;
	counting_read(batch->counting, may_interrupt);

	const struct perf_counter *opened = counting_counters(batch->counting, &count);
	for (size_t i = 0; i < plan->counter_count; i++) {
		const struct likwid_counter *counter = &plan->counters[i];

		if (batch->event_of[i] == SIZE_MAX)
			continue;
		FOR_EACH(one, opened, count) {
			int first_cpu = plan->first_cpus[counter->scope][one->cpu];

			if (one->event == &batch->events.events[batch->event_of[i]] &&
			    first_cpu >= 0)
				add_count(&counter->values[first_cpu], &one->count, seconds);
		}
	}
}
