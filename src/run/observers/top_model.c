#include "run/observers/top_model.h"

#include <string.h>

int top_model_open(struct top_model *model, struct noise_result *result, const char *root,
		   const struct cpuset *quiet, struct error *err)
{
	struct contention_request request = { root, noise_result_cpus(result),
					      .interval_ns = TOP_MODEL_INTERVAL_NS,
					      .quiet = *quiet };

	*model = (struct top_model){ calloc(result->cpu_count, sizeof(*model->cpus)),
				     .result = result, .due_ns = TOP_MODEL_INTERVAL_NS / 2 };
	if (!model->cpus)
		return error_no_memory(err);
	FOR_EACH(cpu, result->cpus, result->cpu_count)
		model->cpus[model->count++].live = cpu;

	int rc = contention_open(&model->contention, &request, err);
	if (rc == 0)
		contention_begin(model->contention);
	return rc;
}

void top_model_take_gap(struct top_model *model, int cpu, const struct noise_gap *gap)
{
	struct noise_gap *longest =
		model->count
			? &model->cpus[noise_result_cpu(model->result, cpu) - model->result->cpus]
				   .longest
			: NULL;
	struct noise_gap copy;

	if (longest && gap->duration_ns > longest->duration_ns && noise_gap_copy(&copy, gap)) {
		free(longest->chain);
		*longest = copy;
	}
}

static struct result_optional_double share_of(uint64_t now_ns, uint64_t then_ns, uint64_t span_ns)
{
	return (struct result_optional_double){
		MIN((double)(now_ns - MIN(now_ns, then_ns)) / (double)MAX(span_ns, 1), 1),
		span_ns > 0
	};
}

static void update_cpu(struct top_model_cpu *cpu, struct attribution_snapshot snapshot)
{
	const struct noise_cpu *live = cpu->live;
	uint64_t span_ns = snapshot.runtime_ns - cpu->runtime_ns,
		 noise_ns = live->noise_ns + snapshot.open_gap_ns;
	uint64_t most_ns = 0;

	cpu->busy = share_of(live->passive.busy_ns, cpu->busy_ns, span_ns);
	cpu->noise = share_of(noise_ns, cpu->noise_ns, span_ns);
	cpu->noise.is_known &= live->passive.busy_ns > cpu->busy_ns;
	cpu->runtime_ns = snapshot.runtime_ns;
	cpu->noise_ns = noise_ns;
	cpu->busy_ns = live->passive.busy_ns;
	cpu->worst_ns = MAX(live->max_ns, snapshot.open_gap_ns);
	cpu->leader = snapshot.holder;
	FOR_EACH(cause, live->causes.causes, live->causes.count)
		if (cause->total_ns > MAX(most_ns, snapshot.open_gap_ns)) {
			most_ns = cause->total_ns;
			cpu->leader = cause->id;
		}
	if (!cpu->longest.chain)
		return;
	free(cpu->spikes[TOP_MODEL_SPIKES - 1].chain);
	memmove(cpu->spikes + 1, cpu->spikes, sizeof(cpu->spikes) - sizeof(*cpu->spikes));
	cpu->spikes[0] = cpu->longest;
	cpu->longest = (struct noise_gap){ 0 };
}

bool top_model_update(struct top_model *model, const struct run_progress *progress)
{
	if (progress->elapsed_ns < model->due_ns)
		return false;
	model->elapsed_ns = progress->elapsed_ns;
	model->due_ns = progress->elapsed_ns + TOP_MODEL_INTERVAL_NS;
	contention_read(model->contention, model->result);
	FOR_EACH(cpu, model->cpus, model->count)
		update_cpu(cpu, run_snapshot(progress->measurement, cpu->live->cpu));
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
