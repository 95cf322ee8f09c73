/*
 * tracefs instances of our own. Unlike perf events they outlive the process. So each owner holds a
 * lock on its instance, and any quietcore may remove an instance that is not locked. libtracefs is
 * not used, as EL9's version cannot be pointed at a mount of our own.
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

/* The instance starts with recording switched off. `role` is the last part of its name. */
int tracefs_instance_create(struct tracefs_instance *instance, const struct tracefs *tracefs,
			    const char *role, struct error *err);
/*
 * Both accept a zeroed instance. Abandoning unlocks the instance and leaves it for a later
 * clean-up. Destroying does the same if another program has the instance open.
 */
void tracefs_instance_destroy(struct tracefs_instance *instance);
void tracefs_instance_abandon(struct tracefs_instance *instance);

/* A failure comes with the kernel's own explanation, where it gives one. */
PRINTF_LIKE(4, 5)
int tracefs_instance_write(const struct tracefs_instance *instance, const char *text,
			   struct error *err, const char *file, ...);
/* A filter that the kernel refuses is left out, so it must only save work. It may be "". */
int tracefs_instance_enable(const struct tracefs_instance *instance, const char *system,
			    const char *event, const char *filter, struct error *err);
