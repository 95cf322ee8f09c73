/* Scans for the characters that line protocol writes unescaped. This is a relay's hottest code. */
#pragma once

#include <string.h>

#include "base/util.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define PLAIN_STEP 16

static inline bool is_plain(char letter)
{
	static const bool table[256] = { ['!' ... '+'] = true,
					 ['-' ... '<'] = true,
					 ['>' ... '['] = true,
					 [']' ... '~'] = true };

	return table[(unsigned char)letter];
}

/* How many of the PLAIN_STEP bytes at `text` are plain, from the first on. */
static inline size_t plain_count(const char *text)
{
#ifdef __SSE2__
	typedef signed char letters __attribute__((vector_size(PLAIN_STEP)));
	letters all;

	memcpy(&all, text, sizeof(all));
	return __builtin_ctz(
		_mm_movemask_epi8((__m128i)((all <= ' ') | (all == ',') | (all == '=') |
					    (all == '\\') | (all == 0x7f))) |
		1 << PLAIN_STEP);
#else
	size_t count = 0;

	while (count < PLAIN_STEP && is_plain(text[count]))
		count++;
	return count;
#endif
}

/* Whether PLAIN_STEP bytes may be read from a string of any length, as they are in one page. */
static inline bool plain_may_step(const char *text)
{
#if defined(__SSE2__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) && \
	!defined(__clang__)
	return (uintptr_t)text % 4096 <= 4096 - PLAIN_STEP;
#else
	return !text;
#endif
}
