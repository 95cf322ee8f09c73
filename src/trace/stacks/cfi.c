/* Asks libdw for the rules of a frame, and applies them to its registers. */
#include "trace/stacks/cfi.h"

#if HAS_LIBDW

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <pthread.h>
#include <string.h>

#include "base/library.h"
#include "trace/stacks/elf_file.h"

/* libdw brings libelf with it. */
#define FUNCTIONS(F)           \
	F(elf_version)         \
	F(elf_memory)          \
	F(elf_end)             \
	F(dwarf_getcfi_elf)    \
	F(dwarf_cfi_end)       \
	F(dwarf_cfi_addrframe) \
	F(dwarf_frame_info)    \
	F(dwarf_frame_cfa)     \
	F(dwarf_frame_register)

#define DEPTH_LIMIT 16
#define OPERATION_LIMIT 64
/* libdw keeps each expression that it has decoded, at 32 bytes an operation, until it is reset. */
#define DECODED_LIMIT 4096

static struct LIBRARY_TABLE(FUNCTIONS) lib;
static bool is_loaded;

struct cfi {
	struct buf image; /* an ELF file of our own making, with the two sections and no more */
	Elf *elf;
	Dwarf_CFI *tables;
	size_t decoded; /* no fewer than the operations that `tables` keeps */
};

static void load(void)
{
	struct error ignored;

	is_loaded = library_load(LIBRARY_OF(lib, "libdw.so.1", FUNCTIONS), &ignored) == 0 &&
		    lib.elf_version(EV_CURRENT) != EV_NONE;
}

bool cfi_is_available(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load);
	return is_loaded;
}

static Elf64_Shdr add_section(struct buf *image, const struct eh_frame_section *section,
			      size_t name)
{
	Elf64_Shdr header = {
		.sh_name = name,
		.sh_type = SHT_PROGBITS,
		.sh_addr = section->address,
		.sh_offset = image->length,
		.sh_size = section->bytes.length,
	};

	buf_add(image, buf_str(&section->bytes), section->bytes.length);
	buf_repeat(image, 0, (long)(-image->length % 8));
	return header;
}

static void make_image(struct buf *image, const struct eh_frame_section *frames,
		       const struct eh_frame_section *index)
{
	static const char names[32] = "\0.eh_frame\0.eh_frame_hdr";
	Elf64_Ehdr header = {
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			     EV_CURRENT },
		.e_type = ET_DYN,
		.e_machine = ELF_FILE_MACHINE,
		.e_version = EV_CURRENT,
		.e_ehsize = sizeof(header),
		.e_shentsize = sizeof(Elf64_Shdr),
		.e_shnum = index->bytes.length ? 4 : 3,
		.e_shstrndx = 1,
	};
	Elf64_Shdr sections[4] = {
		[1] = { .sh_type = SHT_STRTAB,
			.sh_offset = sizeof(header),
			.sh_size = sizeof(names) },
	};

	buf_reserve(image, frames->bytes.length + index->bytes.length + 1024);
	buf_add(image, &header, sizeof(header));
	buf_add(image, names, sizeof(names));
	sections[2] = add_section(image, frames, 1);
	sections[3] = add_section(image, index, 1 + sizeof(".eh_frame"));
	header.e_shoff = image->length;
	buf_add(image, sections, sizeof(sections));
	if (!image->failed)
		memcpy(image->data, &header, sizeof(header));
}

struct cfi *cfi_new(const struct eh_frame_section *frames, const struct eh_frame_section *index)
{
	struct cfi *cfi = cfi_is_available() ? calloc(1, sizeof(*cfi)) : NULL;

	if (!cfi)
		return NULL;
	make_image(&cfi->image, frames, index);
	if (!cfi->image.failed)
		cfi->elf = lib.elf_memory(cfi->image.data, cfi->image.length);
	if (cfi->elf)
		cfi->tables = lib.dwarf_getcfi_elf(cfi->elf);
	if (cfi->tables)
		return cfi;
	cfi_free(cfi);
	return NULL;
}

void cfi_free(struct cfi *cfi)
{
	if (!cfi)
		return;
	if (cfi->tables)
		lib.dwarf_cfi_end(cfi->tables);
	if (cfi->elf)
		lib.elf_end(cfi->elf);
	buf_free(&cfi->image);
	free(cfi);
}

/* A DWARF expression at work. It knows what compilers, linkers and libc write, and has no loops. */
struct machine {
	struct cfi *cfi;
	const struct unwind_state *state;
	uint64_t frame_address;
	uint64_t values[DEPTH_LIMIT];
	size_t depth;
	bool is_value; /* the result is the register's value, and not where it was saved */
};

static bool push(struct machine *machine, uint64_t value)
{
	if (machine->depth == DEPTH_LIMIT)
		return false;
	machine->values[machine->depth++] = value;
	return true;
}

static bool push_register(struct machine *machine, uint64_t number, uint64_t offset)
{
	uint64_t value;

	return unwind_register(machine->state, number, &value) && push(machine, value + offset);
}

static bool combine(uint8_t operation, uint64_t *left, uint64_t right)
{
	if (operation == DW_OP_plus)
		*left += right;
	else if (operation == DW_OP_minus)
		*left -= right;
	else if (operation == DW_OP_mul)
		*left *= right;
	else if (operation == DW_OP_and)
		*left &= right;
	else if (operation == DW_OP_shl && right < 64)
		*left <<= right;
	else if (operation == DW_OP_ge)
		*left = (int64_t)*left >= (int64_t)right;
	else
		return false;
	return true;
}

