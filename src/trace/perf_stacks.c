/*
 * Matches each stack with its tick in the stream of events. The kernel writes the two records one
 * after the other, in either order, so the tick is the event just before or just after the stack.
 */

#include "trace/perf_stacks.h"

#include <string.h>

#include "trace/clock.h"
#include "trace/perf_sampler.h"
#include "trace/stacks/secret.h"

/* For each CPU. It allows for every tick, but not for a storm of other timers. */
#define STACKS_PER_SECOND 1250

#define ONLY_TICKS                                                                           \
	"the perf source takes stacks only at timer ticks; those of short runs, wakers and " \
	"senders need the BPF source"

struct sampled_cpu {
	struct perf_sampler sampler;
	uint64_t switch_ns;  /* when the running thread got the CPU */
	uint64_t softirq_ns; /* when the running softirq began; 0 if none runs */
	bool is_in_tick;     /* the latest event was `tick` */
	struct trace_event tick;
	uint64_t latest_ns, before_tick_ns; /* of the latest event, and of the one before `tick` */
	uint64_t second_end_ns;
	unsigned taken; /* in this second */
};

struct perf_stacks {
	const struct perf_cpu_plan *plan;
	const struct tracepoint *tick;
	int64_t clock_offset_ns;
	bool has_started;
	struct perf_ring_copy *copy;
	size_t count;
	struct sampled_cpu cpus[]; /* in the order of the targets */
};

static struct sampled_cpu *find_cpu(struct perf_stacks *stacks, int number)
{
	const struct trace_targets *targets = stacks->plan->request.targets;
	const struct trace_target *target = trace_targets_find(targets, number);

	return target ? &stacks->cpus[target - targets->list] : NULL;
}

static int open_samplers(struct perf_stacks *stacks)
{
	const struct trace_targets *targets = stacks->plan->request.targets;

	stacks->copy = secret_map(sizeof(*stacks->copy));
	if (!stacks->copy)
		return -ENOMEM;
	FOR_EACH(target, targets->list, targets->count) {
		int rc = perf_sampler_open(&stacks->cpus[stacks->count++].sampler, stacks->tick,
					   target->cpu, stacks->plan->budget.stack_ring_bytes);

		if (rc < 0)
			return rc;
	}
	return 0;
}

struct perf_stacks *perf_stacks_open(const struct perf_cpu_plan *plan, char *note, size_t size)
{
	const struct tracepoint *tick = perf_sampler_find_tick(&plan->points);

	if (!tick) {
		str_copy(note, size, "the perf source takes no stacks on this kind of machine");
		return NULL;
	}
	if (!plan->budget.stack_ring_bytes) {
		str_copy(note, size,
			 "open files or locked memory ran short, so the perf source took no "
			 "stacks; raise ulimit -n and ulimit -l");
		return NULL;
	}

	struct perf_stacks *stacks =
		calloc(1, sizeof(*stacks) + plan->request.targets->count * sizeof(*stacks->cpus));
	int rc = -ENOMEM;
	if (stacks) {
		stacks->plan = plan;
		stacks->tick = tick;
		stacks->clock_offset_ns = trace_clock_namespace_offset_ns();
		rc = open_samplers(stacks);
	}
	if (rc < 0) {
		str_format(note, size,
			   "the perf source took no stacks, as its ring for them failed (%s)",
			   strerror(-rc));
		perf_stacks_close(stacks);
		return NULL;
	}
	str_copy(note, size, ONLY_TICKS);
	return stacks;
}

void perf_stacks_close(struct perf_stacks *stacks)
{
	if (!stacks)
		return;
	FOR_EACH(cpu, stacks->cpus, stacks->count)
		perf_sampler_close(&cpu->sampler);
	secret_unmap(stacks->copy, sizeof(*stacks->copy));
	free(stacks);
}

static void start_cpu(const struct perf_stacks *stacks, struct sampled_cpu *cpu)
{
	if (cpu->sampler.fd >= 0 &&
	    perf_sampler_enable(&cpu->sampler, &stacks->plan->request.targets->workload) < 0)
		perf_sampler_close(&cpu->sampler);
}

void perf_stacks_start(struct perf_stacks *stacks)
{
	stacks->has_started = true;
	FOR_EACH(cpu, stacks->cpus, stacks->count)
		start_cpu(stacks, cpu);
}

void perf_stacks_reopen(struct perf_stacks *stacks, int number)
{
	struct sampled_cpu *cpu = find_cpu(stacks, number);

	perf_sampler_close(&cpu->sampler);
	*cpu = (struct sampled_cpu){ 0 };
	perf_sampler_open(&cpu->sampler, stacks->tick, number,
			  stacks->plan->budget.stack_ring_bytes);
	if (stacks->has_started)
		start_cpu(stacks, cpu);
}

void perf_stacks_stop(struct perf_stacks *stacks)
{
	FOR_EACH(cpu, stacks->cpus, stacks->count)
		perf_sampler_close(&cpu->sampler);
}

