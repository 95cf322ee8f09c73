/* Reads an ELF file's headers, sections and symbols with pread. */
#include "trace/stacks/elf_file.h"

#include <string.h>
#include <sys/stat.h>

#include "trace/stacks/user_file.h"

#define SEGMENT_LIMIT 256
#define SECTION_LIMIT 4096
#define SECTION_NAMES_LIMIT (256U << 10)
#define SYMBOL_TABLE_LIMIT (32U << 20)
#define STRING_TABLE_LIMIT (128U << 20)
#define KEPT_NAMES_LIMIT (64U << 20)
#define NAME_LIMIT 2048

bool elf_file_open(int fd, struct elf_file *out)
{
	const Elf64_Ehdr *header = &out->header;

	*out = (struct elf_file){ .fd = fd };
	if (!user_file_read(fd, 0, &out->header, sizeof(*header)) ||
	    memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
	    header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != ELF_FILE_MACHINE ||
	    header->e_shentsize != sizeof(Elf64_Shdr) || header->e_shnum > SECTION_LIMIT ||
	    header->e_shstrndx >= header->e_shnum)
		return false;

	out->sections = calloc(header->e_shnum, sizeof(Elf64_Shdr));
	if (!out->sections || !user_file_read(fd, header->e_shoff, out->sections,
					      header->e_shnum * sizeof(Elf64_Shdr)))
		return false;
	out->section_count = header->e_shnum;
	return elf_file_read(out, &out->sections[header->e_shstrndx], SECTION_NAMES_LIMIT,
			     &out->section_names);
}

void elf_file_close(struct elf_file *file)
{
	free(file->sections);
	buf_free(&file->section_names);
}

const Elf64_Shdr *elf_file_section(const struct elf_file *file, const char *name)
{
	FOR_EACH(section, file->sections, file->section_count)
		if (section->sh_name < file->section_names.length &&
		    section->sh_type != SHT_NOBITS &&
		    str_equal(file->section_names.data + section->sh_name, name))
			return section;
	return NULL;
}

bool elf_file_read(const struct elf_file *file, const Elf64_Shdr *section, size_t limit,
		   struct buf *out)
{
	struct stat status;

	buf_clear(out);
	if (!section || section->sh_flags & SHF_COMPRESSED || section->sh_size > limit ||
	    fstat(file->fd, &status) < 0 || section->sh_size > (uint64_t)status.st_size)
		return false;

	char *bytes = buf_reserve(out, section->sh_size);
	if (!bytes)
		return false;

	bool is_read = user_file_read(file->fd, section->sh_offset, bytes, section->sh_size);
	buf_end_at(out, is_read ? bytes + section->sh_size : bytes);
	return is_read;
}

size_t elf_file_code_segments(const struct elf_file *file, Elf64_Phdr *out, size_t limit)
{
	Elf64_Phdr segments[SEGMENT_LIMIT];
	size_t total = MIN(file->header.e_phnum, SEGMENT_LIMIT), count = 0;

	if (!user_file_read(file->fd, file->header.e_phoff, segments, total * sizeof(*segments)))
		return 0;
	FOR_EACH(segment, segments, total)
		if (segment->p_type == PT_LOAD && segment->p_flags & PF_X && count < limit)
			out[count++] = *segment;
	return count;
}

static void read_build_id(const struct elf_file *file, struct elf_file_links *out)
{
	const size_t id_at = sizeof(Elf64_Nhdr) + sizeof(ELF_NOTE_GNU);
	AUTO_BUF struct buf note = { 0 };
	Elf64_Nhdr header;

	if (!elf_file_read(file, elf_file_section(file, ".note.gnu.build-id"), 1024, &note) ||
	    note.length < id_at)
		return;
	memcpy(&header, note.data, sizeof(header));
	if (header.n_type != NT_GNU_BUILD_ID || header.n_namesz != sizeof(ELF_NOTE_GNU) ||
	    header.n_descsz < 2 || header.n_descsz > note.length - id_at ||
	    header.n_descsz > sizeof(out->build_id) / 2)
		return;
	for (size_t i = 0; i < header.n_descsz; i++)
		str_format(out->build_id + 2 * i, 3, "%02x", (unsigned char)note.data[id_at + i]);
}

