/* Findings as text: the evidence, the remedy, and a command that can be pasted. */
#pragma once

#include "result/run.h"
#include "view/page.h"

void findings_write(struct page *page, const struct result_finding *findings, size_t count);
