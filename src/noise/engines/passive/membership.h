/*
 * Which threads belong to a watched cgroup. No event says that a thread has joined or left, so the
 * cgroup is listed again and again, and the engine holds events back until the next listing. A
 * thread is thus watched from the listing before it joined, to the listing after it left.
 */
#pragma once

#include "host/cgroup_threads.h"
#include "trace/event.h"

#define MEMBERSHIP_ANNOUNCED 256

struct membership {
	const char *root, *folder;
	const char *path;    /* of the cgroup, from its mount point */
	bool has_whole_path; /* sources name the cgroup by that path too */
	struct cgroup_threads latest, earlier;
	uint64_t listed_ns; /* when the latest listing began, on NOISE_CLOCK */
	uint64_t due_ns;    /* of the next one */
	/* Its groups that a source has named last. One may come and go between listings. */
	uint64_t announced[MEMBERSHIP_ANNOUNCED];
	size_t announced_count;
};

/* Both texts must outlive it. */
void membership_init(struct membership *membership, const char *root, const char *folder);
/* Lists the cgroup. Returns 0 or -ENOMEM. */
int membership_update(struct membership *membership);
/* Takes what on_cgroup of struct trace_sink gets. */
void membership_announce(struct membership *membership, uint64_t cgroup_id, const char *path);
/* The folder of the thread's cgroup. NULL if neither of the last two listings has the thread. */
const char *membership_folder_of(const struct membership *membership, pid_t tid);
/* Whether a thread is listed, or its event shows it in the cgroup. */
bool membership_has(const struct membership *membership, const struct trace_task *task);
/* Whether the last two listings were empty. One alone may miss a thread that is being moved. */
bool membership_is_empty(const struct membership *membership);
void membership_free(struct membership *membership);
