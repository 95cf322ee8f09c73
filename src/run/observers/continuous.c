/* Runs an endless measurement on a reader thread, and passes its sums to the caller's thread. */

#include "run/observers/continuous.h"

#include <assert.h>
#include <stdatomic.h>
#include <string.h>

#include "base/duration.h"
#include "base/thread.h"
#include "base/waiter.h"
#include "noise/attribution/gap_sums.h"
#include "result/owner_table.h"

#define START_TIMEOUT_NS (10 * NS_PER_S)
#define START_POLL_NS (5 * NS_PER_MS)
#define FIRST_SUMS_NS (50 * NS_PER_MS)
#define READ_TIMEOUT_NS NS_PER_S

const uint64_t continuous_bounds_ns[CONTINUOUS_BUCKETS] = {
	2000,	5000,	10000,	 20000,	   50000,     100000,
	200000, 500000, 1000000, 10000000, 100000000, UINT64_MAX
};

/* A run, with the request and the result that must last until it is closed. */
struct measurement {
	struct run_request request;
	struct result result;
	struct run *run;
};

struct continuous_handover {
	atomic_int references;
	struct measurement *_Atomic stopped;
};

struct cpu_sums {
	struct gap_sums gaps, wakeups; /* each has every bucket from the start */
	uint64_t runtime_ns, kind_ns[CAUSE_KINDS], part_ns[LATENCY_PARTS], spikes, lost_events,
		missed;
	bool times_wakeups;
	/* How much of the current measurement is already in those sums. */
	uint64_t counted_runtime_ns, counted_lost_events, counted_missed;
	/* The gaps' time with the gap that is open, and both times as of the last reading. */
	uint64_t noise_ns, read_noise_ns, read_runtime_ns;

	/* Since the last reading. */
	struct gap_sums recent_gaps; /* without a histogram */
	uint64_t open_gap_ns;	     /* the longest that had not ended when it was seen */
	bool is_measured;
};

struct continuous_run {
	uint64_t spike_ns;
	struct continuous_handover *handover;
	struct measurement *measurement;
	struct thread reader;
	struct waiter waiter; /* the reader sleeps on it */
	atomic_bool is_stopping, has_sums, has_ended;
	struct error end_reason; /* valid once it has ended */

	/* While the reader runs, the lock guards everything below. */
	pthread_mutex_t lock;
	struct cpu_sums *cpus; /* by CPU number */
	size_t cpu_count;
	struct continuous_spike spikes[CONTINUOUS_SPIKES];
	size_t spike_count;
	struct owner_times owner_times;
	struct error warning, fallback_reason;
	/* Requests for fresh sums are numbered: the latest made, seen by the reader, and answered.
	 */
	uint64_t requested, being_answered, answered;
	pthread_cond_t has_answered;
};

/* Takes `measurement`, which may be NULL, and closes the one that was there. */
static void handover_replace(struct continuous_handover *handover, struct measurement *measurement)
{
	struct measurement *replaced = atomic_exchange(&handover->stopped, measurement);

	if (!replaced)
		return;
	run_close(replaced->run);
	result_free(&replaced->result);
	free(replaced);
}

struct continuous_handover *continuous_handover_new(void)
{
	struct continuous_handover *handover = calloc(1, sizeof(*handover));

	if (handover)
		handover->references = 1;
	return handover;
}

struct continuous_handover *continuous_handover_ref(struct continuous_handover *handover)
{
	handover->references++;
	return handover;
}

void continuous_handover_unref(struct continuous_handover *handover)
{
	int references = --handover->references;

	assert(references >= 0);
	if (references)
		return;
	continuous_handover_clear(handover);
	free(handover);
}

void continuous_handover_clear(struct continuous_handover *handover)
{
	handover_replace(handover, NULL);
}

/* As in Prometheus, a bucket includes its upper bound. */
static struct noise_bucket bucket_of(UNUSED const void *context, uint64_t ns)
{
	struct noise_bucket bucket = { .to_ns = UINT64_MAX };

