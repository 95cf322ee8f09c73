/*
 * LIKWID's names of events, translated to perf's. An event is translated only where its code is
 * certain for this model of CPU.
 */
#pragma once

#include "perf/pmu.h"

/* The models of CPU that we know LIKWID's events for. Each is a bit, so that tables name sets. */
enum likwid_cpu {
	LIKWID_UNKNOWN_CPU = 0,
	LIKWID_BROADWELL_SERVER = 1 << 0,
	LIKWID_SKYLAKE_DESKTOP = 1 << 1, /* with Kaby, Coffee and Comet Lake */
	LIKWID_SKYLAKE_SERVER = 1 << 2,	 /* with Cascade and Cooper Lake */
	LIKWID_ICE_LAKE_SERVER = 1 << 3,
	LIKWID_SAPPHIRE_RAPIDS = 1 << 4,
	LIKWID_ZEN2 = 1 << 5,
	LIKWID_ZEN3 = 1 << 6,
	LIKWID_ZEN4 = 1 << 7,

	LIKWID_AVX512 = LIKWID_SKYLAKE_SERVER | LIKWID_ICE_LAKE_SERVER | LIKWID_SAPPHIRE_RAPIDS,
	LIKWID_INTEL_SERVER = LIKWID_BROADWELL_SERVER | LIKWID_AVX512,
	LIKWID_INTEL = LIKWID_INTEL_SERVER | LIKWID_SKYLAKE_DESKTOP,
	LIKWID_AMD = LIKWID_ZEN2 | LIKWID_ZEN3 | LIKWID_ZEN4,
};

enum likwid_cpu likwid_cpu_of(const struct host *host);
/* Fails, with the CPU's name, if its model is not known. */
int likwid_check_cpu(const struct host *host, struct error *err);
/* How many memory channels a socket of this machine's model has, each with its own MBOX. */
int likwid_channel_count(const struct host *host);

/* An event for events_parse. */
struct likwid_spelling {
	char text[96];
	bool sums_channels; /* it counts all memory channels, where LIKWID counts one */
};

/*
 * `counter` is LIKWID's counter for the event, like "PMC0", or NULL for whichever fits. As in
 * LIKWID, an event of the core counts user mode only. Fails with -ENOENT if the name is not known.
 */
int likwid_translate(const struct pmus *pmus, const char *name, const char *counter,
		     struct likwid_spelling *out, struct error *err);
/* Calls `visit` with each name of the table for this machine's model. */
void likwid_list(const struct host *host, void (*visit)(void *context, const char *name),
		 void *context);
