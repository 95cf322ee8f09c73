/* The table of engines agrees with what the result format knows of them. */

#include "noise/engines/table.h"
#include "unit.h"

TEST(a_result_of_every_engine_is_read_by_its_traits)
{
	FOR_EACH(engine, noise_engines, noise_engine_count) {
		const struct noise_method *method = noise_method_of((*engine)->name);

		assert_true(method->is_recognised);
		assert_int_equal(method->is_passive,
				 ((*engine)->traits & NOISE_TRAIT_PASSIVE) != 0);
		assert_ptr_equal(noise_engine_named((*engine)->name), *engine);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_result_of_every_engine_is_read_by_its_traits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
