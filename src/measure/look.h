/* A short look at who is using each CPU, before we put anything on one. */
#pragma once

#include "host/host.h"
#include "host/tasks.h"

struct occupant {
	int cpu, percent; /* 0 for a real-time thread that was held back all the while */
	pid_t id;	  /* 0 if no thread was caught there */
	char name[TASK_NAME_SIZE];
};

struct look {
	struct cpuset seen;	/* /proc/stat shows how these were used */
	struct cpuset occupied; /* other work used over half of them */
	struct cpuset hogged;	/* those of them with a real-time thread, which may never yield */
	struct occupant *occupants;
	size_t count;
};

#define AUTO_LOOK __attribute__((cleanup(look_free)))
/* Only a lack of memory fails. */
int look_at_cpus(const struct host *host, const struct task_view *tasks, uint64_t for_ns,
		 struct look *out);
void look_free(struct look *look);

/* Writes why the CPU must not be probed, or "" if it is free. */
void look_explain(const struct look *look, int cpu, char *reason, size_t size);
