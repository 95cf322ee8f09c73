/* Building and freeing a result. */
#include "result/run.h"

const char *const verdict_names[] = {
	[VERDICT_NONE] = "",	       [VERDICT_PASS] = "pass",
	[VERDICT_FAIL] = "fail",       [VERDICT_INCONCLUSIVE] = "inconclusive",
	[VERDICT_UNRECOGNISED] = NULL,
};

const char *result_verdict_name(const struct result *result)
{
	if (result->verdict == VERDICT_UNRECOGNISED)
		return result->unrecognised_verdict;
	return verdict_names[result->verdict];
}

int result_add_missing(struct result *result, const char *source, const char *why)
{
	struct noise_absent *missing = ARRAY_PUSH(result->missing, result->missing_count);

	if (!missing)
		return -ENOMEM;
	STR_COPY(missing->key, source);
	STR_COPY(missing->reason, why);
	return 0;
}

void result_free(struct result *result)
{
	noise_result_free(&result->noise);
	findings_free(result->findings, result->finding_count);
	findings_free(result->settings, result->setting_count);
	free(result->missing);
	lines_free(result->notes, result->note_count);
	schema_words_free(&result->unrecognised);
	*result = (struct result){ 0 };
}
