/* Chooses the housekeeping CPUs, and sets the affinity of every thread. */

#include "agent/housekeeping.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/kfile.h"
#include "base/log.h"
#include "host/tlb.h"

void housekeeping_init(struct housekeeping *housekeeping)
{
	*housekeeping = (struct housekeeping){ 0 };
	cpuset_get_affinity(0, &housekeeping->inherited);
}

static void move_threads(const struct cpuset *cpus)
{
	AUTO_KFILE_LIST struct kfile_list threads = kfile_glob("", "/proc/self/task/*");
	int64_t tid;

	FOR_EACH(path, threads.paths, threads.count)
		if (parse_i64(strrchr(*path, '/') + 1, 1, INT32_MAX, &tid) &&
		    tgkill(getpid(), (pid_t)tid, 0) == 0)
			cpuset_set_affinity((pid_t)tid, cpus);
}

void housekeeping_apply(struct housekeeping *housekeeping, const struct layout *layout)
{
	const struct host *host = &layout->host;
	bool is_chosen = !cpuset_is_empty(&layout->housekeeping);
	const struct cpuset *wanted = is_chosen ? &layout->housekeeping : &housekeeping->inherited;
	const struct cpuset choices[] = { cpuset_minus(wanted, &host->quiet),
					  is_chosen ? *wanted
						    : cpuset_minus(&host->online, &host->quiet) };

	FOR_EACH(choice, choices, ARRAY_SIZE(choices)) {
		if (cpuset_set_affinity(0, choice) < 0)
			continue;
		move_threads(choice);
		tlb_forget_old_cpus();
		if (!cpuset_equal(choice, &housekeeping->current))
			log_at(LOG_LEVEL_DEBUG, "running on %s", cpuset_label(choice).text);
		housekeeping->current = *choice;
		return;
	}
	log_at(LOG_LEVEL_WARNING, "%s, so the agent stays where it was started",
	       is_chosen ? "the agent's cpuset has none of housekeeping_cpus"
			 : "every CPU that the agent may use is quiet");
}
