/* The command `quietcore agent`. */

#include "agent/agent.h"

#include <string.h>

#include "agent/setup.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/values.h"

struct agent_options {
	struct agent_request request;
	bool checks, is_strict, is_complete, debugs;
	const char *log;
	enum log_level level;
};

/* cc-metric-collector's flags are Go's, which accept -once=false. */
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
	  "the main configuration file (default: ./config.json)" },
	{ 0, "once", "[BOOL]", parse_go_switch, AT(request.is_once),
	  "wait one interval, send one sample, and exit" },
	{ 0, "interval", "TIME", parse_duration, AT(request.interval_ns),
	  "sample at this interval instead of the configured one, so that --once need not wait a "
	  "minute",
	  CLI_ADDED_0_2 },
	{ 0, "check", "[BOOL]", parse_go_switch, AT(checks),
	  "check the configuration, and list what would run and which metrics this machine would "
	  "not send" },
	{ 0, "strict", "[BOOL]", parse_go_switch, AT(is_strict),
	  "list what would run, and exit with status 1 if a component is wrong or misspelt" },
	{ 0, "complete", "[BOOL]", parse_go_switch, AT(is_complete),
	  "like --check, but exit with status 1 if any metric would not be sent", CLI_ADDED_0_2 },
	{ 0, "log", "FILE", parse_path, AT(log), "append the log to FILE (default: stderr)" },
	{ 0, "loglevel", "SEVERITY", parse_log_level, AT(level),
	  "the lowest severity to log: debug, info (default), warn, err, fatal or crit" },
	{ 0, "debug", "[BOOL]", parse_go_switch, AT(debugs), "the same as --loglevel debug" },
	{ 0 },
};

static int check(const struct agent_options *options, struct error *err)
{
	AUTO(setup_free) struct setup *setup = NULL;
	AUTO_BUF struct buf text = { 0 }, unsent = { 0 };
	AUTO_PAGE struct page page = page_new();
	int rc = setup_load(&options->request, NULL, &setup, err);

	if (rc < 0)
		return rc;
	setup_describe(setup, &text);

	size_t fault_count = setup->fault_count;
	/* The service's reload runs --strict alone, which must not wait for a device. */
	if ((options->checks || options->is_complete) && !setup_list_unsent(setup, &unsent))
		setup = NULL; /* A collector that hangs still uses it. */
	if (unsent.length)
		buf_printf(&text, "not sent on this machine:\n%s", unsent.data);
	if (text.failed || unsent.failed)
		return error_no_memory(err);
	/* Every line ends in a newline. */
	for (char *rest = text.data; *rest;) {
		text_add_printable(&page.text, strsep(&rest, "\n"));
		buf_puts(&page.text, "\n");
	}
	rc = page_show(&page, err);
	if (rc < 0)
		return rc;
	if (options->is_strict && fault_count)
		return error_set(err, EINVAL,
				 "%zu component%s would be skipped as wrong or misspelt",
				 fault_count, plural(fault_count));
	if (options->is_complete && unsent.length)
		return error_set(err, ENODATA, "--complete: not every metric would be sent");
	return 0;
}

static int run_agent(const struct command *command, int argc, char **argv, struct error *err)
{
	struct agent_options options = { .request.path = "./config.json", .level = LOG_LEVEL_INFO };
	struct cli_arguments arguments;
	int rc = command_parse(command, argc, argv, &options, &arguments, err);

	if (rc < 0 || arguments.showed_help)
		return rc;
	options.request.root = arguments.root;
	if (options.checks || options.is_strict || options.is_complete)
		return check(&options, err);
	log_set_level(options.debugs ? LOG_LEVEL_DEBUG : options.level);
	if (options.log && !str_equal(options.log, "stderr")) {
		rc = log_open(options.log, err);
		if (rc < 0)
			return error_wrap(err, rc, "--log");
	}
	rc = agent_run(&options.request, err);
	if (rc < 0 && log_has_file())
		log_at(LOG_LEVEL_FATAL, "%s", err->text);
	return rc;
}

const struct command agent_command = {
	.name = "agent",
	.summary = "collect node metrics continuously and send them to a metrics store",
	.description =
		"Samples the configured collectors (CPU, memory, network, hardware counters, OS "
		"noise and more) at each interval, and sends the metrics to sinks such as "
		"InfluxDB, Prometheus or NATS. It reads cc-metric-collector's configuration "
		"files, and keeps its own threads off isolated CPUs. SIGHUP reloads the "
		"configuration. To run it as a daemon, enable quietcore.service. The "
		"configuration is described in /usr/share/doc/quietcore/docs/agent.md.",
	.flags = { flags },
	.examples = "  quietcore agent --config /etc/quietcore/config.json --once --interval 2\n"
		    "  quietcore agent --config /etc/cc-metric-collector/config.json --check\n",
	.takes_one_dash = true,
	.run = run_agent,
};
