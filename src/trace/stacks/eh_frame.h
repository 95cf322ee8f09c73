/*
 * Vets a file's unwinding tables before libdw is given them. libdw allocates by the register
 * numbers, the nesting and the expressions that it finds there, so a few crafted bytes could take
 * all memory.
 */
#pragma once

#include "base/buf.h"

/* The contents of ".eh_frame" or ".eh_frame_hdr", and its address in the file. */
struct eh_frame_section {
	struct buf bytes;
	uint64_t address;
};

/*
 * True if the tables hold only what compilers write. It cuts `frames` at its end marker. It empties
 * `index` if that is not sound, as the frames can also be searched without it.
 */
bool eh_frame_vet(struct eh_frame_section *frames, struct eh_frame_section *index);
/* The last start of a function at or before `address`, by a vetted index. Else `address` itself. */
uint64_t eh_frame_function_start(const struct eh_frame_section *index, uint64_t address);
