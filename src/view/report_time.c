/* Times of day, as the measured machine's clock showed them. */
#include "view/report.h"

#define NS_PER_DAY (86400 * NS_PER_S)

struct clock_text {
	char text[64];
};

static struct clock_text format_local(const struct result *result, uint64_t unix_ns,
				      const char *format)
{
	time_t seconds = (time_t)(unix_ns / NS_PER_S) + result->utc_offset_s;
	struct clock_text clock = { "" };
	struct tm local;

	if (gmtime_r(&seconds, &local))
		strftime(clock.text, sizeof(clock.text), format, &local);
	return clock;
}

static bool spans_days(const struct result *result)
{
	return result->noise.duration_ns > NS_PER_DAY;
}

static struct page_label label_precise_time(const struct result *result, uint64_t unix_ns)
{
	struct page_label label;

	STR_FORMAT(label.text, "%s.%06u",
		   format_local(result, unix_ns, spans_days(result) ? "%F %T" : "%T").text,
		   (unsigned)(unix_ns % NS_PER_S / NS_PER_US));
	return label;
}

struct page_label report_time(const struct result *result, uint64_t at_ns, bool with_date)
{
	uint64_t unix_ns = result->noise.start_unix_ns + at_ns;
	long minutes = labs(result->utc_offset_s / 60);
	struct page_label label;

	if (!with_date)
		return label_precise_time(result, unix_ns);
	STR_FORMAT(label.text, "%s %c%02ld%02ld", format_local(result, unix_ns, "%F %T").text,
		   result->utc_offset_s < 0 ? '-' : '+', minutes / 60, minutes % 60);
	return label;
}

struct page_label report_date_and_time(uint64_t unix_ns, int utc_offset_s)
{
	const struct result zone = { .utc_offset_s = utc_offset_s,
				     .noise.duration_ns = UINT64_MAX };

	return label_precise_time(&zone, unix_ns);
}

struct page_label report_gap_time(const struct result *result, const struct noise_gap *gap)
{
	if (gap->unix_ns)
		return label_precise_time(result, gap->unix_ns);
	return report_time(result, gap->at_ns, false);
}

struct page_label report_short_time(const struct result *result, uint64_t at_ns,
				    uint64_t spacing_ns)
{
	uint64_t unix_ns = result->noise.start_unix_ns + at_ns;
	struct page_label label;

	if (spans_days(result))
		STR_COPY(label.text, format_local(result, unix_ns, "%m-%d %H:%M").text);
	else if (spacing_ns >= 60 * NS_PER_S)
		STR_COPY(label.text, format_local(result, unix_ns, "%H:%M").text);
	else if (spacing_ns >= NS_PER_S)
		STR_COPY(label.text, format_local(result, unix_ns, "%T").text);
	else
		STR_FORMAT(label.text, "%s.%03u", format_local(result, unix_ns, "%T").text,
			   (unsigned)(unix_ns % NS_PER_S / NS_PER_MS));
	return label;
}
