#include "agent/agent.h"

#include <string.h>

#include "agent/setup.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/values.h"

struct agent_options {
	struct agent_request request;
	bool checks, is_strict, debugs;
	const char *log;
	enum log_level level;
};

/* Go's flags take -once=false. */
static int parse_go_switch(const char *text, void *place, struct error *err)
{
	*(bool *)place = !text || str_has_word("1 t T true TRUE True", text);
	if (*(bool *)place || str_has_word("0 f F false FALSE False", text))
		return 0;
	return error_set(err, EINVAL, "'%.40s' is neither true nor false", text);
}

static int parse_log_level(const char *text, void *place, struct error *err)
{
	static const char *const names[] = { "debug", "info", "warn warning", "err error",
					     "fatal crit" };

	for (enum log_level level = 0; level < ARRAY_SIZE(names); level++)
		if (str_has_word(names[level], text)) {
			*(enum log_level *)place = level;
			return 0;
		}
	return error_set(err, EINVAL, "'%.40s' is none of debug, info, warn, err, fatal and crit",
			 text);
}

#define AT(member) offsetof(struct agent_options, member)

static const struct cli_flag flags[] = {
	{ 0, "config", "FILE", parse_path, AT(request.path),
	  "the main file (default: ./config.json)" },
	{ 0, "once", "[BOOL]", parse_go_switch, AT(request.is_once),
	  "send one sample, an interval after the start, and end" },
	{ 0, "check", "[BOOL]", parse_go_switch, AT(checks),
	  "start nothing; list what would run, and every warning" },
	{ 0, "strict", "[BOOL]", parse_go_switch, AT(is_strict),
	  "the same as --check, but a part that is wrong or misspelt gives status 1" },
	{ 0, "log", "FILE", parse_path, AT(log), "append the log to FILE (default: stderr)" },
	{ 0, "loglevel", "SEVERITY", parse_log_level, AT(level),
	  "debug, info (the default), warn, err, fatal or crit" },
	{ 0, "debug", "[BOOL]", parse_go_switch, AT(debugs), "the same as --loglevel debug" },
	{ 0 },
};

static int check(const struct agent_request *request, bool is_strict, struct error *err)
{
	AUTO(setup_free) struct setup *setup = NULL;
	AUTO_BUF struct buf text = { 0 };
	AUTO_PAGE struct page page = page_new();
	int rc = setup_load(request->path, request->root, &setup, err);

	if (rc < 0)
		return rc;
	setup_describe(setup, &text);
	for (char *rest = text.data, *line; (line = strsep(&rest, "\n")) && rest;) {
		text_add_printable(&page.text, line);
		buf_puts(&page.text, "\n");
	}
	rc = text.failed ? error_no_memory(err) : page_show(&page, err);
	if (rc == 0 && is_strict && setup->fault_count)
		return error_set(err, EINVAL, "%zu part%s would be skipped as wrong or misspelt",
				 setup->fault_count, plural(setup->fault_count));
	return rc;
}

static int run_agent(const struct command *command, int argc, char **argv, struct error *err)
{
	struct agent_options options = { .request.path = "./config.json", .level = SAY_INFO };
	struct cli_arguments arguments;
	int rc = command_parse(command, argc, argv, &options, &arguments, err);

	if (rc < 0 || arguments.showed_help)
		return rc;
	options.request.root = arguments.root;
	if (options.checks || options.is_strict)
		return check(&options.request, options.is_strict, err);
	log_set_level(options.debugs ? SAY_DEBUG : options.level);
	if (options.log && !str_equal(options.log, "stderr") &&
	    (rc = log_open(options.log, err)) < 0)
		return error_wrap(err, rc, "--log");
	if ((rc = agent_run(&options.request, err)) < 0 && log_has_file())
		log_at(SAY_FATAL, "%s", err->text);
	return rc;
}

const struct command agent_command = {
	.name = "agent",
	.summary = "collect metrics all the time, from cc-metric-collector's files",
	.description = "Runs the collectors of a configuration at each interval, and sends their "
		       "metrics to its sinks. It keeps off quiet CPUs. SIGHUP reads the files "
		       "again. quietcore.service runs it; the keys of the files are in "
		       "/usr/share/doc/quietcore/docs/agent.md.",
	.flags = { flags },
	.examples = "  quietcore agent --config /etc/quietcore/config.json --once\n"
		    "  quietcore agent --config /etc/cc-metric-collector/config.json --check\n",
	.takes_one_dash = true,
	.run = run_agent,
};
