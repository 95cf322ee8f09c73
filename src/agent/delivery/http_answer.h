/* What a store's answer means for the lines that were posted. */
#pragma once

#include "base/util.h"

/*
 * For a status other than 2xx. Returns what a queue's `send` does. With 0, the server has taken
 * all but `*refused_count` lines.
 */
int http_answer_judge(long status, const char *body, uint64_t *refused_count);
