/* Users, and giving up root. */
#pragma once

#include <linux/capability.h>
#include <sys/types.h>

#include "base/error.h"

#define CAPABILITY(number) (UINT64_C(1) << (number))

struct user {
	const char *name;
	uid_t uid;
	gid_t gid;
};

/* `name` may be a number. It must outlive `out`. */
int user_find(const char *name, struct user *out, struct error *err);
/*
 * Switches to `user`, and keeps only the capabilities in the mask `kept`. Capabilities belong to a
 * thread, so call this before any other thread starts.
 */
int user_become(const struct user *user, uint64_t kept, struct error *err);
/* Whether this thread has the capability, in its own user namespace. */
bool user_has_capability(int number);
/* Whether `uid` is the user who started us, directly or through sudo. */
bool user_is_caller(uid_t uid);
/* A user as the local files describe it. */
struct user_local {
	char name[64];	/* or the number */
	char home[256]; /* or "" */
};
/*
 * Reads /etc/passwd and logind's list of users. Unlike user_name it asks no directory service, so
 * it is safe while measuring.
 */
struct user_local user_read_local(const char *root, uid_t uid);
/* Writes the user's name, or the number if there is none. */
void user_name(uid_t uid, char *name, size_t size);
