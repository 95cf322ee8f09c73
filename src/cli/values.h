/* Parsers for the values of flags. Each names the type that it stores. */
#pragma once

#include "cli/command.h"

flag_parser parse_switch; /* bool */
flag_parser parse_path;	  /* const char *, not empty */
flag_parser parse_root;	  /* const char *, a folder */
flag_parser parse_engine; /* enum engine_choice */
flag_parser parse_pid;	  /* pid_t */
flag_parser parse_cpus;	  /* struct cpuset, not empty */

/* uint64_t nanoseconds */
flag_parser parse_time;		/* a bare number is seconds; may be 0 */
flag_parser parse_duration;	/* the same, but not 0 */
flag_parser parse_microseconds; /* a bare number is microseconds; may be 0 */

flag_parser parse_gap; /* the same, but at least 0.1 us */

/* The whole struct run_request. */
flag_parser parse_priority;

/* Turns the number that -p gave, which may be a thread's, into that of a running process. */
int find_process(const char *root, pid_t *pid, struct error *err);
