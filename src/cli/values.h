/* Parsers for the values of flags. Each names the type that it stores. */
#pragma once

#include "cli/command.h"

cli_flag_parser parse_switch; /* bool */
cli_flag_parser parse_path;   /* const char *, not empty */
cli_flag_parser parse_engine; /* const struct noise_engine * */
cli_flag_parser parse_pid;    /* pid_t */
cli_flag_parser parse_cpus;   /* struct cpuset, not empty */

/* uint64_t nanoseconds */
cli_flag_parser parse_time;	    /* a bare number is seconds; may be 0 */
cli_flag_parser parse_duration;	    /* the same, but not 0 */
cli_flag_parser parse_microseconds; /* a bare number is microseconds; may be 0 */

cli_flag_parser parse_gap; /* the same, but at least 0.1 us */

/* Takes the whole struct run_request, and sets its priority. */
cli_flag_parser parse_priority;

/* Checks the id that -p gave. If it is a thread's, `*pid` becomes that of its process. */
int find_process(const char *root, pid_t *pid, struct error *err);
