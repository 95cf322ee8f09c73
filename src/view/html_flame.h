/* The page's flame graph of the lost time of all CPUs. */
#pragma once

#include "view/html_charts.h"

/* Adds a section, unless the result has no stacks. Its size is bounded, even with --all. */
int html_flame_add(const struct html_charts *charts, struct error *err);
