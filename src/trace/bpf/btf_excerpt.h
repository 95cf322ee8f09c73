/*
 * A copy of the few kernel types that the programs read.
 *
 * libbpf searches all of the kernel's types for each type of the programs, which would be a quarter
 * of the time that a run takes to start. It is given this excerpt to search instead.
 */
#pragma once

#include "trace/bpf/libbpf.h"

/* Writes the kernel's structs and enums that have a namesake in `ours`. 0 or a negated errno. */
int btf_excerpt_write(const struct btf *kernel, const struct btf *ours, int fd);
