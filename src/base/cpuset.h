/* A set of CPU numbers, as a plain value. Start from `{ 0 }`. */
#pragma once

#include <sys/types.h>

#include "base/buf.h"
#include "base/error.h"

/* Twice the most that Linux can be built for. */
#define CPUSET_LIMIT 16384

struct cpuset {
	unsigned long words[CPUSET_LIMIT / (8 * sizeof(unsigned long))];
};

#define CPUSET_FOR_EACH(cpu, set)                                               \
	for (int cpu = cpuset_next((set), 0); /* NOLINT(*-macro-parentheses) */ \
	     (cpu) >= 0; (cpu) = cpuset_next((set), (cpu) + 1))

struct cpuset cpuset_of(int cpu);
void cpuset_add(struct cpuset *set, int cpu);
void cpuset_remove(struct cpuset *set, int cpu);
bool cpuset_has(const struct cpuset *set, int cpu);
/* The lowest member that is at least `from`, or -1. */
int cpuset_next(const struct cpuset *set, int from);
/* The last member of the unbroken run that starts at `first`. */
int cpuset_run_end(const struct cpuset *set, int first);
int cpuset_count(const struct cpuset *set);
bool cpuset_is_empty(const struct cpuset *set);
bool cpuset_equal(const struct cpuset *a, const struct cpuset *b);
bool cpuset_overlaps(const struct cpuset *a, const struct cpuset *b);

struct cpuset cpuset_union(const struct cpuset *a, const struct cpuset *b);
struct cpuset cpuset_common(const struct cpuset *a, const struct cpuset *b);
struct cpuset cpuset_minus(const struct cpuset *a, const struct cpuset *b);

/* Reads a list like "0-2,5". An empty text is the empty set. */
int cpuset_parse(const char *text, struct cpuset *out, struct error *err);
/* Reads the kernel's hexadecimal form, like "ff,00000001". */
bool cpuset_parse_mask(const char *text, struct cpuset *out);
void cpuset_format(const struct cpuset *set, struct buf *out);
void cpuset_format_mask(const struct cpuset *set, struct buf *out);

/* "CPU 1" or "CPUs 0-2,5", for a sentence. A long list is cut. */
struct cpuset_label {
	char text[80];
};
struct cpuset_label cpuset_label(const struct cpuset *set);

/* Get and set a thread's affinity. A `tid` of 0 is the caller. Both return a negated errno. */
int cpuset_get_affinity(pid_t tid, struct cpuset *out);
int cpuset_set_affinity(pid_t tid, const struct cpuset *set);
