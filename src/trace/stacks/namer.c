/* Joins the kernel's frames of a sample with the user's. */
#include "trace/stacks/namer.h"

#include <string.h>

#include "trace/stacks/kernel_frames.h"
#include "trace/stacks/limit_note.h"

struct stack_namer {
	char *root;
	struct kernel_symbols kernel;
	unsigned limits;
};

struct stack_namer *stack_namer_new(const struct host *host, UNUSED const struct task_view *tasks)
{
	struct stack_namer *namer = calloc(1, sizeof(*namer));

	if (!namer)
		return NULL;
	namer->kernel.root = namer->root = strdup(host->root);
	if (!namer->root) {
		stack_namer_free(namer);
		return NULL;
	}
	return namer;
}

void stack_namer_free(struct stack_namer *namer)
{
	if (!namer)
		return;
	kernel_symbols_free(&namer->kernel);
	free(namer->root);
	free(namer);
}

size_t stack_namer_name(struct stack_namer *namer, const struct stack_table_sample *sample,
			struct buf *names)
{
	struct kernel_frames kernel;

	kernel_frames_find(&namer->kernel, sample, &kernel);
	if (kernel.is_hidden)
		namer->limits |= STACK_LIMIT_KALLSYMS;
	FOR_EACH(name, kernel.names, kernel.count) {
		buf_puts(names, **name ? *name : "[unknown]");
		buf_add(names, "", 1);
	}
	return kernel.count;
}

unsigned stack_namer_limits(const struct stack_namer *namer)
{
	return namer->limits;
}

bool stack_namer_is_behind(UNUSED struct stack_namer *namer)
{
	return false;
}

uint64_t stack_namer_follow(UNUSED struct stack_namer *namer)
{
	return 0;
}
