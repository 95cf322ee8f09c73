#include "run/recorder/recorder.h"

#include "base/duration.h"
#include "result/fields.h"
#include "run/recorder/disk_irqs.h"
#include "run/recorder/ring.h"
#include "run/recorder/store.h"
#include "trace/wall_clock.h"

/* A file covers this much before and after its gap, unless the history is shorter. */
#define BEFORE_NS (100 * NS_PER_MS)
#define AFTER_NS (10 * NS_PER_MS)
#define ON_DEMAND_NS NS_PER_S
#define DUE_LIMIT 16

/* A spike that waits for what follows it. */
struct spike {
	uint64_t at_ns, duration_ns;
	uint64_t unix_ns;		 /* of its start, by the wall clock as that was then */
	uint64_t gap_count, event_count; /* of the history by then */
};

struct track {
	struct recorder_ring *ring;
	struct spike due[DUE_LIMIT]; /* oldest first */
	size_t due_count;
	uint64_t complete_to_ns; /* every gap up to then is in the history */
	uint64_t from_ns;	 /* of the file that is being made */
	bool is_measuring, is_in_gap;
	char engine[16];
};

struct recorder {
	const struct result *run;
	struct host_identity host;
	const char *folder, *root;
	struct recorder_store *store;
	struct result_recording recording;
	struct track *tracks; /* for each CPU number */
	size_t track_count;
	bool failed;
};

int recorder_open(struct recorder **out, uint64_t above_ns, const char *folder,
		  const struct run_request *request, const struct result *run, struct error *err)
{
	struct recorder *recorder = *out = calloc(1, sizeof(*recorder));
	struct host host;

	if (!recorder)
		return error_no_memory(err);

	int rc = host_read(request->root, &host, err);
	*recorder = (struct recorder){ run, host.identity, folder, request->root,
				       .recording.above_ns = above_ns };
	return rc ?: recorder_store_open(&recorder->store, folder, request, err);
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
		"writing the files can itself cause a gap now and then; a folder on tmpfs, such "
		"as one in /dev/shm, cannot",
		irqs.irq, cpuset_label(&irqs.cpus).text);
	return true;
}

static struct track *track_of(struct recorder *recorder, int cpu)
{
	while (recorder->track_count <= (size_t)cpu && !recorder->failed)
		recorder->failed = !ARRAY_PUSH(recorder->tracks, recorder->track_count);
	if (recorder->failed)
		return NULL;

	struct track *track = &recorder->tracks[cpu];
	recorder->failed = !track->ring && !(track->ring = calloc(1, sizeof(*track->ring)));
	return recorder->failed ? NULL : track;
}

/* In a run of days, summer time may begin, or somebody may set another time zone. */
static int utc_offset_at(uint64_t unix_ns)
{
	time_t seconds = (time_t)(unix_ns / NS_PER_S);
	struct tm local;

	tzset();
	return localtime_r(&seconds, &local) ? (int)local.tm_gmtoff : 0;
}

/* Sets the time of day from one moment, `at_ns` into the result, whose time of day is known. */
static void date_result(struct result *result, uint64_t at_ns, uint64_t unix_ns)
{
	result->noise.start_unix_ns = unix_ns - at_ns;
	result->utc_offset_s = utc_offset_at(unix_ns);
}

static struct result *start_result(struct recorder *recorder)
{
	const struct noise_result *whole = &recorder->run->noise;
	struct result *result = calloc(1, sizeof(*result));

	recorder->failed |= !result;
	if (!result)
		return NULL;
	result->host = recorder->host;
	STR_COPY(result->version, QUIETCORE_VERSION);
	result->recording = recorder->recording;
	recorder_store_count(recorder->store, &result->recording);
	result->noise.threshold_ns = whole->threshold_ns;
	result->noise.workload.pid = whole->workload.pid;
	STR_COPY(result->noise.loop.priority, whole->loop.priority);
	STR_COPY(result->noise.not_traced, whole->not_traced);
	return result;
}

