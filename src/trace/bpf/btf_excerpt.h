/*
 * A copy of the few kernel types that the programs read.
 *
 * libbpf searches all of the kernel's types for each type of the programs, which would be a quarter
 * of the time that a run takes to start. It is given this excerpt to search instead.
 *
 * The excerpt has no typedefs, its types have other ids, and its pointers have no targets. So a
 * program must not ask about a typedef, or use bpf_core_type_id_kernel or bpf_core_type_matches.
 */
#pragma once

#include "trace/bpf/libbpf.h"

#define BTF_EXCERPT_PATH_SIZE 32

/*
 * Returns an empty file in memory, and the path by which libbpf can open it. Returns -1 where that
 * is not possible. libbpf then searches all types, which only takes longer.
 */
int btf_excerpt_create(char path[BTF_EXCERPT_PATH_SIZE]);
/* Writes the kernel's structs and enums that have a namesake in `ours`. 0 or a negated errno. */
int btf_excerpt_write(const struct btf *kernel, const struct btf *ours, int fd);
