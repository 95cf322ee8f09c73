/* The nvidia collector. Each GPU is read on a thread of its own, so one that hangs costs no other.
 */

#include <stdatomic.h>

#include "agent/collectors/gpu/nvml.h"
#include "base/duration.h"
#include "base/thread.h"

#define GPU_LIMIT 64
#define LEAST_PATIENCE_NS NS_PER_S
#define MOST_PATIENCE_NS (5 * NS_PER_S)

/* A reading that is under way. The collector and the thread each hold a reference. */
struct job {
	struct nvml_reading reading;
	atomic_int references;
};

struct gpu {
	struct gpu_name name;
	struct thread thread;
	struct job *job; /* NULL between readings */
	bool is_late;	 /* its job is from an earlier tick */
};

struct nvidia {
	struct collector collector;
	struct gpu_naming naming;
	struct nvml_request request;
	struct gpu gpus[GPU_LIMIT];
	unsigned count; /* 0 until NVML has started */
};

static int configure(struct collector *collector, UNUSED const struct config_node *node,
		     UNUSED struct error *err)
{
	struct nvidia *self = (void *)collector;
	bool needs_energy = !collector_excludes(collector, "nv_energy") ||
			    !collector_excludes(collector, "nv_average_power");

	for (size_t i = 0; nvml_query_name(i); i++)
		self->request.skips_query[i] =
			collector_excludes(collector, nvml_query_name(i)) &&
			!(needs_energy && str_equal(nvml_query_name(i), NVML_ENERGY));
	return 0;
}

static void job_release(struct job *job)
{
	if (!job || --job->references)
		return;
	free(job->reading.values);
	free(job);
}

static void *run_job(void *context)
{
	struct job *job = context;

	nvml_read(&job->reading);
	job_release(job);
	return NULL;
}

static int start_job(struct nvidia *self, struct gpu *gpu, struct error *err)
{
	struct job *job = calloc(1, sizeof(*job));

	if (!job)
		return error_no_memory(err);
	job->reading = (struct nvml_reading){ gpu - self->gpus, self->request, gpu->name };
	job->references = 2;

	int rc = thread_start(&gpu->thread, "gpu", run_job, job, err);
	if (rc < 0)
		free(job);
	else
		gpu->job = job;
	return rc;
}

/* Whole joules are taken from the totals, so that the changes add up to them. */
static void send_energy(struct nvidia *self, const struct collector_tick *tick,
			const struct collector_metric *base, const struct nvml_reading *reading,
			const struct nvml_value *value)
{
	uint64_t millijoules = value->field.natural;
	struct counter_delta delta;
	char device[NVML_TEXT_SIZE + 16];

	STR_FORMAT(device, "%u %s", reading->index, value->mig_uuid);
	counter_cache_delta(&self->collector.previous, device, &millijoules, 1, reading->read_ns,
			    &delta);
	metric_put(base, tick, value->name, value->unit, VALUE_UINT(millijoules / 1000));
	if (delta.changes[0] == MISSING || delta.seconds <= 0)
		return;
	metric_put(base, tick, "nv_energy", value->unit,
		   VALUE_UINT(millijoules / 1000 - delta.earlier[0] / 1000));
	metric_put(base, tick, "nv_average_power", "watts",
		   VALUE_UINT((uint64_t)((double)delta.changes[0] / 1000 / delta.seconds + 0.5)));
}

static void send_value(struct nvidia *self, const struct collector_tick *tick,
		       const struct nvml_reading *reading, const struct nvml_value *value)
{
	static const char *const label_keys[NVML_LABELS] = { "uuid", "serial", "board_number" };
	struct collector_metric base;

	gpu_metric_start(&base, &self->collector, tick, &self->naming, &reading->name);
	for (enum nvml_label label = 0; label < NVML_LABELS; label++)
		if (reading->labels[label][0])
			message_set_meta(&base.message, label_keys[label], reading->labels[label]);
	if (reading->labels[NVML_UUID][0] && value->mig_uuid[0] && !self->request.names_mig_by_uuid)
		message_set_meta(&base.message, "uuid", value->mig_uuid);
	if (value->part)
		message_set_tag(&base.message, "stype", value->part);
	if (value->part_id[0])
		message_set_tag(&base.message, "stype-id", value->part_id);
	if (str_equal(value->name, NVML_ENERGY))
		send_energy(self, tick, &base, reading, value);
	else
		metric_put(&base, tick, value->name, value->unit,
			   value->field.type == FIELD_STRING ? VALUE_TEXT(value->text)
							     : value->field);
}