static bool operate(struct machine *machine, const Dwarf_Op *op)
{
	if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
		return push(machine, op->atom - DW_OP_lit0);
	if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts)
		return push(machine, op->number);
	if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
		return push_register(machine, op->atom - DW_OP_breg0, op->number);
	if (op->atom == DW_OP_bregx)
		return push_register(machine, op->number, op->number2);
	if (op->atom == DW_OP_call_frame_cfa)
		return push(machine, machine->frame_address);
	if (op->atom == DW_OP_regx) {
		machine->is_value = true;
		return push_register(machine, op->number, 0);
	}
	if (!machine->depth)
		return false;

	uint64_t *top = &machine->values[machine->depth - 1];
	switch (op->atom) {
	case DW_OP_stack_value:
		machine->is_value = true;
		return true;
	case DW_OP_plus_uconst:
		*top += op->number;
		return true;
	case DW_OP_deref:
		return unwind_read(machine->state, *top, top);
	case DW_OP_drop:
		machine->depth--;
		return true;
	default:
		return --machine->depth && combine(op->atom, top - 1, *top);
	}
}

static bool evaluate(struct machine *machine, const Dwarf_Op *ops, size_t count, uint64_t *out)
{
	machine->depth = 0;
	machine->is_value = false;
	if (count > OPERATION_LIMIT)
		return false;
	FOR_EACH(op, ops, count)
		if (!operate(machine, op))
			return false;
	if (machine->depth)
		*out = machine->values[machine->depth - 1];
	return machine->depth;
}

/* Finds the value that a register had in the caller. */
static bool restore(struct machine *machine, Dwarf_Frame *frame, int number, bool is_return,
		    uint64_t *out)
{
	const struct unwind_state *state = machine->state;
	Dwarf_Op space[3], *ops;
	size_t count;

	if (lib.dwarf_frame_register(frame, number, space, &ops, &count) != 0)
		return false;
	if (ops != space)
		machine->cfi->decoded += count;
	/*
	 * An undefined return address marks the outermost frame. Other undefined registers are
	 * kept, since libdw 0.188 counts rbx among them although a callee must preserve it.
	 */
	if (!count)
		return !(is_return && ops) && unwind_register(state, number, out);
	if (!evaluate(machine, ops, count, out))
		return false;
	if (machine->is_value)
		return true;
	/* An epilogue has popped it, and compilers do not update the rule for that. */
	if (*out < state->registers[STACK_REGISTER_SP] && !is_return)
		return unwind_register(state, number, out);
	return unwind_read(state, *out, out);
}

static enum cfi_step apply(struct cfi *cfi, Dwarf_Frame *frame, struct unwind_state *state)
{
	struct machine machine = { .cfi = cfi, .state = state };
	struct unwind_state caller = { .sample = state->sample };
	bool is_signal = false;
	int return_register = lib.dwarf_frame_info(frame, NULL, NULL, &is_signal);
	uint64_t frame_address, address;
	Dwarf_Op *ops;
	size_t count;

	if (return_register < 0 || lib.dwarf_frame_cfa(frame, &ops, &count) != 0)
		return CFI_LAST;
	cfi->decoded += count;
	if (!evaluate(&machine, ops, count, &frame_address))
		return state->lost >> STACK_REGISTER_SP & 1 ? CFI_NO_RULE : CFI_LAST;
	machine.frame_address = frame_address;
	/* Only a function that has called nothing can do without stack of its own. */
	if (frame_address < state->registers[STACK_REGISTER_SP] + !state->is_exact ||
	    !restore(&machine, frame, return_register, true, &address))
		return CFI_LAST;
	for (int i = 0; i < STACK_REGISTER_PC; i++)
		if (i != STACK_REGISTER_SP &&
		    !restore(&machine, frame, i, false, &caller.registers[i]))
			caller.lost |= UINT64_C(1) << i;
	caller.registers[STACK_REGISTER_SP] = frame_address;
	unwind_return_to(&caller, address);
	caller.is_exact = is_signal;
	*state = caller;
	return CFI_STEPPED;
}

static void reset(struct cfi *cfi)
{
	Dwarf_CFI *fresh = lib.dwarf_getcfi_elf(cfi->elf);

	if (!fresh)
		return;
	lib.dwarf_cfi_end(cfi->tables);
	cfi->tables = fresh;
	cfi->decoded = 0;
}

enum cfi_step cfi_step(struct cfi *cfi, uint64_t address, struct unwind_state *state)
{
	Dwarf_Frame *frame;

	if (cfi->decoded > DECODED_LIMIT)
		reset(cfi);
	if (lib.dwarf_cfi_addrframe(cfi->tables, address, &frame) != 0)
		return CFI_NO_RULE;

	enum cfi_step step = apply(cfi, frame, state);
	free(frame);
	return step;
}

#else

bool cfi_is_available(void)
{
	return false;
}

struct cfi *cfi_new(UNUSED const struct eh_frame_section *frames,
		    UNUSED const struct eh_frame_section *index)
{
	return NULL;
}

void cfi_free(UNUSED struct cfi *cfi)
{
}

enum cfi_step cfi_step(UNUSED struct cfi *cfi, UNUSED uint64_t address,
		       UNUSED struct unwind_state *state)
{
	return CFI_LAST;
}

#endif
