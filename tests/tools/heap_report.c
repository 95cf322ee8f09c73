/*
 * Preloaded into the agent. Whenever a test opens the FIFO that HEAP_REPORT names, this writes how
 * many bytes of heap are allocated. Unlike resident memory, that number does not depend on how the
 * allocator or a sanitizer keeps freed blocks.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static size_t (*sanitizer_bytes)(void);

static size_t allocated_bytes(void)
{
	if (sanitizer_bytes)
		return sanitizer_bytes();

	struct mallinfo2 heap = mallinfo2();
	return heap.uordblks + heap.hblkhd;
}

static void *report(void *path)
{
	for (;;) {
		char text[32];
		int fd = open(path, O_WRONLY | O_CLOEXEC);

		if (fd < 0)
			return NULL;
		/* A reader that has already gone is no fault. */
		(void)!write(fd, text, snprintf(text, sizeof(text), "%zu\n", allocated_bytes()));
		close(fd);
		usleep(10000);
	}
}

__attribute__((constructor)) static void start(void)
{
	char *path = getenv("HEAP_REPORT");
	sigset_t every, before;
	pthread_t thread;

	/* The programs that start the agent, and those that it starts, load this library too. */
	if (!path || strcmp(program_invocation_short_name, "quietcore") != 0)
		return;
	*(void **)&sanitizer_bytes = dlsym(RTLD_DEFAULT, "__sanitizer_get_current_allocated_bytes");
	sigfillset(&every);
	pthread_sigmask(SIG_SETMASK, &every, &before);
	pthread_create(&thread, NULL, report, path);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}
