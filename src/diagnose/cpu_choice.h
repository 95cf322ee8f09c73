/* How the CPUs of a report were chosen, which decides how far its remedies may go. */
#pragma once

enum cpu_choice {
	CPU_CHOICE_PICKED,	 /* the user named them with -c */
	CPU_CHOICE_DEFAULT,	 /* the isolated CPUs for an audit, or the only CPU of a run */
	CPU_CHOICE_DEFAULT_MANY, /* several CPUs that were measured by default */
};
