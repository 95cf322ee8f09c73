/* Decides whether a sleep is a stall or a wait for work. docs/stalls.md has the same rules. */
#pragma once

#include "host/system_call.h"
#include "noise/stalls/part.h"
#include "trace/place.h"

enum classify_verdict {
	CLASSIFY_STALL,
	CLASSIFY_IDLE,
	CLASSIFY_NOT_KNOWN,
};

/* The kinds of all system calls, looked up once. */
struct classify_calls {
	uint8_t kinds[SYSTEM_CALL_LIMIT];
};

void classify_calls_init(struct classify_calls *calls);
enum system_call_kind classify_call(const struct classify_calls *calls, struct place place);
/* The name of the place's call, or NULL. */
const char *classify_call_name(struct place place);
/*
 * Sets the reason and the name of `out`. `is_in_fault` says that the thread's latest page fault has
 * not ended.
 */
enum classify_verdict classify_sleep(const struct classify_calls *calls, struct place place,
				     bool is_in_fault, struct stall_part *out);
