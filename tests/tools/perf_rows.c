/* Prints the counts in perf's output on standard input: stamp, CPU, event, value and unit. */
#include <stdio.h>

#include "agent/collectors/perf/cmd_output.h"

int main(void)
{
	char line[4096];
	struct perf_row row;

	while (fgets(line, sizeof(line), stdin)) {
		enum perf_line kind = perf_row_parse(line, &row);

		if (kind == PERF_LINE_AMBIGUOUS)
			puts("ambiguous");
		else if (kind == PERF_LINE_COUNT)
			printf("%s\t%d\t%s\t%.*f\t%s\n", row.stamp, row.cpu, row.event, 6,
			       row.absent ? __builtin_nan("") : row.value, row.unit);
	}
	return 0;
}
