/*
 * The BPF source on the running kernel, event by event. The perf source traces the same thread at
 * the same time, and is the reference. The guests run this too, also in PID and time namespaces.
 */

#include "unit.h"

#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/kfile.h"
#include "trace/clock.h"
#include "trace/source.h"

#define NAME "planted-events"
#define ROUNDS 20
#define PAGES 50
#define ALL_WANTS                                                                          \
	(TRACE_WANT_ENTRIES | TRACE_WANT_EXITS | TRACE_WANT_DETAILS | TRACE_WANT_THREADS | \
	 TRACE_WANT_FAULTS)

struct known_cgroup {
	uint64_t id;
	char path[512];
};

/* A source, and all that it has said. */
struct recording {
	struct trace_targets targets;
	struct trace_source *source;
	struct trace_event *events;
	size_t count;
	struct known_cgroup *cgroups;
	size_t cgroup_count;
	uint64_t lost, unknown_cgroups;
	bool keeps_only_losses;
};

static struct host host;
static struct task_view tasks;
static struct tracefs tracefs = { .fd = -1 };
static int target_cpu, other_cpu;

static const char *path_of(const struct recording *recording, uint64_t id)
{
	FOR_EACH(cgroup, recording->cgroups, recording->cgroup_count)
		if (cgroup->id == id)
			return cgroup->path;
	return NULL;
}

static void take_event(void *context, const struct trace_event *event)
{
	struct recording *recording = context;

	if (recording->keeps_only_losses && event->type != TRACE_LOST_BEGIN &&
	    event->type != TRACE_LOST_END)
		return;
	if (event->task.cgroup_id && !path_of(recording, event->task.cgroup_id))
		recording->unknown_cgroups++;
	*ARRAY_PUSH(recording->events, recording->count) = *event;
}

static void take_loss(void *recording, UNUSED int cpu, uint64_t count)
{
	((struct recording *)recording)->lost += count;
}

static void take_cgroup(void *context, uint64_t id, const char *path)
{
	struct recording *recording = context;
	struct known_cgroup *cgroup = ARRAY_PUSH(recording->cgroups, recording->cgroup_count);

	cgroup->id = id;
	STR_COPY(cgroup->path, path);
}

static struct recording *record(enum trace_source_choice choice, bool wakes_reader)
{
	struct recording *recording = calloc(1, sizeof(*recording));
	struct cpuset cpus = cpuset_of(target_cpu);
	struct error err;

	assert_int_equal(trace_targets_init(&recording->targets, &cpus), 0);

	struct trace_request request = {
		&host,
		&tasks,
		&tracefs,
		NULL,
		&recording->targets,
		{ take_event, take_loss, recording, take_cgroup },
		.wants = ALL_WANTS,
		.wakes_reader = wakes_reader,
		.choice = choice,
	};
	if (trace_source_open(&request, &recording->source, &err) < 0)
		fail_msg("%s", err.text);
	trace_source_start(recording->source);
	return recording;
}

static void recording_free(struct recording *recording)
{
	trace_source_close(recording->source);
	trace_targets_free(&recording->targets);
	free(recording->events);
	free(recording->cgroups);
	free(recording);
}

static void move_to(int cpu)
{
	struct cpuset cpus = cpuset_of(cpu);

	assert_int_equal(cpuset_set_affinity(0, &cpus), 0);
}