/* The times count from the start of the run, and the result starts at `base_ns`. */
static void add_cpu(struct recorder *recorder, struct result *result, int number, uint64_t base_ns,
		    uint64_t from_ns, uint64_t to_ns)
{
	static const char *const whole_run_only[] = { "loop_ns",   "busy_ns",	"lost_events",
						      "lost_gaps", "smi_count", "steal_ns" };
	struct noise_cpu *cpu = ARRAY_PUSH(result->noise.cpus, result->noise.cpu_count);

	recorder->failed |= !cpu;
	if (!cpu)
		return;
	cpu->cpu = number;
	STR_COPY(cpu->engine, recorder->tracks[number].engine);
	if (to_ns <= from_ns) {
		STR_COPY(cpu->not_measured, "it was not being measured just then");
		recorder->failed |= result_mark_not_measured(cpu) < 0;
		return;
	}
	result->noise.duration_ns = MAX(result->noise.duration_ns, to_ns - base_ns);
	recorder->failed |= recorder_ring_to_result(recorder->tracks[number].ring, base_ns, from_ns,
						    to_ns, cpu) < 0;
	FOR_EACH(key, whole_run_only, ARRAY_SIZE(whole_run_only))
		recorder->failed |=
			noise_cpu_set_absent(cpu, *key, "it is kept only for the whole run") < 0;
}

static void submit_result(struct recorder *recorder, struct result *result)
{
	noise_result_name_engine(&result->noise);
	if (recorder->failed || !result->noise.cpu_count) {
		result_free(result);
		free(result);
	} else {
		recorder_store_add(recorder->store, result);
	}
}

static void save_oldest(struct recorder *recorder, struct track *track)
{
	struct spike spike = track->due[0];
	uint64_t from_ns =
		recorder_ring_start(track->ring, spike.at_ns - MIN(spike.at_ns, BEFORE_NS));
	struct result *result = recorder_store_wants(recorder->store, spike.duration_ns)
					? start_result(recorder)
					: NULL;

	track->due_count--;
	for (size_t i = 0; i < track->due_count; i++)
		track->due[i] = track->due[i + 1];
	if (!result)
		return;
	result->recording.trigger_at_ns = spike.at_ns - MIN(spike.at_ns, from_ns);
	result->recording.trigger_ns = spike.duration_ns;
	/* A wait through many gaps may have begun before the history does. */
	date_result(result, result->recording.trigger_at_ns,
		    spike.unix_ns + (MAX(from_ns, spike.at_ns) - spike.at_ns));
	add_cpu(recorder, result, (int)(track - recorder->tracks), from_ns, from_ns,
		track->complete_to_ns);
	submit_result(recorder, result);
}

/* What follows a spike must not push what led to it out of the history. */
static void save_due(struct recorder *recorder, struct track *track)
{
	const struct spike *spike = track->due;

	while (track->due_count &&
	       (track->due_count == DUE_LIMIT ||
		track->complete_to_ns >= spike->at_ns + spike->duration_ns + AFTER_NS ||
		track->ring->gap_count >= spike->gap_count + RECORDER_RING_GAPS / 4 ||
		track->ring->event_count >= spike->event_count + RECORDER_RING_EVENTS / 4))
		save_oldest(recorder, track);
}

/* `unix_ns` is 0 if the caller does not know it. */
static void note_spike(struct recorder *recorder, struct track *track, uint64_t at_ns,
		       uint64_t duration_ns, uint64_t unix_ns)
{
	if (duration_ns <= recorder->recording.above_ns)
		return;
	if (!unix_ns)
		unix_ns = wall_clock_at(track->ring->origin_ns + at_ns);
	recorder->recording.spikes++;
	track->due[track->due_count++] =
		(struct spike){ at_ns, duration_ns, unix_ns, track->ring->gap_count,
				track->ring->event_count };
}

void recorder_take_gap(struct recorder *recorder, int cpu, const struct noise_gap *gap)
{
	struct track *track = track_of(recorder, cpu);

	if (!track || (recorder->failed = !recorder_ring_add_gap(track->ring, gap)))
		return;
	track->complete_to_ns = gap->at_ns + gap->duration_ns;
	track->is_in_gap = false;
	note_spike(recorder, track, gap->at_ns, gap->duration_ns, gap->unix_ns);
	save_due(recorder, track);
}

