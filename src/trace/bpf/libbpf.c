/* Loads libbpf, and keeps the line of its log that best explains a failure. */

#include "trace/bpf/libbpf.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define LOG_END "\n-- END PROG LOAD LOG --"

struct libbpf_functions libbpf;

static _Thread_local char complaint[160];

/* The verifier's log ends with its objection, and then a line of statistics. */
static const char *objection_in(char *log)
{
	char *end = strstr(log, "\nprocessed ") ?: strstr(log, LOG_END);

	if (!end)
		return NULL;
	*end = '\0';

	const char *last_line = strrchr(log, '\n');
	return last_line ? last_line + 1 : log;
}

static int keep_complaint(enum libbpf_print_level level, const char *format, va_list arguments)
{
	AUTO_FREE char *text = NULL;

	if (level != LIBBPF_WARN)
		return 0;
	if (vasprintf(&text, format, arguments) < 0) {
		text = NULL;
		return 0;
	}

	const char *message = str_after(text, "libbpf: ") ?: text;
	const char *objection = objection_in(text);
	if (objection)
		STR_FORMAT(complaint, "%.*s: %s", (int)strcspn(message, ":"), message, objection);
	else if (!complaint[0])
		STR_FORMAT(complaint, "%.*s", (int)strcspn(message, "\n"), message);
	return 0;
}

/* libbpf has no call that takes the id, so it travels to the load in the place of a descriptor. */
int libbpf_set_tracepoint(struct bpf_program *program, int type_id)
{
	return libbpf.bpf_program__set_attach_target(program, type_id, NULL);
}

static int restore_type_id(UNUSED struct bpf_program *program, struct bpf_prog_load_opts *options,
			   UNUSED long cookie)
{
	options->attach_btf_id = options->attach_prog_fd;
	options->attach_prog_fd = 0;
	return 0;
}

int libbpf_load(struct error *err)
{
	/* After a reload, the agent's former reader may still be setting itself up. */
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static bool has_handler;
	struct libbpf_prog_handler_opts handler = { sizeof(handler),
						    .prog_prepare_load_fn = restore_type_id };
	int rc = library_load(LIBRARY_OF(libbpf, "libbpf.so.1", LIBBPF_FUNCTIONS), err);

	if (rc < 0)
		return rc;
	complaint[0] = '\0';
	pthread_mutex_lock(&lock);
	if (!has_handler) {
		libbpf.libbpf_set_print(keep_complaint);
		has_handler = libbpf.libbpf_register_prog_handler("tp_btf/", BPF_PROG_TYPE_TRACING,
								  BPF_TRACE_RAW_TP, &handler) >= 0;
	}
	rc = has_handler ? 0 : error_no_memory(err);
	pthread_mutex_unlock(&lock);
	return rc;
}

const char *libbpf_complaint(void)
{
	return complaint;
}
