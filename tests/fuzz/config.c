/* A file of processor rules is refused with a reason, or can be applied to a message. */
#include "agent/config/document.h"
#include "agent/metric/encode.h"
#include "agent/processor/processor.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct scope scope = { .hostname = "node1" };
	AUTO_FREE char *text = fuzz_text(data, size);
	AUTO(node_free) struct config_node *root = NULL;
	AUTO_BUF struct buf line = { 0 };
	struct processor *processor = NULL;
	struct message *message = fuzz_message();
	struct error err = { "" };
	uint64_t failed = 0;

	scope.host = fuzz_host();
	if (document_parse("rules", text, size, &root, &err) < 0 ||
	    node_expect(root, NODE_OBJECT, &err) < 0 ||
	    processor_new(&(struct processor_request){ root, .scope = &scope }, &processor, &err) <
		    0) {
		REQUIRE(err.text[0]);
		return 0;
	}
	if (processor_apply(processor, message, &failed))
		line_encode(&line, message, &(struct metric_line_format){ 1 });
	processor_free(processor);
	return 0;
}
