/* Starts, places and ends the process of one measuring thread. */

#include "noise/measurers/process.h"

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
#include "host/tasks.h"
#include "trace/clock.h"

enum stage {
	STAGE_NEW,
	STAGE_UNLOCKED, /* it is ready, but could not lock its memory */
	STAGE_READY,
	STAGE_RELEASED
};

void *measurer_map(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

static void set_stage(_Atomic uint32_t *word, enum stage stage)
{
	*word = stage;
	syscall(SYS_futex, word, FUTEX_WAKE, 1, NULL, NULL, 0);
}

static void wait_while(_Atomic uint32_t *word, enum stage stage, const struct timespec *timeout)
{
	syscall(SYS_futex, word, FUTEX_WAIT, stage, timeout, NULL, 0);
}

/* Without the right to lock memory, only heavy memory pressure can fault the work. */
static bool lock_memory(const struct measurer_work *work)
{
	if (syscall(SYS_mlockall, MCL_CURRENT | MCL_ONFAULT) == 0)
		return true;
	syscall(SYS_mlock, work->memory, work->memory_size);
	return false;
}

__attribute__((noreturn)) static void child_main(const struct measurer_process *process,
						 const struct measurer_work *work, pid_t parent)
{
	char name[TASK_NAME_SIZE] = "quietcore/any";

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		_exit(0);
	if (process->cpu != MEASURER_ANY_CPU)
		STR_FORMAT(name, "quietcore/%d", process->cpu);
	prctl(PR_SET_NAME, name);
	/* A starved process must not hold our output pipes, our locks or our perf events open. */
	close_fds_except(work->kept_fds, work->kept_count);
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	/* With a policy of its own, NUMA balancing does not unmap a process's pages. */
	syscall(SYS_set_mempolicy, MPOL_LOCAL, NULL, 0);
	if (work->warm_up)
		work->warm_up(work->context);

	enum stage stage = lock_memory(work) ? STAGE_READY : STAGE_UNLOCKED;
	set_stage(process->stage, stage);
	while (*process->stage == stage)
		wait_while(process->stage, stage, NULL);
	work->run(work->context);
	for (;;)
		pause();
}

static int wait_until_ready(const struct measurer_process *process, struct error *err)
{
	while (*process->stage == STAGE_NEW) {
		struct timespec timeout = timespec_of(100 * NS_PER_MS);
		siginfo_t info = { 0 };

		wait_while(process->stage, STAGE_NEW, &timeout);
		if (waitid(P_PID, process->pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 ||
		    info.si_pid)
			return error_set(err, ECHILD, "a probe died as it started");
	}
	return 0;
}

static int pin(struct measurer_process *process, const struct measurer_place *place,
	       struct error *err)
{
	AUTO_BUF struct buf partition = { 0 };
	struct cpuset only = cpuset_of(place->cpu);
	int rc = cpuset_set_affinity(process->pid, &only);

	if (rc == -EINVAL && !place->cgroup &&
	    cgroup_partition_of(place->root, place->cpu, &partition)) {
		rc = cgroup_join(place->root,
				 cgroup_entry_of_partition(place->root, partition.data),
				 process->pid);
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
	return rc < 0 ? error_system(err, -rc, "cannot pin a probe to CPU %d", place->cpu) : 0;
}

static int prepare(struct measurer_process *process, const struct measurer_place *place,
		   const struct measurer_work *work, struct error *err)
{
	int rc = wait_until_ready(process, err);

	if (rc < 0)
		return rc;
	if (work->must_lock_memory && *process->stage == STAGE_UNLOCKED)
		return error_set(err, EPERM,
				 "cannot lock a probe's memory; run as root, or raise ulimit -l");
	if (place->cgroup) {
		rc = cgroup_join(place->root, place->cgroup, process->pid);
		if (rc < 0)
			return error_system(err, -rc, "cannot move a probe to %s", place->cgroup);
		process->left_our_cgroup = true;
	}
	rc = place->cpu == MEASURER_ANY_CPU ? 0 : pin(process, place, err);
	if (rc < 0 || !place->priority)
		return rc;
	return priority_apply(place->priority, process->pid, err);
}

int measurer_process_start(struct measurer_process *process, const struct measurer_place *place,
			   const struct measurer_work *work, struct error *err)
{
	pid_t parent = getpid();

	*process = (struct measurer_process){ .root = place->root,
					      .cpu = place->cpu,
					      .stage = measurer_map(sizeof(*process->stage)),
					      .has_priority = place->priority };
	if (!process->stage)
		return error_no_memory(err);

	pid_t pid = fork();
	if (pid == 0)
		child_main(process, work, parent);

	int rc = pid < 0 ? error_system(err, errno, "cannot start a probe for CPU %d", place->cpu)
			 : 0;
	process->pid = MAX(pid, 0);
	madvise((void *)process->stage, sizeof(*process->stage), MADV_DONTFORK);
	madvise(work->memory, work->memory_size, MADV_DONTFORK);
	if (rc == 0)
		rc = prepare(process, place, work, err);
	if (rc < 0) {
		struct cpuset ours = { 0 };

		cpuset_get_affinity(0, &ours);
		measurer_process_kill(process, &ours);
		measurer_process_reap(process, clock_ns(NOISE_CLOCK) + NS_PER_S);
	}
	return rc;
}

void measurer_process_release(struct measurer_process *process)
{
	set_stage(process->stage, STAGE_RELEASED);
}

bool measurer_process_has_died(const struct measurer_process *process)
{
	siginfo_t info = { 0 };

	waitid(P_PID, process->pid, &info, WEXITED | WNOHANG | WNOWAIT);
	return info.si_pid;
}

enum measurer_health measurer_process_check(const struct measurer_process *process)
{
	siginfo_t info = { 0 };

	if (measurer_process_has_died(process))
		return MEASURER_DIED;
	if (process->cpu != MEASURER_ANY_CPU) {
		struct cpuset expected = cpuset_of(process->cpu), actual = { 0 };

		cpuset_get_affinity(process->pid, &actual);
		if (!cpuset_equal(&actual, &expected))
			return MEASURER_MOVED;
	}
	waitid(P_PID, process->pid, &info, WSTOPPED | WCONTINUED | WNOHANG);
	if (!info.si_pid)
		return MEASURER_RUNS;
	return info.si_code == CLD_CONTINUED ? MEASURER_CONTINUED : MEASURER_STOPPED;
}

void measurer_process_kill(struct measurer_process *process, const struct cpuset *refuge)
{
	AUTO_BUF struct buf ours = { 0 };
	struct error ignored;

	if (!process->pid)
		return;
	kill(process->pid, SIGKILL);
	if (process->has_priority)
		priority_apply(&(struct priority){ 0 }, process->pid, &ignored);
	if (process->left_our_cgroup && cgroup_of(process->root, 0, NULL, &ours) == 0)
		cgroup_join(process->root, ours.data, process->pid);
	cpuset_set_affinity(process->pid, refuge);
}

void measurer_process_reap(struct measurer_process *process, uint64_t deadline_ns)
{
	while (process->pid && waitpid(process->pid, NULL, WNOHANG) == 0 &&
	       clock_ns(NOISE_CLOCK) < deadline_ns)
		sleep_ns(200 * NS_PER_US);
	if (process->stage)
		munmap((void *)process->stage, sizeof(*process->stage));
	*process = (struct measurer_process){ 0 };
}
