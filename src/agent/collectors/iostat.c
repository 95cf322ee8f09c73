/* What each block device has done in the interval, from /proc/diskstats. */

#include "agent/collectors/reading.h"

/* As much as 100,000 requests in flight add to a column of milliseconds. */
#define MOST_MS_PER_SECOND 1e8

enum {
	READ_MS = 3,
	WRITE_MS = 7,
	IN_FLIGHT, /* the one that is no counter */
	BUSY_MS,
	WEIGHTED_MS,
	DISCARD_MS = 14,
	FLUSH_MS = 16,
	COLUMNS,
	/* The device's numbers are cached after its counters, to detect a replaced device. */
	MAJOR = COLUMNS,
	MINOR,
	CACHED_VALUES
};

struct iostat {
	struct collector collector;
	const struct config_node *excluded_devices;
};

static const char *const names[COLUMNS] = {
	"io_reads",	      "io_reads_merged",     "io_read_sectors",	     "io_read_ms",
	"io_writes",	      "io_writes_merged",    "io_writes_sectors",    "io_writes_ms",
	"io_ioops",	      "io_ioops_ms",	     "io_ioops_weighted_ms", "io_discards",
	"io_discards_merged", "io_discards_sectors", "io_discards_ms",	     "io_flushes",
	"io_flushes_ms"
};

/* The kernel prints the times with 32 bits, and the counts with a whole word. */
static const bool is_time[COLUMNS] = {
	[READ_MS] = true,     [WRITE_MS] = true,   [BUSY_MS] = true,
	[WEIGHTED_MS] = true, [DISCARD_MS] = true, [FLUSH_MS] = true
};

/* Corrects the times that have wrapped. False if another device has taken over the name. */
static bool follow_device(struct counter_delta *delta, const uint64_t *values)
{
	if (delta->changes[MAJOR] != 0 || delta->changes[MINOR] != 0)
		return false;
	if (!delta->went_back)
		return true;

	size_t times_reset = 0;
	for (size_t i = 0; i < COLUMNS; i++) {
		if (delta->earlier[i] == MISSING || values[i] >= delta->earlier[i])
			continue;
		if (!is_time[i])
			return false;
		if (!counter_delta_unwrap(delta, i, values[i], MOST_MS_PER_SECOND))
			times_reset++;
	}
	/* A single time may go back on a device that is otherwise fine. Two mean a reset. */
	return times_reset < 2;
}

static int collect(struct collector *collector, const struct collector_tick *tick,
		   struct error *err)
{
	const struct iostat *self = (void *)collector;
	char *rest;
	uint64_t values[CACHED_VALUES];
	struct collector_metric base;
	struct counter_delta delta;

	int rc = reading_table(collector, "/proc/diskstats", &rest, err);
	if (rc < 0)
		return rc;
	for (char *line; (line = reading_line(&rest));) {
		if (reading_numbers(&line, values + MAJOR, 2) < 2)
			continue;

		const char *device = reading_word(&line);
		if (!device || str_after(device, "loop") ||
		    texts_have(self->excluded_devices, device))
			continue;
		reading_numbers(&line, values, COLUMNS);

		uint64_t in_flight = values[IN_FLIGHT];
		values[IN_FLIGHT] = MISSING;
		counter_cache_delta(&collector->previous, device, values, CACHED_VALUES,
				    collector->read_ns, &delta);
		if (!follow_device(&delta, values))
			counter_delta_discard(&delta, COLUMNS);
		/* A count that has fallen below zero is printed without its sign, and older kernels
		 * multiply the weighted time by it. */
		if (in_flight <= INT32_MAX)
			delta.changes[IN_FLIGHT] = in_flight;
		else
			delta.changes[WEIGHTED_MS] = MISSING;
		metric_start(&base, collector, tick, "", LEVEL_NODE, 0);
		message_set_tag(&base.message, "device", device);
		for (size_t i = 0; i < COLUMNS; i++)
			if (delta.changes[i] <= INT64_MAX)
				metric_put(&base, tick, names[i], NULL,
					   VALUE_INT((int64_t)delta.changes[i]));
	}
	return 0;
}

const struct collector_type iostat_collector = {
	.name = "iostat",
	.source = "IOstatCollector",
	.group = "Disk",
	.size = sizeof(struct iostat),
	.options =
		(const struct option_row[]){
			{ "exclude_devices", option_texts,
			  offsetof(struct iostat, excluded_devices) },
			{ 0 },
		},
	.is_quick = true,
	.collect = collect,
};
