/* Opens a perf group, and reads it with read() or from the ring that its tick leader fills. */
#include "perf/group.h"

#include <assert.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "perf/event.h"
#include "perf/tracepoint.h"

#define READ_FORMAT \
	(PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)
/* Only the newest record matters, but each time round the ring costs the CPU an interrupt. */
#define RING_BYTES (256U << 10)

/* As READ_FORMAT lays it out. */
struct reading {
	uint64_t count, enabled_ns, running_ns;
	uint64_t values[GROUP_LIMIT + 1];
};

int tick_source_find(const char *root, struct group_tick_source *out, struct error *err)
{
	int rc = tracepoint_find(root, "irq_vectors:local_timer_entry", &out->tracepoint, err);

	if (rc == -ENOENT)
		rc = tracepoint_find(root, "timer:hrtimer_expire_entry", &out->tracepoint, err);
	out->every = 1;
	return rc == -ENOENT ? error_set(err, ENOENT, "this kernel has no tracepoint for the tick")
			     : rc;
}

static int open_one(struct group *group, struct perf_event_attr attr, uint64_t config3)
{
	bool leads = !group->fd_count;

	/* Members that are added to a running group stay at 0, so it is enabled last. */
	attr.disabled = leads;
	attr.pinned &= leads;
	attr.exclusive &= leads;
	attr.read_format = READ_FORMAT;

	pid_t pid = group->cpu < 0 ? group->tid : -1;
	AUTO_CLOSE int fd = perf_open_wide(
		&attr, config3, group->cpu, group->cgroup ? group->cgroup->fd : pid,
		leads ? -1 : group->fds[0], group->cgroup ? PERF_FLAG_PID_CGROUP : 0);
	if (fd < 0)
		return fd;

	int *stored = ARRAY_PUSH(group->fds, group->fd_count);
	if (!stored)
		return -ENOMEM;
	*stored = descriptors_move_high(MOVE_FD(fd));
	return 0;
}

static size_t map_bytes(void)
{
	return sysconf(_SC_PAGESIZE) + RING_BYTES;
}

static uint32_t arrival_lock(const struct group *group)
{
	const struct perf_event_mmap_page *page = group->arrival_page;

	return __atomic_load_n(&page->lock, __ATOMIC_ACQUIRE);
}

/*
 * The kernel updates the page of a software event whenever it schedules the event, which it does
 * not do for a tracepoint. The mapping keeps the event open.
 */
static void watch_arrivals(struct group *group)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY };
	AUTO_CLOSE int fd =
		perf_open_wide(&attr, 0, group->cpu, group->cgroup->fd, -1, PERF_FLAG_PID_CGROUP);
	void *page = fd < 0 ? MAP_FAILED
			    : mmap(NULL, sysconf(_SC_PAGESIZE), PROT_READ, MAP_SHARED, fd, 0);

	if (page == MAP_FAILED)
		return;
	group->arrival_page = page;
	group->arrival_lock = arrival_lock(group);
}

bool group_has_seen_no_arrival(const struct group *group)
{
	return group->arrival_page && arrival_lock(group) == group->arrival_lock;
}

int group_add_tick_leader(struct group *group, const struct group_tick_source *source,
			  const struct event_part *first)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_TRACEPOINT,
		.config = source->tracepoint,
		.sample_period = source->every,
		.sample_type = PERF_SAMPLE_READ,
		.write_backward = true,
		.watermark = true,
		.wakeup_watermark = INT32_MAX,
		.pinned = first->attr.pinned,
		.exclusive = first->attr.exclusive,
	};
	int rc = open_one(group, attr, 0);

	if (rc < 0)
		return rc;
	/* Mapped read-only, the ring overwrites itself and needs no reader. */
	void *ring = mmap(NULL, map_bytes(), PROT_READ, MAP_SHARED, group->fds[0], 0);
	if (ring == MAP_FAILED) {
		rc = errno == EPERM ? -ENOBUFS : -errno;
		group_close(group);
		return rc;
	}
	group->ring = ring;
	group->has_extra_leader = group->has_tick_leader = true;
	if (group->cgroup)
		watch_arrivals(group);
	return 0;
}

