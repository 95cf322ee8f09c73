/* Stands in for the BPF source in a build without it, and says so. */

#include "base/library.h"
#include "trace/source.h"

static int check(UNUSED const struct trace_request *request, struct error *err)
{
	return library_left_out(err, "BPF", "bpf");
}

static int refuse(const struct trace_request *request, UNUSED struct trace_source **out,
		  struct error *err)
{
	return check(request, err);
}

const struct trace_source_ops bpf_source_ops = {
	.name = "bpf",
	.supplies = ~TRACE_WANT_TRACER,
	.open = refuse,
	.check = check,
};
