/* What a frame is to a reader, as far as its name tells. */
#pragma once

enum frame_kind {
	FRAME_TELLING,	/* the program's own function, or a kernel function that does the work */
	FRAME_PLUMBING, /* start-up, entry, scheduler and locking code, which is in every stack */
	FRAME_LIBRARY,	/* libc, or the runtime of C++, Rust or Go */
	FRAME_UNNAMED,	/* a program's code without a symbol */
	FRAME_PAGE_FAULT,
};

enum frame_kind frame_kind_in_kernel(const char *name);
enum frame_kind frame_kind_in_user_space(const char *name);
/* The "munmap" in "__x64_sys_munmap", or NULL if the kernel function is no system call. */
const char *frame_system_call(const char *name);
