/* Line protocol from the site's own commands and files. */

#include <fcntl.h>

#include "agent/collectors/commands.h"
#include "agent/collectors/reading.h"
#include "agent/metric/decode.h"
#include "base/duration.h"

/* In seconds, this is in 2008. A smaller timestamp is from no clock, and is passed on unchanged. */
#define LEAST_CLOCK_READING 1200000000

struct customcmd {
	struct collector collector;
	const struct config_node *commands, *files;
	uint64_t timeout_ns;
	int64_t precision_ns; /* 0 to infer it */
	struct split {
		char *text; /* that the words point into */
		const char **words;
	} * splits;
	size_t count;
};

static int configure(struct collector *collector, const struct config_node *node, struct error *err)
{
	struct customcmd *self = (void *)collector;

	self->timeout_ns =
		self->timeout_ns ?: MAX(collector->settings->interval_ns / 10 * 9, NS_PER_S / 2);
	if (!texts_count(self->commands) && !texts_count(self->files))
		node_warn(node, "has neither commands nor files");
	for (size_t i = 0; i < texts_count(self->commands); i++) {
		const struct config_node *command = texts_at(self->commands, i);
		struct split *split = ARRAY_PUSH(self->splits, self->count);

		if (!split || !(split->text = strdup(command->text)) ||
		    !(split->words = calloc(strlen(command->text) / 2 + 2, sizeof(char *))))
			return error_no_memory(err);

		char *rest = split->text;
		for (const char **word = split->words; (*word = reading_word(&rest));)
			word++;
		if (!split->words[0])
			return node_fail(command, err, "the command is empty");
		if (split->words[0][strcspn(split->words[0], "=/")] == '=')
			return node_fail(command, err,
					 "there is no shell to set a variable; put env in front");
	}
	return 0;
}

/* Arguments may be secrets, so a command is named by its first word alone. */
static void describe(const struct collector *collector, struct buf *out)
{
	const struct customcmd *self = (const void *)collector;

	FOR_EACH(split, self->splits, self->count)
		buf_printf(out, "  command %s, for at most %s\n", split->words[0],
			   duration_label_exact(self->timeout_ns).text);
	for (size_t i = 0; i < texts_count(self->files); i++)
		buf_printf(out, "  file %s\n", texts_at(self->files, i)->text);
}

static void list_unsent(struct collector *collector, struct buf *out)
{
	const struct customcmd *self = (const void *)collector;

	FOR_EACH(split, self->splits, self->count)
		if (!command_is_installed(split->words[0]))
			collector_add_unsent(collector, out, split->words[0],
					     "this command is not installed");
}

static void send_lines(struct collector *collector, const struct collector_tick *tick,
		       const char *source, struct buf *text, const char *fault)
{
	const struct customcmd *self = (const void *)collector;
	struct metric_decoder decoder = { text->data, text->data ? text->data + text->length : NULL,
					  self->precision_ns, tick->unix_ns,
					  .ns_below = LEAST_CLOCK_READING };
	struct message message;
	char words[160];

	while (line_decode(&decoder, &message)) {
		message_set_meta(&message, "group", collector->type->group);
		message_set_meta(&message, "source", collector->type->source);
		if (!collector_excludes(collector, message.name))
			tick->out->emit(tick->out, &message);
	}
	if (decoder.bad_count) {
		decoder_explain(&decoder, words, sizeof(words));
		notices_report(&collector->notices, "%.200s has a bad line, which is skipped:\t%s",
			       source, words);
		tick->out->reject(tick->out, decoder.bad_count);
	}
	if (*fault) {
		notices_report(&collector->notices, "%s", fault);
		stats_add(&collector->stats, &(struct stats_flow){ .failed = 1 });
	}
	buf_free(text);
}

static void send_file(struct collector *collector, const struct collector_tick *tick,
		      const struct config_node *name)
{
	AUTO_FREE char *path = node_path(name);
	AUTO_CLOSE int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK) : -1;
	struct buf text = { 0 };
	struct error fault = { "" };
	int rc = fd < 0 ? -errno : buf_read_fd(&text, fd, COMMAND_OUTPUT_LIMIT);

	if (rc < 0) {
		(void)error_system(&fault, -rc, "cannot read %.200s", name->text);
		buf_clear(&text);
	}
	send_lines(collector, tick, name->text, &text, fault.text);
}

static int collect(struct collector *collector, const struct collector_tick *tick,
		   struct error *err)
{
	const struct customcmd *self = (void *)collector;
	AUTO_FREE struct command_job *jobs = calloc(self->count + 1, sizeof(*jobs));

	if (!jobs)
		return error_no_memory(err);
	if (tick->kind != TICK_SAMPLE)
		return 0;
	for (size_t i = 0; i < self->count; i++)
		jobs[i].words = self->splits[i].words;
	jobs_run(jobs, self->count, self->timeout_ns, tick->waiter);
	FOR_EACH(job, jobs, self->count)
		send_lines(collector, tick, job->words[0], &job->output, job->fault.text);
	tick->out->flush(tick->out);
	for (size_t i = 0; i < texts_count(self->files); i++)
		send_file(collector, tick, texts_at(self->files, i));
	return 0;
}

static void close_collector(struct collector *collector)
{
	struct customcmd *self = (void *)collector;

	FOR_EACH(split, self->splits, self->count) {
		free(split->text);
		free(split->words);
	}
	free(self->splits);
}

const struct collector_type customcmd_collector = {
	.name = "customcmd",
	.source = "CustomCmdCollector",
	.group = "Custom",
	.size = sizeof(struct customcmd),
	.options =
		(const struct option_row[]){
			{ "commands", option_texts, offsetof(struct customcmd, commands) },
			{ "files", option_texts, offsetof(struct customcmd, files) },
			{ "timeout", option_duration, offsetof(struct customcmd, timeout_ns) },
			{ "precision", option_precision, offsetof(struct customcmd, precision_ns) },
			{ 0 },
		},
	.configure = configure,
	.describe = describe,
	.list_unsent = list_unsent,
	.close = close_collector,
	.collect = collect,
};