	FOR_EACH(bound_ns, continuous_bounds_ns, CONTINUOUS_BUCKETS - 1) {
		if (ns <= *bound_ns) {
			bucket.to_ns = *bound_ns + 1;
			break;
		}
		bucket.from_ns = *bound_ns + 1;
	}
	return bucket;
}

static const struct gap_sums_scale scale = { bucket_of };

/* When the list is full, the shortest spike gives way to a longer one. */
static void keep_spike(struct continuous_run *continuous, int cpu, const struct noise_gap *gap)
{
	struct continuous_spike *slot = continuous->spikes;

	if (continuous->spike_count < CONTINUOUS_SPIKES) {
		slot += continuous->spike_count++;
	} else {
		FOR_EACH(spike, continuous->spikes, CONTINUOUS_SPIKES)
			if (spike->duration_ns < slot->duration_ns)
				slot = spike;
		if (slot->duration_ns >= gap->duration_ns)
			return;
	}
	*slot = (struct continuous_spike){ cpu, gap->unix_ns, gap->duration_ns,
					   latency_split_is_set(&gap->wakeup),
					   *noise_gap_leader(gap) };

	const struct noise_result *noise = &continuous->measurement->result.noise;
	const struct owner_table_cgroup *cgroup =
		owner_table_find(noise->owner_table, slot->leader.id.cgroup_id);
	slot->parties = owner_times_pair_of(noise, cpu, gap, &slot->leader.id);
	if (cgroup)
		slot->owner = cgroup->owner;
}

static struct cpu_sums *sums_of(struct continuous_run *continuous, int cpu)
{
	assert((size_t)cpu < continuous->cpu_count);
	return &continuous->cpus[cpu];
}

static bool on_gap(void *context, int cpu, const struct noise_gap *gap)
{
	struct continuous_run *continuous = context;
	struct cpu_sums *sums = sums_of(continuous, cpu);
	bool is_wakeup = latency_split_is_set(&gap->wakeup);

	pthread_mutex_lock(&continuous->lock);
	/* Neither can fail, as neither has to add a bucket. */
	gap_sums_add(is_wakeup ? &sums->wakeups : &sums->gaps, &scale, gap->duration_ns);
	gap_sums_add(&sums->recent_gaps, NULL, gap->duration_ns);
	for (int part = 0; part < LATENCY_PARTS; part++)
		sums->part_ns[part] += gap->wakeup.part_ns[part];
	FOR_EACH(link, gap->chain, is_wakeup ? 0 : gap->chain_count)
		sums->kind_ns[link->id.kind] += link->duration_ns;
	if (!is_wakeup)
		owner_times_add_gap(&continuous->owner_times,
				    &continuous->measurement->result.noise, cpu, gap);
	if (gap->duration_ns > continuous->spike_ns && gap->chain_count) {
		sums->spikes++;
		keep_spike(continuous, cpu, gap);
	}
	pthread_mutex_unlock(&continuous->lock);
	return false;
}

static void update_sums(struct cpu_sums *sums, const struct noise_cpu *live,
			struct attribution_snapshot snapshot)
{
	if (snapshot.runtime_ns > sums->counted_runtime_ns) {
		sums->is_measured = true;
		sums->times_wakeups = noise_cpu_times_wakeups(live);
		if (!sums->times_wakeups)
			sums->runtime_ns += snapshot.runtime_ns - sums->counted_runtime_ns;
		sums->counted_runtime_ns = snapshot.runtime_ns;
	}
	sums->lost_events += live->lost_events - sums->counted_lost_events;
	sums->counted_lost_events = live->lost_events;
	sums->missed += live->latency.missed - sums->counted_missed;
	sums->counted_missed = live->latency.missed;
	sums->open_gap_ns = MAX(sums->open_gap_ns, snapshot.open_gap_ns);
	if (!sums->times_wakeups)
		sums->noise_ns = sums->gaps.total_ns + snapshot.open_gap_ns;
}

