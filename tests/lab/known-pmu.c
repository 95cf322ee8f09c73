/*
 * LD_PRELOAD shim that stands in for every PMU, on CPUs that need not exist, with known counts. In
 * each nanosecond an event counts (cpu + 1) * ((31 * type + config) % 997 + 3). One of the core
 * counts twice that unless it excludes the kernel. The kernel is never asked.
 *
 * KNOWN_PMU_COUNTERS  how many raw events a CPU can count at once; a group beyond that never runs
 * KNOWN_PMU_IDLE      a CPU on which the core's events count nothing
 * KNOWN_PMU_LOG       a file that gets the line "ACTION CPU" for whatever would interrupt a CPU
 */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define FD_LIMIT 16384
#define CPU_LIMIT 1024
#define MEMBER_LIMIT 20

/* An event is a member of a group, which it leads if it is the first. */
struct group {
	int cpu, count;
	uint64_t rates[MEMBER_LIMIT];
	bool is_raw[MEMBER_LIMIT];
	bool is_enabled, is_running;
	uint64_t since_ns, enabled_ns, running_ns;
};

static struct group *groups[FD_LIMIT];
static int counters_in_use[CPU_LIMIT];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

#define REAL(name)                                       \
	({                                               \
		static __typeof__(name) *real_;          \
		if (!real_)                              \
			real_ = dlsym(RTLD_NEXT, #name); \
		real_;                                   \
	})

static int setting(const char *name, int otherwise)
{
	const char *text = getenv(name);

	return text ? (int)strtol(text, NULL, 10) : otherwise;
}

static void note(const char *action, int cpu)
{
	const char *path = getenv("KNOWN_PMU_LOG");
	FILE *log = path ? fopen(path, "ae") : NULL;

	if (log) {
		fprintf(log, "%s %d\n", action, cpu);
		fclose(log);
	}
}

static struct group *group_of(int fd)
{
	return fd >= 0 && fd < FD_LIMIT ? groups[fd] : NULL;
}

static int counters_of(const struct group *group)
{
	int count = 0;

	for (int i = 0; i < group->count; i++)
		count += group->is_raw[i];
	return count;
}

static void advance(struct group *group)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);

	uint64_t now_ns = (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
	group->enabled_ns += group->is_enabled ? now_ns - group->since_ns : 0;
	group->running_ns += group->is_running ? now_ns - group->since_ns : 0;
	group->since_ns = now_ns;
}

static void set_enabled(struct group *group, bool is_enabled)
{
	int *in_use = &counters_in_use[group->cpu];

	advance(group);
	*in_use -= group->is_running ? counters_of(group) : 0;
	group->is_enabled = is_enabled;
	group->is_running =
		is_enabled && *in_use + counters_of(group) <= setting("KNOWN_PMU_COUNTERS", 99);
	*in_use += group->is_running ? counters_of(group) : 0;
}

static int open_event(const struct perf_event_attr *attr, int cpu, int leader)
{
	struct group *group = group_of(leader);
	bool is_raw = attr->type == PERF_TYPE_RAW;
	bool is_core = is_raw || attr->type == PERF_TYPE_HARDWARE;

	if (group && (group->count == MEMBER_LIMIT ||
		      counters_of(group) + is_raw > setting("KNOWN_PMU_COUNTERS", 99))) {
		errno = EINVAL;
		return -1;
	}

	/* This file can be mapped, as an empty ring. */
	int fd = open("/dev/zero", O_RDONLY | O_CLOEXEC);
	if (fd < 0 || (!group && !(group = calloc(1, sizeof(*group)))))
		return -1;
	group->cpu = cpu;
	group->is_raw[group->count] = is_raw;
	group->rates[group->count] = (cpu + 1) * ((31ULL * attr->type + attr->config) % 997 + 3);
	if (is_core)
		group->rates[group->count] *=
			cpu == setting("KNOWN_PMU_IDLE", -1) ? 0 : 2 - attr->exclude_kernel;
	group->count++;
	groups[fd] = group;
	note("open", cpu);
	return fd;
}

long syscall(long number, ...)
{
	long a[6];
	va_list ap;

	va_start(ap, number);
	for (int i = 0; i < 6; i++)
		a[i] = va_arg(ap, long);
	va_end(ap);
	if (number != SYS_perf_event_open)
		return REAL(syscall)(number, a[0], a[1], a[2], a[3], a[4], a[5]);

	pthread_mutex_lock(&lock);
	int fd = open_event((void *)a[0], (int)a[2], (int)a[3]);
	pthread_mutex_unlock(&lock);
	return fd;
}

int ioctl(int fd, unsigned long request, ...)
{
	struct group *group = group_of(fd);
	va_list ap;

	va_start(ap, request);
	void *argument = va_arg(ap, void *);
	va_end(ap);
	if (!group)
		return REAL(ioctl)(fd, request, argument);
	pthread_mutex_lock(&lock);
	set_enabled(group, request == PERF_EVENT_IOC_ENABLE);
	note(group->is_enabled ? "enable" : "disable", group->cpu);
	pthread_mutex_unlock(&lock);
	return 0;
}

/* A group's reading is its size, the time enabled, the time running, and each member's count. */
ssize_t read(int fd, void *buf, size_t nbytes)
{
	struct group *group = group_of(fd);
	uint64_t *words = buf;

	if (!group)
		return REAL(read)(fd, buf, nbytes);
	advance(group);
	if (group->is_enabled)
		note("read", group->cpu);
	*words++ = group->count;
	*words++ = group->enabled_ns;
	*words++ = group->running_ns;
	for (int i = 0; i < group->count; i++)
		*words++ = group->rates[i] * group->running_ns;
	return (char *)words - (char *)buf;
}

/* quietcore moves each new descriptor to a high number. */
int fcntl64(int fd, int cmd, ...)
{
	va_list ap;

	va_start(ap, cmd);
	int result = REAL(fcntl64)(fd, cmd, va_arg(ap, long));
	va_end(ap);
	if (cmd == F_DUPFD_CLOEXEC && group_of(fd) && result >= 0 && result < FD_LIMIT) {
		groups[result] = groups[fd];
		groups[fd] = NULL;
	}
	return result;
}

/* quietcore closes either a whole group, or the last member of one that is disabled. */
int close(int fd)
{
	struct group *group = group_of(fd);

	if (group) {
		pthread_mutex_lock(&lock);
		groups[fd] = NULL;
		set_enabled(group, false);
		note("close", group->cpu);
		if (--group->count == 0)
			free(group);
		pthread_mutex_unlock(&lock);
	}
	return REAL(close)(fd);
}
