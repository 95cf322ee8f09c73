/* Symbols of C++ and Rust, as compilers write them and as an attacker would. */
#include "trace/stacks/demangle.h"
#include "unit.h"

static void assert_demangled(const char *symbol, const char *expected)
{
	AUTO_BUF struct buf name = { 0 };

	demangle(symbol, &name);
	assert_string_equal(buf_str(&name), expected);
}

TEST(cxx_loses_parameters_and_template_arguments)
{
	assert_demangled("_ZNSt6vectorIiSaIiEE17_M_realloc_insertIJRKiEEEvN9__gnu_cxx17__normal_"
			 "iteratorIPiS1_EEDpOT_",
			 "std::vector::_M_realloc_insert");
	assert_demangled("_ZN4book4SideILi5ELNS_4KindE1EEC2Ev.cold", "book::Side::Side");
	assert_demangled("_ZNK12_GLOBAL__N_14Side4nameB5cxx11Ev",
			 "(anonymous namespace)::Side::name");
	assert_demangled("_ZL4spinv", "spin");
	assert_demangled("_Znwm", "operator new");
	assert_demangled("_ZZN4book3runEPA3_iENKUliE0_clEi", "book::run::{lambda()#2}::operator()");
	assert_demangled("_ZThn8_N4Side3runEv", "non-virtual thunk to Side::run");
}

TEST(cxx_that_cannot_be_shortened_is_demangled_whole)
{
	assert_demangled("_ZNK4SidecviEv", "Side::operator int() const");
}

TEST(rust_has_two_schemes)
{
	assert_demangled("_ZN3app4spin17h0123456789abcdefE.llvm.123", "app::spin");
	assert_demangled(
		"_ZN44_$LT$app..Side$LT$T$GT$$u20$as$u20$a..Wt$GT$4wait17h0123456789abcdefE",
		"<app::Side<T> as a::Wt>::wait");
	assert_demangled("_RNCINvCs1234_3app4spinlKj3_E0B4_", "app::spin::{closure}");
	assert_demangled("_RNvXs1g_NtCsgEmfK2I1SDS_4core3fmtRNtCsbi0EcKpyApm_17rustc_thread_"
			 "pool9ErrorKindNtB6_5Debug3fmtBy_",
			 "<&rustc_thread_pool::ErrorKind as core::fmt::Debug>::fmt");
}

TEST(other_symbols_stay)
{
	const char *const symbols[] = {
		"main", "main.(*Side).Insert", "_Z", "_ZN3app", "_R", "_RB_"
	};

	FOR_EACH(symbol, symbols, ARRAY_SIZE(symbols))
		assert_demangled(*symbol, *symbol);
}

/* Each type is a pair of the one before it, so the last has 2^34 parts. */
static void add_doubling_types(struct buf *symbol)
{
	buf_puts(symbol, "1PIiiE");
	for (const char *digit = "0123456789ABCDEFGHIJKLMNOPQRSTUVWX"; *digit; digit++)
		buf_printf(symbol, "S_IS%c_S%c_E", *digit, *digit);
}

TEST(cxx_does_not_run_away)
{
	AUTO_BUF struct buf plain = { 0 }, with_expression = { 0 };

	buf_puts(&plain, "_Z1f");
	add_doubling_types(&plain);
	assert_demangled(buf_str(&plain), "f");

	buf_puts(&with_expression, "_Z1fIXplLi1ELi2EEEv");
	add_doubling_types(&with_expression);
	assert_demangled(buf_str(&with_expression), buf_str(&with_expression));
}

TEST(rust_does_not_run_away)
{
	/* A tuple that holds itself twice. */
	assert_demangled("_RNvYTB2_B2_EC1a1f", "_RNvYTB2_B2_EC1a1f");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN(cxx_loses_parameters_and_template_arguments),
		RUN(cxx_that_cannot_be_shortened_is_demangled_whole),
		RUN(rust_has_two_schemes),
		RUN(other_symbols_stay),
		RUN(cxx_does_not_run_away),
		RUN(rust_does_not_run_away),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
