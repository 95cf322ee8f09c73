/* Finds the spikes in each CPU's stream, and turns the time around each into a result. */

#include "run/recorder/recorder.h"

#include <assert.h>
#include <string.h>

#include "base/duration.h"
#include "result/fields.h"
#include "run/recorder/disk_irqs.h"
#include "run/recorder/naming.h"
#include "run/recorder/ring.h"
#include "trace/wall_clock.h"

/* A file covers this much before and after its spike, unless the ring holds less. */
#define BEFORE_NS (100 * NS_PER_MS)
#define AFTER_NS (10 * NS_PER_MS)
/* A file that is saved on demand covers this much. */
#define ON_DEMAND_NS NS_PER_S
#define PENDING_LIMIT 16

/* A spike that is not saved yet, because the time after it is still being recorded. */
struct spike {
	uint64_t at_ns, duration_ns;
	uint64_t unix_ns;		 /* its start, as the wall clock showed it then */
	uint64_t gap_count, event_count; /* the ring's counts when it ended */
	struct stall_party victim;	 /* it has no name on a probe's CPU */
	struct stall stall;		 /* it owns its chain, and has none for a gap */
};

/* The state of one CPU. Times count from the start of the run. */
struct track {
	int cpu;
	struct recorder_ring *ring;	     /* NULL if the CPU is not part of the run */
	struct spike pending[PENDING_LIMIT]; /* oldest first */
	size_t pending_count;
	/* Stalls come ahead of the CPU's events, and wait here for those up to their end. */
	struct spike *early;
	size_t early_count;
	struct stall_party watched; /* the watched thread that had the CPU last */
	uint64_t complete_to_ns;    /* the ring has seen every gap up to this time */
	bool is_measuring, is_in_gap;
	char engine[16];
	uint64_t period_ns; /* of a sleeping probe */
};

struct recorder {
	const struct result *run;
	struct host_identity host;
	const char *folder, *root;
	struct recorder_store *store;
	struct recorder_naming naming;
	struct result_recording recording;
	struct track *tracks; /* by CPU number */
	size_t track_count;
	int error; /* only -ENOMEM; nothing is recorded after it */
};

int recorder_open(struct recorder **out, uint64_t above_ns, const char *folder,
		  const struct run_request *request, const struct result *run, struct error *err)
{
	struct host host;
	int rc = host_read(request->root, &host, err);

	if (rc < 0)
		return rc;

	AUTO_FREE struct recorder *recorder = calloc(1, sizeof(*recorder));
	if (!recorder)
		return error_no_memory(err);
	*recorder = (struct recorder){ run, host.identity, folder, request->root,
				       .recording.above_ns = above_ns };
	recorder->recording.takes_stalls = request->options.passive.report_stalls_above_ns;
	rc = recorder_store_open(&recorder->store, folder, request, err);
	if (rc < 0)
		return rc;
	recorder->naming.store = recorder->store;
	*out = MOVE(recorder);
	return 0;
}

bool recorder_warn_of_disk(const struct recorder *recorder, struct error *warning)
{
	struct cpuset watched = noise_result_cpus(&recorder->run->noise);
	struct disk_irqs irqs = disk_irqs_find(recorder->root, recorder->folder, &watched);

	if (cpuset_is_empty(&irqs.cpus))
		return false;
	error_format(
		warning,
		"--out is on a disk whose interrupts, such as IRQ %d, reach the watched %s, so "
		"writing the files can itself cause a gap; to avoid that, use a folder on tmpfs, "
		"such as one in /dev/shm",
		irqs.irq, cpuset_label(&irqs.cpus).text);
	return true;
}

/* Returns NULL if memory ran out. */
static struct track *get_track(struct recorder *recorder, int cpu)
{
	while (recorder->track_count <= (size_t)cpu)
		if (!ARRAY_PUSH(recorder->tracks, recorder->track_count))
			return NULL;

	struct track *track = &recorder->tracks[cpu];
	if (!track->ring) {
		const struct noise_cpu *live = noise_result_cpu(&recorder->run->noise, cpu);

		track->cpu = cpu;
		track->period_ns = live->latency.period_ns;
		STR_COPY(track->engine, live->engine);
		track->ring = calloc(1, sizeof(*track->ring));
	}
	return track->ring ? track : NULL;
}

