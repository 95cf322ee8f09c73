/* Builds the text of an error. */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_format(struct error *err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(err->text, sizeof(err->text), format, args);
	va_end(args);
}

void error_prefix(struct error *err, const char *format, ...)
{
	struct error inner = *err;
	char context[sizeof(err->text) / 2];
	va_list args;

	va_start(args, format);
	vsnprintf(context, sizeof(context), format, args);
	va_end(args);
	STR_FORMAT(err->text, "%s: %s", context, inner.text);
}

void error_explain(struct error *err, int code)
{
	struct error inner = *err;

	STR_FORMAT(err->text, "%.400s: %s", inner.text, strerror(code));
}
