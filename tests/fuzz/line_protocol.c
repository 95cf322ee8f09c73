/* Whatever is decoded and encoded decodes again, and then encodes to the same bytes. */
#include "agent/metric/decode.h"
#include "fuzz.h"

static uint64_t relay(const void *data, size_t size, struct buf *out)
{
	static struct message message;
	AUTO_FREE char *text = fuzz_text(data, size);
	struct metric_decoder decoder = { text, text + size, .precision_ns = 1 };

	while (line_decode(&decoder, &message))
		line_encode(out, &message, &(struct metric_line_format){ 1 });
	return decoder.bad_count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_BUF struct buf once = { 0 }, twice = { 0 };

	relay(data, size, &once);
	REQUIRE(relay(buf_str(&once), once.length, &twice) == 0);
	REQUIRE(str_equal(buf_str(&once), buf_str(&twice)));
	lines_convert(&twice, 1, &(struct metric_line_format){ 1000000000, true });
	return 0;
}
