/* Runs the programs for page faults on one CPU. They end when that CPU goes offline. */
#pragma once

#include "trace/bpf/object.h"

#define FAULT_EVENTS 3

struct fault_events {
	int fds[FAULT_EVENTS];
	size_t count;
};

/* Replaces the events, which may be zeroed. Returns 0 or perf's negated errno. */
int fault_events_open(struct fault_events *events, const struct object *object, int cpu);
void fault_events_close(struct fault_events *events);
