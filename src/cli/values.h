/* Parsers for the values of flags. Each names the type that it stores. */
#pragma once

#include "cli/command.h"

#define DEFAULT_STACKS_ABOVE_US 100

cli_flag_parser parse_switch; /* bool */
cli_flag_parser parse_path;   /* const char *, not empty */
/* The same for a file to write, in whose name {host} stands for this machine's name. */
cli_flag_parser parse_output_path;
cli_flag_parser parse_engine;  /* const struct noise_engine * */
cli_flag_parser parse_source;  /* enum trace_source_choice */
cli_flag_parser parse_pid;     /* pid_t */
cli_flag_parser parse_process; /* const char *: a process's number, or a program's name */
cli_flag_parser parse_thread;  /* adds to a struct noise_picked_threads */
cli_flag_parser parse_cpus;    /* struct cpuset, not empty */

/* Stores a whole number from `min` to `max`, times `unit`, as uint64_t. Blanks may lead it. */
int parse_count(const char *text, int64_t min, int64_t max, uint64_t unit, void *place,
		struct error *err);
#define COUNT_PARSER(name, min, max, unit)                                \
	static int name(const char *text, void *place, struct error *err) \
	{                                                                 \
		return parse_count(text, min, max, unit, place, err);     \
	}

/* uint64_t nanoseconds */
cli_flag_parser parse_time;	    /* a bare number is seconds; may be 0 */
cli_flag_parser parse_duration;	    /* the same, but not 0 */
cli_flag_parser parse_microseconds; /* a bare number is microseconds; may be 0 */

cli_flag_parser parse_gap; /* the same, but at least 0.1 us */

cli_flag_parser parse_period; /* the same, for the wake-ups of a sleeping probe */

/* Takes the whole struct run_request, and sets its priority. */
cli_flag_parser parse_priority;

/* The row of --source, for a command whose options have the choice at `offset`. */
#define SOURCE_FLAG(offset)                                                                      \
	{                                                                                        \
		0, "source", "SOURCE", parse_source, offset,                                     \
			"where the kernel's events come from: bpf, perf (perf's ring buffers), " \
			"or auto (the "                                                          \
			"default), which is bpf if it can be loaded and else perf",              \
			CLI_ADDED_0_2                                                            \
	}

/* The row of --thread, for a command whose options have the picked threads at `offset`. */
#define THREAD_FLAG(offset)                                                               \
	{                                                                                 \
		0, "thread", "NAME|TID", parse_thread, offset,                            \
			"watch only the workload's threads of this name, which may have " \
			"wildcards, or this id; "                                         \
			"may be repeated",                                                \
			CLI_ADDED_0_2                                                     \
	}

/* The row of --period, for a command whose options have the period at `offset`. */
#define PERIOD_FLAG(offset)                                                                        \
	{                                                                                          \
		0, "period", "US", parse_period, offset,                                           \
			"measure wake-up latency, as cyclictest does: a real-time thread on each " \
			"CPU sleeps, "                                                             \
			"and its timer wakes it this often",                                       \
			CLI_ADDED_0_2                                                              \
	}

/* Fails if --source names a source that the request's engine cannot use. */
struct run_request;
int check_source(const struct run_request *request, struct error *err);

/* With a period, replaces the engine that --engine chose by its counterpart that sleeps. */
void choose_sleeping_engine(struct run_request *request);

/* Finds the process that -p gave. For a thread's id, that is the thread's process. */
int find_listed_process(const char *root, const char *text, pid_t *pid, struct error *err);
/* The same for a process that is to be traced, which must be in our PID namespace. */
int find_process(const char *root, const char *text, pid_t *pid, struct error *err);
/* These find the folder of what --cgroup or --job gave, and check that it has threads to watch. */
int find_cgroup(const char *root, const char *name, struct buf *folder, struct error *err);
int find_job(const char *root, const char *id, struct buf *folder, struct error *err);
