/* Which details a cause keeps. */

#include "unit.h"

#include "result/cause.h"

static void add_call(struct cause *cause, uint64_t function, const char *sender, uint64_t ns)
{
	struct cause_detail called = { RELATION_FUNCTION, .address = function, .count = 1,
				       .total_ns = ns };
	struct cause_detail sent = { RELATION_SENT_BY, .count = 1, .total_ns = ns };

	STR_COPY(sent.name, sender);
	cause_add_detail(cause, &called);
	cause_add_detail(cause, &sent);
}

TEST(a_frequent_function_and_its_sender_enter_a_full_table_together)
{
	struct cause cause = { 0 };
	size_t whole = 0;
	char name[16];

	for (int i = 0; i < CAUSE_DETAIL_LIMIT; i++) {
		STR_FORMAT(name, "rare%d", i);
		add_call(&cause, 100 + i, name, 50000);
	}
	for (int i = 0; i < 1000; i++)
		add_call(&cause, 7, "frequent", 2000);
	FOR_EACH(detail, cause.details, cause.detail_count)
		whole += detail->count == 1000;
	assert_int_equal(whole, 2);
	assert_int_equal(cause.detail_count, 2 * CAUSE_DETAIL_LIMIT);
	free(cause.details);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN(a_frequent_function_and_its_sender_enter_a_full_table_together),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
