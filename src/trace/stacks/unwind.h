/* The registers of one frame of a user stack, and the copy of the stack that they lead into. */
#pragma once

#include "trace/stacks/sample.h"

struct unwind_state {
	uint64_t registers[STACK_TABLE_REGISTERS];
	uint64_t lost; /* a bit for each register whose value is not known */
	bool is_exact; /* the program counter is where the code stopped, and no return address */
	const struct stack_table_sample *sample;
};

void unwind_start(struct unwind_state *state, const struct stack_table_sample *sample);
/* An address inside the frame's instruction. A return address may be past the function's end. */
uint64_t unwind_address(const struct unwind_state *state);
/* These return false if the value is not known. */
bool unwind_register(const struct unwind_state *state, uint64_t number, uint64_t *out);
bool unwind_read(const struct unwind_state *state, uint64_t address, uint64_t *out);
/* Makes `address` the program counter, without the signature that arm64 may have put into it. */
void unwind_return_to(struct unwind_state *state, uint64_t address);

/* Steps to the caller by the frame pointer. That is a guess, which the caller must check. */
bool unwind_by_frame_pointer(struct unwind_state *state);
