/* Whose a thread is: the job, pod, container, virtual machine or systemd unit of its cgroup. */
#pragma once

#include "base/util.h"

#define OWNER_CGROUP_SIZE 512

/* All of it is empty if the owner is not known. Users choose the names, so they are untrusted. */
struct owner {
	char kind[16]; /* "job", "pod", "container", "vm" or "unit"; a file may have another word */
	char name[256];
	char user[64];	    /* of a job */
	char namespace[64]; /* of a pod */
};
