/* A result file that opens can be shown in every view, and opens again once it is saved. */
#include "fuzz.h"
#include "result/file.h"
#include "view/html.h"
#include "view/report.h"
#include "view/report_compare.h"
#include "view/timeline.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_RESULT struct result result = { 0 }, again = { 0 };
	AUTO_COMPARE struct compare compare = { 0 };
	AUTO_BUF struct buf text = { 0 }, saved = { 0 };
	AUTO_PAGE struct page page = { 0 };
	struct error err = { "" };

	buf_add(&text, data, size);
	if (result_from_json(&text, &result, &err) < 0) {
		REQUIRE(err.text[0]);
		return 0;
	}
	REQUIRE(result_to_json(&result, &saved) == 0);
	REQUIRE(result_from_json(&saved, &again, &err) == 0);
	REQUIRE(compare_results(&again, &result, &compare, &err) == 0);
	REQUIRE(html_write(&page.text, &result, &compare, size % 2, &err) == 0);
	page.shows_all = size % 2;
	REQUIRE(report_write(&page, &result, &err) == 0);
	report_compare_write(&page, &compare);
	timeline_write(&page.text, &result);
	REQUIRE(!strchr(buf_str(&page.text), '\x1b'));
	return 0;
}
