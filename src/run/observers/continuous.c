#include "run/observers/continuous.h"

#include <stdatomic.h>
#include <string.h>

#include "base/duration.h"
#include "base/thread.h"
#include "base/waiter.h"

#define START_PATIENCE_NS (10 * NS_PER_S)
#define READ_PATIENCE_NS NS_PER_S
#define LOOK_NS (5 * NS_PER_MS)

const uint64_t meter_bounds_ns[METER_BUCKETS] = { 2000,	   5000,     10000,	20000,
						  50000,   100000,   200000,	500000,
						  1000000, 10000000, 100000000, UINT64_MAX };

struct run {
	struct measure_request request;
	struct result result;
	struct measurement *measurement;
};

struct meter {
	uint64_t spike_ns;
	struct run *run;
	struct thread thread;
	atomic_bool is_stopping, has_sums, has_ended;
	struct error why; /* it has ended */
	pthread_mutex_t lock;
	struct meter_reading sums;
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
	measure_close(run->measurement);
	result_free(&run->result);
	free(run);
}

struct meter *meter_new(uint64_t spike_ns)
{
	struct meter *meter = calloc(1, sizeof(*meter));

	if (meter)
		*meter = (struct meter){ spike_ns, .lock = PTHREAD_MUTEX_INITIALIZER,
					 .waiter = WAITER_CLOSED,
					 .has_answered = PTHREAD_COND_INITIALIZER };
	return meter;
}

static void keep_spike(struct meter *meter, int cpu, const struct noise_gap *gap)
{
	struct meter_reading *sums = &meter->sums;
	struct meter_spike *place = sums->spikes;

	FOR_EACH(spike, sums->spikes, sums->spike_count)
		place = spike->duration_ns < place->duration_ns ? spike : place;
	if (sums->spike_count < METER_SPIKES)
		place = &sums->spikes[sums->spike_count++];
	else if (place->duration_ns >= gap->duration_ns)
		return;
	*place =
		(struct meter_spike){ cpu, gap->unix_ns, gap->duration_ns, *noise_gap_leader(gap) };
}

static bool on_gap(void *context, int number, const struct noise_gap *gap)
{
	struct meter *meter = context;
	struct meter_cpu *cpu = &meter->sums.cpus[number];
	size_t bucket = 0;

	while (gap->duration_ns > meter_bounds_ns[bucket])
		bucket++;
	pthread_mutex_lock(&meter->lock);
	cpu->buckets[bucket]++;
	cpu->max_ns = MAX(cpu->max_ns, gap->duration_ns);
	FOR_EACH(link, gap->chain, gap->chain_count)
		cpu->kind_ns[link->id.kind] += link->duration_ns;
	if (gap->duration_ns > meter->spike_ns && gap->chain_count) {
		cpu->spikes++;
		keep_spike(meter, number, gap);
	}
	pthread_mutex_unlock(&meter->lock);
	return false;
}

static bool on_progress(void *context, const struct measure_progress *progress)
{
	struct meter *meter = context;
	const struct noise_result *noise = progress->so_far;
	struct error *remark = &meter->sums.remark;

	pthread_mutex_lock(&meter->lock);
	/* A line of the log has no full stop. */
	error_format(remark, "%.*s", (int)MAX(strlen(noise->trace_limit), 1) - 1,
		     noise->trace_limit);
	FOR_EACH(live, noise->cpus, noise->cpu_count) {
		struct noise_outlook outlook = measure_outlook(progress->measurement, live->cpu);
		struct meter_cpu *cpu = &meter->sums.cpus[live->cpu];

		if (!noise_cpu_measured(live))
			error_format(remark, "CPU %d is not measured: %s", live->cpu,
				     live->not_measured);
		cpu->is_measured |= outlook.runtime_ns > cpu->run_runtime_ns;
		cpu->runtime_ns +=
			outlook.runtime_ns - MIN(outlook.runtime_ns, cpu->run_runtime_ns);
		cpu->run_runtime_ns = MAX(outlook.runtime_ns, cpu->run_runtime_ns);
		cpu->lost_events += live->lost_events - cpu->run_lost_events;
		cpu->run_lost_events = live->lost_events;
		cpu->max_ns = MAX(cpu->max_ns, outlook.open_gap_ns);
	}
	if (noise->not_traced[0])
		error_format(remark, "causes are unknown: %s", noise->not_traced);
	meter->answered = meter->being_answered;
	pthread_mutex_unlock(&meter->lock);
	pthread_cond_signal(&meter->has_answered);
	if (progress->elapsed_ns > 10 * LOOK_NS)
		meter->has_sums = true;
	return false;
}

