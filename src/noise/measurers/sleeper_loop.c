/* Nothing lies between a wake-up and its clock read. All else is done after that read. */

#include "noise/measurers/sleeper_loop.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/duration.h"
#include "host/priority.h"
#include "trace/clock.h"

/* A sleeper gets this long to begin its loop. */
#define START_UP_NS NS_PER_MS
#define PUT(place, value) atomic_store_explicit(&(place), (value), memory_order_release)

struct loop {
	struct sleeper_shared *shared;
	const struct sleeper_settings *settings;
	int timer; /* the kernel's id, for SLEEPER_POSIX_TIMER */
	sigset_t alarm;
	uint32_t smi_count;
};

size_t sleeper_shared_size(const struct sleeper_settings *settings)
{
	return sizeof(struct sleeper_shared) + 2 * settings->buckets * sizeof(uint64_t) +
	       settings->spikes * sizeof(struct sleeper_spike);
}

static size_t step_of(uint64_t value)
{
	if (value < SLEEPER_STEPS)
		return value;

	int shift = __builtin_clzll(SLEEPER_STEPS) - __builtin_clzll(value);
	return (size_t)shift * SLEEPER_STEPS + (value >> shift);
}

static uint64_t highest_in_step(size_t step)
{
	if (step < SLEEPER_STEPS)
		return step;
	return ((step % SLEEPER_STEPS + SLEEPER_STEPS + 1) << (step / SLEEPER_STEPS - 1)) - 1;
}

uint64_t sleeper_percentile(const struct sleeper_shared *shared, uint64_t per_mille)
{
	uint64_t rank = (shared->count * per_mille + 999) / 1000, seen = 0;

	for (size_t step = 0; step < ARRAY_SIZE(shared->steps); step++) {
		seen += shared->steps[step];
		if (seen >= rank)
			return MIN(highest_in_step(step), shared->max);
	}
	return shared->max;
}

void sleeper_tally(struct sleeper_shared *shared, const struct sleeper_sample *sample,
		   uint64_t now_ns)
{
	const struct sleeper_settings *settings = &shared->settings;
	uint64_t latency_ns = sample->latency_ns, value = latency_ns / settings->unit_ns;
	uint64_t cycle = shared->count;
	struct sleeper_sample *slot = &shared->ring[cycle % SLEEPER_RING_SLOTS];

	PUT(slot->deadline_ns, sample->deadline_ns);
	PUT(slot->latency_ns, latency_ns);
	PUT(slot->smis, sample->smis);
	PUT(shared->smis, shared->smis + sample->smis);
	PUT(shared->min, cycle ? MIN(shared->min, value) : value);
	PUT(shared->max, MAX(shared->max, value));
	PUT(shared->max_ns, MAX(shared->max_ns, latency_ns));
	PUT(shared->sum, shared->sum + value);
	PUT(shared->last, value);
	PUT(shared->missed, shared->missed + latency_ns / settings->interval_ns);
	shared->steps[step_of(value)]++;
	if (value < settings->buckets)
		sleeper_histogram(shared)[value]++;
	else if (shared->overflow_count++ < settings->buckets)
		sleeper_overflow_cycles(shared)[shared->overflow_count - 1] = cycle;
	if (settings->spikes && value > settings->spike_above &&
	    shared->spike_count++ < settings->spikes)
		sleeper_spikes(shared)[shared->spike_count - 1] =
			(struct sleeper_spike){ value, now_ns };
	PUT(shared->count, cycle + 1);
}

bool sleeper_read(struct sleeper_shared *shared, uint64_t index, struct sleeper_sample *out)
{
	const struct sleeper_sample *slot = &shared->ring[index % SLEEPER_RING_SLOTS];

	out->deadline_ns = slot->deadline_ns;
	out->latency_ns = slot->latency_ns;
	out->smis = slot->smis;
	/* The sleeper fills a slot before it counts it. */
	return shared->count + 1 <= index + SLEEPER_RING_SLOTS;
}

static int wait_for_alarm(const struct loop *loop)
{
	while (sigwaitinfo(&loop->alarm, NULL) < 0)
		if (errno != EINTR)
			return errno;
	return 0;
}

static bool has_fixed_deadlines(const struct sleeper_settings *settings)
{
	return settings->method == SLEEPER_ABSOLUTE || settings->method == SLEEPER_POSIX_TIMER;
}

/* Returns 0 or an errno. No handler is installed, so a signal cannot cut a sleep short. */
static int sleep_once(const struct loop *loop, uint64_t deadline_ns)
{
	const struct sleeper_settings *settings = loop->settings;
	struct itimerspec until = { .it_value = timespec_of(deadline_ns) };
	struct timespec span = timespec_of(settings->interval_ns);
	struct itimerval once = { .it_value = { span.tv_sec, span.tv_nsec / 1000 } };

	switch (settings->method) {
	case SLEEPER_ABSOLUTE:
		return clock_nanosleep(settings->clock, TIMER_ABSTIME, &until.it_value, NULL);
	case SLEEPER_RELATIVE:
		return clock_nanosleep(settings->clock, 0, &span, NULL);
	case SLEEPER_NANOSLEEP:
		return nanosleep(&span, NULL) < 0 ? errno : 0;
	case SLEEPER_POSIX_TIMER:
		if (syscall(SYS_timer_settime, loop->timer, TIMER_ABSTIME, &until, NULL) < 0)
			return errno;
		return wait_for_alarm(loop);
	default:
		return setitimer(ITIMER_REAL, &once, NULL) < 0 ? errno : wait_for_alarm(loop);
	}
}

