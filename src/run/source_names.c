/* The table of the sources' names. */

#include "run/source_names.h"

static const char *const names[] = {
	[TRACE_SOURCE_AUTO] = "auto",
	[TRACE_SOURCE_BPF] = "bpf",
	[TRACE_SOURCE_PERF] = "perf",
};

bool run_source_named(const char *name, enum trace_source_choice *out)
{
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (str_equal(names[i], name)) {
			*out = (enum trace_source_choice)i;
			return true;
		}
	return false;
}
