/* Findings as text: the evidence, the remedy, and a command that can be pasted. */
#pragma once

#include "result/run.h"
#include "view/page.h"

#define FINDINGS_HEADING "What to do (quietcore changes nothing itself)"
#define FINDINGS_CHECKS_HEADING "Failed isolation checks"

/* What a finding's command is for: a fix changes the machine, and a hint shows where to look. */
struct findings_purpose {
	const char *name; /* "fix", "risky" or "hint" */
	const char *words;
	enum page_style style;
};

/* A numbered list. */
void findings_write(struct page *page, const struct result_finding *findings, size_t count);
/* NULL for a finding from an older file, whose command may be either. */
const struct findings_purpose *findings_purpose_of(const struct result_finding *finding);
/* The name may come from a file, so it is no safer to print than a thread's. */
const char *findings_basis_name(const struct result_finding *finding);