/* The offset can change during a long run, with daylight saving time or a new time zone. */
static int utc_offset_at(uint64_t unix_ns)
{
	time_t seconds = (time_t)(unix_ns / NS_PER_S);
	struct tm local;

	tzset();
	return localtime_r(&seconds, &local) ? (int)local.tm_gmtoff : 0;
}

/* Sets the result's start on the wall clock, given that `at_ns` into it was at `unix_ns`. */
static void date_result(struct result *result, uint64_t at_ns, uint64_t unix_ns)
{
	result->noise.start_unix_ns = unix_ns - at_ns;
	result->utc_offset_s = utc_offset_at(unix_ns);
}

/* Returns a result without CPUs, or NULL if memory ran out. */
static struct result *start_result(const struct recorder *recorder)
{
	const struct noise_result *whole = &recorder->run->noise;
	struct result *result = calloc(1, sizeof(*result));

	if (!result)
		return NULL;
	result->host = recorder->host;
	STR_COPY(result->version, QUIETCORE_VERSION);
	result->recording = recorder->recording;
	recorder_store_count(recorder->store, &result->recording);
	result->noise.threshold_ns = whole->threshold_ns;
	result->noise.workload.pid = whole->workload.pid;
	STR_COPY(result->noise.workload.cgroup, whole->workload.cgroup);
	result->noise.workload.owner = whole->workload.owner;
	STR_COPY(result->noise.workload.picked, whole->workload.picked);
	result->noise.workload.sight = whole->workload.sight;
	result->noise.stall_limit_ns =
		recorder->recording.takes_stalls ? recorder->recording.above_ns : 0;
	STR_COPY(result->noise.source, whole->source);
	STR_COPY(result->noise.fallback_reason, whole->fallback_reason);
	result->noise.stacks_above_ns = whole->stacks_above_ns;
	STR_COPY(result->noise.loop.priority, whole->loop.priority);
	STR_COPY(result->noise.loop.preemption, whole->loop.preemption);
	STR_COPY(result->noise.not_traced, whole->not_traced);
	return result;
}

/* Adds all that the track has from `from_ns` on, to a result that starts at `base_ns`. */
static int add_cpu(struct result *result, const struct track *track,
		   const struct owner_table *owners, uint64_t base_ns, uint64_t from_ns)
{
	static const char *const whole_run_only[] = { "loop_ns",   "busy_ns",	"lost_events",
						      "lost_gaps", "smi_count", "steal_ns" };
	struct noise_cpu *cpu = ARRAY_PUSH(result->noise.cpus, result->noise.cpu_count);
	uint64_t to_ns = track->complete_to_ns;

	if (!cpu)
		return -ENOMEM;
	cpu->cpu = track->cpu;
	STR_COPY(cpu->engine, track->engine);
	if (to_ns <= from_ns) {
		STR_COPY(cpu->not_measured, "it was not being measured at that time");
		return result_mark_not_measured(cpu);
	}
	result->noise.duration_ns = MAX(result->noise.duration_ns, to_ns - base_ns);
	FOR_EACH(key, whole_run_only, ARRAY_SIZE(whole_run_only))
		if (noise_cpu_set_absent(cpu, *key, "it is kept only for the whole run") < 0)
			return -ENOMEM;
	cpu->latency.period_ns = track->period_ns;
	cpu->causes.owner_table = owners;

	int rc = recorder_ring_to_result(track->ring, base_ns, from_ns, to_ns, cpu);
	cpu->causes.owner_table = NULL;
	return rc;
}

static int submit_result(struct recorder *recorder, struct result *result)
{
	noise_result_name_engine(&result->noise);
	return recorder_naming_add(&recorder->naming, result);
}

/* The track of the CPU on which the stall's waker ran, if that is another one; or NULL. */
static const struct track *find_waker_track(const struct recorder *recorder,
					    const struct stall *stall)
{
	const struct stall_party *waker = stall->chain_count ? &stall->chain->other : NULL;

	if (!waker || !waker->has_cpu || waker->cpu == stall->cpu ||
	    (size_t)waker->cpu >= recorder->track_count || !recorder->tracks[waker->cpu].ring)
		return NULL;
	return &recorder->tracks[waker->cpu];
}

