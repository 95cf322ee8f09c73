/*
 * A struct is copied with all that it contains, so every member keeps its place and size. Pointers
 * lose their targets, as libbpf looks up each struct that a program reaches by its own name.
 */

#include "trace/bpf/btf_excerpt.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/buf.h"

struct name {
	const char *text;
	size_t length;
};

struct excerpt {
	const struct btf *kernel;
	struct btf *copy;
	int *copy_ids; /* by the kernel's id; 0 if the type has not been copied */
	int pointer_id;
	struct name *names;
	size_t name_count;
};

static void excerpt_free(struct excerpt *excerpt)
{
	libbpf.btf__free(excerpt->copy);
	free(excerpt->copy_ids);
	free(excerpt->names);
}

/* As libbpf sees it: without a suffix after three underscores, and empty for other kinds. */
static struct name name_of(const struct btf *btf, uint32_t id)
{
	const struct btf_type *type = libbpf.btf__type_by_id(btf, id);

	if (!btf_is_composite(type) && !btf_is_any_enum(type))
		return (struct name){ "", 0 };

	const char *text = libbpf.btf__name_by_offset(btf, type->name_off) ?: "";
	const char *suffix = strstr(text, "___");
	return (struct name){ text, suffix ? (size_t)(suffix - text) : strlen(text) };
}

static bool is_wanted(const struct excerpt *excerpt, struct name name)
{
	if (!name.length)
		return false;
	FOR_EACH(wanted, excerpt->names, excerpt->name_count)
		if (wanted->length == name.length && !memcmp(wanted->text, name.text, name.length))
			return true;
	return false;
}

/* How many other types this one contains. An array has its element and its index. */
static uint32_t count_parts(const struct btf_type *type)
{
	if (btf_is_array(type))
		return 2;
	return btf_is_composite(type) ? btf_vlen(type) : 0;
}

/* Where a type holds the id of a part. Adding another type to the BTF moves it. */
static uint32_t *part_of(const struct btf *btf, uint32_t id, uint32_t index)
{
	const struct btf_type *type = libbpf.btf__type_by_id(btf, id);

	if (btf_is_array(type))
		return index ? &btf_array(type)->index_type : &btf_array(type)->type;
	return &btf_members(type)[index].type;
}

/* Returns the id of the copy, or a negated errno. Typedefs and qualifiers are left out. */
/* NOLINTNEXTLINE(misc-no-recursion): the kernel has checked that no type contains itself. */
static int copy_type(struct excerpt *excerpt, uint32_t declared_id)
{
	int id = libbpf.btf__resolve_type(excerpt->kernel, declared_id);

	if (id < 0)
		return id;
	if (excerpt->copy_ids[id])
		return excerpt->copy_ids[id];

	const struct btf_type *type = libbpf.btf__type_by_id(excerpt->kernel, id);
	if (btf_is_ptr(type))
		return excerpt->pointer_id;

	int copy_id = libbpf.btf__add_type(excerpt->copy, excerpt->kernel, type);
	if (copy_id < 0)
		return copy_id;
	excerpt->copy_ids[id] = copy_id;
	for (uint32_t i = 0; i < count_parts(type); i++) {
		int part_id = copy_type(excerpt, *part_of(excerpt->kernel, id, i));

		if (part_id < 0)
			return part_id;
		*part_of(excerpt->copy, copy_id, i) = part_id;
	}
	return copy_id;
}

int btf_excerpt_create(char path[BTF_EXCERPT_PATH_SIZE])
{
	AUTO_CLOSE int fd = memfd_create("quietcore-types", MFD_CLOEXEC);
	struct rlimit size;

	/* The limit on a file's size holds for files in memory too. */
	if (fd < 0 || getrlimit(RLIMIT_FSIZE, &size) < 0 || size.rlim_cur != RLIM_INFINITY)
		return -1;
	str_format(path, BTF_EXCERPT_PATH_SIZE, "/proc/self/fd/%d", fd);
	return access(path, R_OK) == 0 ? MOVE_FD(fd) : -1;
}

int btf_excerpt_write(const struct btf *kernel, const struct btf *ours, int fd)
{
	uint32_t kernel_count = libbpf.btf__type_cnt(kernel);
	uint32_t our_count = libbpf.btf__type_cnt(ours), size = 0;
	__attribute__((cleanup(excerpt_free))) struct excerpt excerpt = {
		.kernel = kernel,
		.copy = libbpf.btf__new_empty(),
		.copy_ids = calloc(kernel_count, sizeof(*excerpt.copy_ids)),
		.names = calloc(our_count, sizeof(*excerpt.names)),
	};

	if (!excerpt.copy || !excerpt.copy_ids || !excerpt.names)
		return -ENOMEM;
	excerpt.pointer_id = libbpf.btf__add_ptr(excerpt.copy, 0);
	if (excerpt.pointer_id < 0)
		return excerpt.pointer_id;
	for (uint32_t id = 1; id < our_count; id++) {
		struct name name = name_of(ours, id);

		if (name.length)
			excerpt.names[excerpt.name_count++] = name;
	}
	for (uint32_t id = 1; id < kernel_count; id++) {
		int rc = is_wanted(&excerpt, name_of(kernel, id)) ? copy_type(&excerpt, id) : 0;

		if (rc < 0)
			return rc;
	}

	struct buf bytes = { .data = (char *)libbpf.btf__raw_data(excerpt.copy, &size) };
	bytes.length = size;
	return bytes.data ? buf_write_fd(&bytes, fd) : -ENOMEM;
}
