/* What changed between two runs, CPU by CPU and cause by cause. */
#pragma once

#include "diagnose/result.h"
#include "view/page.h"

void compare_write(struct page *page, const struct result *before, const struct result *after);
