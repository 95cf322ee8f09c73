/* Starts, places and ends the process of one probe. */

#include "noise/engines/probe/process.h"

#include <linux/futex.h>
#include <linux/mempolicy.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/cgroup.h"
#include "trace/clock.h"

enum stage {
	STAGE_NEW,
	STAGE_READY,
	STAGE_RELEASED
};

struct mapping {
	struct probe_shared shared;
	_Atomic uint32_t stage;
};

static struct mapping *mapping_of(const struct probe_process *process)
{
	return (struct mapping *)process->shared;
}

static void set_stage(struct mapping *mapping, enum stage stage)
{
	mapping->stage = stage;
	syscall(SYS_futex, &mapping->stage, FUTEX_WAKE, 1, NULL, NULL, 0);
}

static void wait_while(struct mapping *mapping, enum stage stage, const struct timespec *timeout)
{
	syscall(SYS_futex, &mapping->stage, FUTEX_WAIT, stage, timeout, NULL, 0);
}

/* Runs the loop once on the reader's CPU, so that it takes all its page faults there. */
static void fault_in(struct probe_shared *shared)
{
	struct probe_settings settings = shared->settings;

	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	/* With a policy of its own, NUMA balancing does not unmap a process's pages. */
	syscall(SYS_set_mempolicy, MPOL_LOCAL, NULL, 0);
	shared->control.stop = 1;
	probe_loop(shared);
	probe_loop_touch_code();
	sleep_ns(0);
	memset(shared, 0, sizeof(*shared));
	shared->settings = settings;
	/* Without the right to lock memory, only heavy memory pressure can fault the loop. */
	if (syscall(SYS_mlockall, MCL_CURRENT | MCL_ONFAULT) < 0)
		syscall(SYS_mlock, shared, sizeof(*shared));
}

__attribute__((noreturn)) static void child_main(struct mapping *mapping, int cpu, pid_t parent,
						 bool show_host_tid)
{
	char name[TASK_NAME_SIZE];

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		_exit(0);
	STR_FORMAT(name, "quietcore/%d", cpu);
	prctl(PR_SET_NAME, name);
	prctl(PR_SET_TIMERSLACK, 1);
	/* A starved probe must not hold our output pipes, our locks or our perf events open. */
	close_fds_except(NULL, 0);
	fault_in(&mapping->shared);
	set_stage(mapping, STAGE_READY);
	while (mapping->stage == STAGE_READY)
		wait_while(mapping, STAGE_READY, NULL);
	/* Sleeping once makes a trace event with this thread's number in both PID namespaces. */
	if (show_host_tid)
		sleep_ns(100 * NS_PER_US);
	probe_loop(&mapping->shared);
	for (;;)
		pause();
}

static int wait_until_ready(const struct probe_process *process, struct error *err)
{
	while (mapping_of(process)->stage == STAGE_NEW) {
		struct timespec timeout = timespec_of(100 * NS_PER_MS);
		siginfo_t info = { 0 };

		wait_while(mapping_of(process), STAGE_NEW, &timeout);
		if (waitid(P_PID, process->pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 ||
		    info.si_pid)
			return error_set(err, ECHILD, "a probe died as it started");
	}
	return 0;
}

static int pin(struct probe_process *process, const struct noise_setup *setup, int cpu,
	       struct error *err)
{
	AUTO_BUF struct buf partition = { 0 };
	struct cpuset only = cpuset_of(cpu);
	const char *root = setup->host->root;
	int rc;

	if (setup->options.loop.cgroup) {
		rc = cgroup_join(root, setup->options.loop.cgroup, process->pid);
		if (rc < 0)
			return error_system(err, -rc, "cannot move a probe to %s",
					    setup->options.loop.cgroup);
		process->left_our_cgroup = true;
	}
	rc = cpuset_set_affinity(process->pid, &only);
	if (rc == -EINVAL && !setup->options.loop.cgroup &&
	    cgroup_partition_of(root, cpu, &partition)) {
		rc = cgroup_join(root, partition.data, process->pid);
		if (rc < 0)
			return error_set(err, EXDEV,
					 "only the cpuset partition %s may use it, and the probe "
					 "cannot join that (%s); start quietcore inside it",
					 partition.data, strerror(-rc));
		process->left_our_cgroup = true;
		rc = cpuset_set_affinity(process->pid, &only);
	}
	if (rc == -EINVAL)
		return error_set(err, EXDEV, "it is outside the cpuset that the probe runs in");
	return rc < 0 ? error_system(err, -rc, "cannot pin a probe to CPU %d", cpu) : 0;
}

static int prepare(struct probe_process *process, const struct noise_setup *setup, int cpu,
		   struct error *err)
{
	int rc = wait_until_ready(process, err);

	if (rc < 0)
		return rc;
	rc = pin(process, setup, cpu, err);
	if (rc < 0)
		return rc;
	if (!noise_setup_priority(setup))
		return 0;
	return priority_apply(noise_setup_priority(setup), process->pid, err);
}

int probe_process_start(struct probe_process *process, const struct noise_setup *setup, int cpu,
			const struct probe_settings *settings, struct error *err)
{
	struct mapping *mapping = mmap(NULL, sizeof(*mapping), PROT_READ | PROT_WRITE,
				       MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	pid_t parent = getpid();

	*process = (struct probe_process){ 0 };
	if (mapping == MAP_FAILED)
		return error_no_memory(err);
	process->shared = &mapping->shared;
	process->shared->settings = *settings;

	pid_t pid = fork();
	if (pid == 0)
		child_main(mapping, cpu, parent, setup->tasks->in_pid_namespace);

	int rc = pid < 0 ? error_system(err, errno, "cannot start a probe for CPU %d", cpu) : 0;
	process->pid = MAX(pid, 0);
	madvise(mapping, sizeof(*mapping), MADV_DONTFORK);
	if (rc == 0)
		rc = prepare(process, setup, cpu, err);
	if (rc < 0) {
		probe_process_kill(process, setup);
		probe_process_reap(process, clock_ns(NOISE_CLOCK) + NS_PER_S);
	}
	return rc;
}

void probe_process_release(struct probe_process *process)
{
	set_stage(mapping_of(process), STAGE_RELEASED);
}

void probe_process_kill(struct probe_process *process, const struct noise_setup *setup)
{
	AUTO_BUF struct buf ours = { 0 };
	struct error ignored;

	if (!process->pid)
		return;
	kill(process->pid, SIGKILL);
	if (noise_setup_priority(setup))
		priority_apply(&(struct priority){ 0 }, process->pid, &ignored);
	if (process->left_our_cgroup && cgroup_of(setup->host->root, 0, NULL, &ours) == 0)
		cgroup_join(setup->host->root, ours.data, process->pid);
	cpuset_set_affinity(process->pid, &setup->housekeeping);
}

void probe_process_reap(struct probe_process *process, uint64_t deadline_ns)
{
	while (process->pid && waitpid(process->pid, NULL, WNOHANG) == 0 &&
	       clock_ns(NOISE_CLOCK) < deadline_ns)
		sleep_ns(200 * NS_PER_US);
	if (process->shared)
		munmap(process->shared, sizeof(struct mapping));
	*process = (struct probe_process){ 0 };
}
