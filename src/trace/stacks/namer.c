/* Walks a user stack, names its frames, and joins them with the kernel's. */
#include "trace/stacks/namer.h"

#include <inttypes.h>
#include <string.h>

#include "base/duration.h"
#include "base/text.h"
#include "trace/stacks/binary_cache.h"
#include "trace/stacks/demangle.h"
#include "trace/stacks/jit_cache.h"
#include "trace/stacks/kernel_frames.h"
#include "trace/stacks/limit_note.h"
#include "trace/stacks/processes.h"

#define USER_DEPTH 64
#define NAME_LIMIT 200
#define UNKNOWN "[unknown]"
#define FILE_WAIT_NS (3 * NS_PER_S)

struct stack_namer {
	char *root;
	struct kernel_symbols kernel;
	struct errands errands;
	struct processes processes;
	struct binary_cache binaries;
	struct jit_cache jits;
	unsigned limits;
};

/* The walk along one user stack. */
struct walk {
	struct stack_namer *namer;
	struct address_space *space;
	struct mapped_file_users users;
	struct unwind_state state;
	struct buf name; /* of the present frame */
};

struct stack_namer *stack_namer_new(const struct host *host, const struct task_view *tasks)
{
	struct stack_namer *namer = calloc(1, sizeof(*namer));
	struct host own_host = *host;
	struct task_view own_view = *tasks;

	if (namer)
		namer->root = strdup(host->root);
	if (!namer || !namer->root) {
		free(namer);
		return NULL;
	}
	own_host.root = own_view.root = namer->root;
	namer->kernel.root = namer->binaries.root = namer->jits.root = namer->root;
	namer->errands.wait_ns = FILE_WAIT_NS;
	namer->binaries.errands = namer->jits.errands = &namer->errands;
	processes_open(&namer->processes, &own_host, &own_view, &namer->errands);
	return namer;
}

void stack_namer_free(struct stack_namer *namer)
{
	if (!namer)
		return;
	processes_close(&namer->processes);
	errands_free(&namer->errands);
	binary_cache_free(&namer->binaries);
	jit_cache_free(&namer->jits);
	kernel_symbols_free(&namer->kernel);
	free(namer->root);
	free(namer);
}

static void add_frame(struct buf *names, const char *name)
{
	char cut[NAME_LIMIT + sizeof("...")];
	size_t length = strnlen(name, NAME_LIMIT);

	/* A cut does not split a character. */
	for (int i = 0; i < 3 && length == NAME_LIMIT - (size_t)i && (name[length] & 0xc0) == 0x80;
	     i++)
		length--;
	STR_FORMAT(cut, "%.*s%s", (int)length, name, name[length] ? "..." : "");
	text_add_printable(names, cut);
	buf_add(names, "", 1);
}

static void name_by_offset(struct walk *walk, const struct mapping *mapping, uint64_t offset)
{
	buf_printf(&walk->name, "%s+0x%" PRIx64,
		   mapping->path ? strrchr(mapping->path, '/') + 1 : "[vdso]", offset);
}

/* A JIT that maps its code twice, to write it and to run it, uses a file that has no folder. */
static bool is_shared_memory(const struct mapping *mapping)
{
	return mapping->path &&
	       (str_after(mapping->path, "/memfd:") || str_equal(mapping->path, "/dev/zero") ||
		str_equal(mapping->path, "/anon_hugepage"));
}

/* These two name the present frame, and step to its caller. They return false if there is none. */
static bool pass_jit_frame(struct walk *walk)
{
	const char *name =
		jit_cache_find(&walk->namer->jits, walk->space, walk->users.ids[0],
			       walk->state.sample->time_ns, unwind_address(&walk->state));

	buf_puts(&walk->name, name ?: "[jit]");
	return unwind_by_frame_pointer(&walk->state);
}

static bool pass_file_frame(struct walk *walk, struct mapping *mapping)
{
	const struct binary *binary =
		binary_cache_get(&walk->namer->binaries, mapping, &walk->users);
	uint64_t offset = unwind_address(&walk->state) - mapping->start, address;

	if (mapping->kind == MAPPING_FILE)
		offset += mapping->offset;
	if (!binary || !binary_address(binary, offset, &address)) {
		if (is_shared_memory(mapping))
			return pass_jit_frame(walk);
		name_by_offset(walk, mapping, offset);
		return false;
	}

	enum cfi_step step = binary->has_no_tables ? CFI_NO_RULE : CFI_LAST;
	bool is_return = !walk->state.is_exact;
	if (binary->cfi)
		step = cfi_step(binary->cfi, address, &walk->state);
	else if (step == CFI_LAST && !cfi_is_available())
		walk->namer->limits |= STACK_LIMIT_LIBDW;

	/* A signal handler returns to the very start of the code that ends the signal. */
	bool is_signal = step == CFI_STEPPED && is_return && walk->state.is_exact;
	const char *symbol = symbols_find(&binary->symbols, address);
	if (is_signal)
		buf_puts(&walk->name, "[signal]");
	else if (symbol)
		demangle(symbol, &walk->name);
	else if (binary->cfi && step != CFI_NO_RULE)
		name_by_offset(walk, mapping,
			       offset - address + eh_frame_function_start(&binary->index, address));
	else
		name_by_offset(walk, mapping, offset);

	return step == CFI_NO_RULE ? unwind_by_frame_pointer(&walk->state) : step == CFI_STEPPED;
}

static void add_user_frames(struct stack_namer *namer, const struct stack_table_sample *sample,
			    struct buf *names)
{
	struct walk walk = { .namer = namer };
	bool has_caller = true;

	walk.space = processes_find(&namer->processes, sample, &walk.users);
	unwind_start(&walk.state, sample);
	for (int depth = 0; walk.space && has_caller && depth < USER_DEPTH; depth++) {
		struct mapping *mapping =
			address_spaces_find(&namer->processes.spaces, walk.space, sample->time_ns,
					    unwind_address(&walk.state));

		/* A value that points at no code may be a secret, and is not shown. */
		if (!mapping || mapping->kind == MAPPING_DATA)
			break;
		buf_clear(&walk.name);
		has_caller = mapping->kind == MAPPING_ANONYMOUS ? pass_jit_frame(&walk)
								: pass_file_frame(&walk, mapping);
		add_frame(names, buf_str(&walk.name));
		names->failed |= walk.name.failed;
	}
	explicit_bzero(&walk.state, sizeof(walk.state));
	buf_free(&walk.name);
}

size_t stack_namer_name(struct stack_namer *namer, const struct stack_table_sample *sample,
			struct buf *names)
{
	struct kernel_frames kernel;

	kernel_frames_find(&namer->kernel, sample, &kernel);
	if (kernel.is_hidden)
		namer->limits |= STACK_LIMIT_KALLSYMS;
	FOR_EACH(name, kernel.names, kernel.count)
		add_frame(names, **name ? *name : UNKNOWN);
	if (sample->has_user_part && kernel.leads_from_user)
		add_user_frames(namer, sample, names);
	return kernel.count;
}

unsigned stack_namer_limits(const struct stack_namer *namer)
{
	return namer->limits | namer->processes.limits | namer->binaries.limits;
}

bool stack_namer_is_behind(struct stack_namer *namer)
{
	return namer->processes.band && side_band_is_behind(namer->processes.band);
}

void stack_namer_note_hotplug(struct stack_namer *namer)
{
	if (namer->processes.band)
		side_band_note_hotplug(namer->processes.band);
}

uint64_t stack_namer_follow(struct stack_namer *namer)
{
	return processes_follow(&namer->processes);
}
