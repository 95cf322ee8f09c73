/* Finding tracefs, without leaving a mount behind. */
#pragma once

#include "base/error.h"

struct tracefs {
	int fd;
	char dir[32]; /* a root for the kfile functions, valid while `fd` is open */
};

/*
 * Uses the mount under `root` if there is one, and else a mount that is attached nowhere and ends
 * with the descriptor. The error says how to get access.
 */
int tracefs_open(const char *root, struct tracefs *out, struct error *err);
void tracefs_close(struct tracefs *tracefs);
#define AUTO_TRACEFS __attribute__((cleanup(tracefs_close)))
#define TRACEFS_CLOSED ((struct tracefs){ .fd = -1 })
