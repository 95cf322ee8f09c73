/* Loads a shared library, and looks up its functions. */
#include "base/library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

/* Returns the first of the blank-separated files that loads, or NULL. */
static void *open_first(const char *files)
{
	char file[64];

	for (const char *rest = files; *rest; rest += strspn(rest, " ")) {
		STR_FORMAT(file, "%.*s", (int)strcspn(rest, " "), rest);

		void *handle = dlopen(file, RTLD_NOW | RTLD_LOCAL);
		if (handle)
			return handle;
		rest += strlen(file);
	}
	return NULL;
}

static int explain_failure(struct error *err)
{
	return error_set(err, ELIBACC, "this needs a library that is not installed: %.300s",
			 dlerror());
}

static int fill_table(const struct library *library, struct error *err)
{
	/* The last pointer is set only when all the others are. */
	if (library->pointers[library->count - 1])
		return 0;

	void *handle = open_first(library->files);
	if (!handle)
		return explain_failure(err);
	for (size_t i = 0; i < library->count; i++) {
		library->pointers[i] = dlsym(handle, library->names[i]);
		if (!library->pointers[i])
			return explain_failure(err);
	}
	return 0;
}

int library_load(const struct library *library, struct error *err)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

	pthread_mutex_lock(&lock);

	int rc = fill_table(library, err);
	pthread_mutex_unlock(&lock);
	return rc;
}
