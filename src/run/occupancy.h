/* The occupancy check: a short sample of what uses each CPU, before a probe is put on any. */
#pragma once

#include "host/host.h"
#include "host/tasks.h"

/* A user thread that may not use every CPU, and that is real-time or ran during the check. */
struct occupancy_thread {
	pid_t id, process;
	char name[TASK_NAME_SIZE];
	struct cpuset affinity;
	int cpu; /* its last */
	bool is_realtime, has_run;
	uint64_t wakeups;
	double percent; /* of its CPU */
	/* The same, with the other such threads of its process on that CPU. */
	uint64_t process_wakeups;
	double process_percent;
};

/* Why a CPU must not be probed. */
struct occupancy_reason {
	int cpu;
	char reason[160]; /* "other work used 80% of it", with the thread that decided it */
	pid_t pinned_id;  /* the pinned thread that is at work there, or 0 */
};

struct occupancy {
	const struct host *host;
	struct cpuset seen;    /* /proc/stat shows how these were used */
	struct cpuset rt_busy; /* a busy real-time thread is there, which may never yield */
	struct cpu_load *loads;
	size_t load_count;
	struct occupancy_thread *pinned_threads;
	size_t pinned_count;

	/* From occupancy_judge. */
	struct cpuset occupied;
	struct cpuset in_use; /* those, and the busy ones on which only a sleeping probe may run */
	struct occupancy_reason *occupants;
	size_t occupant_count;
};

enum occupancy_probe {
	OCCUPANCY_ORDINARY_PROBE,
	OCCUPANCY_REALTIME_PROBE,
	OCCUPANCY_SLEEPING_PROBE, /* it takes so little that only a real-time thread would mind */
};

#define AUTO_OCCUPANCY __attribute__((cleanup(occupancy_free)))
/* Samples for `for_ns`. Both this and occupancy_judge return 0 or -ENOMEM. */
int occupancy_sample(const struct host *host, const struct task_view *tasks, uint64_t for_ns,
		     struct occupancy *out);
/* Decides which CPUs are occupied, for probes on `probed`. It may be called again. */
int occupancy_judge(struct occupancy *occupancy, const struct cpuset *probed,
		    enum occupancy_probe probe);
void occupancy_free(struct occupancy *occupancy);

/* NULL if the CPU is free. */
const struct occupancy_reason *occupancy_occupant(const struct occupancy *occupancy, int cpu);
/* Writes why the CPU must not be probed, or "" if it is free. */
void occupancy_explain(const struct occupancy *occupancy, int cpu, char *reason, size_t size);
