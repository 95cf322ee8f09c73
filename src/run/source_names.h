/* The words with which flags and configurations choose a source of kernel events. */
#pragma once

#include "trace/source.h"

/* False if `name` is not "auto", "bpf" or "perf". */
bool run_source_named(const char *name, enum trace_source_choice *out);