/* Is woken by a timer and by its parent in turns, takes page faults, and has a child. */
static void plant_events(int input)
{
	size_t page_bytes = sysconf(_SC_PAGESIZE);
	char byte;

	prctl(PR_SET_NAME, NAME);
	move_to(target_cpu);
	while (read(input, &byte, 1) == 1)
		sleep_ns(NS_PER_MS);

	char *pages = mmap(NULL, PAGES * page_bytes, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (size_t i = 0; i < PAGES; i++)
		pages[i * page_bytes] = 1;
	if (fork() == 0)
		_exit(0);
	wait(NULL);
	_exit(0);
}

static void drain_all(struct recording **recordings, size_t count)
{
	FOR_EACH(recording, recordings, count)
		trace_source_drain((*recording)->source, NULL);
}

static bool waits_for_input(pid_t pid)
{
	AUTO_BUF struct buf place = { 0 };

	kfile_read("", &place, "/proc/%d/wchan", pid);
	return strstr(buf_str(&place), "pipe_");
}

static pid_t run_planted(struct recording **recordings, size_t count)
{
	int ends[2];

	assert_int_equal(pipe(ends), 0);

	pid_t pid = fork();
	if (pid == 0) {
		close(ends[1]);
		plant_events(ends[0]);
	}
	for (int round = 0; round < ROUNDS; round++) {
		do {
			sleep_ns(NS_PER_MS);
			drain_all(recordings, count);
		} while (!waits_for_input(pid));
		assert_int_equal(write(ends[1], "", 1), 1);
	}
	close(ends[0]);
	close(ends[1]);
	while (waitpid(pid, NULL, WNOHANG) == 0) {
		sleep_ns(NS_PER_MS);
		drain_all(recordings, count);
	}
	return pid;
}

/* The thread's last switch, or NULL. */
static const struct trace_event *end_of(const struct recording *recording, pid_t host_tid)
{
	FOR_EACH(event, recording->events, recording->count)
		if (event->type == TRACE_SWITCH && event->task.ids.host_tid == host_tid &&
		    event->state == TASK_ENDED)
			return event;
	return NULL;
}

static const struct trace_event *first_switch_from(const struct recording *recording, pid_t tid)
{
	FOR_EACH(event, recording->events, recording->count)
		if (event->type == TRACE_SWITCH && event->task.ids.tid == tid)
			return event;
	fail_msg("thread %d never left its CPU", tid);
	abort();
}

struct line {
	uint64_t time_ns;
	char text[160];
};

struct lines {
	struct line *list;
	size_t count;
};

static int by_time(const void *a, const void *b)
{
	return COMPARE(((const struct line *)a)->time_ns, ((const struct line *)b)->time_ns);
}

/* Writes what both sources must agree on. False if the event does not concern the thread. */
static bool describe(const struct trace_event *event, pid_t host_tid, struct line *line)
{
	bool is_about = event->cause.task.host_tid == host_tid;
	bool is_by = event->task.ids.host_tid == host_tid;
	/* perf reads a waker's name later, so only ours is certain. */
	bool shows_waker = event->in_interrupt || event->task.ids.pid == getpid();

	line->time_ns = event->time_ns;
	if (event->type == TRACE_SWITCH && (is_about || is_by))
		STR_FORMAT(line->text, "switch from %s %d, state %d, rank %d, to %s %d",
			   event->task.name, event->task.ids.host_tid, event->state, event->rank,
			   event->cause.name, event->cause.task.host_tid);
	else if (event->type == TRACE_WAKEUP && is_about)
		STR_FORMAT(line->text, "wakeup of %s, rank %d, local %d, by %s",
			   event->arrival_name, event->rank, event->is_local,
			   shows_waker ? event->cause.name : "a thread");
	else if (event->type == TRACE_WAKING && is_about && !event->is_local)
		STR_FORMAT(line->text, "waking by %s",
			   shows_waker ? event->cause.name : "a thread");
	else if (event->type == TRACE_MIGRATE && is_about)
		STR_FORMAT(line->text, "migration of %s to %d", event->arrival_name, event->cpu);
	else if (event->type == TRACE_FORK && (is_about || is_by))
		STR_FORMAT(line->text, "fork of %d by process %d", event->cause.task.host_tid,
			   event->task.ids.pid);
	return line->text[0];
}

static struct lines lines_about(const struct recording *recording, pid_t host_tid)
{
	struct lines lines = { 0 };

	FOR_EACH(event, recording->events, recording->count) {
		struct line line = { 0 };

		if (describe(event, host_tid, &line))
			*ARRAY_PUSH(lines.list, lines.count) = line;
	}
	ARRAY_SORT(lines.list, lines.count, by_time);
	return lines;
}

static size_t count_lines(const struct lines *lines, const char *part)
{
	size_t count = 0;

	FOR_EACH(line, lines->list, lines->count)
		count += strstr(line->text, part) != NULL;
	return count;
}

static size_t count_events(const struct recording *recording, enum trace_event_type type,
			   uint64_t from_ns, uint64_t to_ns)
{
	size_t count = 0;

	FOR_EACH(event, recording->events, recording->count)
		count += event->type == type && event->time_ns > from_ns && event->time_ns < to_ns;
	return count;
}

static void assert_same_lines(const struct lines *ours, const struct lines *theirs)
{
	size_t close_in_time = 0;

	assert_int_equal(ours->count, theirs->count);
	FOR_EACH(line, ours->list, ours->count)
		assert_int_equal(count_lines(ours, line->text), count_lines(theirs, line->text));
	/* An emulator or a hypervisor may stop the CPU between the two records. */
	for (size_t i = 0; i < ours->count; i++)
		close_in_time += llabs((int64_t)(ours->list[i].time_ns - theirs->list[i].time_ns)) <
				 (int64_t)NS_PER_MS;
	assert_true(close_in_time > ours->count / 2);
}

/* Each source's count between its own records of the same two switches. */
static size_t count_in_life(const struct recording *recording, enum trace_event_type type,
			    pid_t pid)
{
	const struct trace_event *first = first_switch_from(recording, pid);

	return count_events(recording, type, first->time_ns,
			    end_of(recording, first->task.ids.host_tid)->time_ns);
}

/* The path must be that of one of our hierarchies, and is the root only if all of them are. */
static void assert_our_cgroup(const char *path)
{
	AUTO_BUF struct buf ours = { 0 };
	char ending[520];

	assert_non_null(path);
	kfile_read("", &ours, "/proc/self/cgroup");
	buf_puts(&ours, "\n");
	STR_FORMAT(ending, ":%s\n", path);
	assert_non_null(strstr(buf_str(&ours), ending));
	if (str_equal(path, "/") && strstr(buf_str(&ours), "0::"))
		assert_non_null(strstr(buf_str(&ours), "0::/\n"));
}

static bool is_in_cgroup_namespace(void)
{
	char link[64] = "";

	return readlink("/proc/self/ns/cgroup", link, sizeof(link) - 1) < 0 ||
	       !str_equal(link, "cgroup:[4026531835]");
}

static void both_sources_tell_the_same(UNUSED void **state)
{
	struct recording *bpf = record(TRACE_SOURCE_BPF, false),
			 *perf = record(TRACE_SOURCE_PERF, false);
	struct recording *both[] = { bpf, perf };
	uint64_t began_ns = clock_ns(NOISE_CLOCK);
	pid_t pid = run_planted(both, 2);
	const struct trace_event first = *first_switch_from(bpf, pid);
	pid_t host_tid = first.task.ids.host_tid;

	while (!end_of(bpf, host_tid) || !end_of(perf, host_tid)) {
		sleep_ns(NS_PER_MS);
		drain_all(both, 2);
	}
	assert_string_equal(bpf->source->ops->name, "bpf");
	assert_in_range(first.time_ns, began_ns, clock_ns(NOISE_CLOCK));
	assert_int_equal(first.task.ids.pid, pid);
	assert_int_equal(host_tid, first_switch_from(perf, pid)->task.ids.host_tid);
	assert_int_equal(bpf->unknown_cgroups, 0);
	if (!is_in_cgroup_namespace())
		assert_our_cgroup(path_of(bpf, first.task.cgroup_id));

	struct lines ours = lines_about(bpf, host_tid), theirs = lines_about(perf, host_tid);
	assert_same_lines(&ours, &theirs);
	assert_true(count_lines(&ours, "waking by test_bpf_source") >= ROUNDS - 1);
	assert_true(count_lines(&ours, "by an interrupt on CPU") >= 1);
	assert_int_equal(count_lines(&ours, "fork of"), 2);
	assert_true(count_in_life(bpf, TRACE_MINOR_FAULT_END, pid) >= PAGES);
	FOR_EACH(type,
		 ((enum trace_event_type[]){ TRACE_FAULT, TRACE_MINOR_FAULT_END, TRACE_ENTER,
					     TRACE_EXIT }),
		 4)
		assert_int_equal(count_in_life(bpf, *type, pid), count_in_life(perf, *type, pid));
	free(ours.list);
	free(theirs.list);
	recording_free(bpf);
	recording_free(perf);
}

/* Takes page faults on the target, the cheapest events that a test can make. They fill 48 bytes
 * each. */
static void take_faults(size_t count)
{
	size_t page_bytes = sysconf(_SC_PAGESIZE), batch = 100;
	char *pages = mmap(NULL, batch * page_bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	move_to(target_cpu);
	for (size_t i = 0; i < count; i++) {
		if (i % batch == 0)
			madvise(pages, batch * page_bytes, MADV_DONTNEED);
		assert_int_equal(((volatile char *)pages)[i % batch * page_bytes], 0);
	}
	move_to(other_cpu);
	munmap(pages, batch * page_bytes);
}

static bool is_marked_lost(const struct recording *recording, uint64_t time_ns)
{
	for (size_t i = 0; i + 1 < recording->count; i++) {
		const struct trace_event *event = &recording->events[i];

		if (event->type == TRACE_LOST_BEGIN && event->cpu == target_cpu &&
		    event->time_ns <= time_ns && event[1].time_ns >= time_ns)
			return true;
	}
	return false;
}

static void a_full_ring_is_counted_and_marked(UNUSED void **state)
{
	struct recording *bpf = record(TRACE_SOURCE_BPF, false);
	uint64_t before_ns = clock_ns(NOISE_CLOCK);

	bpf->keeps_only_losses = true;
	assert_int_equal(trace_source_wake_fd(bpf->source), -1);
	take_faults(45000);

	uint64_t full_ns = clock_ns(NOISE_CLOCK);
	take_faults(1000);
	trace_source_stop(bpf->source);
	assert_true(bpf->lost >= 2000);
	assert_true(is_marked_lost(bpf, full_ns));
	assert_false(is_marked_lost(bpf, before_ns));
	recording_free(bpf);
}

static void a_filling_ring_wakes_the_reader_in_time(UNUSED void **state)
{
	struct recording *bpf = record(TRACE_SOURCE_BPF, true);
	struct pollfd wake = { trace_source_wake_fd(bpf->source), POLLIN };

	bpf->keeps_only_losses = true;
	for (int round = 0; round < 2; round++) {
		size_t faults = 0;

		for (; poll(&wake, 1, 0) == 0; faults += 2000) {
			assert_true(faults < 90000);
			take_faults(2000);
		}
		assert_true(faults > 0);
		trace_source_drain(bpf->source, NULL);
	}
	assert_int_equal(count_events(bpf, TRACE_LOST_BEGIN, 0, UINT64_MAX), 0);
	recording_free(bpf);
}

/* The reason for which this machine cannot run the tests, or NULL. */
static const char *obstacle(void)
{
	static struct error err;
	struct cpuset allowed = { 0 };

	cpuset_get_affinity(0, &allowed);
	other_cpu = cpuset_next(&allowed, 0);
	CPUSET_FOR_EACH(cpu, &allowed)
		target_cpu = cpu;
	if (other_cpu == target_cpu)
		return "they need two CPUs";
	if (!HAS_BPF || geteuid() || access("/sys/kernel/btf/vmlinux", R_OK) < 0)
		return "they need a build with BPF, root, and a kernel with BTF";
	if (host_read("", &host, &err) < 0 || tracefs_open("", &tracefs, &err) < 0)
		return err.text;
	return host_kernel_is_before(&host, 5, 11) ? "they need Linux 5.11" : NULL;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_full_ring_is_counted_and_marked),
		cmocka_unit_test(a_filling_ring_wakes_the_reader_in_time),
		cmocka_unit_test(both_sources_tell_the_same),
	};
	const char *reason = obstacle();

	if (reason) {
		printf("Skipping the tests of the BPF source: %s\n", reason);
		return 77; /* meson's status for that */
	}
	tasks = task_view_read("");
	move_to(other_cpu);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
