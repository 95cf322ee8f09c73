/* Reads a frame's registers and stack, and follows frame pointers. */
#include "trace/stacks/unwind.h"

#include <string.h>

#if defined(__aarch64__)
#define ADDRESS_MASK ((UINT64_C(1) << 48) - 1)
/* The frame pointer leads into the frame, so it does not tell where the caller's stack starts. */
#define LOST_BY_FRAME_POINTER (UINT64_C(1) << STACK_REGISTER_SP)
#else
#define ADDRESS_MASK UINT64_MAX
#define LOST_BY_FRAME_POINTER 0
#endif

void unwind_start(struct unwind_state *state, const struct stack_table_sample *sample)
{
	*state = (struct unwind_state){ .is_exact = true, .sample = sample };
	memcpy(state->registers, sample->registers, sizeof(state->registers));
}

uint64_t unwind_address(const struct unwind_state *state)
{
	return state->registers[STACK_REGISTER_PC] - !state->is_exact;
}

bool unwind_register(const struct unwind_state *state, uint64_t number, uint64_t *out)
{
	if (number >= STACK_TABLE_REGISTERS || state->lost >> number & 1)
		return false;
	*out = state->registers[number];
	return true;
}

bool unwind_read(const struct unwind_state *state, uint64_t address, uint64_t *out)
{
	const struct stack_table_sample *sample = state->sample;
	uint64_t offset = address - sample->registers[STACK_REGISTER_SP];

	if (offset > sample->user_stack_size || sample->user_stack_size - offset < sizeof(*out))
		return false;
	memcpy(out, (const char *)sample->user_stack + offset, sizeof(*out));
	return true;
}

void unwind_return_to(struct unwind_state *state, uint64_t address)
{
	state->registers[STACK_REGISTER_PC] = address & ADDRESS_MASK;
	state->is_exact = false;
}

bool unwind_by_frame_pointer(struct unwind_state *state)
{
	uint64_t record, outer, address;

	if (!unwind_register(state, STACK_REGISTER_FP, &record) || record % sizeof(record) ||
	    record < state->registers[STACK_REGISTER_SP] || !unwind_read(state, record, &outer) ||
	    !unwind_read(state, record + sizeof(record), &address))
		return false;
	state->registers[STACK_REGISTER_FP] = outer;
	state->registers[STACK_REGISTER_SP] = record + 2 * sizeof(record);
	state->lost |= LOST_BY_FRAME_POINTER;
	unwind_return_to(state, address);
	return true;
}