/* There is room for one warning, so each case overwrites the less serious ones before it. */
static void word_warning(struct error *warning, const struct result *result)
{
	const struct noise_result *noise = &result->noise;

	/* A line of the log has no full stop. */
	error_format(warning, "%.*s", (int)MAX(strlen(noise->trace_limit), 1) - 1,
		     noise->trace_limit);
	FOR_EACH(note, result->notes, result->note_count)
		if (str_equal(note->text, RUN_NOTE_NO_REALTIME))
			error_format(
				warning,
				"the probes have no real-time priority, which needs CAP_SYS_NICE, "
				"so "
				"their latency includes the timer slack and other threads' turns");
	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		if (!noise_cpu_measured(cpu))
			error_format(warning, "CPU %d is not measured: %s", cpu->cpu,
				     cpu->not_measured);
	if (noise->not_traced[0])
		error_format(warning, "causes are unknown: %s", noise->not_traced);
}

/* A CPU whose sleeping probe has left it, or NULL. A new measurement chooses its engine anew. */
static const struct noise_cpu *find_abandoned(const struct noise_result *noise)
{
	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		if (noise_cpu_times_wakeups(cpu) && cpu->caveat[0])
			return cpu;
	return NULL;
}

static bool on_progress(void *context, const struct run_progress *progress)
{
	struct continuous_run *continuous = context;
	const struct noise_result *noise = progress->so_far;

	pthread_mutex_lock(&continuous->lock);
	FOR_EACH(live, noise->cpus, noise->cpu_count)
		update_sums(sums_of(continuous, live->cpu), live,
			    run_snapshot(progress->run, live->cpu));
	word_warning(&continuous->warning, &continuous->measurement->result);
	STR_COPY(continuous->fallback_reason.text, noise->fallback_reason);
	continuous->answered = continuous->being_answered;
	pthread_mutex_unlock(&continuous->lock);
	pthread_cond_signal(&continuous->has_answered);
	if (progress->elapsed_ns > FIRST_SUMS_NS)
		continuous->has_sums = true;
	return find_abandoned(noise);
}

static bool wait_for_rings(void *context, uint64_t ns, int fd)
{
	struct continuous_run *continuous = context;
	struct pollfd rings = { fd, POLLIN };
	int rc = waiter_wait(&continuous->waiter, clock_ns(CLOCK_MONOTONIC) + ns, &rings, fd >= 0);

	if (rc == -EINTR)
		waiter_clear(&continuous->waiter);
	/* The rings are read next, so the sums will cover every request made by now. */
	pthread_mutex_lock(&continuous->lock);
	continuous->being_answered = continuous->requested;
	pthread_mutex_unlock(&continuous->lock);
	return continuous->is_stopping;
}

static void *measure(void *context)
{
	struct continuous_run *continuous = context;
	struct measurement *measurement = continuous->measurement;
	int rc = run_measure(&measurement->request, &measurement->run, &measurement->result,
			     &continuous->end_reason);
	const struct noise_cpu *abandoned = find_abandoned(&measurement->result.noise);

	/* Otherwise, unless it is stopped, an endless run ends only if it has nothing to measure.
	 */
	if (rc == 0 && abandoned)
		error_format(&continuous->end_reason,
			     "measuring starts anew, because of CPU %d: %s", abandoned->cpu,
			     abandoned->caveat);
	else if (rc == 0)
		error_format(&continuous->end_reason, "no CPU is measured: %s",
			     measurement->result.noise.cpus->not_measured);
	continuous->has_ended = true;
	return NULL;
}

struct continuous_run *continuous_new(uint64_t spike_ns, struct continuous_handover *handover)
{
	struct continuous_run *continuous = calloc(1, sizeof(*continuous));

