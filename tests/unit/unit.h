/* What every unit test starts from. */
#pragma once

#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

#include "base/cpuset.h"
#include "base/duration.h"

#define TEST(name) static void name(__attribute__((unused)) void **state)
#define RUN cmocka_unit_test
/* For a file that has a start and a stop function. */
#define RUN_FRESH(test) cmocka_unit_test_setup_teardown(test, start, stop)
#define assert_contains(text, part)                                  \
	do {                                                         \
		if (!strstr((text), (part)))                         \
			fail_msg("'%s' lacks '%s'", (text), (part)); \
	} while (0)

/* splitmix64, so that a seed gives the same case everywhere. */
static inline uint64_t random_between(uint64_t *seed, uint64_t low, uint64_t high)
{
	uint64_t z = *seed += 0x9e3779b97f4a7c15;

	z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
	z = (z ^ z >> 27) * 0x94d049bb133111eb;
	return low + (z ^ z >> 31) % (high - low + 1);
}

static inline struct cpuset cpus(const char *list)
{
	struct cpuset set = { 0 };
	struct error err;

	assert_int_equal(cpuset_parse(list, &set, &err), 0);
	return set;
}

static inline void assert_cpus(const struct cpuset *set, const char *expected)
{
	AUTO_BUF struct buf text = { 0 };

	cpuset_format(set, &text);
	assert_string_equal(buf_str(&text), expected);
}

/* A scratch tree to use in place of /sys and /proc. */
struct tree {
	char root[64];
};

#define AUTO_TREE __attribute__((cleanup(tree_remove)))

static inline struct tree tree_new(void)
{
	struct tree tree = { "/tmp/quietcore-test-XXXXXX" };

	assert_non_null(mkdtemp(tree.root));
	return tree;
}

static inline int remove_entry(const char *path, __attribute__((unused)) const struct stat *file,
			       __attribute__((unused)) int type,
			       __attribute__((unused)) struct FTW *place)
{
	return remove(path);
}

static inline void tree_remove(struct tree *tree)
{
	nftw(tree->root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static inline void tree_put(const struct tree *tree, const char *path, const char *text)
{
	char full[512];

	STR_FORMAT(full, "%s%s", tree->root, path);
	for (char *slash = full + 1; (slash = strchr(slash, '/')); *slash++ = '/') {
		*slash = '\0';
		mkdir(full, 0755);
	}

	FILE *file = fopen(full, "w");
	assert_non_null(file);
	fprintf(file, "%s\n", text);
	fclose(file);
}
