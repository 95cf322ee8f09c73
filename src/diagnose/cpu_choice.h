/* How the CPUs of a report were chosen, which decides how far its remedies may go. */
#pragma once

enum cpu_choice {
	CHOICE_PICKED,	/* the user named them, with -c */
	CHOICE_DEFAULT, /* the quiet CPUs of an audit, or the only CPU of a run */
	CHOICE_SURVEY,	/* several CPUs that were measured by default */
};
