/*
 * For scripts/bench: reads a group of eight software counters of one CPU every 100 ms, and does
 * nothing else. What that costs is the kernel's own share of a reading.
 * usage: bare_reads CPU
 */
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	static const int events[] = {
		PERF_COUNT_SW_CONTEXT_SWITCHES, PERF_COUNT_SW_CPU_MIGRATIONS,
		PERF_COUNT_SW_PAGE_FAULTS,	PERF_COUNT_SW_PAGE_FAULTS_MIN,
		PERF_COUNT_SW_PAGE_FAULTS_MAJ,	PERF_COUNT_SW_ALIGNMENT_FAULTS,
		PERF_COUNT_SW_EMULATION_FAULTS, PERF_COUNT_SW_CPU_CLOCK,
	};
	uint64_t reading[16];
	int leader = -1;

	if (argc != 2)
		return 1;
	for (size_t i = 0; i < sizeof(events) / sizeof(*events); i++) {
		struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
						.size = sizeof(attr),
						.config = events[i],
						.read_format = PERF_FORMAT_GROUP };
		int fd = (int)syscall(SYS_perf_event_open, &attr, -1, strtol(argv[1], NULL, 10),
				      leader, 0);

		if (fd < 0)
			return 1;
		leader = leader < 0 ? fd : leader;
	}
	while (read(leader, reading, sizeof(reading)) > 0)
		nanosleep(&(struct timespec){ .tv_nsec = 100000000 }, NULL);
	return 1;
}
