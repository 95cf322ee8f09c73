/* Keeps our own TLB shootdowns off the CPUs that we have left. */
#pragma once

/*
 * Since Linux 6.14, an x86 CPU that has run a process stays on that process's list for shootdowns
 * until one reaches it. A page fault of ours could send that IPI minutes later, during a
 * measurement. This function sends it now.
 */
void tlb_forget_old_cpus(void);
