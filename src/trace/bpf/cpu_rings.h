/* Gives CPUs their rings. */
#pragma once

#include "trace/bpf/ring.h"

/* A ring that is wanted. */
struct cpu_ring {
	int cpu;
	size_t size;
	struct ring_reader *reader;
};

/*
 * Creates and maps each ring, and puts it in the map "rings", whose descriptor is `rings_fd`. Each
 * is added to `epoll_fd`, unless that is negative. It keeps no descriptor, and holds as many at a
 * time as `spare_descriptors` allows. Returns 0 or a negated errno; the caller unmaps the readers
 * in any case.
 */
int cpu_rings_create(const struct cpu_ring *rings, size_t count, int rings_fd, int epoll_fd,
		     size_t spare_descriptors);
