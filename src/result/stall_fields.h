/* The JSON keys of stalls. */
#pragma once

#include "result/schema.h"
#include "result/stall.h"

/* Of struct stall_party, struct stall and struct stall_summary. */
extern const struct schema_field stall_party_fields[], stall_fields[], stall_summary_fields[];
