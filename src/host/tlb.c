/* Provokes the TLB flushes that remove idle CPUs from our address space's CPU mask. */
#include "host/tlb.h"

#include <stddef.h>
#include <sys/mman.h>

/* Twice the reach of a page table, so that the one in the middle maps nothing else. */
#define SPAN_BYTES (4U << 20)

/* The flush for a freed page table goes to every CPU on the list. */
static void free_a_page_table(void)
{
	char *span = mmap(NULL, SPAN_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (span == MAP_FAILED)
		return;
	madvise(span, SPAN_BYTES, MADV_NOHUGEPAGE);
	(void)*(volatile char *)(span + SPAN_BYTES / 2);
	munmap(span, SPAN_BYTES);
}

/* The first flush makes an idle CPU drop our page tables. The second takes it off the list. */
void tlb_forget_old_cpus(void)
{
	free_a_page_table();
	free_a_page_table();
}