static bool is_workload(const struct perf_stacks *stacks, const struct trace_task *task)
{
	return thread_set_has(&stacks->plan->request.targets->workload, task->ids.host_tid);
}

/* Whether what the tick has interrupted is a culprit that has run for long enough. */
static bool is_stack_due(const struct perf_stacks *stacks, const struct sampled_cpu *cpu)
{
	const struct trace_event *tick = &cpu->tick;

	if (!cpu->softirq_ns && (!tick->task.ids.host_tid || tick->task.is_measuring ||
				 is_workload(stacks, &tick->task)))
		return false;
	return tick->time_ns >=
	       (cpu->softirq_ns ?: cpu->switch_ns) + stacks->plan->request.stacks_above_ns;
}

static void emit_sample(const struct perf_stacks *stacks, const struct sampled_cpu *cpu,
			const struct perf_record *record)
{
	const struct trace_request *request = &stacks->plan->request;
	/* It comes before the tick, while the culprit is still what runs. */
	struct trace_event event = { cpu->tick.time_ns - 1, TRACE_SAMPLE, cpu->tick.cpu,
				     .task = cpu->tick.task };
	struct stack_table_sample sample = {
		.time_ns = event.time_ns,
		.ids = event.task.ids,
		.host_pid = request->tasks->in_pid_namespace ? 0 : event.task.ids.pid,
	};

	perf_sampler_read_stack(record, &sample);
	/* The thread below a softirq is innocent. */
	if (cpu->softirq_ns)
		sample.has_user_part = false;
	event.stack = stack_table_add(request->stacks, &sample);
	if (event.stack)
		request->sink.on_event(request->sink.context, &event);
}

/* Takes the stacks between the tick's two neighbours, and drops those that have lost their tick. */
static void read_stacks(struct perf_stacks *stacks, struct sampled_cpu *cpu, uint64_t until_ns)
{
	const struct perf_event_header *header;

	while ((header = perf_ring_peek(&cpu->sampler.ring, stacks->copy))) {
		struct perf_record record = { 0 };
		bool is_valid = perf_sampler_parse(header, &record);
		uint64_t time_ns = record.time_ns + stacks->clock_offset_ns;

		if (is_valid && time_ns > until_ns)
			return;
		if (record.lost) {
			stack_table_count_skipped(stacks->plan->request.stacks, record.lost);
		} else if (is_valid) {
			if (time_ns >= cpu->before_tick_ns && is_stack_due(stacks, cpu))
				emit_sample(stacks, cpu, &record);
			if (++cpu->taken == STACKS_PER_SECOND)
				perf_sampler_pause(&cpu->sampler, true);
		}
		perf_ring_take(&cpu->sampler.ring, header);
	}
}

static void renew_budget(struct sampled_cpu *cpu, uint64_t now_ns)
{
	if (now_ns < cpu->second_end_ns)
		return;
	if (cpu->taken >= STACKS_PER_SECOND)
		perf_sampler_pause(&cpu->sampler, false);
	cpu->taken = 0;
	cpu->second_end_ns = now_ns + NS_PER_S;
}

/* `next_ns` is the time of the event after the tick. */
static void end_tick(struct perf_stacks *stacks, struct sampled_cpu *cpu, uint64_t next_ns)
{
	if (cpu->sampler.fd < 0) {
		if (is_stack_due(stacks, cpu))
			stack_table_count_skipped(stacks->plan->request.stacks, 1);
		return;
	}
	renew_budget(cpu, next_ns);

	unsigned taken = cpu->taken;
	read_stacks(stacks, cpu, next_ns);
	/* The filter does not know a thread that has joined the workload, and must not slow it. */
	if (cpu->taken > taken && !cpu->softirq_ns && is_workload(stacks, &cpu->tick.task))
		perf_sampler_close(&cpu->sampler);
}

static void follow(struct perf_stacks *stacks, struct sampled_cpu *cpu,
		   const struct trace_event *event)
{
	if (cpu->is_in_tick)
		end_tick(stacks, cpu, event->time_ns);
	cpu->is_in_tick = perf_sampler_is_tick(event);
	if (cpu->is_in_tick) {
		cpu->tick = *event;
		cpu->before_tick_ns = cpu->latest_ns;
	} else if (event->type == TRACE_SWITCH) {
		cpu->switch_ns = event->time_ns;
		cpu->softirq_ns = 0;
	} else if (event->cause.kind == CAUSE_SOFTIRQ) {
		cpu->softirq_ns = event->type == TRACE_ENTER ? event->time_ns : 0;
	}
	cpu->latest_ns = event->time_ns;
}

static void take_event(void *context, const struct trace_event *event)
{
	struct perf_stacks *stacks = context;
	const struct trace_sink *sink = &stacks->plan->request.sink;

	if (event->type == TRACE_ENTER || event->type == TRACE_EXIT || event->type == TRACE_SWITCH)
		follow(stacks, find_cpu(stacks, event->cpu), event);
	sink->on_event(sink->context, event);
}

struct trace_sink perf_stacks_sink(struct perf_stacks *stacks)
{
	return (struct trace_sink){ .on_event = take_event, .context = stacks };
}
