/* Maps memory that stays inside this process. */
#include "trace/stacks/secret.h"

#include <sys/mman.h>

void *secret_map(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return NULL;
	madvise(memory, size, MADV_NOHUGEPAGE);
	if (madvise(memory, size, MADV_DONTDUMP) == 0 && madvise(memory, size, MADV_DONTFORK) == 0)
		return memory;
	munmap(memory, size);
	return NULL;
}

void secret_unmap(void *memory, size_t size)
{
	if (memory)
		munmap(memory, size);
}
