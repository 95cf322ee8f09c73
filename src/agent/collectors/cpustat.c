/* How each CPU spent its time, from /proc/stat. */

#include <unistd.h>

#include "agent/collectors/reading.h"

/* In a shorter interval, time that the kernel accounts a second late can be most of it. */
#define UNACCOUNTED_SECONDS 3

enum {
	USER,
	NICE,
	IDLE = 3,
	IOWAIT,
	STEAL = 7,
	GUEST,
	GUEST_NICE,
	STATES
};

static const char *const names[STATES] = { "cpu_user",	    "cpu_nice",	  "cpu_system",
					   "cpu_idle",	    "cpu_iowait", "cpu_irq",
					   "cpu_softirq",   "cpu_steal",  "cpu_guest",
					   "cpu_guest_nice" };

/* The user and nice times already include the time of guests. */
static bool counts_as_used(const struct collector *collector, int state)
{
	return state != IDLE && !collector_excludes(collector, names[state]) &&
	       (state < GUEST || collector_excludes(collector, names[state - GUEST]));
}

/*
 * The kernel shows a sleep in progress as idle or as iowait, and may account it as the other when
 * it ends. So time that one of the two has lost is not new time for the other.
 */
static void settle_sleep(struct counter_delta *delta, const uint64_t *ticks)
{
	uint64_t *idle = &delta->changes[IDLE], *iowait = &delta->changes[IOWAIT];

	if (*idle != MISSING && delta->earlier[IOWAIT] != MISSING &&
	    ticks[IOWAIT] < delta->earlier[IOWAIT]) {
		uint64_t moved = delta->earlier[IOWAIT] - ticks[IOWAIT];

		*iowait = 0;
		if (moved <= *idle)
			*idle -= moved;
	} else if (*iowait != MISSING && delta->earlier[IDLE] != MISSING &&
		   ticks[IDLE] < delta->earlier[IDLE]) {
		uint64_t moved = delta->earlier[IDLE] - ticks[IDLE];

		if (moved <= *iowait) {
			*idle = 0;
			*iowait -= moved;
		}
	}
}

/* Leaves out each state in which one CPU claims more time than has passed. */
static void drop_jumps(struct counter_delta *delta, double ticks_per_second)
{
	double passed = delta->seconds * ticks_per_second;
	/* The time of a CPU whose tick is stopped may be accounted a second late. */
	uint64_t most = (uint64_t)(passed + ticks_per_second);

	FOR_EACH(change, delta->changes, STATES)
		if (*change > most)
			*change = MISSING;
	/*
	 * Steal time comes from the hypervisor and is never late, so only rounding is allowed for.
	 */
	if (delta->changes[STEAL] > (uint64_t)(1.1 * passed) + 2)
		delta->changes[STEAL] = MISSING;
}

/* Older kernels account the time of a busy tickless CPU only when its thread leaves. */
static void drop_if_unaccounted(struct counter_delta *delta, double ticks_per_second)
{
	uint64_t accounted = 0;

	if (delta->seconds < UNACCOUNTED_SECONDS)
		return;
	FOR_EACH(change, delta->changes, GUEST) {
		if (*change == MISSING)
			return;
		accounted += *change;
	}
	if ((double)accounted < delta->seconds * ticks_per_second / 2)
		counter_delta_discard(delta, STATES);
}

/* The kernel's total includes each CPU's errors, and the other CPUs' time can mask them there. */
struct node_faults {
	bool is_missing[STATES]; /* some CPU has no change */
	bool has_gone_back;
	uint64_t idle, iowait; /* the CPUs' settled changes, summed */
};

static void correct_cpu(struct counter_delta *delta, double ticks_per_second,
			struct node_faults *faults)
{
	drop_jumps(delta, ticks_per_second);
	drop_if_unaccounted(delta, ticks_per_second);
	faults->has_gone_back |= delta->went_back;
	if (delta->changes[IDLE] != MISSING)
		faults->idle += delta->changes[IDLE];
	if (delta->changes[IOWAIT] != MISSING)
		faults->iowait += delta->changes[IOWAIT];
}

