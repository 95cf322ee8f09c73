#include "run/observers/continuous.h"

#include <stdatomic.h>
#include <string.h>

#include "base/duration.h"
#include "base/thread.h"
#include "base/waiter.h"

#define START_PATIENCE_NS (10 * NS_PER_S)
#define READ_PATIENCE_NS NS_PER_S
#define LOOK_NS (5 * NS_PER_MS)

const uint64_t continuous_bounds_ns[CONTINUOUS_BUCKETS] = {
	2000,	5000,	10000,	 20000,	   50000,     100000,
	200000, 500000, 1000000, 10000000, 100000000, UINT64_MAX
};

struct run {
	struct run_request request;
	struct result result;
	struct run *measurement;
};

struct continuous_run {
	uint64_t spike_ns;
	struct run *run;
	struct thread thread;
	atomic_bool is_stopping, has_sums, has_ended;
	struct error why; /* it has ended */
	pthread_mutex_t lock;
	struct continuous_reading sums;
	struct waiter waiter; /* of the reader */
	/* How often fresh sums have been asked for, and which of those requests the sums answer. */
	uint64_t asked, being_answered, answered;
	pthread_cond_t has_answered;
};

/* The run before, which has stopped recording but still holds the tracepoints. */
static struct run *_Atomic lingering;

static void close_run(struct run *run)
{
	if (!run)
		return;
	run_close(run->measurement);
	result_free(&run->result);
	free(run);
}

struct continuous_run *continuous_new(uint64_t spike_ns)
{
	struct continuous_run *continuous = calloc(1, sizeof(*continuous));

	if (continuous)
		*continuous = (struct continuous_run){ spike_ns, .lock = PTHREAD_MUTEX_INITIALIZER,
						       .waiter = WAITER_CLOSED,
						       .has_answered = PTHREAD_COND_INITIALIZER };
	return continuous;
}

static void keep_spike(struct continuous_run *continuous, int cpu, const struct noise_gap *gap)
{
	struct continuous_reading *sums = &continuous->sums;
	struct continuous_spike *place = sums->spikes;

	FOR_EACH(spike, sums->spikes, sums->spike_count)
		place = spike->duration_ns < place->duration_ns ? spike : place;
	if (sums->spike_count < CONTINUOUS_SPIKES)
		place = &sums->spikes[sums->spike_count++];
	else if (place->duration_ns >= gap->duration_ns)
		return;
	*place = (struct continuous_spike){ cpu, gap->unix_ns, gap->duration_ns,
					    *noise_gap_leader(gap) };
}

static bool on_gap(void *context, int number, const struct noise_gap *gap)
{
	struct continuous_run *continuous = context;
	struct continuous_cpu *cpu = &continuous->sums.cpus[number];
	size_t bucket = 0;

	while (gap->duration_ns > continuous_bounds_ns[bucket])
		bucket++;
	pthread_mutex_lock(&continuous->lock);
	cpu->buckets[bucket]++;
	cpu->max_ns = MAX(cpu->max_ns, gap->duration_ns);
	FOR_EACH(link, gap->chain, gap->chain_count)
		cpu->kind_ns[link->id.kind] += link->duration_ns;
	if (gap->duration_ns > continuous->spike_ns && gap->chain_count) {
		cpu->spikes++;
		keep_spike(continuous, number, gap);
	}
	pthread_mutex_unlock(&continuous->lock);
	return false;
}

static bool on_progress(void *context, const struct run_progress *progress)
{
	struct continuous_run *continuous = context;
	const struct noise_result *noise = progress->so_far;
	struct error *remark = &continuous->sums.remark;

	pthread_mutex_lock(&continuous->lock);
	/* A line of the log has no full stop. */
	error_format(remark, "%.*s", (int)MAX(strlen(noise->trace_limit), 1) - 1,
		     noise->trace_limit);
	FOR_EACH(live, noise->cpus, noise->cpu_count) {
		struct attribution_snapshot snapshot =
			run_snapshot(progress->measurement, live->cpu);
		struct continuous_cpu *cpu = &continuous->sums.cpus[live->cpu];

		if (!noise_cpu_measured(live))
			error_format(remark, "CPU %d is not measured: %s", live->cpu,
				     live->not_measured);
		cpu->is_measured |= snapshot.runtime_ns > cpu->run_runtime_ns;
		cpu->runtime_ns +=
			snapshot.runtime_ns - MIN(snapshot.runtime_ns, cpu->run_runtime_ns);
		cpu->run_runtime_ns = MAX(snapshot.runtime_ns, cpu->run_runtime_ns);
		cpu->lost_events += live->lost_events - cpu->run_lost_events;
		cpu->run_lost_events = live->lost_events;
		cpu->max_ns = MAX(cpu->max_ns, snapshot.open_gap_ns);
	}
	if (noise->not_traced[0])
		error_format(remark, "causes are unknown: %s", noise->not_traced);
	continuous->answered = continuous->being_answered;
	pthread_mutex_unlock(&continuous->lock);
	pthread_cond_signal(&continuous->has_answered);
	if (progress->elapsed_ns > 10 * LOOK_NS)
		continuous->has_sums = true;
	return false;
}

