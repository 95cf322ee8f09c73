/* Parses the per-CPU lines of /proc/stat. */
#include "host/cputime.h"

#include <string.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/kfile.h"

enum {
	USER,
	NICE,
	SYSTEM,
	IDLE,
	IOWAIT,
	IRQ,
	SOFTIRQ,
	STEAL,
	COLUMNS
};

int cputimes_read(const char *root, struct cputimes *out)
{
	AUTO_BUF struct buf text = { 0 };
	uint64_t tick_ns = NS_PER_S / sysconf(_SC_CLK_TCK);
	int rc = kfile_read(root, &text, "/proc/stat");

	cputimes_free(out);
	if (rc < 0)
		return rc;
	for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
		const char *at = str_after(line, "cpu");
		uint64_t cpu, ticks[COLUMNS] = { 0 };

		if (!at || !scan_u64(&at, &cpu))
			continue;
		for (int i = 0; i < COLUMNS; i++) {
			at += strspn(at, " ");
			scan_u64(&at, &ticks[i]);
		}

		struct cputime *time = ARRAY_PUSH(out->cpus, out->count);
		if (!time) {
			cputimes_free(out);
			return -ENOMEM;
		}
		*time = (struct cputime){
			.cpu = (int)cpu,
			.busy_ns = tick_ns * (ticks[USER] + ticks[NICE] + ticks[SYSTEM] +
					      ticks[IRQ] + ticks[SOFTIRQ]),
			.idle_ns = tick_ns * (ticks[IDLE] + ticks[IOWAIT]),
			.steal_ns = tick_ns * ticks[STEAL],
			.threads_ns = tick_ns * (ticks[USER] + ticks[NICE] + ticks[SYSTEM]),
		};
	}
	return 0;
}

void cputimes_free(struct cputimes *times)
{
	free(times->cpus);
	*times = (struct cputimes){ 0 };
}

static int compare_cpu(const void *key, const void *element)
{
	return COMPARE(*(const int *)key, ((const struct cputime *)element)->cpu);
}

const struct cputime *cputimes_find(const struct cputimes *times, int cpu)
{
	if (!times->count)
		return NULL;
	return bsearch(&cpu, times->cpus, times->count, sizeof(*times->cpus), compare_cpu);
}

bool cputime_steal_between(const struct cputime *before, const struct cputime *after,
			   uint64_t span_ns, uint64_t *steal_ns)
{
	/* The counts move in steps of 10 ms, and steal time is accounted only at a tick. */
	const uint64_t slack_ns = 50 * NS_PER_MS;
	bool is_plausible = after->steal_ns >= before->steal_ns &&
			    after->steal_ns - before->steal_ns <= span_ns + slack_ns;

	*steal_ns = is_plausible ? after->steal_ns - before->steal_ns : 0;
	return is_plausible;
}
