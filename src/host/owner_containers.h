/*
 * The names of pods and containers, from the files that the kubelet, Docker and Podman keep. Each
 * function returns false, and leaves `out` as it was, if the name is not there.
 */
#pragma once

#include <sys/types.h>

#include "base/util.h"

/* Kubernetes limits its names to these lengths. */
struct owner_pod {
	char name[254], namespace[64];
	char container[64]; /* or "" */
};

/* `container_id` may be "". */
bool owner_read_pod(const char *root, const char *uid, const char *container_id,
		    struct owner_pod *out);
/* `user` is NULL for a container of the system's, and else the uid of a rootless one's user. */
bool owner_read_docker_name(const char *root, const char *id, const uid_t *user, char *out,
			    size_t size);
bool owner_read_podman_name(const char *root, const char *id, const uid_t *user, char *out,
			    size_t size);
