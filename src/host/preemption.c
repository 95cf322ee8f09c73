/* The model comes from the kernel's version line, from debugfs, or from the boot options. */

#include "host/preemption.h"

#include <string.h>

#include "base/kfile.h"

static const char *const models[] = { "none", "voluntary", "lazy", "full" };

/* debugfs lists the models, with the present one in parentheses. */
static const char *find_dynamic_model(const struct host *host)
{
	AUTO_BUF struct buf listed = { 0 };
	const char *booted = "";
	char word[32];

	kfile_read(host->root, &listed, PREEMPTION_FILE);
	FOR_EACH(model, models, ARRAY_SIZE(models)) {
		STR_FORMAT(word, "(%s)", *model);
		if (str_has_word(buf_str(&listed), word))
			return *model;
		STR_FORMAT(word, "preempt=%s", *model);
		if (str_has_word(host->identity.cmdline, word))
			booted = *model;
	}
	return booted;
}

struct preemption preemption_read(const struct host *host)
{
	AUTO_BUF struct buf version = { 0 };
	struct preemption preemption = { "" };

	if (kfile_read(host->root, &version, "/proc/version") < 0)
		return preemption;

	const char *words = buf_str(&version);
	if (str_has_word(words, "PREEMPT_RT")) {
		STR_COPY(preemption.model, "rt");
	} else if (str_has_word(words, "PREEMPT_DYNAMIC")) {
		STR_COPY(preemption.model, find_dynamic_model(host));
		preemption.is_dynamic = true;
	} else {
		STR_COPY(preemption.model, str_has_word(words, "PREEMPT") ? "full" : "voluntary");
	}
	return preemption;
}

bool preemption_is_prompt(const char *model)
{
	return str_has_word("lazy full rt", model);
}