static void send_gpu(struct nvidia *self, const struct collector_tick *tick, struct gpu *gpu)
{
	const struct nvml_reading *reading = &gpu->job->reading;
	const char *fault = reading->fault.text;

	gpu->name = reading->name;
	if (gpu_is_excluded(&self->naming, &gpu->name))
		return;
	if (!*fault && !gpu->name.address[0] &&
	    (self->naming.uses_address_as_id || self->naming.adds_address_tag))
		fault = "NVML does not tell its PCI address, which its tags need";
	if (*fault) {
		notices_report(&self->collector.notices, "GPU %s: %s", gpu->name.index, fault);
		return;
	}
	FOR_EACH(value, reading->values, reading->count)
		send_value(self, tick, reading, value);
}

/* Returns whether the GPU is free for another reading. */
static bool end_late_job(struct gpu *gpu)
{
	if (gpu->job && thread_join(&gpu->thread, clock_ns(CLOCK_MONOTONIC)))
		job_release(MOVE(gpu->job));
	gpu->is_late = gpu->job;
	return !gpu->job;
}

static int start_nvml(struct nvidia *self, struct error *err)
{
	unsigned count;
	int rc = nvml_start(&count, err);

	if (rc < 0)
		return rc;
	self->count = MIN(count, GPU_LIMIT);
	for (unsigned i = 0; i < self->count; i++)
		STR_FORMAT(self->gpus[i].name.index, "%u", i);
	return 0;
}

static int collect(struct collector *collector, const struct collector_tick *tick,
		   struct error *err)
{
	struct nvidia *self = (void *)collector;
	int rc = self->count ? 0 : start_nvml(self, err);
	uint64_t deadline_ns =
		clock_ns(CLOCK_MONOTONIC) +
		MIN(MAX(collector->settings->interval_ns / 2, LEAST_PATIENCE_NS), MOST_PATIENCE_NS);

	FOR_EACH(gpu, self->gpus, self->count)
		if (end_late_job(gpu) && rc == 0 && !gpu_is_excluded(&self->naming, &gpu->name))
			rc = start_job(self, gpu, err);
	FOR_EACH(gpu, self->gpus, self->count) {
		if (!gpu->job)
			continue;
		if (gpu->is_late || !thread_join(&gpu->thread, deadline_ns)) {
			notices_report(&collector->notices,
				       "GPU %s does not answer, and is left out until it does",
				       gpu->name.index);
			continue;
		}
		send_gpu(self, tick, gpu);
		job_release(MOVE(gpu->job));
	}
	return rc;
}

/* NVML stays started while a thread hangs in it. */
static void finish(struct collector *collector)
{
	struct nvidia *self = (void *)collector;
	bool hangs = false;

	FOR_EACH(gpu, self->gpus, self->count)
		if (!end_late_job(gpu)) {
			pthread_detach(gpu->thread.id);
			job_release(MOVE(gpu->job));
			hangs = true;
		}
	if (self->count && !hangs)
		nvml_stop();
	self->count = 0;
}

#define REQUEST(member) offsetof(struct nvidia, request.member)

const struct collector_type nvidia_collector = {
	.name = "nvidia",
	.source = "NvidiaCollector",
	.group = "Nvidia",
	.size = sizeof(struct nvidia),
	.options =
		(const struct option_row[]){
			GPU_NAMING_ROWS(struct nvidia),
			{ "add_uuid_meta", option_switch, REQUEST(wants_label[NVML_UUID]) },
			{ "add_serial_meta", option_switch, REQUEST(wants_label[NVML_SERIAL]) },
			{ "add_board_number_meta", option_switch,
			  REQUEST(wants_label[NVML_BOARD_NUMBER]) },
			{ "process_mig_devices", option_switch, REQUEST(reads_mig) },
			{ "use_uuid_for_mig_device", option_switch, REQUEST(names_mig_by_uuid) },
			{ "use_slice_for_mig_device", option_switch, REQUEST(names_mig_by_slice) },
			{ 0 },
		},
	.can_be_tried = true,
	.configure = configure,
	.collect = collect,
	.finish = finish,
};
