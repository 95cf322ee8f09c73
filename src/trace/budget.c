/* Sizes the perf rings, and decides what to trace, within the process's limits. */

#include "trace/budget.h"

#include <sys/resource.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "base/kfile.h"
#include "host/user.h"

/* A record is about 70 bytes, and rings are read every 10 ms, or as they fill. */
#define MEASURED_RING_BYTES (2U << 20)
#define MEASURED_RINGS_BYTES (256U << 20) /* together, unless that leaves each under 256 kB */
#define OTHER_RING_BYTES (256U << 10)
/* Beyond the reserve, for the files that are read while the run is set up. */
#define SPARE_DESCRIPTORS 4

#define MORE_MEMORY "raise ulimit -l or kernel.perf_event_mlock_kb, or grant CAP_IPC_LOCK"

static size_t page_bytes(void)
{
	return sysconf(_SC_PAGESIZE);
}

static size_t full_ring_bytes(const struct trace_demand *demand)
{
	size_t bytes = demand->wakes_reader ? 2 * MEASURED_RING_BYTES : MEASURED_RING_BYTES;

	while (bytes > OTHER_RING_BYTES && bytes * demand->measured_cpus > MEASURED_RINGS_BYTES)
		bytes /= 2;
	return bytes;
}

size_t trace_budget_ring_bytes(const struct trace_budget *budget, bool is_measured)
{
	return is_measured ? budget->ring_bytes : MIN(budget->ring_bytes, budget->other_ring_limit);
}

size_t trace_budget_watermark(const struct trace_demand *demand, bool is_measured, bool is_quiet)
{
	if (demand->wakes_reader && !is_quiet)
		return 0;
	return is_measured ? MEASURED_RING_BYTES : OTHER_RING_BYTES;
}

/* Each ring also has a page of control data. */
static uint64_t locked_bytes(const struct trace_demand *demand, const struct trace_budget *budget)
{
	size_t others = budget->remote == REMOTE_NONE ? 0 : demand->other_cpus;

	return demand->measured_cpus * (trace_budget_ring_bytes(budget, true) + page_bytes()) +
	       others * (trace_budget_ring_bytes(budget, false) + page_bytes());
}

/*
 * The kernel grants each user perf_event_mlock_kb for every online CPU, and each process its own
 * limit on top. How much of that the user's other programs hold shows only when a ring is refused.
 */
static uint64_t lockable_bytes(const struct trace_demand *demand)
{
	struct rlimit limit;
	int64_t each_kb;

	if (user_has_capability(CAP_IPC_LOCK) || getrlimit(RLIMIT_MEMLOCK, &limit) < 0 ||
	    limit.rlim_cur == RLIM_INFINITY ||
	    kfile_number("", &each_kb, "/proc/sys/kernel/perf_event_mlock_kb") < 0)
		return UINT64_MAX;
	return limit.rlim_cur +
	       (uint64_t)each_kb * 1024 * (demand->measured_cpus + demand->other_cpus);
}

static size_t descriptors_needed(const struct trace_demand *demand, enum trace_remote_level remote)
{
	return demand->descriptors[remote] + TRACE_RESERVE + SPARE_DESCRIPTORS;
}

int trace_budget_plan(const struct trace_demand *demand, struct trace_budget *out,
		      struct error *err)
{
	size_t shares = demand->is_shared ? 2 : 1;
	size_t for_stacks = demand->takes_stacks ? demand->measured_cpus : 0;
	size_t wanted = shares * (descriptors_needed(demand, REMOTE_ALL) + for_stacks);

	descriptors_reserve(wanted);

	size_t available = descriptors_available(wanted);
	*out = (struct trace_budget){ REMOTE_ALL, full_ring_bytes(demand),
				      demand->wakes_reader ? 2 * OTHER_RING_BYTES
							   : OTHER_RING_BYTES };
	while (out->remote < demand->least &&
	       shares * descriptors_needed(demand, out->remote) > available)
		out->remote++;

	size_t needed = descriptors_needed(demand, out->remote);
	if (needed > available)
		return error_set(err, EMFILE,
				 "tracing %zu of this machine's %zu CPUs needs %zu open files, and "
				 "the limit is %zu; raise ulimit -n",
				 demand->measured_cpus, demand->measured_cpus + demand->other_cpus,
				 descriptors_limit() - available + needed, descriptors_limit());

	uint64_t lockable = lockable_bytes(demand) / shares;
	while (out->ring_bytes > page_bytes() && locked_bytes(demand, out) > lockable)
		out->ring_bytes /= 2;
	if (for_stacks && available >= wanted && out->ring_bytes == full_ring_bytes(demand) &&
	    locked_bytes(demand, out) + for_stacks * (out->ring_bytes / 2 + page_bytes()) <=
		    lockable)
		out->stack_ring_bytes = out->ring_bytes / 2;
	return 0;
}

int trace_budget_shrink(const struct trace_demand *demand, struct trace_budget *budget, int rc,
			struct error *err)
{
	if (rc != -EPERM && rc != -ENOMEM)
		return error_system(err, -rc, "cannot map a trace ring");
	budget->stack_ring_bytes = 0;
	if (budget->ring_bytes > page_bytes()) {
		budget->ring_bytes /= 2;
		return 0;
	}
	if (rc == -ENOMEM)
		return error_no_memory(err);
	return error_set(
		err, EPERM,
		"tracing needs at least %ju kB of locked memory, and less is left; " MORE_MEMORY,
		(uintmax_t)locked_bytes(demand, budget) / 1024);
}

void trace_budget_explain(const struct trace_demand *demand, const struct trace_budget *budget,
			  char *text, size_t size)
{
	char files[160] = "", memory[200] = "";

	if (budget->remote != REMOTE_ALL &&
	    demand->descriptors[budget->remote] < demand->descriptors[REMOTE_ALL])
		STR_FORMAT(files, "Open files ran short, so %s on other CPUs; raise ulimit -n.",
			   budget->remote == REMOTE_NONE
				   ? "wakers, and the threads that they woke, went unseen"
				   : "some wakers and senders of IPIs went unnamed");
	if (budget->ring_bytes < full_ring_bytes(demand))
		STR_FORMAT(memory,
			   "Locked memory ran short, so each trace ring had %zu kB in place of %zu "
			   "kB. If events were lost, " MORE_MEMORY ".",
			   budget->ring_bytes / 1024, full_ring_bytes(demand) / 1024);
	str_format(text, size, "%s%s%s", files, files[0] && memory[0] ? " " : "", memory);
}
