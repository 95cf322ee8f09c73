/*
 * Reads the few parts of a 64-bit ELF file that stacks need. The file is untrusted. libelf can
 * read without mapping, but then allocates what the headers claim up to the file's size, and a
 * sparse file can have any size. Here every part is copied and has a limit.
 */
#pragma once

#include <elf.h>

#include "trace/stacks/symbols.h"

#if defined(__aarch64__)
#define ELF_FILE_MACHINE EM_AARCH64
#else
#define ELF_FILE_MACHINE EM_X86_64
#endif

struct elf_file {
	int fd; /* the caller's */
	Elf64_Ehdr header;
	Elf64_Shdr *sections;
	size_t section_count;
	struct buf section_names;
};

#define AUTO_ELF_FILE __attribute__((cleanup(elf_file_close)))
/* `out` must be closed even if this fails. */
bool elf_file_open(int fd, struct elf_file *out);
void elf_file_close(struct elf_file *file);

/* NULL if there is no such section, or if its contents were stripped. */
const Elf64_Shdr *elf_file_section(const struct elf_file *file, const char *name);
/* Replaces `out` with the contents of a section, which may be NULL. False above `limit` bytes. */
bool elf_file_read(const struct elf_file *file, const Elf64_Shdr *section, size_t limit,
		   struct buf *out);
/* Copies the headers of the segments with code. Returns how many. */
size_t elf_file_code_segments(const struct elf_file *file, Elf64_Phdr *out, size_t limit);

/* What leads to a separate debug file. The texts are empty if the file does not have them. */
struct elf_file_links {
	char build_id[2 * 64 + 1]; /* in hexadecimal */
	char debug_name[256];
	uint32_t debug_crc;
};
void elf_file_read_links(const struct elf_file *file, struct elf_file_links *out);

/* Fills an empty list from the section ".symtab" or ".dynsym". False if it stays empty. */
bool elf_file_read_symbols(const struct elf_file *file, const char *section, struct symbols *out);
