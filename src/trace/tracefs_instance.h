/*
 * tracefs instances of our own. Unlike perf events they outlive the process, so each is locked by
 * its owner, and whoever finds one unlocked may remove it (see leftovers.h). libtracefs is not used
 * for them, as EL9's cannot be pointed at a mount of our own.
 */
#pragma once

#include "base/buf.h"
#include "host/tracefs.h"

#define INSTANCE_PREFIX "quietcore-"

struct instance {
	bool exists;
	int lock_fd;
	char name[64];
	char dir[128]; /* a root for the kfile functions */
};

/* Held while instances are made or reclaimed. Returns a descriptor, or a negated errno. */
int instances_lock(const struct tracefs *tracefs);

/* It starts with recording switched off. `role` ends its name. */
int instance_create(struct instance *instance, const struct tracefs *tracefs, const char *role,
		    struct error *err);
/* Both accept a zeroed one. One that someone holds open stays, abandoned, for leftovers_clear. */
void instance_destroy(struct instance *instance);
void instance_abandon(struct instance *instance);

/* A failure comes with the kernel's own explanation, where it gives one. */
PRINTF_LIKE(4, 5)
int instance_write(const struct instance *instance, const char *text, struct error *err,
		   const char *file, ...);
/* A filter that the kernel refuses is left out, so it must only save work. It may be "". */
int instance_enable(const struct instance *instance, const char *system, const char *event,
		    const char *filter, struct error *err);
