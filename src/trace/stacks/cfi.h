/*
 * A file's call frame information, which leads from a frame to its caller's without frame pointers.
 * libdw interprets it, and is loaded when it is first needed.
 *
 * libdwfl's unwinder is not used: it maps the files, wants them anew for each process, and falls
 * back on frame pointers without saying so.
 */
#pragma once

#include "trace/stacks/eh_frame.h"
#include "trace/stacks/unwind.h"

struct cfi;

enum cfi_step {
	CFI_STEPPED,
	CFI_NO_RULE, /* the tables lack the address, or need a stack pointer that was lost */
	CFI_LAST,    /* the frame is the outermost, or its caller is beyond the copy of the stack */
};

bool cfi_is_available(void);
/* Copies sections that eh_frame_vet has passed. NULL if libdw is missing or refuses them. */
struct cfi *cfi_new(const struct eh_frame_section *frames, const struct eh_frame_section *index);
void cfi_free(struct cfi *cfi);

/* `address` is unwind_address as the file counts it. Only CFI_STEPPED changes the state. */
enum cfi_step cfi_step(struct cfi *cfi, uint64_t address, struct unwind_state *state);