/* The section holds a file's name, padding, and the CRC of that file. */
static void read_debug_link(const struct elf_file *file, struct elf_file_links *out)
{
	AUTO_BUF struct buf link = { 0 };

	if (!elf_file_read(file, elf_file_section(file, ".gnu_debuglink"), sizeof(out->debug_name),
			   &link) ||
	    strlen(link.data) + 1 + sizeof(out->debug_crc) > link.length || strchr(link.data, '/'))
		return;
	STR_COPY(out->debug_name, link.data);
	memcpy(&out->debug_crc, link.data + link.length - sizeof(out->debug_crc),
	       sizeof(out->debug_crc));
}

void elf_file_read_links(const struct elf_file *file, struct elf_file_links *out)
{
	*out = (struct elf_file_links){ 0 };
	read_build_id(file, out);
	read_debug_link(file, out);
}

struct function {
	uint64_t start;
	uint32_t size, name;
	uint16_t length, underscores;
	bool is_local;
};

/* Of a function's aliases, the one that its users know comes first: write, not __GI___write. */
static int compare_functions(const void *left, const void *right)
{
	const struct function *a = left, *b = right;

	if (a->start != b->start)
		return COMPARE(a->start, b->start);
	if (a->underscores != b->underscores)
		return COMPARE(a->underscores, b->underscores);
	if (a->is_local != b->is_local)
		return COMPARE(a->is_local, b->is_local);
	return a->length != b->length ? COMPARE(a->length, b->length) : COMPARE(a->name, b->name);
}

static bool to_function(const Elf64_Sym *symbol, const struct buf *strings, struct function *out)
{
	int type = ELF64_ST_TYPE(symbol->st_info);

	/* Without a size, it would lend its name to the stripped functions after it. */
	if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol->st_shndx == SHN_UNDEF ||
	    !symbol->st_size || symbol->st_size > UINT32_MAX || symbol->st_name >= strings->length)
		return false;

	const char *name = strings->data + symbol->st_name;
	size_t length = strnlen(name, NAME_LIMIT);
	const char *version = memchr(name, '@', length);

	*out = (struct function){
		.start = symbol->st_value,
		.size = symbol->st_size,
		.name = symbol->st_name,
		.length = version ? (size_t)(version - name) : length,
		.is_local = ELF64_ST_BIND(symbol->st_info) == STB_LOCAL,
	};
	while (out->underscores < out->length && name[out->underscores] == '_')
		out->underscores++;
	return out->length;
}

bool elf_file_read_symbols(const struct elf_file *file, const char *section, struct symbols *out)
{
	const Elf64_Shdr *header = elf_file_section(file, section);
	AUTO_BUF struct buf table = { 0 }, strings = { 0 };
	AUTO_FREE struct function *functions = NULL;
	size_t count = 0;

	if (!header || header->sh_link >= file->section_count ||
	    !elf_file_read(file, header, SYMBOL_TABLE_LIMIT, &table) ||
	    !elf_file_read(file, &file->sections[header->sh_link], STRING_TABLE_LIMIT, &strings))
		return false;
	functions = calloc(table.length / sizeof(Elf64_Sym) + 1, sizeof(*functions));
	if (!functions)
		return false;
	FOR_EACH(symbol, (const Elf64_Sym *)table.data, table.length / sizeof(Elf64_Sym))
		count += to_function(symbol, &strings, &functions[count]);
	ARRAY_SORT(functions, count, compare_functions);

	FOR_EACH(function, functions, count) {
		if (function != functions && function->start == function[-1].start)
			continue;
		if (out->names.length > KEPT_NAMES_LIMIT ||
		    !symbols_add(out, function->start, function->size,
				 strings.data + function->name, function->length))
			break;
	}
	return out->count;
}
