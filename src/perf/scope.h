/* An event's scope: the topology level that one of its counts covers, such as a socket. */
#pragma once

#include "host/topology.h"
#include "perf/events.h"

enum topology_level scope_of(const struct topology *topology, const struct event *event);
/* Whether the event can be summed per `level`, which must not split an object of its scope. */
bool scope_fits(const struct topology *topology, const struct event *event,
		enum topology_level level);
/* Where to open a part, so that the `wanted` CPUs are covered and nothing is counted twice. */
struct cpuset scope_cpus(const struct topology *topology, const struct event *event,
			 const struct event_part *part, const struct cpuset *wanted);
