/*
 * Reads an owner from the path of a cgroup alone.
 *
 * The path is read from the root down, and the first owner ends the search. Whoever owns a cgroup
 * can name the cgroups below it freely, so those names prove nothing. The one exception is a user's
 * systemd: its units and containers are recognised, but always as that user's.
 */
#pragma once

#include <sys/types.h>

#include "base/util.h"

#define OWNER_CGROUP_SIZE 512

enum owner_path_manager {
	OWNER_NONE,
	OWNER_SLURM,
	OWNER_KUBERNETES,
	OWNER_DOCKER,
	OWNER_PODMAN,
	OWNER_LIBVIRT,
	OWNER_SYSTEMD,
};

#define OWNER_CONTAINER_ID_LENGTH 64

struct owner_path {
	enum owner_path_manager manager;
	/* A job's id, a pod's uid, a container's id, a virtual machine's name or a unit's name. */
	char id[256];
	char container_id[OWNER_CONTAINER_ID_LENGTH + 1]; /* within a pod, or "" */
	uint64_t domain_id;				  /* libvirt's number for the machine */
	bool has_uid;
	uid_t uid;
	bool is_users; /* it is below that user's systemd, so the user has chosen its name */

	/* These are lengths of a start of the path. */
	size_t length;	       /* the owner's own cgroup */
	size_t vouched_length; /* the part that is true only if root has named it */
};

/* The manager is OWNER_NONE if the path names no owner. */
struct owner_path owner_path_parse(const char *path);
/*
 * The same, but it also looks at who may write to the cgroups on the way, since an administrator
 * can hand any cgroup to a user.
 */
struct owner_path owner_path_verify(const char *root, const char *path);

/* The word for the `kind` of struct owner. */
const char *owner_path_kind(const struct owner_path *parsed);
/* Whether Slurm names a job's cgroup like this, as it does from 26.05 on: "sEKNKTV3WPV500". */
bool owner_path_is_sluid(const char *name);
/* Copies a path. One that is too long loses whole components, so that no name is changed. */
void owner_path_copy(char out[OWNER_CGROUP_SIZE], const char *path);
