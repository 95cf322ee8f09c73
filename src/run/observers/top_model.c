/* Turns a run's sums since the start into the shares and spikes of each interval. */

#include "run/observers/top_model.h"

#include <assert.h>
#include <string.h>

#include "result/rank.h"

int top_model_open(struct top_model *model, struct noise_result *result, const char *root,
		   const struct cpuset *quiet, struct error *err)
{
	struct contention_request request = { root, noise_result_cpus(result),
					      .interval_ns = TOP_MODEL_INTERVAL_NS,
					      .quiet = *quiet };
	AUTO_FREE struct top_model_cpu *cpus = calloc(result->cpu_count, sizeof(*cpus));
	struct contention *contention;

	if (!cpus)
		return error_no_memory(err);
	for (size_t i = 0; i < result->cpu_count; i++)
		cpus[i].live = &result->cpus[i];

	int rc = contention_open(&contention, &request, err);
	if (rc < 0)
		return rc;
	contention_begin(contention);
	/* The first interval is short, so that the screen soon has numbers. */
	*model = (struct top_model){ MOVE(cpus), result->cpu_count, result, contention,
				     .due_ns = TOP_MODEL_INTERVAL_NS / 2 };
	return 0;
}

void top_model_take_gap(struct top_model *model, int cpu, const struct noise_gap *gap)
{
	if (!model->count)
		return;

	const struct noise_cpu *live = noise_result_cpu(model->result, cpu);
	assert(live);

	struct noise_gap *longest = &model->cpus[live - model->result->cpus].longest, copy;
	if (gap->duration_ns > longest->duration_ns && noise_gap_duplicate(&copy, gap) == 0) {
		free(longest->chain);
		*longest = copy;
	}
}

/* The share of `span_ns` by which a sum has grown. */
static struct result_optional_double share_of(uint64_t now_ns, uint64_t before_ns, uint64_t span_ns)
{
	if (!span_ns)
		return (struct result_optional_double){ 0 };
	return OPTIONAL_DOUBLE(MIN((double)(now_ns - MIN(now_ns, before_ns)) / (double)span_ns, 1));
}

/* A gap that has not ended is in no cause's total yet, so its holder competes with them. */
static void choose_leader(struct top_model_cpu *cpu, const struct attribution_snapshot *snapshot)
{
	uint64_t largest_ns = snapshot->open_gap_ns;

	cpu->leader = snapshot->holder;
	cpu->leader_owner = (struct owner){ 0 };
	FOR_EACH(cause, cpu->live->causes.causes, cpu->live->causes.count) {
		bool is_leading_thread =
			cause->id.task.host_tid && cause_id_equal(&cause->id, &cpu->leader);

		if (cause->total_ns > largest_ns || is_leading_thread) {
			largest_ns = MAX(largest_ns, cause->total_ns);
			cpu->leader = cause->id;
			cpu->leader_owner = cause->owner;
		}
	}
}

static void keep_longest_as_spike(struct top_model_cpu *cpu)
{
	if (!cpu->longest.chain)
		return;
	free(cpu->spikes[TOP_MODEL_SPIKES - 1].chain);
	memmove(cpu->spikes + 1, cpu->spikes, sizeof(cpu->spikes) - sizeof(*cpu->spikes));
	cpu->spikes[0] = cpu->longest;
	cpu->longest = (struct noise_gap){ 0 };
}

static void update_wakeups(struct top_model_cpu *cpu, const struct attribution_snapshot *snapshot)
{
	const struct noise_cpu *live = cpu->live;
	uint64_t count = live->count - cpu->count;
	uint64_t max_ns = MAX(cpu->longest.duration_ns, snapshot->open_gap_ns);
	struct rank_leader leader = rank_leader_of(live);

	cpu->average_ns = (struct result_optional_double){
		(double)(live->noise_ns - cpu->noise_ns) / (double)MAX(count, 1), count > 0
	};
	cpu->max_ns = (struct result_optional_double){ (double)max_ns, max_ns > 0 };
	cpu->count = live->count;
	cpu->noise_ns = live->noise_ns;
	cpu->worst_ns = MAX(live->max_ns, snapshot->open_gap_ns);
	cpu->leader = snapshot->holder;
	cpu->leader_owner = (struct owner){ 0 };
	if (leader.cause && snapshot->open_gap_ns < live->max_ns) {
		cpu->leader = leader.cause->id;
		cpu->leader_owner = leader.cause->owner;
	}
	keep_longest_as_spike(cpu);
}

static void update_cpu(struct top_model_cpu *cpu, struct attribution_snapshot snapshot)
{
	const struct noise_cpu *live = cpu->live;
	uint64_t span_ns = snapshot.runtime_ns - cpu->runtime_ns;
	uint64_t noise_ns = live->noise_ns + snapshot.open_gap_ns;

	if (noise_cpu_times_wakeups(live)) {
		update_wakeups(cpu, &snapshot);
		return;
	}
	cpu->busy = share_of(live->passive.busy_ns, cpu->busy_ns, span_ns);
	cpu->noise = share_of(noise_ns, cpu->noise_ns, span_ns);
	/* While no watched thread wants the CPU, noise cannot be seen. */
	cpu->noise.is_known &= live->passive.busy_ns > cpu->busy_ns;
	cpu->runtime_ns = snapshot.runtime_ns;
	cpu->noise_ns = noise_ns;
	cpu->busy_ns = live->passive.busy_ns;
	cpu->worst_ns = MAX(live->max_ns, snapshot.open_gap_ns);
	choose_leader(cpu, &snapshot);
	keep_longest_as_spike(cpu);
}

static void take_thread(void *context, const struct noise_thread *thread)
{
	struct top_model *model = context;
	const struct stall_summary *stalls = &thread->stalls;
	size_t index = model->thread_count;

	for (; index > 0 && model->threads[index - 1].max_ns < stalls->max_ns; index--)
		if (index < TOP_MODEL_THREADS)
			model->threads[index] = model->threads[index - 1];
	model->thread_count = MIN(model->thread_count + 1, TOP_MODEL_THREADS);
	if (index == TOP_MODEL_THREADS)
		return;

	struct top_model_thread *row = &model->threads[index];
	*row = (struct top_model_thread){ task_shown_tid(&thread->ids), .cpu = thread->cpu,
					  .count = stalls->count, .total_ns = stalls->total_ns,
					  .max_ns = stalls->max_ns };
	STR_COPY(row->name, thread->name);
	if (thread->policy[0])
		STR_FORMAT(row->policy, "%s %d", thread->policy, thread->priority);
	if (stalls->worst_count)
		row->longest = stall_label_with_root(stalls->worst);
}

bool top_model_update(struct top_model *model, const struct run_progress *progress)
{
	if (progress->elapsed_ns < model->due_ns)
		return false;
	model->elapsed_ns = progress->elapsed_ns;
	model->due_ns = progress->elapsed_ns + TOP_MODEL_INTERVAL_NS;
	contention_read(model->contention, model->result);
	FOR_EACH(cpu, model->cpus, model->count)
		update_cpu(cpu, run_snapshot(progress->run, cpu->live->cpu));
	model->thread_count = 0;
	if (model->result->workload.sight.are_followed)
		run_for_each_thread(progress->run, take_thread, model);
	return true;
}

void top_model_free(struct top_model *model)
{
	contention_close(model->contention);
	FOR_EACH(cpu, model->cpus, model->count) {
		FOR_EACH(spike, cpu->spikes, TOP_MODEL_SPIKES)
			free(spike->chain);
		free(cpu->longest.chain);
	}
	free(model->cpus);
}
