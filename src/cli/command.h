/*
 * A command and its flags, described once as data. The parser, --help, the manual pages and the
 * shell completions all come from that description.
 */
#pragma once

#include "base/error.h"
#include "view/page.h"

enum cli_status {
	STATUS_DONE = 0,
	STATUS_ERROR = 1,
	STATUS_LIMIT = 2,
	/* Added to a status if `err` is set too: main prints it, and exits with that status. */
	STATUS_WITH_ERROR = 0x100,
};

/* Parses a flag's value into `place`. `text` is NULL for a flag that was given no value. */
typedef int cli_flag_parser(const char *text, void *place, struct error *err);

/* The release that added a flag. An abbreviation means what it did in the first that knew it. */
enum cli_added {
	CLI_ADDED_0_1,
	CLI_ADDED_0_2,
};

struct cli_flag {
	char letter;	   /* 0 if it has only a name */
	const char *name;  /* NULL ends a table */
	const char *value; /* its name in the help; NULL for a switch; in brackets if optional */
	cli_flag_parser *parse;
	size_t offset; /* of its place in the command's options */
	const char *help;
	enum cli_added added;
};

struct command {
	const char *name; /* one word, or two */
	const char *summary;
	const char *operands; /* for the usage line; NULL if it takes none */
	const char *description;
	const struct cli_flag *flags[4]; /* tables, ending with NULL */
	const char *examples;
	bool help_to_stderr;	/* as in rtla */
	bool takes_program;	/* it runs the program that follows -- */
	bool takes_many;	/* operands */
	bool takes_one_dash;	/* -name works like --name, as in Go programs */
	bool skips_empty_words; /* as a script leaves them for flags that it does not give */
	bool ignores_root;	/* it reads no /sys or /proc: --root is accepted, but not offered */
	/*
	 * argv[0] is the last word of the command's name. Returns an enum cli_status, or a negated
	 * errno with `err` set.
	 */
	int (*run)(const struct command *command, int argc, char **argv, struct error *err);
};

extern const struct command why_command, report_command, check_command, stat_command;
extern const struct command agent_command, rdt_command, top_command;
extern const struct command osnoise_top_command, osnoise_hist_command, hwnoise_command;
extern const struct command timerlat_top_command, timerlat_hist_command, cyclictest_command;
extern const struct command tune_plan_command, tune_apply_command, tune_try_command;
extern const struct command tune_status_command, tune_undo_command, tune_run_command;
extern const struct command tune_export_command;

struct cli_arguments {
	const char *root;    /* from --root, which every command takes; "" without it */
	const char *operand; /* the first */
	/* With `takes_many`, all of them. The caller frees the array, even after a failure. */
	const char **operands;
	size_t operand_count;
	char **program;	  /* NULL without -- */
	bool showed_help; /* the command must then return at once */
};

/* Parses the flags into `options`, through their offsets. On --help, it prints the help. */
int command_parse(const struct command *command, int argc, char **argv, void *options,
		  struct cli_arguments *out, struct error *err);

/* Describes the command as a JSON object, for the manual pages and the completions. */
void command_write_json(const struct command *command, struct buf *out);