int group_add_extra_leader(struct group *group, const struct event_part *leader)
{
	int rc = open_one(group, leader->attr, leader->config3);

	group->has_extra_leader = rc == 0;
	return rc;
}

int group_add(struct group *group, const struct event_part *part)
{
	struct perf_event_attr attr = part->attr;

	if (group->fd_count - group->has_extra_leader >= GROUP_LIMIT)
		return -E2BIG;

	int rc = open_one(group, attr, part->config3);
	/* Before Linux 6.6, Arm refuses a PMU in the upper half, and finds the CPU's own without.
	 */
	if (rc == -ENOENT && part->pmu && attr.type != part->pmu->type && attr.config >> 32) {
		attr.config &= UINT32_MAX;
		rc = open_one(group, attr, part->config3);
	}
	return rc;
}

void group_remove_last(struct group *group)
{
	assert(group->fd_count > 0);
	close_fd(&group->fds[--group->fd_count]);
}

int group_enable(const struct group *group)
{
	return ioctl(group->fds[0], PERF_EVENT_IOC_ENABLE, 0) < 0 ? -errno : 0;
}

void group_disable(const struct group *group)
{
	ioctl(group->fds[0], PERF_EVENT_IOC_DISABLE, 0);
}

void group_close(struct group *group)
{
	if (group->ring)
		munmap(group->ring, map_bytes());
	if (group->arrival_page)
		munmap(group->arrival_page, sysconf(_SC_PAGESIZE));
	FOR_EACH(fd, group->fds, group->fd_count)
		close_fd(fd);
	free(group->fds);
	*group = (struct group){ .cpu = group->cpu, .tid = group->tid, .cgroup = group->cgroup };
}

static size_t reading_bytes(const struct group *group)
{
	return offsetof(struct reading, values) + group->fd_count * sizeof(uint64_t);
}

static int take_reading(const struct group *group, const struct reading *reading,
			struct group_totals *out)
{
	if (reading->count != group->fd_count)
		return -ESTALE;
	out->enabled_ns = reading->enabled_ns;
	out->running_ns = reading->running_ns;
	memcpy(out->values, reading->values + group->has_extra_leader,
	       (group->fd_count - group->has_extra_leader) * sizeof(uint64_t));
	return 0;
}

static uint64_t ring_head(const struct group *group)
{
	const struct perf_event_mmap_page *page = group->ring;

	return page ? __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE) : 0;
}

int group_read(struct group *group, struct group_totals *out)
{
	struct reading reading;
	ssize_t got = read(group->fds[0], &reading, sizeof(reading));

	/* What the ring holds now is older than this. */
	group->ring_head = ring_head(group);
	if (got <= 0)
		return got < 0 ? -errno : -EBUSY;
	return (size_t)got == reading_bytes(group) ? take_reading(group, &reading, out) : -ESTALE;
}

int group_peek(struct group *group, struct group_totals *out)
{
	const struct perf_event_mmap_page *page = group->ring;
	const char *data = (const char *)page + page->data_offset;
	uint64_t head = ring_head(group);
	struct {
		struct perf_event_header header;
		struct reading reading;
	} record = { 0 };

	if (head == group->ring_head)
		return -EAGAIN;
	/* The ring is written backward, so the newest record starts at the head. */
	for (size_t i = 0; i < sizeof(record.header) + reading_bytes(group); i += sizeof(uint64_t))
		memcpy((char *)&record + i, data + (head + i) % RING_BYTES, sizeof(uint64_t));
	group->ring_head = head;
	if (record.header.type != PERF_RECORD_SAMPLE || head - ring_head(group) > RING_BYTES / 2)
		return -EAGAIN;
	return take_reading(group, &record.reading, out);
}

int group_peek_times(const struct group *group, struct group_totals *out)
{
	const volatile struct perf_event_mmap_page *page = group->ring;

	if (!page)
		return -EAGAIN;

	/* The kernel raises `lock` before it changes the page, and again after. */
	uint32_t lock = __atomic_load_n(&page->lock, __ATOMIC_ACQUIRE);
	out->enabled_ns = page->time_enabled;
	out->running_ns = page->time_running;
	return lock % 2 || lock != page->lock ? -EAGAIN : 0;
}
