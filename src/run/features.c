/* Each feature is tried, and not inferred from the kernel's version. */

#include "run/features.h"

#include <sched.h>

#include "base/kfile.h"
#include "noise/engines/table.h"
#include "perf/energy.h"
#include "perf/event.h"
#include "perf/group.h"
#include "perf/smi.h"
#include "rdt/resctrl.h"
#include "trace/source.h"
#include "trace/tracepoints.h"

static int try_event(uint32_t type, uint64_t config, struct error *err)
{
	struct perf_event_attr attr = { .type = type, .config = config, .disabled = true };
	AUTO_CLOSE int fd = perf_open_on_cpu(&attr, sched_getcpu(), -1);

	if (fd == -ENOENT || fd == -EOPNOTSUPP)
		return error_set(
			err, ENOENT,
			"the kernel has found no PMU; in a virtual machine, ask for one to "
			"be passed through");
	return fd < 0 ? perf_explain(fd, "counting on a whole CPU", err) : 0;
}

static int try_counting(const struct host *host, struct error *err)
{
	(void)host;
	return try_event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES, err);
}

static int try_hardware(const struct host *host, struct error *err)
{
	(void)host;
	return try_event(PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, err);
}

static int try_tick(const struct host *host, struct error *err)
{
	struct group_tick_source source;
	int rc = try_counting(host, err);

	return rc < 0 ? rc : tick_source_find(host->root, &source, err);
}

static int try_perf_source(const struct host *host, struct error *err)
{
	AUTO_TRACEFS struct tracefs tracefs = TRACEFS_CLOSED;
	struct tracepoints points;
	int rc = tracefs_open(host->root, &tracefs, err);

	if (rc < 0)
		return rc;
	rc = tracepoints_load(&tracefs, TRACE_WANT_ENTRIES, &points, err);
	if (rc < 0)
		return rc;
	tracepoints_free(&points);
	return try_counting(host, err);
}

static int try_tracer(const struct host *host, struct error *err)
{
	AUTO_TRACEFS struct tracefs tracefs = TRACEFS_CLOSED;
	struct task_view tasks = task_view_read(host->root);
	int rc = tracefs_open(host->root, &tracefs, err);

	if (rc < 0)
		return rc;
	if (noise_engine_with(NOISE_TRAIT_KERNEL_TRACER)
		    ->check(&tracefs, &tasks, &(struct noise_options){ 0 }, err) == 0)
		return 0;

	struct error why = *err;
	return error_set(err, ENOTSUP,
			 "%.300s; quietcore uses its own probe instead, and only hwnoise needs the "
			 "tracer (CONFIG_OSNOISE_TRACER)",
			 why.text);
}

static int try_smis(const struct host *host, struct error *err)
{
	AUTO_CLOSE int fd = smi_open(host->root, sched_getcpu(), err);

	return MIN(fd, 0);
}

static int try_zones(const struct host *host, const struct machine *machine,
		     struct energy_zones *zones, struct error *err)
{
	int rc = zones_find(zones, machine, err);

	if (rc < 0)
		return rc;
	if (!zones->count)
		return error_set(err, ENOENT, ENERGY_MISSING);
	zone_open(zones->zones, host->root, true);
	if (zones->zones->fd < 0)
		return error_set(err, EACCES, "%s", zones->zones->problem.text);
	return 0;
}

static int try_power(const struct host *host, struct error *err)
{
	struct machine machine = { 0 };
	struct energy_zones zones = { 0 };
	int rc = machine_read(&machine, host->root, NULL, err);

	if (rc == 0)
		rc = try_zones(host, &machine, &zones, err);
	zones_free(&zones);
	machine_free(&machine);
	return rc;
}

static int try_resctrl(const struct host *host, struct error *err)
{
	struct resctrl resctrl;
	int rc = resctrl_open(&resctrl, host->root, err);

	resctrl_close(&resctrl);
	return rc;
}

enum {
	TRACING,
	BPF
};

void features_find(const struct host *host, struct feature out[FEATURES])
{
	static const struct {
		const char *key, *words;
		int (*try)(const struct host *host, struct error *err);
	} rows[FEATURES] = {
		[TRACING] = { "tracing", "naming causes", try_perf_source },
		[BPF] = { "bpf", "the BPF source", trace_source_check_bpf },
		{ "osnoise_tracer", "the osnoise tracer", try_tracer },
		{ "counting", "counting events", try_counting },
		{ "hardware_counters", "hardware counters", try_hardware },
		{ "tick_reading", "reading by the tick", try_tick },
		{ "smi_count", "counting SMIs", try_smis },
		{ "power", "energy counters", try_power },
		{ "cache_monitoring", "cache monitoring", try_resctrl },
	};

	for (size_t i = 0; i < FEATURES; i++) {
		out[i] = (struct feature){ rows[i].key, rows[i].words };
		out[i].is_there = rows[i].try(host, &out[i].why_not) == 0;
	}
	/* Either source can name causes. */
	if (out[BPF].is_there)
		out[TRACING] = (struct feature){ rows[TRACING].key, rows[TRACING].words,
						 .is_there = true };
}
