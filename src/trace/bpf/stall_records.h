/* The records that the programs of stalls.bpf.h write to a CPU's ring. */
#pragma once

#include "trace/bpf/capture_records.h"

#define RECORD_DEVICE_SIZE 32

/* The comments give each type's struct. None of them names the running thread. */
enum stall_record_type {
	STALL_FIRST_RECORD = CAPTURE_TYPES_END,
	STALL_TICK = STALL_FIRST_RECORD, /* stall_place */
	STALL_FAULT,			 /* stall_place, with the fault's address */
	STALL_CALL_BEGIN,		 /* stall_place, whose `address` is the call's age */
	STALL_CALL_END,			 /* stall_place */
	STALL_RECLAIM_BEGIN,		 /* stall_place */
	STALL_RECLAIM_END,		 /* stall_place */
	STALL_STACK,			 /* stall_stack, whose `value` is the stack */
	STALL_PROGRESS,			 /* record_head, whose `value` is the thread */
	STALL_SIGNAL,			 /* record_head, whose `value` is the thread */
	STALL_DISK,			 /* stall_disk, whose `value` is the thread */
};

struct stall_place {
	struct record_head head;
	struct place place;
	__u64 address;
};

struct stall_stack {
	struct record_head head;
	__u32 host_tid;
};

struct stall_disk {
	struct record_head head;
	char name[RECORD_DEVICE_SIZE];
};
