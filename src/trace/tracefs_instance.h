/*
 * tracefs instances of our own. Unlike perf events they outlive the process, so each is locked by
 * its owner, and whoever finds one unlocked may remove it (see leftovers.h). libtracefs is not used
 * for them, as EL9's cannot be pointed at a mount of our own.
 */
#pragma once

#include "base/buf.h"
#include "host/tracefs.h"

#define TRACEFS_INSTANCE_PREFIX "quietcore-"

struct tracefs_instance {
	bool exists;
	int lock_fd;
	char name[64];
	char dir[128]; /* a root for the kfile functions */
};

/* Held while instances are made or reclaimed. Returns a descriptor, or a negated errno. */
int tracefs_instances_lock(const struct tracefs *tracefs);

/* It starts with recording switched off. `role` ends its name. */
int tracefs_instance_create(struct tracefs_instance *instance, const struct tracefs *tracefs,
			    const char *role, struct error *err);
/* Both accept a zeroed one. One that someone holds open stays, abandoned, for tracefs_cleanup. */
void tracefs_instance_destroy(struct tracefs_instance *instance);
void tracefs_instance_abandon(struct tracefs_instance *instance);

/* A failure comes with the kernel's own explanation, where it gives one. */
PRINTF_LIKE(4, 5)
int tracefs_instance_write(const struct tracefs_instance *instance, const char *text,
			   struct error *err, const char *file, ...);
/* A filter that the kernel refuses is left out, so it must only save work. It may be "". */
int tracefs_instance_enable(const struct tracefs_instance *instance, const char *system,
			    const char *event, const char *filter, struct error *err);
