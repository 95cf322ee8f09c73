/* The kinds go by name, because each architecture has its own numbers and lacks some calls. */

#include "host/system_call.h"

#include <sys/syscall.h>

static const char *const names[] = {
#include "host/system_call_names.h"
};

static const struct {
	enum system_call_kind kind;
	const char *names;
} kinds[] = {
	{ SYSTEM_CALL_WAIT,
	  "poll ppoll select pselect6 epoll_wait epoll_pwait epoll_pwait2 nanosleep "
	  "clock_nanosleep restart_syscall pause rt_sigsuspend rt_sigtimedwait wait4 waitid futex "
	  "futex_waitv futex_wait accept accept4 recvfrom recvmsg recvmmsg msgrcv mq_timedreceive "
	  "semop semtimedop io_getevents io_pgetevents io_uring_enter sched_yield" },
	{ SYSTEM_CALL_IO,
	  "write writev pwrite64 pwritev pwritev2 pread64 preadv sendto sendmsg sendmmsg sendfile "
	  "connect msgsnd mq_timedsend fsync fdatasync sync syncfs sync_file_range msync fallocate "
	  "ftruncate close stat fstat lstat newfstatat statx getdents64 rename renameat renameat2 "
	  "unlink unlinkat copy_file_range" },
	{ SYSTEM_CALL_LOCK, "flock fcntl" },
	{ SYSTEM_CALL_EXIT, "exit exit_group" },
};

const char *system_call_name(unsigned number)
{
	return number < ARRAY_SIZE(names) ? names[number] : NULL;
}

enum system_call_kind system_call_kind_of(unsigned number)
{
	const char *name = system_call_name(number);

	FOR_EACH(row, kinds, ARRAY_SIZE(kinds))
		if (name && str_has_word(row->names, name))
			return row->kind;
	return SYSTEM_CALL_OTHER;
}
