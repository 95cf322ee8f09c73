/* Formats numbers without printf, which would be most of the cost of encoding a line. */

#include "agent/metric/number.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

/* digits x 10^exponent */
struct decimal {
	uint64_t digits;
	int exponent;
};

/*
 * Steele and White's method: digits are taken from the fraction, `rest` over 2^shift, until they
 * distinguish the value from its neighbours.
 */
#define DEFINE_TAKE_DIGITS(name, type)                                                         \
	static void name(type rest, int shift, bool is_power_of_two, struct decimal *out)      \
	{                                                                                      \
		const type one = (type)1 << shift;                                             \
		type above = 2;                                                                \
		uint64_t digits = out->digits;                                                 \
		int places = 0;                                                                \
                                                                                               \
		for (rest &= one - 1; rest >= above >> is_power_of_two && rest + above <= one; \
		     rest &= one - 1) {                                                        \
			rest *= 10, above *= 10, places++;                                     \
			digits = digits * 10 + (uint64_t)(rest >> shift);                      \
		}                                                                              \
		digits += rest + above > one &&                                                \
			  (rest >= above >> is_power_of_two || 2 * rest + (digits & 1) > one); \
		*out = (struct decimal){ digits, -places };                                    \
	}
DEFINE_TAKE_DIGITS(take_digits, uint64_t)
DEFINE_TAKE_DIGITS(take_small_digits, unsigned __int128)

static bool find_short(double value, struct decimal *out)
{
	uint64_t bits;

	memcpy(&bits, &value, sizeof(bits));

	uint64_t mantissa = (bits & ((1ULL << 52) - 1)) | 1ULL << 52;
	int shift = 1075 - (int)(bits >> 52) + 2; /* in quarters of the last place */
	*out = (struct decimal){ value < 0x1p53 ? (uint64_t)(int64_t)value : 0 };
	if ((double)(int64_t)out->digits == value)
		return true;
	if (value >= 0x1p53 || shift > 120)
		return false;
	if (shift <= 60)
		take_digits(mantissa << 2, shift, mantissa == 1ULL << 52, out);
	else
		take_small_digits(mantissa << 2, shift, mantissa == 1ULL << 52, out);
	return true;
}

static struct decimal find_long(double value)
{
	struct decimal decimal = { 0 };
	int places = value < DBL_MIN ? 0 : DBL_DIG - 1;
	char text[32], *at;

	for (;; places++) {
		snprintf(text, sizeof(text), "%.*e", places, value);
		if (places == DBL_DECIMAL_DIG - 1 || strtod(text, NULL) == value)
			break;
	}
	for (at = text; *at != 'e'; at++)
		if (*at >= '0' && *at <= '9')
			decimal.digits = decimal.digits * 10 + (*at - '0');
	decimal.exponent = (int)strtol(at + 1, NULL, 10) - places;
	return decimal;
}

char *number_put_uint(char *out, uint64_t value)
{
	static const char pairs[] = "00010203040506070809101112131415161718192021222324"
				    "25262728293031323334353637383940414243444546474849"
				    "50515253545556575859606162636465666768697071727374"
				    "75767778798081828384858687888990919293949596979899";
	char *end = out + 1;

	for (uint64_t power = 10; end - out < 20 && value >= power; power *= 10)
		end++;

	char *at = end;
	for (; value >= 10; value /= 100)
		memcpy(at -= 2, pairs + value % 100 * 2, 2);
	if (at > out)
		*out = (char)('0' + value);
	return end;
}

char *number_put_int(char *out, int64_t value)
{
	*out = '-';
	return number_put_uint(out + (value < 0), value < 0 ? -(uint64_t)value : (uint64_t)value);
}

char *number_put_float(char *out, double value)
{
	struct decimal decimal;
	char digits[NUMBER_SIZE] = { 0 };

	if (signbit(value))
		*out++ = '-';
	if (!find_short(fabs(value), &decimal))
		decimal = find_long(fabs(value));
	for (; decimal.digits && decimal.digits % 10 == 0; decimal.exponent++)
		decimal.digits /= 10;

	int count = (int)(number_put_uint(digits, decimal.digits) - digits);
	int exponent = count + decimal.exponent - 1;
	bool has_exponent = exponent < -4 || exponent >= 6;
	int whole = has_exponent ? 1 : exponent + 1; /* digits before the point */
	if (whole > 0 && whole < count) {
		memcpy(out, digits, 8);
		out[whole] = '.';
		memcpy(out + whole + 1, digits + whole, 16);
		out += count + 1;
	} else {
		for (int i = MIN(whole - 1, 0); i < MAX(whole, count); i++) {
			if (i == whole)
				*out++ = '.';
			*out++ = (char)(i >= 0 && i < count ? digits[i] : '0');
		}
	}
	if (!has_exponent)
		return out;
	out = mempcpy(out, exponent < 0 ? "e-0" : "e+0", abs(exponent) < 10 ? 3 : 2);
	return mempcpy(out, digits, number_put_uint(digits, abs(exponent)) - digits);
}
