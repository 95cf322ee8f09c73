/*
 * Waits at a known place, so that a test can take its stack. Each line of input is a command. At
 * the place, it prints its process and thread, and waits for an empty line.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifndef INNER
#define INNER inner
#endif
#define KEPT __attribute__((noipa))

void INNER(void);
void outer(void);

static volatile int after; /* a store to it prevents a tail call */

KEPT void INNER(void)
{
	char end;

	printf("%d %d\n", getpid(), gettid());
	fflush(stdout);
	after = (int)read(0, &end, 1);
}

KEPT static void middle(void)
{
	INNER();
	after = 1;
}

KEPT void outer(void)
{
	middle();
	after = 2;
}

KEPT __attribute__((noreturn)) static void never_returns(void)
{
	INNER();
	_exit(0);
}

/* The call is its last instruction, so the return address is in the next function. */
KEPT static void ends_with_call(void)
{
	never_returns();
}

KEPT static void handler(int number)
{
	INNER();
	after = number;
}

KEPT static void *in_thread(void *unused)
{
	outer();
	return unused;
}

KEPT static void read_clock(void)
{
	struct timespec now;

	printf("%d %d\n", getpid(), gettid());
	fflush(stdout);
	for (;;)
		clock_gettime(CLOCK_MONOTONIC, &now);
}

KEPT static void in_library(const char *path)
{
	void *library = dlopen(path, RTLD_NOW);

	((void (*)(void))dlsym(library, "outer"))();
	dlclose(library);
}

/* Writes a function that keeps a frame pointer and calls its argument, as a JIT would. */
KEPT static void in_written_code(const char *name)
{
#if defined(__aarch64__)
	static const unsigned code[] = { 0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd,
					 0xd65f03c0 };
#else
	static const unsigned char code[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3 };
#endif
	static char *page;
	char path[32];
	bool is_shared = !strcmp(name, "shared");

	if (!page)
		page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			    (is_shared ? MAP_SHARED : MAP_PRIVATE) | MAP_ANONYMOUS, -1, 0);
	memcpy(page, code, sizeof(code));
	__builtin___clear_cache(page, page + sizeof(code));
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());

	FILE *map = *name ? fopen(path, "a") : NULL;
	if (map) {
		fprintf(map, "%lx %zx %s\n", (unsigned long)page, sizeof(code), name);
		fclose(map);
	}
	((void (*)(void (*)(void)))page)(outer);
	after = 3;
}

static void fork_many(int count, const char *program)
{
	for (int i = 0; i < count; i++) {
		if (!vfork())
			_exit(execl(program, program, NULL));
		wait(NULL);
	}
	puts("done");
	fflush(stdout);
}

int main(int count, char **arguments)
{
	char line[4096];
	pthread_t thread;

	(void)count;
	setvbuf(stdin, NULL, _IONBF, 0);
	while (fgets(line, sizeof(line), stdin)) {
		char *rest = line, *word = strsep(&rest, " \n");

		rest[strcspn(rest, "\n")] = '\0';
		if (!strcmp(word, "call"))
			outer();
		else if (!strcmp(word, "end"))
			ends_with_call();
		else if (!strcmp(word, "signal"))
			signal(SIGUSR1, handler), raise(SIGUSR1);
		else if (!strcmp(word, "thread"))
			pthread_create(&thread, NULL, in_thread, NULL), pthread_join(thread, NULL);
		else if (!strcmp(word, "clock"))
			read_clock();
		else if (!strcmp(word, "library"))
			in_library(rest);
		else if (!strcmp(word, "jit"))
			in_written_code(rest);
		else if (!strcmp(word, "exec"))
			execv(rest, arguments);
		else if (!strcmp(word, "storm"))
			fork_many(atoi(rest), "/bin/true");
		else if (!fork())
			outer(), _exit(0);
		else
			wait(NULL);
	}
	return 0;
}