static uint64_t start_before(const struct track *track, const struct spike *spike)
{
	return recorder_ring_start(track->ring, spike->at_ns - MIN(spike->at_ns, BEFORE_NS));
}

static int add_spike(struct result *result, const struct spike *spike, uint64_t base_ns)
{
	struct noise_workload *workload = &result->noise.workload;
	/* A thread's wait can span many gaps, and so may have begun before the ring's oldest. */
	uint64_t trigger_ns = MAX(base_ns, spike->at_ns);

	result->recording.trigger_at_ns = trigger_ns - base_ns;
	result->recording.trigger_ns = spike->duration_ns;
	date_result(result, trigger_ns - base_ns, spike->unix_ns + (trigger_ns - spike->at_ns));
	workload->victim = spike->victim;
	if (!spike->stall.chain)
		return 0;
	result->recording.is_of_stall = true;
	if (stall_duplicate(&workload->spike, &spike->stall) < 0)
		return -ENOMEM;
	workload->spike.at_ns = trigger_ns - base_ns;
	return 0;
}

static int save_spike(struct recorder *recorder, const struct track *track,
		      const struct spike *spike)
{
	if (!recorder_store_wants(recorder->store, spike->duration_ns))
		return 0;

	AUTO(recorder_store_discard) struct result *result = start_result(recorder);
	if (!result)
		return -ENOMEM;

	/* A result lists its CPUs in ascending order, as the tracks are. */
	const struct track *waker = find_waker_track(recorder, &spike->stall) ?: track;
	const struct track *const tracks[] = { MIN(track, waker), MAX(track, waker) };
	uint64_t base_ns = MIN(start_before(track, spike), start_before(waker, spike));
	if (spike->stall.chain)
		base_ns = MIN(base_ns, spike->at_ns);

	int rc = add_spike(result, spike, base_ns);
	for (int i = waker == track; rc == 0 && i < 2; i++)
		rc = add_cpu(result, tracks[i], recorder->run->noise.owner_table, base_ns,
			     start_before(tracks[i], spike));
	return rc < 0 ? rc : submit_result(recorder, MOVE(result));
}

static void save_oldest(struct recorder *recorder, struct track *track)
{
	if (!recorder->error)
		recorder->error = save_spike(recorder, track, track->pending);
	free(track->pending->stall.chain);
	track->pending_count--;
	memmove(track->pending, track->pending + 1, track->pending_count * sizeof(*track->pending));
}

static void save_pending(struct recorder *recorder, struct track *track)
{
	while (track->pending_count)
		save_oldest(recorder, track);
}

/* A spike is saved early if what follows it could push what led to it out of the ring. */
static bool is_oldest_due(const struct track *track)
{
	const struct spike *spike = track->pending;

	return track->pending_count == PENDING_LIMIT ||
	       track->complete_to_ns >= spike->at_ns + spike->duration_ns + AFTER_NS ||
	       track->ring->gap_count >= spike->gap_count + RECORDER_RING_GAPS / 4 ||
	       track->ring->event_count >= spike->event_count + RECORDER_RING_EVENTS / 4;
}

static void save_due(struct recorder *recorder, struct track *track)
{
	while (track->pending_count && is_oldest_due(track))
		save_oldest(recorder, track);
}

/* `unix_ns` is 0 if the caller does not know it. Call save_due before the next one. */
static void note_if_spike(struct recorder *recorder, struct track *track, uint64_t at_ns,
			  uint64_t duration_ns, uint64_t unix_ns)
{
	if (duration_ns <= recorder->recording.above_ns || recorder->recording.takes_stalls)
		return;
	if (!unix_ns)
		unix_ns = wall_clock_at(track->ring->origin_ns + at_ns);
	recorder->recording.spikes++;
	assert(track->pending_count < PENDING_LIMIT);
	track->pending[track->pending_count++] = (struct spike){ at_ns,
								 duration_ns,
								 unix_ns,
								 track->ring->gap_count,
								 track->ring->event_count,
								 track->watched };
}

