/* C++ symbols, by the Itanium ABI. The demangler is libstdc++'s, which is loaded on demand. */
#pragma once

#include "base/buf.h"

/* The symbol starts with "_Z". After a failure, `out` may hold a part of the name. */
bool demangle_cxx(const char *symbol, struct buf *out);
