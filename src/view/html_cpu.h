/* One CPU's section of the HTML page. */
#pragma once

#include "result/compare.h"
#include "view/html_charts.h"

struct html_cpu {
	const struct noise_cpu *cpu;	  /* a measured one */
	const struct compare_cpu *change; /* NULL unless an earlier run measured the CPU too */
	bool is_open;			  /* otherwise the section is folded */
	bool has_charts;
};

int html_cpu_add(const struct html_charts *charts, const struct html_cpu *section,
		 struct error *err);
