/*
 * What stacks need of a program or a library: its functions' names and its unwinding tables. They
 * are held in memory, as an open file would keep its mount busy.
 */
#pragma once

#include "trace/stacks/cfi.h"
#include "trace/stacks/elf_file.h"

/* All zero stands for a file that could not be read. */
struct binary {
	Elf64_Phdr segments[8]; /* those with code */
	size_t segment_count;
	struct symbols symbols;
	struct cfi *cfi;	       /* NULL if its tables cannot be used, or: */
	bool has_no_tables;	       /* as in a Go program */
	struct eh_frame_section index; /* may be empty */
	size_t bytes;		       /* about what it takes in memory */
};

/*
 * Reads an ELF file into a zeroed `out`. If it is stripped, its debug file is looked for under
 * each of `root_fds`, by build id and next to `path`.
 */
void binary_read(int fd, const char *path, const int *root_fds, size_t root_count,
		 struct binary *out);
/* Reads our own vDSO, which every 64-bit process has too. */
void binary_read_vdso(struct binary *out);
void binary_free(struct binary *binary);

/* Turns an offset in the file into the address by which its symbols and tables go. */
bool binary_address(const struct binary *binary, uint64_t offset, uint64_t *out);
