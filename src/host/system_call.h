/* This architecture's system calls: their names, and what it means if a thread sleeps in one. */
#pragma once

#include "base/util.h"

#define SYSTEM_CALL_LIMIT 512

enum system_call_kind {
	/* An interruptible sleep in it is a wait for work, as in a read of a socket. */
	SYSTEM_CALL_OTHER,
	/* It only waits, perhaps by spinning, so its time on the CPU is no stall either. */
	SYSTEM_CALL_WAIT,
	SYSTEM_CALL_IO,	  /* any sleep in it waits for a device or a peer, as in a write */
	SYSTEM_CALL_LOCK, /* any sleep in it waits for the lock on a file */
	SYSTEM_CALL_EXIT, /* the thread has no more work, however long the call takes */
};

/* NULL if the kernel headers of the build did not have the call. */
const char *system_call_name(unsigned number);
/* It searches by name, so a caller that asks for each event should keep the answers. */
enum system_call_kind system_call_kind_of(unsigned number);
