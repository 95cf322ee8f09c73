/* Rust's symbols. After a failure, `out` may hold a part of the name. */
#pragma once

#include "base/buf.h"

/* The symbol starts with "_R", and follows the scheme "v0". */
bool demangle_rust(const char *symbol, struct buf *out);
/* The symbol starts with "_ZN". It is Rust's if its last part is a hash, which is left out. */
bool demangle_old_rust(const char *symbol, struct buf *out);
