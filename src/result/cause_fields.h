/* The JSON keys of a cause, and of its parts that other objects have too. */
#pragma once

#include "result/cause.h"
#include "result/schema.h"

extern const struct schema_field cause_fields[], cause_id_fields[], cause_stack_fields[];
/* Of struct frames and struct owner. */
extern const struct schema_field cause_frames_fields[], cause_owner_fields[];
