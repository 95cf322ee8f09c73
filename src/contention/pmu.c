/* Measures a CPU's instructions per cycle, cache misses and clock with hardware counters. */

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
/* With a smaller denominator, a ratio reflects our own readings more than the workload. */
#define LEAST_CYCLES 1e6

int contention_open_pmu(struct contention *contention)
{
	struct error err;

	contention->event_cpus = calloc(EVENTS, sizeof(*contention->event_cpus));
	if (!contention->event_cpus ||
	    events_parse(&contention->events, &contention->machine.pmus, EVENT_LIST, &err) < 0)
		return -ENOMEM;
	/* The IPC of a probe's own loop is of no use, so a probed CPU counts only its clock. */
	for (size_t i = 0; i < EVENTS; i++) {
		bool is_clock = i == APERF || i == MPERF || i == TSC;

		contention->event_cpus[i] =
			is_clock ? contention->cpus : contention->request.watched;
	}
	if (contention->events.events[APERF].problem)
		contention->event_cpus[TSC] = (struct cpuset){ 0 };
	contention->counting_request = (struct counting_request){
		.topology = &contention->machine.topology,
		.host = &contention->machine.host,
		.events = &contention->events,
		.cpus = contention->cpus,
		.interval_ns = contention->request.interval_ns ?: NS_PER_S,
		.event_cpus = contention->event_cpus,
		/* The multiplexing timer would itself be noise on the measured CPUs. */
		.multiplexing = MULTIPLEX_NOWHERE,
	};
	if (counting_open(&contention->counting, &contention->counting_request, &err) < 0)
		contention->missing[CONTENTION_COUNTERS] =
			contention->missing[CONTENTION_FREQUENCY] = err;
	return 0;
}

static struct result_optional_double ratio(const struct perf_count *above,
					   const struct perf_count *below, double scale)
{
	if (!above || !below || below->value < LEAST_CYCLES)
		return (struct result_optional_double){ 0 };
	return OPTIONAL_DOUBLE(above->value / below->value * scale);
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

/* A source counts as missing only if its event has no count on any CPU. */
static void explain_missing(struct contention *contention, enum contention_source source,
			    size_t index)
{
	const struct event *event = &contention->events.events[index];
	const char *why = event->problem;
	size_t count;
	const struct perf_counter *counters = counting_counters(contention->counting, &count);

	FOR_EACH(counter, counters, count) {
		if (counter->event != event)
			continue;
		why = counter->count.absent;
		if (!why)
			break;
	}
	if (event->problem && source == CONTENTION_FREQUENCY)
		why = "the msr PMU has no aperf; most virtual machines lack it";
	STR_COPY(contention->missing[source].text,
		 why && !cpuset_is_empty(&contention->event_cpus[index]) ? why : "");
}

/* Covers what explain_missing does not: only some CPUs, or only the misses, lack a counter. */
static void explain_crowding(struct contention *contention)
{
	struct cpuset cpus = { 0 };
	bool has_ipc = true;
	size_t count;
	const struct perf_counter *counters = counting_counters(contention->counting, &count);

	FOR_EACH(counter, counters, count)
		if (counter->is_crowded_out && counter->count.absent) {
			cpuset_add(&cpus, counter->cpu);
			has_ipc &= counter->event == &contention->events.events[MISSES];
		}
	if (!cpuset_is_empty(&cpus))
		error_format(&contention->missing[CONTENTION_COUNTERS],
			     "none is free for %s on %s; multiplexing would interrupt there at "
			     "every jiffy",
			     has_ipc ? "cache misses" : "IPC", cpuset_label(&cpus).text);
}

void contention_read_pmu(struct contention *contention, struct noise_result *result)
{
	size_t count;

	if (!contention->counting)
		return;
	counting_read(contention->counting, false);

	const struct perf_counter *counters = counting_counters(contention->counting, &count);
	FOR_EACH(cpu, result->cpus, result->cpu_count) {
		const struct perf_count *counts[EVENTS] = { 0 };

		FOR_EACH(counter, counters, count)
			if (counter->cpu == cpu->cpu && !counter->count.absent)
				counts[counter->event - contention->events.events] =
					&counter->count;
		derive(&cpu->contention, counts);
	}
	explain_missing(contention, CONTENTION_COUNTERS, CYCLES);
	explain_crowding(contention);
	explain_missing(contention, CONTENTION_FREQUENCY, APERF);
}