	if (!continuous)
		return NULL;
	continuous->spike_ns = spike_ns;
	continuous->handover = handover;
	continuous->waiter = (struct waiter)WAITER_CLOSED;
	continuous->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	continuous->has_answered = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
	return continuous;
}

void continuous_stop(struct continuous_run *continuous)
{
	continuous->is_stopping = true;
	if (continuous->reader.is_running)
		waiter_wake(&continuous->waiter);
	while (!thread_join(&continuous->reader, clock_ns(CLOCK_MONOTONIC) + NS_PER_S))
		continue;
	if (continuous->measurement)
		handover_replace(continuous->handover, MOVE(continuous->measurement));
}

/* Allocates all that the reader needs to count gaps on these CPUs. Returns 0 or -ENOMEM. */
static int prepare_sums(struct continuous_run *continuous, const struct cpuset *cpus)
{
	CPUSET_FOR_EACH(cpu, cpus) {
		while (continuous->cpu_count <= (size_t)cpu)
			if (!ARRAY_PUSH(continuous->cpus, continuous->cpu_count))
				return -ENOMEM;

		struct cpu_sums *sums = sums_of(continuous, cpu);
		sums->counted_runtime_ns = sums->counted_lost_events = sums->counted_missed = 0;
		FOR_EACH(bound_ns, continuous_bounds_ns, CONTINUOUS_BUCKETS)
			if (gap_sums_reserve(&sums->gaps, &scale, *bound_ns) < 0 ||
			    gap_sums_reserve(&sums->wakeups, &scale, *bound_ns) < 0)
				return -ENOMEM;
	}
	return 0;
}

static struct measurement *measurement_new(struct continuous_run *continuous,
					   const struct run_request *request)
{
	struct measurement *measurement = calloc(1, sizeof(*measurement));

	if (!measurement)
		return NULL;

	struct run_request *copy = &measurement->request;
	*copy = *request;
	copy->options.passive.skips_faults = true;
	copy->options.passive.prefers_jobs = true;
	copy->cpus.keeps_affinity = true;
	cpuset_get_affinity(0, &copy->cpus.housekeeping);
	copy->hooks = (struct run_hooks){ .observer = { on_gap, .context = continuous },
					  .on_progress = on_progress,
					  .wait_for_rings = wait_for_rings };
	return measurement;
}

static int start_reader(struct continuous_run *continuous, struct error *err)
{
	continuous->is_stopping = continuous->has_sums = continuous->has_ended = false;

	int rc = thread_start(&continuous->reader, "noise-reader", measure, continuous, err);
	if (rc < 0)
		return rc;
	for (uint64_t waited_ns = 0; waited_ns < START_TIMEOUT_NS; waited_ns += START_POLL_NS) {
		if (continuous->has_sums || continuous->has_ended)
			break;
		sleep_ns(START_POLL_NS);
	}
	return continuous_is_running(continuous, err) ? 0 : -EIO;
}

int continuous_start(struct continuous_run *continuous, const struct run_request *request,
		     struct error *err)
{
	assert(!cpuset_is_empty(&request->cpus.measured));
	continuous_stop(continuous);
	waiter_close(&continuous->waiter);

	int rc = waiter_open(&continuous->waiter, err);
	if (rc < 0)
		return rc;
	if (prepare_sums(continuous, &request->cpus.measured) < 0)
		return error_no_memory(err);
	continuous->measurement = measurement_new(continuous, request);
	if (!continuous->measurement)
		return error_no_memory(err);

	rc = start_reader(continuous, err);
	continuous_handover_clear(continuous->handover);
	return rc;
}

bool continuous_is_running(struct continuous_run *continuous, struct error *why)
{
	if (continuous->has_ended) {
		*why = continuous->end_reason;
		return false;
	}
	return continuous->reader.is_running;
}

