/* Memory for copies of stacks, which hold their users' secrets. */
#pragma once

#include <stddef.h>

/*
 * Returns zeroed memory that neither a core dump nor a forked child gets, or NULL. A page takes
 * room only once it has been used.
 */
void *secret_map(size_t size);
/* Accepts NULL. */
void secret_unmap(void *memory, size_t size);
