/* What the files of resctrl-sim share. resctrl-sim.c describes the program. */
#pragma once

#define _GNU_SOURCE
#define FUSE_USE_VERSION 31
#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fuse.h>
#include <getopt.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
	MAX_CPUS = 1024,
	MAX_NODES = 64,
	MAX_RMIDS = 1024,
	MAX_FAULTS = 32
};
enum {
	MAX_TID = 1 << 22,
	MAX_WRITE = 4096
};
enum {
	LLC,
	TOTAL,
	LOCAL,
	NEVENTS
};

extern const char *const event_name[NEVENTS];
/* Bytes held (LLC) or bytes per microsecond. CPU n weighs n + 1 units. */
extern const int64_t cpu_unit[NEVENTS];
extern const int64_t task_unit[NEVENTS];

struct options {
	int cpus, domains, snc, id_step, rmids, closids, counters, limbo_ms;
	int interleave, frozen, no_event[NEVENTS];
};
extern struct options opt;

/* A group's index in groups[] is its RMID; 0 is the default group. */
struct group {
	struct node *dir;     /* NULL while the RMID is unused */
	struct group *parent; /* NULL for a control group */
	int64_t limbo_until;
	bool assigned[NEVENTS]; /* owns a hardware counter (--counters) */
	int64_t value[MAX_NODES][NEVENTS];
};

enum kind {
	K_DIR,
	K_MON_GROUPS,
	K_TEXT,
	K_SCHEMATA,
	K_CPUS,
	K_CPUS_LIST,
	K_TASKS,
	K_COUNTER,
	K_STATUS,
	K_FREE_COUNTERS,
	K_ASSIGNMENTS,
	K_CONTROL,
	K_STATS,
};

struct node {
	char *name, *text;
	enum kind kind;
	struct node *parent, *child, *next;
	struct group *group;
	int event, first, count; /* K_COUNTER sums `count` nodes from `first` */
	int opens;
	long round; /* in which this counter was last read */
	bool dead;  /* removed, but still open somewhere */
};

struct handle {
	struct node *node;
	char *text;
	size_t len;
};

extern struct group groups[MAX_RMIDS];
extern struct node root, *cpu_dir;
extern struct group *cpu_group[MAX_CPUS]; /* innermost owner; NULL if offline */
struct task {
	uint16_t rmid;
	uint32_t scan;
};
extern struct task task_of[MAX_TID];
extern int *tids, ntids, task_cpu;
struct fault {
	char event[32], domain[8], word[32], group[256];
};
extern struct fault faults[MAX_FAULTS];
extern int nfaults;
extern char status[512];
extern int64_t now_us;
extern long this_round;
extern int64_t step_us, pace_us; /* pass before the next round, and before every round */
struct stats {
	long reads[MAX_NODES], mkdirs, rmdirs, cpu_writes, task_writes;
};
extern struct stats stats;

/* state.c */
void *must(void *p);
__attribute__((format(printf, 2, 3))) int fail(int err, const char *fmt, ...);
int num_nodes(void);
int domain_id(int domain);
struct group *control_of(struct group *g);
int node_of(int cpu);
bool online_cpus(int first, int count, bool *set);
bool owns(struct group *g, struct group *member);
void print_list(FILE *f, const bool *set);
void print_mask(FILE *f, const bool *set);
int parse_list(char *s, bool *set);
int parse_mask(char *s, bool *set);

/* tree.c */
struct node *find(struct node *dir, const char *name);
struct node *lookup(const char *path);
struct node *add(struct node *dir, const char *name, enum kind kind);
FILE *open_text(struct node *dir, const char *name);
__attribute__((format(printf, 3, 4))) void add_text(struct node *dir, const char *name,
						    const char *fmt, ...);
void print_domains(FILE *f, const char *prefix, const char *value);
void add_domains(struct node *dir, const char *name, const char *prefix, const char *value);
void free_if_unused(struct node *n);
void drop(struct node *n);
void sync_mon_data(struct group *g);
void sync_cpu_dir(void);

/* values.c */
void scan_tasks(void);
void run(int64_t us);
void settle(void);
void count_round(struct node *counter);
void print_counter(FILE *f, struct node *n);
int free_counters(void);

/* groups.c */
void create_group(struct group *g, struct node *dir, struct group *parent);
int make_group(struct node *dir, const char *name);
void remove_group(struct group *g);
int write_cpus(struct node *n, char *text);
int write_tasks(struct group *g, char *text);

/* control.c */
int write_control(char *line);

/* operations.c */
extern struct pollfd owner;
extern const struct fuse_operations operations;
