/* A condition is refused with a reason, or can be evaluated on a message. */
#include "agent/processor/condition.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct scope scope = { .hostname = "node1" };
	AUTO_FREE char *text = fuzz_text(data, size);
	const struct config_node node = { NODE_STRING, .text = text, .file = "rules" };
	struct condition condition = { 0 };
	struct error err = { "" };
	uint64_t failed = 0;
	struct value value;

	scope.host = fuzz_host();
	if (condition_compile(&condition, &node, text, &(struct condition_names){ .scope = &scope },
			      &err) < 0) {
		REQUIRE(err.text[0]);
		return 0;
	}
	REQUIRE(!condition_holds(&condition, fuzz_message(), &failed) || !failed);
	if (condition.expr) {
		expr_value(condition.expr, fuzz_message(), &value);
		expr_free(condition.expr);
	}
	return 0;
}
