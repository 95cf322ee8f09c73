/* Reads a binary's symbols and unwinding tables, and finds its separate debug file. */
#include "trace/stacks/binary.h"

#include <limits.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include "trace/stacks/user_file.h"

#define TABLE_LIMIT (32U << 20)
#define CHECKSUM_LIMIT (256U << 20)
#define DEBUG_FOLDER "/usr/lib/debug"

static bool has_checksum(int fd, uint64_t size, uint32_t expected)
{
	unsigned char block[64 << 10];
	uLong crc = crc32(0, NULL, 0);

	if (size > CHECKSUM_LIMIT)
		return false;
	for (uint64_t at = 0; at < size; at += sizeof(block)) {
		size_t length = MIN(sizeof(block), size - at);

		if (!user_file_read(fd, at, block, length))
			return false;
		crc = crc32(crc, block, length);
	}
	return crc == expected;
}

/* The debug file of another build would give wrong names. */
static bool read_debug_file(int root_fd, const char *path, const struct elf_file_links *wanted,
			    struct symbols *out)
{
	struct stat status;
	AUTO_CLOSE int path_fd = user_file_find(root_fd, path, 0);
	AUTO_CLOSE int fd = user_file_open(path_fd, &status);
	AUTO_ELF_FILE struct elf_file file = { 0 };
	struct elf_file_links links;

	if (fd < 0 || !elf_file_open(fd, &file))
		return false;
	elf_file_read_links(&file, &links);
	if (wanted->build_id[0] ? !str_equal(links.build_id, wanted->build_id)
				: !has_checksum(fd, status.st_size, wanted->debug_crc))
		return false;
	return elf_file_read_symbols(&file, ".symtab", out);
}

/* The places are those where gdb looks. */
static bool find_debug_file(int root_fd, const char *path, const struct elf_file_links *links,
			    struct symbols *out)
{
	static const struct {
		const char *before, *after;
	} places[] = { { "", "" }, { "", "/.debug" }, { DEBUG_FOLDER, "" } };
	const char *slash = strrchr(path, '/');
	char candidate[PATH_MAX];

	STR_FORMAT(candidate, DEBUG_FOLDER "/.build-id/%.2s/%s.debug", links->build_id,
		   links->build_id + 2);
	if (links->build_id[0] && read_debug_file(root_fd, candidate, links, out))
		return true;
	if (!links->debug_name[0] || !slash)
		return false;
	FOR_EACH(place, places, ARRAY_SIZE(places)) {
		STR_FORMAT(candidate, "%s%.*s%s/%s", place->before, (int)(slash - path), path,
			   place->after, links->debug_name);
		if (read_debug_file(root_fd, candidate, links, out))
			return true;
	}
	return false;
}

static void read_symbols(const struct elf_file *file, const char *path, const int *root_fds,
			 size_t root_count, struct symbols *out)
{
	struct elf_file_links links;

	if (elf_file_read_symbols(file, ".symtab", out))
		return;
	elf_file_read_links(file, &links);
	FOR_EACH(root_fd, root_fds, root_count)
		if (find_debug_file(*root_fd, path, &links, out))
			return;
	elf_file_read_symbols(file, ".dynsym", out);
}

static bool read_table(const struct elf_file *file, const char *name, struct eh_frame_section *out)
{
	const Elf64_Shdr *section = elf_file_section(file, name);

	out->address = section ? section->sh_addr : 0;
	return elf_file_read(file, section, TABLE_LIMIT, &out->bytes);
}

static void read_tables(const struct elf_file *file, struct binary *out)
{
	struct eh_frame_section frames = { 0 };

	read_table(file, ".eh_frame_hdr", &out->index);
	if (read_table(file, ".eh_frame", &frames) && eh_frame_vet(&frames, &out->index)) {
		out->has_no_tables = !frames.bytes.length;
		out->cfi = frames.bytes.length ? cfi_new(&frames, &out->index) : NULL;
	} else {
		out->has_no_tables = !elf_file_section(file, ".eh_frame");
		buf_free(&out->index.bytes);
	}
	/* libdw keeps a few words of its own for each entry that it has read. */
	out->bytes += 2 * (frames.bytes.length + out->index.bytes.length);
	buf_free(&frames.bytes);
}

void binary_read(int fd, const char *path, const int *root_fds, size_t root_count,
		 struct binary *out)
{
	AUTO_ELF_FILE struct elf_file file = { 0 };

	if (!elf_file_open(fd, &file))
		return;
	out->segment_count =
		elf_file_code_segments(&file, out->segments, ARRAY_SIZE(out->segments));
	read_symbols(&file, path, root_fds, root_count, &out->symbols);
	out->bytes = symbols_bytes(&out->symbols);
	read_tables(&file, out);
}

void binary_read_vdso(struct binary *out)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	AUTO_CLOSE int fd = image ? memfd_create("vdso", MFD_CLOEXEC) : -1;

	/* The headers of the sections are the last part of the image. */
	if (fd >= 0 && write(fd, image, image->e_shoff + image->e_shnum * sizeof(Elf64_Shdr)) > 0)
		binary_read(fd, "", NULL, 0, out);
}

void binary_free(struct binary *binary)
{
	symbols_free(&binary->symbols);
	cfi_free(binary->cfi);
	buf_free(&binary->index.bytes);
	*binary = (struct binary){ 0 };
}

bool binary_address(const struct binary *binary, uint64_t offset, uint64_t *out)
{
	FOR_EACH(segment, binary->segments, binary->segment_count)
		if (offset >= segment->p_offset && offset - segment->p_offset < segment->p_filesz) {
			*out = offset - segment->p_offset + segment->p_vaddr;
			return true;
		}
	return false;
}
