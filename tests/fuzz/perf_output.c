/* A line of perf's output that passes for a count has a finite value, or a reason for none. */
#include "agent/collectors/perf/cmd_output.h"

#include <math.h>

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = fuzz_text(data, size);
	char *line = text, *typed = strsep(&line, "\n");
	struct perf_row row;

	if (line && perf_row_parse(line, &row) == PERF_LINE_COUNT) {
		REQUIRE(row.absent || isfinite(row.value));
		REQUIRE(row.cpu >= -1 && row.cpu < CPUSET_LIMIT);
		perf_row_is_of(&row, typed);
	}
	return 0;
}
