/* Hands each record of a ring to whoever reads its type. */

#include "trace/perf_reader.h"

#include "trace/clock.h"
#include "trace/perf_record.h"

struct reading {
	struct perf_reader *reader;
	struct perf_cpu *cpu;
};

void perf_reader_init(struct perf_reader *reader, const struct perf_cpu_plan *plan,
		      struct perf_cgroups *cgroups, struct perf_stacks *stacks)
{
	struct trace_request request = plan->request;

	if (stacks)
		request.sink = perf_stacks_sink(stacks);
	trace_decoder_init(&reader->decoder, &plan->points, &request);
	reader->sink = plan->request.sink;
	reader->clock_offset_ns = trace_clock_namespace_offset_ns();
	reader->cgroups = cgroups;
}

static void emit(const struct perf_reader *reader, const struct perf_cpu *cpu,
		 enum trace_event_type type, uint64_t time_ns)
{
	reader->sink.on_event(reader->sink.context,
			      &(struct trace_event){ time_ns, type, cpu->cpu });
}

/* Marks the time from the CPU's last record to `until_ns` as lost. */
static void mark_loss(const struct perf_reader *reader, struct perf_cpu *cpu, uint64_t until_ns)
{
	emit(reader, cpu, TRACE_LOST_BEGIN, cpu->last_ns);
	cpu->last_ns = MAX(cpu->last_ns, until_ns);
	emit(reader, cpu, TRACE_LOST_END, cpu->last_ns);
}

static void take_sample(struct perf_reader *reader, struct perf_cpu *cpu,
			const struct perf_record *record)
{
	enum trace_event_type fault;
	struct trace_sample sample = {
		.cpu = cpu->cpu,
		.time_ns = record->time_ns + reader->clock_offset_ns,
		.pid = record->pid,
		.tid = record->tid,
		.cgroup_id = record->cgroup_id,
		.data = record->raw,
	};

	if (perf_cpu_is_fault(cpu, record->id, &fault)) {
		emit(reader, cpu, fault, sample.time_ns);
		return;
	}
	if (record->cgroup_id)
		perf_cgroups_announce(reader->cgroups, record->cgroup_id);
	cpu->last_ns = MAX(cpu->last_ns, sample.time_ns);
	trace_decode(&reader->decoder, &sample);
}

static void take_loss(const struct perf_reader *reader, struct perf_cpu *cpu,
		      const struct perf_record *record)
{
	cpu->has_loss_count = true;
	reader->sink.on_loss(reader->sink.context, cpu->cpu, record->lost);
	mark_loss(reader, cpu, record->time_ns + reader->clock_offset_ns);
}

static void take_record(void *context, const struct perf_event_header *header)
{
	struct perf_reader *reader = ((struct reading *)context)->reader;
	struct perf_cpu *cpu = ((struct reading *)context)->cpu;
	struct perf_record record;

	if (header->type == PERF_RECORD_SAMPLE) {
		if (perf_record_parse_sample(header, cpu->sample_type, 0, &record))
			take_sample(reader, cpu, &record);
	} else if (header->type == PERF_RECORD_LOST) {
		if (perf_record_parse_lost(header, cpu->sample_type, &record))
			take_loss(reader, cpu, &record);
	} else if (header->type == PERF_RECORD_CGROUP) {
		if (perf_record_parse_cgroup(header, &record))
			perf_cgroups_note_path(reader->cgroups, record.cgroup_id,
					       record.cgroup_path);
	}
}

void perf_reader_drain(struct perf_reader *reader, struct perf_cpu *cpu)
{
	if (cpu->ring.page &&
	    perf_ring_drain(&cpu->ring, take_record, &(struct reading){ reader, cpu })) {
		mark_loss(reader, cpu, clock_ns(NOISE_CLOCK));
		cpu->was_full = true;
	}
}

void perf_reader_mark_break(struct perf_reader *reader, struct perf_cpu *cpu, bool goes_on)
{
	mark_loss(reader, cpu, clock_ns(NOISE_CLOCK));
	if (goes_on)
		emit(reader, cpu, TRACE_LOST_BEGIN, cpu->last_ns);
}

void perf_reader_finish(struct perf_reader *reader, const struct perf_cpu *cpu)
{
	/* The kernel reports a loss only with its next record, which may not have come. */
	if (cpu->was_full && !cpu->has_loss_count)
		reader->sink.on_loss(reader->sink.context, cpu->cpu, 1);
}