void recorder_take_event(struct recorder *recorder, int cpu, const struct noise_event *event)
{
	struct track *track = track_of(recorder, cpu);

	if (!track)
		return;
	if (!track->engine[0])
		STR_COPY(track->engine, noise_result_cpu(&recorder->run->noise, cpu)->engine);
	/* A stretch that was not measured ends what a file may cover. */
	while (event->type == NOISE_MEASURE_ON && track->due_count)
		save_oldest(recorder, track);
	recorder_ring_add_event(track->ring, event);
	if (event->type == NOISE_WAIT)
		note_spike(recorder, track,
			   event->time_ns - event->runtime_ns - track->ring->origin_ns,
			   event->runtime_ns, 0);
	if (track->is_measuring && !track->is_in_gap && event->time_ns > track->ring->origin_ns)
		track->complete_to_ns =
			MAX(track->complete_to_ns, event->time_ns - track->ring->origin_ns);
	track->is_in_gap |= event->type == NOISE_GAP_BEGIN && track->is_measuring;
	if (event->type == NOISE_MEASURE_ON || event->type == NOISE_MEASURE_OFF)
		track->is_measuring = event->type == NOISE_MEASURE_ON;
	save_due(recorder, track);
}

static void save_on_demand(struct recorder *recorder)
{
	uint64_t base_ns = UINT64_MAX, origin_ns = 0;
	struct result *result;

	FOR_EACH(track, recorder->tracks, recorder->track_count)
		if (track->ring) {
			track->from_ns = recorder_ring_start(
				track->ring,
				track->complete_to_ns - MIN(track->complete_to_ns, ON_DEMAND_NS));
			base_ns = MIN(base_ns, track->from_ns);
			origin_ns = MAX(origin_ns, track->ring->origin_ns);
		}
	if (base_ns == UINT64_MAX || !(result = start_result(recorder)))
		return;
	FOR_EACH(track, recorder->tracks, recorder->track_count) {
		if (!track->ring)
			continue;
		add_cpu(recorder, result, (int)(track - recorder->tracks), base_ns, track->from_ns,
			track->complete_to_ns);
		if (track->is_in_gap && !recorder->failed)
			STR_COPY(result->noise.cpus[result->noise.cpu_count - 1].caveat,
				 "this ends where a gap began that was still going on");
	}

	uint64_t length_ns = result->noise.duration_ns;
	date_result(result, length_ns, wall_clock_at(origin_ns + base_ns + length_ns));
	submit_result(recorder, result);
}

void recorder_poll(struct recorder *recorder, const struct run *measurement, bool saves_now)
{
	FOR_EACH(track, recorder->tracks, recorder->track_count) {
		if (track->is_measuring && !track->is_in_gap)
			track->complete_to_ns = MAX(
				track->complete_to_ns,
				run_snapshot(measurement, (int)(track - recorder->tracks)).at_ns);
		/* The gap that goes on may never end. */
		while (track->due_count && (track->is_in_gap || !track->is_measuring))
			save_oldest(recorder, track);
		save_due(recorder, track);
	}
	if (saves_now)
		save_on_demand(recorder);
}

bool recorder_flush(struct recorder *recorder, uint64_t timeout_ns)
{
	FOR_EACH(track, recorder->tracks, recorder->track_count)
		while (track->due_count)
			save_oldest(recorder, track);
	return recorder_store_flush(recorder->store, timeout_ns);
}

int recorder_finish(struct recorder *recorder, struct result_recording *out, struct error *err)
{
	int rc = recorder_store_finish(recorder->store, err);

	*out = recorder->recording;
	recorder_store_count(recorder->store, out);
	return recorder->failed ? error_no_memory(err) : rc;
}

const char *recorder_longest(const struct recorder *recorder)
{
	return recorder_store_longest(recorder->store);
}

void recorder_free(struct recorder *recorder)
{
	recorder_store_free(recorder->store);
	FOR_EACH(track, recorder->tracks, recorder->track_count)
		recorder_ring_free(track->ring);
	free(recorder->tracks);
	free(recorder);
}
