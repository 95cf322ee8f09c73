/* Wraps PCRE2. */

#include "agent/metric/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <pthread.h>

#define MATCH_LIMIT 100000
#define HEAP_LIMIT_KIB 1024

struct pattern {
	pcre2_code *code;
	pcre2_match_context *limits;
};

/* Each thread has one block for the results of all its matches. */
static pthread_key_t results_key;

static void free_results(void *results)
{
	pcre2_match_data_free(results);
}

static void make_key(void)
{
	pthread_key_create(&results_key, free_results);
}

int pattern_compile(const char *text, struct pattern **out, struct error *err)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct pattern *pattern = calloc(1, sizeof(*pattern));
	PCRE2_UCHAR words[160];
	PCRE2_SIZE offset;
	int code;

	pthread_once(&once, make_key);
	if (pattern)
		pattern->limits = pcre2_match_context_create(NULL);
	if (!pattern || !pattern->limits) {
		pattern_free(pattern);
		return error_no_memory(err);
	}
	pcre2_set_match_limit(pattern->limits, MATCH_LIMIT);
	pcre2_set_heap_limit(pattern->limits, HEAP_LIMIT_KIB);
	pattern->code =
		pcre2_compile((PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED,
			      PCRE2_MATCH_INVALID_UTF | PCRE2_DOLLAR_ENDONLY, &code, &offset, NULL);
	if (!pattern->code) {
		pattern_free(pattern);
		pcre2_get_error_message(code, words, sizeof(words));
		return error_set(err, EINVAL, "a bad regular expression: %s", (char *)words);
	}
	*out = pattern;
	return 0;
}

void pattern_free(struct pattern *pattern)
{
	if (!pattern)
		return;
	pcre2_code_free(pattern->code);
	pcre2_match_context_free(pattern->limits);
	free(pattern);
}

int pattern_match(const struct pattern *pattern, const char *text)
{
	pcre2_match_data *results = pthread_getspecific(results_key);

	if (!results) {
		results = pcre2_match_data_create(1, NULL);
		pthread_setspecific(results_key, results);
	}

	int rc = pcre2_match(pattern->code, (PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, 0, 0, results,
			     pattern->limits);
	if (rc >= 0)
		return 1;
	return rc == PCRE2_ERROR_NOMATCH ? 0 : -E2BIG;
}
