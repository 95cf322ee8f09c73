/* Says why frames are missing, and how to get them. */
#include "trace/stacks/limit_note.h"

#include <string.h>

static const struct {
	enum stack_limit limit;
	const char *text;
} notes[] = {
	{ STACK_LIMIT_KALLSYMS, "Most stacks are missing: the kernel shows its symbols only with "
				"CAP_SYSLOG, and with kernel.kptr_restrict below 2." },
	{ STACK_LIMIT_UNSETTLED, "Some stacks are missing because naming them took too long: "
				 "measure for longer." },
	{ STACK_LIMIT_LIBDW,
	  HAS_LIBDW ? "User stacks have only their innermost frame: install elfutils' libdw."
		    : "User stacks have only their innermost frame: this quietcore was built "
		      "without libdw." },
	{ STACK_LIMIT_PTRACE, "Naming the code of other users' processes needs CAP_SYS_PTRACE." },
	{ STACK_LIMIT_NAMESPACE, "Processes outside this PID namespace have no user frames: run in "
				 "the host's namespace." },
	{ STACK_LIMIT_SLOW_FILE,
	  "Some frames have no names because a file took too long to read." },
	{ STACK_LIMIT_REPLACED, "Naming code in files that were deleted or replaced needs "
				"CAP_CHECKPOINT_RESTORE." },
	{ STACK_LIMIT_NOT_FOLLOWED,
	  "Naming the code of short-lived processes needs perf events on every CPU: "
	  "CAP_PERFMON, with kernel.perf_event_paranoid at 2 or below." },
};

void stack_limits_describe(unsigned limits, char *text, size_t size)
{
	text[0] = '\0';
	FOR_EACH(note, notes, ARRAY_SIZE(notes)) {
		size_t length = strlen(text);

		if (limits & note->limit && length + 1 + strlen(note->text) < size)
			str_format(text + length, size - length, "%s%s", length ? " " : "",
				   note->text);
	}
}