/* The SMIs since the last call. */
static uint64_t count_smis(struct loop *loop)
{
	uint32_t before = loop->smi_count;
	uint64_t value;

	if (loop->settings->msr_fd < 0 || pread(loop->settings->msr_fd, &value, sizeof(value),
						SLEEPER_SMI_COUNT_MSR) != sizeof(value))
		return 0;
	loop->smi_count = (uint32_t)value;
	return (uint32_t)(loop->smi_count - before);
}

/* Whether the trace could be stopped is for its reader to see. */
static void stop_ftrace(const struct sleeper_settings *settings, uint64_t value)
{
	char mark[80];

	STR_FORMAT(mark, "hit latency threshold (%ju > %ju)", (uintmax_t)value,
		   (uintmax_t)settings->break_above);
	UNUSED ssize_t written = write(settings->marker_fd, mark, strlen(mark));
	written = write(settings->tracing_on_fd, "0\n", 2);
}

static void check_break(const struct loop *loop, struct sleeper_common *common, uint64_t now_ns)
{
	const struct sleeper_settings *settings = loop->settings;
	uint64_t value = loop->shared->last;
	pid_t nobody = 0;

	if (!settings->break_above || value <= settings->break_above ||
	    !atomic_compare_exchange_strong(&common->break_pid, &nobody, getpid()))
		return;
	if (settings->marker_fd >= 0)
		stop_ftrace(settings, value);
	common->break_value = value;
	common->break_ns = now_ns;
	common->must_stop = true;
}

static int64_t offset_to_ring_ns(const struct sleeper_settings *settings)
{
	return settings->is_traced ? trace_clock_offset_from_ns(settings->clock) : 0;
}

/* A real-time thread has no slack, although older kernels report one. A timer's signal has none. */
static uint64_t read_slack_ns(const struct sleeper_settings *settings)
{
	struct priority priority;

	if (settings->method >= SLEEPER_POSIX_TIMER ||
	    (priority_read(0, &priority) && priority_outranks_ordinary(&priority)))
		return 0;
	return MAX(prctl(PR_GET_TIMERSLACK), 0);
}

void sleeper_plan_start(struct sleeper_shared *shared, const struct sleeper_common *common)
{
	const struct sleeper_settings *settings = &shared->settings;
	uint64_t now_ns = clock_ns(settings->clock), interval_ns = settings->interval_ns;
	uint64_t start_ns = common->start_ns ? common->start_ns + settings->offset_ns : now_ns;
	uint64_t ready_ns = now_ns + (interval_ns < START_UP_NS ? START_UP_NS : 0);

	/* A sleeper that starts late keeps to the common beat. */
	shared->first_deadline_ns =
		start_ns + ((ready_ns - MIN(ready_ns, start_ns)) / interval_ns + 1) * interval_ns;
	shared->due_ns = shared->first_deadline_ns + offset_to_ring_ns(settings);
}

/* Returns 0 or an errno. */
static int run_cycles(struct loop *loop, struct sleeper_common *common)
{
	struct sleeper_shared *shared = loop->shared;
	const struct sleeper_settings *settings = loop->settings;
	uint64_t deadline_ns = shared->first_deadline_ns;
	int64_t offset_ns = offset_to_ring_ns(settings);

	while (!common->must_stop && (!settings->loops || shared->count < settings->loops)) {
		if (!has_fixed_deadlines(settings))
			deadline_ns = clock_ns(settings->clock) + settings->interval_ns;
		if (common->end_ns && deadline_ns > common->end_ns)
			break;
		PUT(shared->due_ns, deadline_ns + offset_ns);

		int error = sleep_once(loop, deadline_ns);
		uint64_t now_ns = clock_ns(settings->clock);
		if (error || common->must_stop)
			return error;

		/* The wall clock may have been set back. */
		uint64_t latency_ns = now_ns - MIN(now_ns, deadline_ns), smis = count_smis(loop);
		offset_ns = offset_to_ring_ns(settings);
		sleeper_tally(shared,
			      &(struct sleeper_sample){ deadline_ns + offset_ns, latency_ns, smis },
			      now_ns);
		check_break(loop, common, now_ns + offset_ns);
		deadline_ns += (latency_ns / settings->interval_ns + 1) * settings->interval_ns;
	}
	PUT(shared->due_ns, SLEEPER_NEVER);
	return 0;
}

void sleeper_loop(struct sleeper_shared *shared, struct sleeper_common *common)
{
	struct loop loop = { shared, &shared->settings };
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGALRM };
	bool has_timer = shared->settings.method == SLEEPER_POSIX_TIMER;

	sigemptyset(&loop.alarm);
	sigaddset(&loop.alarm, SIGALRM);
	sigprocmask(SIG_BLOCK, &loop.alarm, NULL);
	shared->slack_ns = read_slack_ns(loop.settings);
	count_smis(&loop);
	if (has_timer && syscall(SYS_timer_create, loop.settings->clock, &event, &loop.timer) < 0)
		shared->error = errno;
	else
		shared->error = run_cycles(&loop, common);
	shared->has_ended = true;
}

void sleeper_warm_up(struct sleeper_shared *shared)
{
	struct sleeper_settings settings = shared->settings;
	struct sleeper_common common = { 0 };

	shared->settings.interval_ns = 10 * NS_PER_US;
	shared->settings.loops = 2;
	shared->settings.break_above = 0;
	shared->first_deadline_ns = clock_ns(settings.clock) + shared->settings.interval_ns;
	sleeper_loop(shared, &common);
	memset(shared, 0, sleeper_shared_size(&settings));
	shared->settings = settings;
	shared->due_ns = SLEEPER_NEVER;
}