static bool wait(void *context, uint64_t ns, int fd)
{
	struct continuous_run *continuous = context;
	struct pollfd rings = { fd, POLLIN };

	if (waiter_wait(&continuous->waiter, clock_ns(CLOCK_MONOTONIC) + ns, &rings, fd >= 0) ==
	    -EINTR)
		waiter_clear(&continuous->waiter);
	pthread_mutex_lock(&continuous->lock);
	continuous->being_answered = continuous->asked;
	pthread_mutex_unlock(&continuous->lock);
	return continuous->is_stopping;
}

static void *measure(void *context)
{
	struct continuous_run *continuous = context;
	struct run *run = continuous->run;

	if (run_measure(&run->request, &run->measurement, &run->result, &continuous->why) == 0)
		error_format(&continuous->why, "no CPU is measured: %s",
			     run->result.noise.cpus->not_measured);
	continuous->has_ended = true;
	return NULL;
}

void continuous_stop(struct continuous_run *continuous)
{
	continuous->is_stopping = true;
	if (continuous->thread.is_running)
		waiter_wake(&continuous->waiter);
	while (!thread_join(&continuous->thread, clock_ns(CLOCK_MONOTONIC) + NS_PER_S))
		continue;
	if (continuous->run)
		close_run(atomic_exchange(&lingering, MOVE(continuous->run)));
}

int continuous_start(struct continuous_run *continuous, const struct run_request *request,
		     struct error *err)
{
	struct continuous_reading *sums = &continuous->sums;

	continuous_stop(continuous);
	waiter_close(&continuous->waiter);

	int rc = waiter_open(&continuous->waiter, err);
	if (rc < 0)
		return rc;
	CPUSET_FOR_EACH(cpu, &request->cpus.measured)
		while (sums->cpu_count <= (size_t)cpu)
			if (!ARRAY_PUSH(sums->cpus, sums->cpu_count))
				return error_no_memory(err);
	FOR_EACH(cpu, sums->cpus, sums->cpu_count)
		cpu->run_runtime_ns = cpu->run_lost_events = 0;
	if (!(continuous->run = calloc(1, sizeof(*continuous->run))))
		return error_no_memory(err);

	struct run_request *own = &continuous->run->request;
	*own = *request;
	own->cpus.keeps_affinity = own->options.passive.skips_faults = true;
	own->hooks.observer = (struct noise_observer){ on_gap, .context = continuous };
	own->hooks.on_progress = on_progress;
	own->hooks.wait_for_rings = wait;
	cpuset_get_affinity(0, &own->cpus.housekeeping);
	continuous->is_stopping = continuous->has_sums = continuous->has_ended = false;

	rc = thread_start(&continuous->thread, "noise-reader", measure, continuous, err);
	for (uint64_t ns = 0;
	     rc == 0 && ns < START_PATIENCE_NS && !continuous->has_sums && !continuous->has_ended;
	     ns += LOOK_NS)
		sleep_ns(LOOK_NS);
	close_run(atomic_exchange(&lingering, NULL));
	return rc < 0 || continuous_is_running(continuous, err) ? rc : -EIO;
}

bool continuous_is_running(struct continuous_run *continuous, struct error *why)
{
	if (continuous->has_ended)
		*why = continuous->why;
	return continuous->thread.is_running && !continuous->has_ended;
}

/* The reader may sleep for longer than an interval. Call this with the lock. */
static void await_fresh_sums(struct continuous_run *continuous)
{
	struct timespec deadline = timespec_of(clock_ns(CLOCK_MONOTONIC) + READ_PATIENCE_NS);
	uint64_t request = ++continuous->asked;

	waiter_wake(&continuous->waiter);
	while (continuous->answered < request && !continuous->has_ended)
		if (pthread_cond_clockwait(&continuous->has_answered, &continuous->lock,
					   CLOCK_MONOTONIC, &deadline))
			return;
}

int continuous_read(struct continuous_run *continuous, struct continuous_reading *out)
{
	struct continuous_reading *sums = &continuous->sums;
	struct continuous_cpu *cpus = reallocarray(out->cpus, sums->cpu_count + 1, sizeof(*cpus));

	if (!cpus)
		return -ENOMEM;
	pthread_mutex_lock(&continuous->lock);
	if (continuous->thread.is_running)
		await_fresh_sums(continuous);
	*out = *sums;
	out->cpus = cpus;
	FOR_EACH(cpu, sums->cpus, sums->cpu_count) {
		*cpus++ = *cpu;
		cpu->is_measured = false;
		cpu->max_ns = 0;
	}
	sums->spike_count = 0;
	pthread_mutex_unlock(&continuous->lock);
	return 0;
}

void continuous_free(struct continuous_run *continuous, bool has_successor)
{
	if (continuous)
		continuous_stop(continuous);
	if (!has_successor)
		close_run(atomic_exchange(&lingering, NULL));
	if (!continuous)
		return;
	waiter_close(&continuous->waiter);
	free(continuous->sums.cpus);
	free(continuous);
}