static bool wait(void *context, uint64_t ns, int fd)
{
	struct meter *meter = context;
	struct pollfd rings = { fd, POLLIN };

	if (waiter_wait(&meter->waiter, clock_ns(CLOCK_MONOTONIC) + ns, &rings, fd >= 0) == -EINTR)
		waiter_clear(&meter->waiter);
	pthread_mutex_lock(&meter->lock);
	meter->being_answered = meter->asked;
	pthread_mutex_unlock(&meter->lock);
	return meter->is_stopping;
}

static void *measure(void *context)
{
	struct meter *meter = context;
	struct run *run = meter->run;

	if (measure_run(&run->request, &run->measurement, &run->result, &meter->why) == 0)
		error_format(&meter->why, "no CPU is measured: %s",
			     run->result.noise.cpus->not_measured);
	meter->has_ended = true;
	return NULL;
}

void meter_stop(struct meter *meter)
{
	meter->is_stopping = true;
	if (meter->thread.is_running)
		waiter_wake(&meter->waiter);
	while (!thread_join(&meter->thread, clock_ns(CLOCK_MONOTONIC) + NS_PER_S))
		continue;
	if (meter->run)
		close_run(atomic_exchange(&lingering, MOVE(meter->run)));
}

int meter_start(struct meter *meter, const struct measure_request *request, struct error *err)
{
	struct meter_reading *sums = &meter->sums;

	meter_stop(meter);
	waiter_close(&meter->waiter);

	int rc = waiter_open(&meter->waiter, err);
	if (rc < 0)
		return rc;
	CPUSET_FOR_EACH(cpu, &request->cpus)
		while (sums->cpu_count <= (size_t)cpu)
			if (!ARRAY_PUSH(sums->cpus, sums->cpu_count))
				return error_no_memory(err);
	FOR_EACH(cpu, sums->cpus, sums->cpu_count)
		cpu->run_runtime_ns = cpu->run_lost_events = 0;
	if (!(meter->run = calloc(1, sizeof(*meter->run))))
		return error_no_memory(err);

	struct measure_request *own = &meter->run->request;
	*own = *request;
	own->is_unconcluded = own->keeps_affinity = own->skips_faults = true;
	own->observer = (struct noise_observer){ on_gap, .context = meter };
	own->on_progress = on_progress;
	own->wait_for_rings = wait;
	cpuset_get_affinity(0, &own->housekeeping);
	meter->is_stopping = meter->has_sums = meter->has_ended = false;

	rc = thread_start(&meter->thread, "noise-reader", measure, meter, err);
	for (uint64_t ns = 0;
	     rc == 0 && ns < START_PATIENCE_NS && !meter->has_sums && !meter->has_ended;
	     ns += LOOK_NS)
		sleep_ns(LOOK_NS);
	close_run(atomic_exchange(&lingering, NULL));
	return rc < 0 || meter_is_running(meter, err) ? rc : -EIO;
}

bool meter_is_running(struct meter *meter, struct error *why)
{
	if (meter->has_ended)
		*why = meter->why;
	return meter->thread.is_running && !meter->has_ended;
}

/* The reader may sleep for longer than an interval. Call this with the lock. */
static void await_fresh_sums(struct meter *meter)
{
	struct timespec deadline = timespec_of(clock_ns(CLOCK_MONOTONIC) + READ_PATIENCE_NS);
	uint64_t request = ++meter->asked;

	waiter_wake(&meter->waiter);
	while (meter->answered < request && !meter->has_ended)
		if (pthread_cond_clockwait(&meter->has_answered, &meter->lock, CLOCK_MONOTONIC,
					   &deadline))
			return;
}

int meter_read(struct meter *meter, struct meter_reading *out)
{
	struct meter_reading *sums = &meter->sums;
	struct meter_cpu *cpus = reallocarray(out->cpus, sums->cpu_count + 1, sizeof(*cpus));

	if (!cpus)
		return -ENOMEM;
	pthread_mutex_lock(&meter->lock);
	if (meter->thread.is_running)
		await_fresh_sums(meter);
	*out = *sums;
	out->cpus = cpus;
	FOR_EACH(cpu, sums->cpus, sums->cpu_count) {
		*cpus++ = *cpu;
		cpu->is_measured = false;
		cpu->max_ns = 0;
	}
	sums->spike_count = 0;
	pthread_mutex_unlock(&meter->lock);
	return 0;
}

void meter_free(struct meter *meter, bool has_successor)
{
	if (meter)
		meter_stop(meter);
	if (!has_successor)
		close_run(atomic_exchange(&lingering, NULL));
	if (!meter)
		return;
	waiter_close(&meter->waiter);
	free(meter->sums.cpus);
	free(meter);
}
