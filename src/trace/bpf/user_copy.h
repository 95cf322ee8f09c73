/* Whether a BPF program may copy a thread's user stack on this kernel. */
#pragma once

#include <stdbool.h>

/* What the kernel's BTF says. A vendor's backports make that a better guide than the release. */
struct user_copy_facts {
	bool has_registers;	  /* the helper bpf_task_pt_regs, from Linux 5.15 */
	bool has_folios;	  /* from Linux 5.16 */
	bool has_number_iterator; /* from Linux 6.4 */
};

/* NULL if it may, and else the reason. `release` and `version` are those of uname. */
const char *user_copy_obstacle(const struct user_copy_facts *facts, const char *release,
			       const char *version);
