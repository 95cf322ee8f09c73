/* The unit of the times in line protocol. */
#pragma once

#include "agent/config/options.h"

/* "s", "ms", "us" or "ns", and InfluxDB's other spellings. 0 if it is none. */
int64_t precision_parse(const char *text);
/* The same, and InfluxDB 1's "m" and "h", in which no sink writes. */
int64_t precision_parse_received(const char *text);
option_reader option_precision; /* int64_t; an empty text changes nothing */
const char *precision_name(int64_t precision_ns);
