/*
 * Linked into a copy of the program, in front of its own calls of the allocator and of write.
 * FAIL_ALLOCATION=N or FAIL_WRITE=N makes that call fail, counted from 1; the file FAIL_MARK is
 * then made, so a test knows when it has tried them all.
 *
 * FAIL_CHANGE=N does the same among all calls that change the machine or a file, and KILL_CHANGE=N
 * ends the program with SIGKILL just before that call.
 */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/util.h"

static bool fails(const char *variable, atomic_long *calls, int code)
{
	const char *chosen = getenv(variable);

	if (!chosen || ++*calls != strtol(chosen, NULL, 10))
		return false;
	close(creat(getenv("FAIL_MARK") ?: "/dev/null", 0644));
	errno = code;
	return true;
}

static atomic_long allocations, writes, changes;

static bool change_fails(void)
{
	if (fails("KILL_CHANGE", &changes, 0))
		raise(SIGKILL);
	return fails("FAIL_CHANGE", &changes, ENOSPC);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*,bugprone-macro-parentheses) */
#define WRAP(type, name, parameters, arguments, does_fail, failure)         \
	type __real_##name parameters, __wrap_##name parameters;            \
	type __wrap_##name parameters                                       \
	{                                                                   \
		return (does_fail) ? (failure) : (__real_##name arguments); \
	}
#define ALLOCATOR(name, parameters, arguments)                \
	WRAP(__typeof__(void *), name, parameters, arguments, \
	     fails("FAIL_ALLOCATION", &allocations, ENOMEM), NULL)

/* clang-format off */
ALLOCATOR(malloc, (size_t size), (size))
ALLOCATOR(calloc, (size_t count, size_t size), (count, size))
ALLOCATOR(realloc, (void *old, size_t size), (old, size))
ALLOCATOR(reallocarray, (void *old, size_t count, size_t size), (old, count, size))
ALLOCATOR(strdup, (const char *text), (text))
ALLOCATOR(strndup, (const char *text, size_t length), (text, length))
WRAP(ssize_t, write, (int fd, const void *bytes, size_t length), (fd, bytes, length),
     fd != STDERR_FILENO && (fails("FAIL_WRITE", &writes, ENOSPC) || change_fails()), -1)
WRAP(int, sched_setaffinity, (pid_t pid, size_t size, const cpu_set_t *cpus), (pid, size, cpus),
     change_fails(), -1)
WRAP(int, mkdir, (const char *path, mode_t mode), (path, mode), change_fails(), -1)
WRAP(int, rmdir, (const char *path), (path), change_fails(), -1)
WRAP(int, unlink, (const char *path), (path), change_fails(), -1)
WRAP(int, rename, (const char *from, const char *to), (from, to), change_fails(), -1)
/* clang-format on */
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*,bugprone-macro-parentheses) */
