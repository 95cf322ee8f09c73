/*
 * The BPF object that is built into quietcore: which of its programs a request calls for, and their
 * life in the kernel. Nothing is pinned, so all of it ends with the process, however that dies.
 */
#pragma once

#include "trace/source.h"

struct bpf_object;
struct object;

/* Runs of programs that the kernel has skipped, because the same program was running on that CPU.
 */
struct object_misses {
	uint64_t events; /* that the CPUs' histories need */
	uint64_t names;	 /* of wakers, senders and functions */
};

/* Chooses the programs and their settings. The error says in one line why BPF cannot be used. */
int object_open(const struct trace_request *request, struct object **out, struct error *err);
/* How many descriptors the object holds once it is attached. */
size_t object_descriptors(const struct object *object);
int object_load(struct object *object, struct error *err);
/* Switches the tracepoints on, which interrupts every CPU. So does object_close. */
int object_attach(struct object *object, struct error *err);
/* Sends the CPU one IPI, unless it is offline. */
void object_interrupt(const struct object *object, int cpu);
/* Accepts NULL. */
void object_close(struct object *object);

/* For sizing maps before the load. */
struct bpf_object *object_handle(const struct object *object);
/* The number of CPUs that this kernel can ever have. */
int object_cpu_limit(const struct object *object);
/* Why stacks have no user part on this kernel, or NULL. */
const char *object_no_user_stacks(const struct object *object);
/* After the load: how much the programs can tell of a thread's place in the kernel. */
enum trace_places object_places(const struct object *object);
/* The object keeps these descriptors. The names must exist. */
int object_map_fd(const struct object *object, const char *name);
int object_program_fd(const struct object *object, const char *name);

/* The misses since the last call. Unless `is_thorough`, it asks only where they can be expected. */
struct object_misses object_take_misses(struct object *object, bool is_thorough);
