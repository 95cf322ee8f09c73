/* Numbers as line protocol has them. */
#pragma once

#include "base/util.h"

#define NUMBER_SIZE 32

/*
 * These write fewer than NUMBER_SIZE bytes and no NUL, and return the end. A float has the fewest
 * digits that read back as `value`, laid out as by Go: 5, 1.788688e+06, 1.2e-07.
 */
char *number_put_float(char *out, double value);
char *number_put_int(char *out, int64_t value);
char *number_put_uint(char *out, uint64_t value);
