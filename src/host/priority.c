/* Parses, formats and applies scheduling policies. */
#include "host/priority.h"

#include <ctype.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/duration.h"

static const struct policy {
	char letter;
	int policy;
	int min, max;
	const char *name;
} policies[] = {
	{ 'o', SCHED_OTHER, -20, 19, "other" }, { 'f', SCHED_FIFO, 1, 99, "fifo" },
	{ 'r', SCHED_RR, 1, 99, "rr" },		{ 'd', SCHED_DEADLINE, 0, 0, "deadline" },
	{ 'b', SCHED_BATCH, -20, 19, "batch" }, { 'i', SCHED_IDLE, -20, 19, "idle" },
};

/* The kernel's struct sched_attr; its header clashes with glibc's. */
struct scheduling {
	uint32_t size, policy;
	uint64_t flags;
	int32_t nice;
	uint32_t priority;
	uint64_t runtime, deadline, period;
};

static int parse_deadline(const char *text, struct priority *out, struct error *err)
{
	const char *colon = strchr(text, ':');
	char runtime[64];
	int rc;

	if (!colon)
		return error_set(err, EINVAL,
				 "write a deadline as d:RUNTIME:PERIOD, like d:1ms:10ms");
	STR_FORMAT(runtime, "%.*s", (int)(colon - text), text);
	rc = duration_parse(runtime, 1, &out->runtime_ns, err);
	if (rc < 0)
		return rc;
	rc = duration_parse(colon + 1, 1, &out->period_ns, err);
	if (rc < 0)
		return rc;
	if (out->runtime_ns < 1024 || out->runtime_ns > out->period_ns)
		return error_set(err, EINVAL,
				 "a deadline's runtime must be from 1024 ns to its period");
	return 0;
}

int priority_parse(const char *text, struct priority *out, struct error *err)
{
	FOR_EACH(policy, policies, ARRAY_SIZE(policies)) {
		int64_t level;

		if (tolower((unsigned char)text[0]) != policy->letter || text[1] != ':')
			continue;
		*out = (struct priority){ .policy = policy->policy };
		if (policy->policy == SCHED_DEADLINE)
			return parse_deadline(text + 2, out, err);
		if (!parse_i64(text + 2, policy->min, policy->max, &level))
			return error_set(err, EINVAL,
					 "'%c:' takes a number from %d to %d, not '%s'",
					 policy->letter, policy->min, policy->max, text + 2);
		out->level = (int)level;
		return 0;
	}
	return error_set(err, EINVAL,
			 "'%s' is not a priority (write o:NICE, f:N, r:N or d:RUNTIME:PERIOD)",
			 text);
}

void priority_format(const struct priority *priority, struct buf *out)
{
	if (priority->policy == SCHED_DEADLINE) {
		buf_printf(out, "d:%ju:%ju", (uintmax_t)priority->runtime_ns,
			   (uintmax_t)priority->period_ns);
		return;
	}
	FOR_EACH(policy, policies, ARRAY_SIZE(policies))
		if (policy->policy == priority->policy)
			buf_printf(out, "%c:%d", policy->letter, priority->level);
}

bool priority_is_realtime(const struct priority *priority)
{
	return priority->policy == SCHED_FIFO || priority->policy == SCHED_RR;
}

bool priority_outranks_ordinary(const struct priority *priority)
{
	return priority_kernel_rank(priority) < PRIORITY_FIRST_ORDINARY_RANK;
}

int priority_kernel_rank(const struct priority *priority)
{
	if (priority->policy == SCHED_DEADLINE)
		return -1;
	return priority_is_realtime(priority) ? 99 - priority->level : 120 + priority->level;
}

const char *priority_policy_name(const struct priority *priority)
{
	FOR_EACH(policy, policies, ARRAY_SIZE(policies))
		if (policy->policy == priority->policy)
			return policy->name;
	return "unknown";
}

bool priority_read(pid_t tid, struct priority *out)
{
	struct scheduling attr = { 0 };
	long rc = syscall(SYS_sched_getattr, tid, &attr, sizeof(attr), 0);

	*out = (struct priority){ .policy = (int)attr.policy };
	out->level = priority_is_realtime(out) ? (int)attr.priority : attr.nice;
	return rc == 0;
}

bool priority_is_inherited(struct priority *out)
{
	priority_read(0, out);
	return out->policy != SCHED_DEADLINE && (out->policy != SCHED_OTHER || out->level);
}

int priority_apply(const struct priority *priority, pid_t tid, struct error *err)
{
	AUTO_BUF struct buf name = { 0 };
	struct scheduling attr = {
		.size = sizeof(attr),
		.policy = priority->policy,
		.nice = priority_is_realtime(priority) ? 0 : priority->level,
		.priority = priority_is_realtime(priority) ? priority->level : 0,
		.runtime = priority->runtime_ns,
		.deadline = priority->period_ns,
		.period = priority->period_ns,
	};

	if (syscall(SYS_sched_setattr, tid, &attr, 0) == 0)
		return 0;

	int code = errno;
	priority_format(priority, &name);
	if (code == EPERM && geteuid() == 0 && priority->policy == SCHED_DEADLINE)
		return error_set(err, EPERM,
				 "the kernel refuses priority %s for a thread pinned to one CPU "
				 "unless kernel.sched_rt_runtime_us is -1, or the CPU has a cpuset "
				 "partition to itself; quietcore changes neither",
				 buf_str(&name));
	if (code == EPERM || code == EACCES)
		return error_set(err, EPERM,
				 "may not use priority %s: it needs root or CAP_SYS_NICE, and in "
				 "a cgroup v1 some cpu.rt_runtime_us",
				 buf_str(&name));
	return error_system(err, code, "cannot use priority %s", buf_str(&name));
}

bool priority_is_permitted(const struct priority *priority)
{
	struct error ignored;
	pid_t pid = fork();

	if (pid == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		sleep(10);
		_exit(0);
	}
	if (pid < 0)
		return false;

	/* The child must not run at that priority, as it would then exit ahead of other work. */
	bool is_permitted = priority_apply(priority, pid, &ignored) == 0;
	priority_apply(&(struct priority){ 0 }, pid, &ignored);
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
	return is_permitted;
}