/* Makes the stalls that have ended by `until_ns` pending. */
static void admit_stalls(struct recorder *recorder, struct track *track, uint64_t until_ns)
{
	size_t kept = 0;

	FOR_EACH(spike, track->early, track->early_count) {
		if (spike->at_ns + spike->duration_ns > until_ns) {
			track->early[kept++] = *spike;
			continue;
		}
		spike->gap_count = track->ring->gap_count;
		spike->event_count = track->ring->event_count;
		track->pending[track->pending_count++] = *spike;
		save_due(recorder, track);
	}
	track->early_count = kept;
}

/* In a full list, the stall replaces the shortest, or gets no place. */
static struct spike *find_room(struct recorder *recorder, struct track *track, uint64_t duration_ns)
{
	struct spike *shortest = track->early;

	if (track->early_count < RECORDER_STORE_LIMIT) {
		shortest = ARRAY_PUSH(track->early, track->early_count);
		recorder->error = shortest ? 0 : -ENOMEM;
		return shortest;
	}
	FOR_EACH(spike, track->early, track->early_count)
		shortest = spike->duration_ns < shortest->duration_ns ? spike : shortest;
	return duration_ns > shortest->duration_ns ? shortest : NULL;
}

void recorder_take_stall(struct recorder *recorder, const struct noise_thread *thread,
			 const struct stall *stall)
{
	recorder->recording.spikes++;
	if (recorder->error || !recorder_store_wants(recorder->store, stall->duration_ns))
		return;

	struct track *track = get_track(recorder, stall->cpu);
	if (!track) {
		recorder->error = -ENOMEM;
		return;
	}

	struct spike *spike = find_room(recorder, track, stall->duration_ns);
	if (!spike)
		return;
	free(spike->stall.chain);
	*spike = (struct spike){ stall->at_ns, stall->duration_ns, stall->unix_ns,
				 .victim = noise_thread_as_party(thread) };
	recorder->error = stall_duplicate(&spike->stall, stall);
}

void recorder_take_gap(struct recorder *recorder, int cpu, const struct noise_gap *gap)
{
	if (recorder->error)
		return;

	struct track *track = get_track(recorder, cpu);
	if (!track || recorder_ring_add_gap(track->ring, gap) < 0) {
		recorder->error = -ENOMEM;
		return;
	}
	track->complete_to_ns = gap->at_ns + gap->duration_ns;
	track->is_in_gap = false;
	note_if_spike(recorder, track, gap->at_ns, gap->duration_ns, gap->unix_ns);
	save_due(recorder, track);
}

/* A gap of a workload ends when a watched thread gets the CPU, so that thread is its victim. */
static void follow_watched(struct track *track, const struct trace_event *event)
{
	struct cause_id *id = &track->watched.id;

	if (event->type == TRACE_WAIT ||
	    (event->type == TRACE_SWITCH && event->cause.is_workload)) {
		*id = event->cause;
	} else if (event->task.is_workload && event->task.ids.host_tid != id->task.host_tid) {
		*id = (struct cause_id){ CAUSE_THREAD, .is_workload = true,
					 .task = event->task.ids };
		STR_COPY(id->name, event->task.name);
	}
}

static void advance_track(struct track *track, const struct trace_event *event)
{
	uint64_t origin_ns = track->ring->origin_ns;

	if (track->is_measuring && !track->is_in_gap && event->time_ns > origin_ns)
		track->complete_to_ns = MAX(track->complete_to_ns, event->time_ns - origin_ns);
	if (event->type == TRACE_GAP_BEGIN && track->is_measuring)
		track->is_in_gap = true;
	if (event->type == TRACE_MEASURE_ON || event->type == TRACE_MEASURE_OFF)
		track->is_measuring = event->type == TRACE_MEASURE_ON;
}

