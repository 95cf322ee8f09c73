/* Picks the demangler for a symbol. */
#include "trace/stacks/demangle.h"

#include <string.h>

#include "trace/stacks/demangle_cxx.h"
#include "trace/stacks/demangle_rust.h"

#define SYMBOL_LIMIT 4096

/* Rust's older symbols are valid C++ symbols too, so they come first. */
static const struct {
	const char *prefix;
	bool (*demangle)(const char *symbol, struct buf *out);
} schemes[] = {
	{ "_R", demangle_rust },
	{ "_ZN", demangle_old_rust },
	{ "_Z", demangle_cxx },
};

void demangle(const char *symbol, struct buf *out)
{
	size_t start = out->length;

	FOR_EACH(scheme, schemes, ARRAY_SIZE(schemes)) {
		if (!str_after(symbol, scheme->prefix) || strlen(symbol) > SYMBOL_LIMIT)
			continue;
		if ((scheme->demangle(symbol, out) && out->length > start) || out->failed)
			return;
		buf_cut(out, start);
	}
	buf_puts(out, symbol);
}