/* The reader may sleep for longer than the caller's interval. Call this with the lock. */
static void await_fresh_sums(struct continuous_run *continuous)
{
	struct timespec deadline = timespec_of(clock_ns(CLOCK_MONOTONIC) + READ_TIMEOUT_NS);
	uint64_t request = ++continuous->requested;

	waiter_wake(&continuous->waiter);
	while (continuous->answered < request && !continuous->has_ended)
		if (pthread_cond_clockwait(&continuous->has_answered, &continuous->lock,
					   CLOCK_MONOTONIC, &deadline))
			return;
}

static struct continuous_lengths lengths_of(const struct gap_sums *sums)
{
	struct continuous_lengths lengths = { sums->count, sums->total_ns };

	assert(sums->bucket_count <= CONTINUOUS_BUCKETS);
	for (size_t i = 0; i < sums->bucket_count; i++)
		lengths.buckets[i] = sums->buckets[i].count;
	return lengths;
}

/* Copies the sums, and starts a new interval for those that cover only one. */
static void take_sums(struct cpu_sums *sums, struct continuous_cpu *out)
{
	*out = (struct continuous_cpu){
		.runtime_ns = sums->runtime_ns,
		.gaps = lengths_of(&sums->gaps),
		.wakeups = lengths_of(&sums->wakeups),
		.missed = sums->missed,
		.times_wakeups = sums->times_wakeups,
		.spikes = sums->spikes,
		.lost_events = sums->lost_events,
		.is_measured = sums->is_measured,
		.max_ns = MAX(sums->recent_gaps.max_ns, sums->open_gap_ns),
		.recent_runtime_ns = sums->runtime_ns - sums->read_runtime_ns,
		/* An open gap may end sooner than it seemed to, or be lost with its measurement. */
		.recent_noise_ns = sums->noise_ns - MIN(sums->noise_ns, sums->read_noise_ns),
	};
	out->recent_noise_ns = MIN(out->recent_noise_ns, out->recent_runtime_ns);
	memcpy(out->kind_ns, sums->kind_ns, sizeof(out->kind_ns));
	memcpy(out->part_ns, sums->part_ns, sizeof(out->part_ns));

	gap_sums_free(&sums->recent_gaps);
	sums->read_runtime_ns = sums->runtime_ns;
	sums->read_noise_ns = sums->noise_ns;
	sums->open_gap_ns = 0;
	sums->is_measured = false;
}

void continuous_reading_free(struct continuous_reading *reading)
{
	free(reading->cpus);
	owner_times_clear(&reading->owner_times);
}

int continuous_read(struct continuous_run *continuous, struct continuous_reading *out,
		    struct error *err)
{
	struct continuous_cpu *cpus =
		reallocarray(out->cpus, continuous->cpu_count + 1, sizeof(*cpus));

	if (!cpus)
		return error_no_memory(err);
	out->cpus = cpus;
	out->cpu_count = continuous->cpu_count;
	owner_times_clear(&out->owner_times);

	pthread_mutex_lock(&continuous->lock);
	if (continuous->reader.is_running)
		await_fresh_sums(continuous);
	for (size_t cpu = 0; cpu < out->cpu_count; cpu++)
		take_sums(&continuous->cpus[cpu], &cpus[cpu]);
	memcpy(out->spikes, continuous->spikes, sizeof(out->spikes));
	out->spike_count = continuous->spike_count;
	continuous->spike_count = 0;
	out->owner_times = continuous->owner_times;
	continuous->owner_times = (struct owner_times){ 0 };
	out->warning = continuous->warning;
	out->fallback_reason = continuous->fallback_reason;
	pthread_mutex_unlock(&continuous->lock);
	return 0;
}

void continuous_free(struct continuous_run *continuous)
{
	if (!continuous)
		return;
	continuous_stop(continuous);
	waiter_close(&continuous->waiter);
	FOR_EACH(sums, continuous->cpus, continuous->cpu_count) {
		gap_sums_free(&sums->gaps);
		gap_sums_free(&sums->wakeups);
	}
	owner_times_clear(&continuous->owner_times);
	free(continuous->cpus);
	free(continuous);
}
