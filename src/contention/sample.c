/* Opens, reads and closes all sources of contention together. */

#include "base/duration.h"
#include "contention/internal.h"

const char *const contention_source_names[CONTENTION_SOURCES] = {
	[CONTENTION_COUNTERS] = "counters",	 [CONTENTION_FREQUENCY] = "frequency",
	[CONTENTION_THERMAL] = "thermal limits", [CONTENTION_POWER] = "power",
	[CONTENTION_SIBLING] = "SMT sibling",	 [CONTENTION_CACHE] = "cache",
};

/* Returns 0 or -ENOMEM. */
static int open_sources(struct contention *contention)
{
	struct machine *machine = &contention->machine;
	struct error why;
	int rc = machine_read(machine, contention->request.root, NULL, &why);

	if (rc == -ENOMEM)
		return rc;
	if (rc < 0) {
		FOR_EACH(missing, contention->missing, CONTENTION_SOURCES)
			*missing = why;
		return 0;
	}
	contention->has_machine = true;
	if (contention->request.interval_ns)
		contention->quiet = cpuset_union(&machine->host.quiet, &contention->request.quiet);
	host_choose_quiet(&machine->host, &contention->quiet);
	contention->cpus = cpuset_common(&contention->cpus, &machine->topology.cpus);

	if (contention_open_thermal(contention) < 0 ||
	    zones_find(&contention->zones, machine, &why) < 0 ||
	    contention_open_pmu(contention) < 0)
		return -ENOMEM;
	return contention_open_cache(contention);
}

int contention_open(struct contention **out, const struct contention_request *request,
		    struct error *err)
{
	AUTO(contention_close) struct contention *contention = calloc(1, sizeof(*contention));

	if (!contention)
		return error_no_memory(err);
	contention->request = *request;
	contention->cpus = cpuset_union(&request->watched, &request->probed);
	if (open_sources(contention) < 0)
		return error_no_memory(err);
	*out = MOVE(contention);
	return 0;
}

/*
 * Reads every source but the cache. That one can keep us waiting, so it is read before the
 * baseline and after a reading, where the wait does not count in the others' interval.
 */
static void read_quick_sources(struct contention *contention, struct noise_result *result)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	contention->span_ns = now_ns - contention->read_ns;
	contention->read_ns = now_ns;
	contention_read_siblings(contention, result);
	contention_read_thermal(contention, result);
	contention_read_power(contention, result);
	contention_read_pmu(contention, result);
}

void contention_begin(struct contention *contention)
{
	struct noise_result no_cpus = { 0 };

	if (!contention || !contention->has_machine)
		return;
	contention_read_cache(contention, &no_cpus);
	read_quick_sources(contention, &no_cpus);
}

void contention_read(struct contention *contention, struct noise_result *result)
{
	if (!contention->has_machine)
		return;
	FOR_EACH(cpu, result->cpus, result->cpu_count)
		cpu->contention = (struct noise_contention){ 0 };
	read_quick_sources(contention, result);
	contention_read_cache(contention, result);
}

void contention_poll(struct contention *contention)
{
	if (contention)
		contention_poll_power(contention);
}

const char *contention_missing(const struct contention *contention, enum contention_source source)
{
	const char *why = contention->missing[source].text;

	return why[0] ? why : NULL;
}

void contention_close(struct contention *contention)
{
	if (!contention)
		return;
	counting_close(contention->counting);
	contention_close_cache(contention);
	events_free(&contention->events);
	zones_free(&contention->zones);
	cputimes_free(&contention->times);
	machine_free(&contention->machine);
	free(contention->event_cpus);
	free(contention->throttle_counts);
	free(contention);
}
