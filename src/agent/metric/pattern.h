/* Regular expressions, with a limit on the work of one match. */
#pragma once

#include "base/error.h"

struct pattern;

int pattern_compile(const char *text, struct pattern **out, struct error *err);
void pattern_free(struct pattern *pattern);
/* 1 if it matches anywhere in `text`, 0 if not, and negative if the limit was hit. */
int pattern_match(const struct pattern *pattern, const char *text);
