/* A command and its flags are described once, as data, which both parses and explains them. */
#pragma once

#include "base/error.h"
#include "view/page.h"

enum cli_status {
	STATUS_DONE = 0,
	STATUS_ERROR = 1,
	STATUS_LIMIT = 2,
};

/* Stores what `text` says at `place`. `text` is NULL for a flag that was given no value. */
typedef int cli_flag_parser(const char *text, void *place, struct error *err);

struct cli_flag {
	char letter;	   /* 0 if it has only a name */
	const char *name;  /* NULL ends a table */
	const char *value; /* its name in the help; NULL for a switch; in brackets if optional */
	cli_flag_parser *parse;
	size_t offset; /* of its place in the command's options */
	const char *help;
};

struct command {
	const char *name; /* one word, or two */
	const char *summary;
	const char *operands; /* for the usage line; NULL if it takes none */
	const char *description;
	const struct cli_flag *flags[3]; /* tables, ending with NULL */
	const char *examples;
	bool help_to_stderr; /* as rtla has it */
	bool takes_program;  /* after -- */
	bool takes_one_dash; /* before a name, as Go programs do */
	/* argv[0] is the last word of its name. Returns a status, or a negated errno with `err`
	 * set. */
	int (*run)(const struct command *command, int argc, char **argv, struct error *err);
};

extern const struct command why_command, report_command, check_command, stat_command;
extern const struct command agent_command, rdt_command, top_command;
extern const struct command osnoise_top_command, osnoise_hist_command, hwnoise_command;

struct cli_arguments {
	const char *root; /* from --root, which every command takes; "" without it */
	const char *operand;
	char **program;	  /* NULL without -- */
	bool showed_help; /* nothing more is to be done */
};

/* Fills `options` through the flags' offsets. */
int command_parse(const struct command *command, int argc, char **argv, void *options,
		  struct cli_arguments *out, struct error *err);
void command_write_help(const struct command *command, struct page *page);
/* The same as a JSON object, from which the manual pages and the completions are made. */
void command_write_json(const struct command *command, struct buf *out);
