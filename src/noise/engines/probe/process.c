/* What a probe's process does before its loop. */

#include "noise/engines/probe/process.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/duration.h"

struct job {
	struct probe_shared *shared;
	bool shows_host_tid;
};

static void warm_up(void *context)
{
	struct probe_shared *shared = ((struct job *)context)->shared;
	struct probe_settings settings = shared->settings;

	prctl(PR_SET_TIMERSLACK, 1);
	shared->control.stop = 1;
	probe_loop(shared);
	probe_loop_touch_code();
	sleep_ns(0);
	memset(shared, 0, sizeof(*shared));
	shared->settings = settings;
}

static void run(void *context)
{
	const struct job *job = context;

	/* Sleeping once makes a trace event with this thread's number in both PID namespaces. */
	if (job->shows_host_tid)
		sleep_ns(100 * NS_PER_US);
	probe_loop(job->shared);
}

int probe_process_start(struct probe_process *process, const struct noise_setup *setup, int cpu,
			const struct probe_settings *settings, struct error *err)
{
	*process = (struct probe_process){ .shared = measurer_map(sizeof(*process->shared)) };
	if (!process->shared)
		return error_no_memory(err);
	process->shared->settings = *settings;

	struct job job = { process->shared, setup->tasks->in_pid_namespace };
	struct measurer_work work = { warm_up, run, &job, process->shared,
				      sizeof(*process->shared) };
	struct measurer_place place = noise_setup_place(setup, cpu);
	int rc = measurer_process_start(&process->measurer, &place, &work, err);
	if (rc < 0)
		probe_process_reap(process, 0);
	return rc;
}

void probe_process_reap(struct probe_process *process, uint64_t deadline_ns)
{
	measurer_process_reap(&process->measurer, deadline_ns);
	if (process->shared)
		munmap(MOVE(process->shared), sizeof(*process->shared));
}
