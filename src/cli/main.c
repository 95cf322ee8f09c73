/* The program's entry point: finds the command, runs it, and reports its error. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/output.h"
#include "cli/command.h"

static const struct command *const commands[] = {
	&why_command,	       &top_command,	     &report_command,	    &osnoise_top_command,
	&osnoise_hist_command, &hwnoise_command,     &timerlat_top_command, &timerlat_hist_command,
	&cyclictest_command,   &stat_command,	     &rdt_command,	    &agent_command,
	&check_command,	       &tune_plan_command,   &tune_try_command,	    &tune_apply_command,
	&tune_run_command,     &tune_status_command, &tune_undo_command,    &tune_export_command,
};

/* These commands have the modes top and hist. */
#define WITH_MODES "osnoise timerlat"

static struct page_label command_column(const struct command *command)
{
	struct page_label label;

	STR_FORMAT(label.text, "  %-15s", command->name);
	return label;
}

static void write_commands(struct page *page, const char *prefix)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (str_after(commands[i]->name, prefix))
			page_paragraph(page, STYLE_PLAIN, command_column(commands[i]).text, "%s",
				       commands[i]->summary);
}

static void write_tune_overview(struct page *page)
{
	page_paragraph(page, STYLE_BOLD, "Usage: ", "quietcore tune MODE [FLAGS]");
	page_blank(page);
	write_commands(page, "tune ");
	buf_puts(&page->text,
		 "\nStart with: quietcore tune plan -c CPUS\n"
		 "\n'quietcore tune MODE --help' shows a mode's flags and examples.\n");
}

static void write_overview(struct page *page)
{
	page_paragraph(page, STYLE_BOLD, "Usage: ", "quietcore COMMAND [FLAGS]");
	page_blank(page);
	page_paragraph(page, STYLE_PLAIN, "",
		       "Finds the OS noise behind latency spikes and jitter on Linux: which "
		       "interrupts, kernel threads and processes take time from a CPU, and how to "
		       "stop them. It also counts perf events, monitors cache use, and runs as a "
		       "metrics agent.");
	buf_puts(&page->text, "\nCommands:\n");
	write_commands(page, "");
	buf_puts(&page->text, "\nStart with: sudo quietcore why\n"
			      "\n'quietcore COMMAND --help' shows a command's flags and examples.\n"
			      "'quietcore --version' shows the version.\n");
}

static void describe(struct buf *out)
{
	buf_puts(out, "{\"version\": \"" QUIETCORE_VERSION "\", \"commands\": [\n");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		buf_puts(out, i ? ",\n" : "");
		command_write_json(commands[i], out);
	}
	buf_puts(out, "]}\n");
}

/* Returns the command that `words` start with, or NULL. `*count` gets the words in its name. */
static const struct command *find_command(char **words, int *count)
{
	bool is_tune = str_equal(words[0], "tune");
	bool takes_mode = is_tune || str_has_word(WITH_MODES, words[0]);
	bool has_mode = takes_mode && words[1] && words[1][0] != '-';
	char name[64];

	*count = has_mode ? 2 : 1;
	if (has_mode && str_equal(words[0], "osnoise") && str_equal(words[1], "hwnoise"))
		return &hwnoise_command;
	STR_FORMAT(name, takes_mode ? "%s %s" : "%s", words[0], has_mode ? words[1] : "top");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (str_equal(name, commands[i]->name))
			return commands[i];
	return NULL;
}

/* A command that measures must not block on its output. The agent has queues of its own. */
static bool must_not_wait_for_output(const struct command *command)
{
	return command != &report_command && command != &check_command &&
	       command != &agent_command && !str_after(command->name, "tune ");
}

static int dispatch(int argc, char **argv, struct error *err)
{
	AUTO_PAGE struct page page = page_new();
	int words;

	if (argc < 2)
		return error_set(err, EINVAL, "name a command, such as why (see quietcore --help)");
	const struct command *command = find_command(argv + 1, &words);
	if (command && must_not_wait_for_output(command))
		output_start_queues();
	if (command)
		return command->run(command, argc - words, argv + words, err);
	if (str_has_word(WITH_MODES, argv[1]))
		return error_set(err, EINVAL, "%s has the modes top and hist, not '%s'", argv[1],
				 argv[2]);
	if (str_equal(argv[1], "tune") && (argc < 3 || !str_has_word("--help -h help", argv[2])))
		return error_set(err, EINVAL,
				 "tune needs one of the modes plan, try, apply, run, status, undo "
				 "and export (see quietcore tune --help)");
	if (str_equal(argv[1], "tune"))
		write_tune_overview(&page);
	else if (str_equal(argv[1], "--version"))
		buf_puts(&page.text, "quietcore " QUIETCORE_VERSION "\n");
	else if (str_equal(argv[1], "--describe"))
		describe(&page.text);
	else if (str_has_word("--help -h help", argv[1]))
		write_overview(&page);
	else
		return error_set(err, EINVAL, "unknown command '%s' (see quietcore --help)",
				 argv[1]);
	return page_show(&page, err);
}

/* With a standard stream closed, the first file that we opened would take its place. */
static void fill_closed_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDWR);
}

/* Reports what went wrong, and returns the exit status. `status` is what the command returned. */
static int finish(int status, const struct error *err)
{
	bool lacked_memory = memory_take_error() < 0;

	if (status < 0 || status & STATUS_WITH_ERROR)
		log_line("%s", err->text);
	if (lacked_memory && status != -ENOMEM)
		log_line("out of memory, so what was printed may be incomplete or wrong");
	if (!log_finish() || status < 0)
		return STATUS_ERROR;
	status &= ~STATUS_WITH_ERROR;
	return lacked_memory && status == STATUS_DONE ? STATUS_ERROR : status;
}

int main(int argc, char **argv)
{
	struct error err = { "" };

	fill_closed_streams();
	signal(SIGPIPE, SIG_IGN);

	/*
	 * Like rtla, we can be called through a link named after a command. The link's name then
	 * becomes the first word.
	 */
	AUTO_FREE char **words = calloc(argc + 2, sizeof(*words));
	bool is_link =
		argc > 0 && str_has_word("osnoise hwnoise timerlat cyclictest", basename(argv[0]));
	if (!words) {
		log_line("out of memory");
		return STATUS_ERROR;
	}
	memcpy(words + is_link, argv, argc * sizeof(*words));
	if (is_link)
		words[1] = basename(argv[0]);

	int status = dispatch(argc + is_link, words, &err);
	return finish(status, &err);
}