static void correct_node(struct counter_delta *delta, const struct node_faults *faults)
{
	if (!faults->has_gone_back || delta->earlier[IDLE] == MISSING)
		return;
	delta->changes[IDLE] = faults->idle;
	delta->changes[IOWAIT] = faults->iowait;
}

/* `cpu` is -1 for the sum of all, which comes last. */
static void send_cpu(struct collector *collector, const struct collector_tick *tick,
		     const char *key, int cpu, char *line, struct node_faults *faults)
{
	double ticks_per_second = (double)sysconf(_SC_CLK_TCK);
	uint64_t ticks[STATES], used = 0;
	size_t count = reading_numbers(&line, ticks, STATES);
	bool is_whole = count > IDLE;
	struct collector_metric base;
	struct counter_delta delta;

	counter_cache_delta(&collector->previous, key, ticks, STATES, collector->read_ns, &delta);
	if (delta.went_back)
		settle_sleep(&delta, ticks);
	if (cpu >= 0)
		correct_cpu(&delta, ticks_per_second, faults);
	else
		correct_node(&delta, faults);
	metric_start(&base, collector, tick, "", cpu < 0 ? LEVEL_NODE : LEVEL_HWTHREAD, cpu);
	message_set_tag(&base.message, "unit", "Percent");

	double percent = 100 / ticks_per_second / delta.seconds;
	for (int state = 0; state < (int)count; state++) {
		if (cpu < 0 && faults->is_missing[state])
			delta.changes[state] = MISSING;
		if (delta.changes[state] == MISSING) {
			faults->is_missing[state] = true;
			/* After a live migration, steal may run backwards for good. */
			if (state != STEAL && counts_as_used(collector, state))
				is_whole = false;
			continue;
		}
		metric_put(&base, tick, names[state], NULL,
			   VALUE_FLOAT((double)delta.changes[state] * percent));
		if (counts_as_used(collector, state))
			used += delta.changes[state];
	}
	if (is_whole && delta.changes[USER] != MISSING &&
	    !collector_excludes(collector, names[IDLE]))
		metric_put(&base, tick, "cpu_used", NULL, VALUE_FLOAT((double)used * percent));
}

static int collect(struct collector *collector, const struct collector_tick *tick,
		   struct error *err)
{
	char *rest, *sum = NULL, *line, key[32];
	uint64_t cpu, members = 0;
	struct node_faults faults = { 0 };
	int64_t count = 0;
	struct collector_metric metric;

	int rc = reading_table(collector, "/proc/stat", &rest, err);
	if (rc < 0)
		return rc;
	while ((line = reading_line(&rest)) && str_after(line, "cpu")) {
		const char *word = reading_word(&line), *number = word + strlen("cpu");

		if (!*number) {
			sum = line;
		} else if (scan_u64(&number, &cpu) && cpu < CPUSET_LIMIT) {
			send_cpu(collector, tick, word, (int)cpu, line, &faults);
			members = members * 1000003 + cpu + 1;
			count++;
		}
	}
	/* The total jumps when a CPU comes or goes, so each set of CPUs has its own cache entry. */
	STR_FORMAT(key, "%jx", (uintmax_t)members);
	if (sum)
		send_cpu(collector, tick, key, -1, sum, &faults);
	if (!count)
		return error_set(err, ENODATA, "/proc/stat lists no CPU");
	metric_start(&metric, collector, tick, "num_cpus", LEVEL_NODE, 0);
	metric_send(&metric, tick, VALUE_INT(count));
	return 0;
}

const struct collector_type cpustat_collector = {
	.name = "cpustat",
	.source = "CpustatCollector",
	.group = "CPU",
	.size = sizeof(struct collector),
	.is_quick = true,
	.collect = collect,
};
