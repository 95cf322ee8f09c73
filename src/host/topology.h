/*
 * How the online CPUs are grouped, at seven levels. An "object" is one member of a level, such as a
 * core or a socket. Its id is only a label, and ids may be sparse or large.
 */
#pragma once

#include "host/host.h"

enum topology_level {
	LEVEL_HWTHREAD,
	LEVEL_CORE,
	LEVEL_LLC,
	LEVEL_DIE,
	LEVEL_MEMORY_DOMAIN,
	LEVEL_SOCKET,
	LEVEL_NODE,
	LEVELS,
};
extern const char *const level_names[LEVELS];

struct topology {
	struct cpuset cpus;
	int cpu_limit;
	struct topology_objects {
		int *ids; /* of its objects, which are in the order of their lowest CPUs */
		size_t count;
		int *object_of; /* for each CPU, an index into `ids`, or -1 */
	} levels[LEVELS];
};

#define AUTO_TOPOLOGY __attribute__((cleanup(topology_free)))
int topology_read(const struct host *host, struct topology *out, struct error *err);
void topology_free(struct topology *topology);

int level_parse(const char *text, enum topology_level *out, struct error *err);
/* The index of the object that holds `cpu`, or -1: a CPU may be offline, or have no memory node. */
int topology_object_of(const struct topology *topology, enum topology_level level, int cpu);
/* Whether each object of `fine` lies within one object of `coarse`. */
bool topology_nests(const struct topology *topology, enum topology_level fine,
		    enum topology_level coarse);
struct cpuset topology_cpus_of(const struct topology *topology, enum topology_level level,
			       int object);
