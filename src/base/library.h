/*
 * A shared library that is loaded only when a configuration needs it. If the network libraries and
 * their dependencies were linked in, they would cost every command megabytes, and most of its
 * start-up time.
 */
#pragma once

#include "base/error.h"

struct library {
	const char *files; /* blank-separated; the first that loads is used */
	const char *const *names;
	size_t count;
	void **pointers;
};

/*
 * FUNCTIONS is a macro that calls its argument with the name of each function. LIBRARY_TABLE makes
 * the body of a struct of pointers from it, and LIBRARY_OF describes a variable of that struct for
 * library_load.
 */
#define LIBRARY_POINTER(name) __typeof__(name) *(name);
#define LIBRARY_NAME(name) #name,
#define LIBRARY_TABLE(FUNCTIONS)           \
	{                                  \
		FUNCTIONS(LIBRARY_POINTER) \
	}
#define LIBRARY_OF(table, files, FUNCTIONS)                                            \
	(&(struct library){ (files), (const char *const[]){ FUNCTIONS(LIBRARY_NAME) }, \
			    sizeof(table) / sizeof(void *), (void **)&(table) })

/* The error of a feature whose build option was off. */
#define library_left_out(err, what, option)                                                  \
	error_set((err), ENOSYS,                                                             \
		  "this quietcore was built without %s; build it with -D%s=enabled", (what), \
		  (option))

/* Fills the table of pointers, unless it is filled already. Any thread may call it. */
int library_load(const struct library *library, struct error *err);