void recorder_take_event(struct recorder *recorder, int cpu, const struct trace_event *event)
{
	if (recorder->error)
		return;

	struct track *track = get_track(recorder, cpu);
	if (!track) {
		recorder->error = -ENOMEM;
		return;
	}
	/* No file may span a stretch that was not measured. */
	if (event->type == TRACE_MEASURE_ON)
		save_pending(recorder, track);
	recorder_ring_add_event(track->ring, event);
	follow_watched(track, event);
	if (event->type == TRACE_WAIT)
		note_if_spike(recorder, track,
			      event->time_ns - event->runtime_ns - track->ring->origin_ns,
			      event->runtime_ns, 0);
	advance_track(track, event);
	if (track->early_count)
		admit_stalls(recorder, track, track->complete_to_ns);
	save_due(recorder, track);
}

static uint64_t on_demand_start(const struct track *track)
{
	return recorder_ring_start(track->ring, track->complete_to_ns -
							MIN(track->complete_to_ns, ON_DEMAND_NS));
}

static int save_on_demand(struct recorder *recorder)
{
	uint64_t base_ns = UINT64_MAX, origin_ns = 0;

	FOR_EACH(track, recorder->tracks, recorder->track_count) {
		if (!track->ring)
			continue;
		base_ns = MIN(base_ns, on_demand_start(track));
		origin_ns = MAX(origin_ns, track->ring->origin_ns);
	}
	if (base_ns == UINT64_MAX)
		return 0;

	AUTO(recorder_store_discard) struct result *result = start_result(recorder);
	if (!result)
		return -ENOMEM;
	FOR_EACH(track, recorder->tracks, recorder->track_count) {
		if (!track->ring)
			continue;

		int rc = add_cpu(result, track, recorder->run->noise.owner_table, base_ns,
				 on_demand_start(track));
		if (rc < 0)
			return rc;
		if (track->is_in_gap)
			STR_COPY(noise_result_cpu(&result->noise, track->cpu)->caveat,
				 "the recording stops at the start of a gap that had not ended");
	}

	uint64_t length_ns = result->noise.duration_ns;
	date_result(result, length_ns, wall_clock_at(origin_ns + base_ns + length_ns));
	return submit_result(recorder, MOVE(result));
}

void recorder_poll(struct recorder *recorder, const struct run *run, bool saves_now)
{
	recorder->naming.stacks = run_stack_table(run);
	if (!recorder->error)
		recorder->error = recorder_naming_poll(&recorder->naming);
	FOR_EACH(track, recorder->tracks, recorder->track_count) {
		admit_stalls(recorder, track, UINT64_MAX);
		/* The open gap may never end, so no spike waits for it. */
		if (track->is_in_gap || !track->is_measuring) {
			save_pending(recorder, track);
			continue;
		}
		track->complete_to_ns =
			MAX(track->complete_to_ns, run_snapshot(run, track->cpu).at_ns);
		save_due(recorder, track);
	}
	if (saves_now && !recorder->error)
		recorder->error = save_on_demand(recorder);
}

bool recorder_flush(struct recorder *recorder, uint64_t timeout_ns)
{
	FOR_EACH(track, recorder->tracks, recorder->track_count) {
		admit_stalls(recorder, track, UINT64_MAX);
		save_pending(recorder, track);
	}
	if (recorder_naming_flush(&recorder->naming) < 0)
		recorder->error = -ENOMEM;
	return recorder_store_flush(recorder->store, timeout_ns);
}

int recorder_finish(struct recorder *recorder, struct result_recording *out, struct error *err)
{
	int rc = recorder_store_finish(recorder->store, err);

	*out = recorder->recording;
	recorder_store_count(recorder->store, out);
	return recorder->error ? error_no_memory(err) : rc;
}

const char *recorder_longest(const struct recorder *recorder)
{
	return recorder_store_longest(recorder->store);
}

void recorder_free(struct recorder *recorder)
{
	/* Results are left only if the run has failed, and its stack table is then gone. */
	recorder->naming.stacks = NULL;
	recorder_naming_flush(&recorder->naming);
	recorder_store_free(recorder->store);
	FOR_EACH(track, recorder->tracks, recorder->track_count) {
		FOR_EACH(spike, track->pending, track->pending_count)
			free(spike->stall.chain);
		FOR_EACH(spike, track->early, track->early_count)
			free(spike->stall.chain);
		free(track->early);
		recorder_ring_free(track->ring);
	}
	free(recorder->tracks);
	free(recorder);
}
