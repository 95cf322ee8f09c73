/*
 * perf's side-band records: each fork, exec and mapping of code on any CPU. They tell what a
 * process had mapped at a moment, even after it has ended, and they take no lock of the process.
 *
 * They come from a dummy event on each CPU, which counts nothing. A CPU pays only when a task
 * forks, ends or maps memory there: the kernel prepares a record even for a mapping of data.
 *
 * A CPU also interrupts itself each time that it has written a ring's worth, to wake a reader. No
 * setting prevents that. The kernel caps the watermark at the ring's size, and tests it for an
 * overwritable or backward ring too. Only a new ring starts the count again, and replacing one
 * loses records for an RCU grace period.
 */
#pragma once

#include <linux/perf_event.h>

#include "host/host.h"
#include "trace/stacks/mapping.h"

enum side_band_type {
	SIDE_BAND_FORK,
	SIDE_BAND_EXEC,
	SIDE_BAND_MAP,
	SIDE_BAND_LOSS, /* records are missing from `time_ns` up to `until_ns` */
};

struct side_band_record {
	enum side_band_type type;
	uint64_t time_ns, until_ns; /* on NOISE_CLOCK */
	pid_t pid, parent;	    /* in our PID namespace */
	struct mapping mapping;	    /* whoever takes its path sets it to NULL */
};

struct side_band;

/* NULL unless every online CPU can be followed. `host->root` must outlive it. */
struct side_band *side_band_open(const struct host *host);
void side_band_close(struct side_band *band);
DEFINE_AUTO(struct side_band *, side_band_close)

/* These two may be called from any thread, and never wait. */
/* Whether a ring is filling up, or has to be replaced. */
bool side_band_is_behind(struct side_band *band);
/* Says that a CPU has come online. What happens from then until the next drain counts as lost. */
void side_band_note_hotplug(struct side_band *band);
/*
 * Passes all that has happened up to now to `visit`, in order. Returns how soon the rings should be
 * read again if they go on filling as they did, or 0 if they fill slowly.
 */
uint64_t side_band_drain(struct side_band *band,
			 void (*visit)(void *context, struct side_band_record *record),
			 void *context);
/* The moment on NOISE_CLOCK up to which the records were passed on. */
uint64_t side_band_drained_ns(const struct side_band *band);

/* Returns 1 for a record of use, 0 for another, or -ENOMEM. The times are the kernel's. */
int side_band_parse(const struct perf_event_header *header, struct side_band_record *out);
