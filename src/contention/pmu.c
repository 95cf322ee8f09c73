/* A CPU's instructions a cycle, its cache misses and its clock. */

#include "base/duration.h"
#include "contention/internal.h"

enum {
	CYCLES,
	INSTRUCTIONS,
	MISSES,
	APERF,
	MPERF,
	TSC,
	EVENTS
};

#define EVENT_LIST "{cycles,instructions},cache-misses,{msr/aperf/,msr/mperf/,msr/tsc/}"
/* A ratio of fewer cycles says more about our own readings than about the workload. */
#define LEAST_CYCLES 1e6

int contention_open_pmu(struct contention *all)
{
	struct error err;

	all->event_cpus = calloc(EVENTS, sizeof(*all->event_cpus));
	if (!all->event_cpus ||
	    events_parse(&all->events, &all->machine.pmus, EVENT_LIST, &err) < 0)
		return -ENOMEM;
	/* A probe's loop has an IPC too, which is of no use to anyone. */
	for (size_t i = 0; i < EVENTS; i++)
		all->event_cpus[i] = i < APERF ? all->request.watched : all->cpus;
	if (all->events.events[APERF].problem)
		all->event_cpus[TSC] = (struct cpuset){ 0 };
	all->counting_request = (struct counting_request){
		.topology = &all->machine.topology,
		.host = &all->machine.host,
		.events = &all->events,
		.cpus = all->cpus,
		.interval_ns = all->request.interval_ns ?: NS_PER_S,
		.event_cpus = all->event_cpus,
		/* Its timer would be noise of our own on the CPUs that are being measured. */
		.multiplexing = MULTIPLEX_NOWHERE,
	};
	if (counting_open(&all->counting, &all->counting_request, &err) < 0)
		all->missing[CONTENTION_COUNTERS] = all->missing[CONTENTION_FREQUENCY] = err;
	return 0;
}

static struct result_optional_double ratio(const struct perf_count *above,
					   const struct perf_count *below, double scale)
{
	return above && below && below->value >= LEAST_CYCLES
		       ? OPTIONAL_DOUBLE(above->value / below->value * scale)
		       : (struct result_optional_double){ 0 };
}

static void derive(struct noise_contention *out, const struct perf_count *const counts[EVENTS])
{
	out->ipc = ratio(counts[INSTRUCTIONS], counts[CYCLES], 1);
	out->misses_per_kilo_instruction = ratio(counts[MISSES], counts[INSTRUCTIONS], 1000);
	if (!counts[TSC] || !counts[TSC]->enabled_ns)
		return;

	double nominal_hz = counts[TSC]->value / (double)counts[TSC]->enabled_ns * NS_PER_S;
	out->frequency_hz = ratio(counts[APERF], counts[MPERF], nominal_hz);
	out->nominal_hz = (struct result_optional_double){ nominal_hz, out->frequency_hz.is_known };
}

static void explain(struct contention *all, enum contention_source source, size_t index)
{
	const struct event *event = &all->events.events[index];
	const char *why = event->problem;
	size_t count;
	const struct perf_counter *counters = counting_counters(all->counting, &count);

	FOR_EACH(counter, counters, count)
		if (counter->event == event && !(why = counter->count.absent))
			break;
	if (event->problem && source == CONTENTION_FREQUENCY)
		why = "the msr PMU has no aperf; most virtual machines lack it";
	STR_COPY(all->missing[source].text,
		 why && !cpuset_is_empty(&all->event_cpus[index]) ? why : "");
}

/* Some CPUs may have their counters, or all but the one for misses, so `explain` says nothing. */
static void explain_crowding(struct contention *all)
{
	struct cpuset cpus = { 0 };
	bool has_ipc = true;
	size_t count;
	const struct perf_counter *counters = counting_counters(all->counting, &count);

	FOR_EACH(counter, counters, count)
		if (counter->is_crowded_out && counter->count.absent) {
			cpuset_add(&cpus, counter->cpu);
			has_ipc &= counter->event == &all->events.events[MISSES];
		}
	if (!cpuset_is_empty(&cpus))
		error_format(&all->missing[CONTENTION_COUNTERS],
			     "none is free for %s on %s; multiplexing would interrupt there at "
			     "every jiffy",
			     has_ipc ? "cache misses" : "IPC", cpuset_label(&cpus).text);
}

void contention_read_pmu(struct contention *all, const struct noise_result *result)
{
	size_t count;

	if (!all->counting)
		return;
	counting_read(all->counting, false);

	const struct perf_counter *counters = counting_counters(all->counting, &count);
	FOR_EACH(cpu, result ? result->cpus : NULL, result->cpu_count) {
		const struct perf_count *counts[EVENTS] = { 0 };

		FOR_EACH(counter, counters, count)
			if (counter->cpu == cpu->cpu && !counter->count.absent)
				counts[counter->event - all->events.events] = &counter->count;
		derive(&cpu->contention, counts);
	}
	explain(all, CONTENTION_COUNTERS, CYCLES);
	explain_crowding(all);
	explain(all, CONTENTION_FREQUENCY, APERF);
}
