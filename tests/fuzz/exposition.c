/* A line of Prometheus's text format that passes for a sample has a name and a finite value. */
#include <math.h>

#include "agent/receivers/exposition_text.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = fuzz_text(data, size);
	struct message message;

	if (exposition_text_parse(text, 0, &message) == EXPOSITION_SAMPLE) {
		REQUIRE(message.name[0] && isfinite(message_field(&message, "value")->real));
		FOR_EACH(tag, message.tags.items, message.tags.count)
			REQUIRE(tag->key[0] && tag->value[0]);
	}
	return 0;
}
