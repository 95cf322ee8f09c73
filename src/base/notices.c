/* Remembers which faults have been reported, and in which round each was last seen. */
#include "base/notices.h"

#include <string.h>

#include "base/buf.h"

#define ROUNDS_TO_CLEAR 10
#define NOTICE_LIMIT 1024

PRINTF_LIKE(3, 0)
static void report(struct notices *notices, uint64_t round, const char *format, va_list args)
{
	AUTO_BUF struct buf text = { 0 };

	buf_vprintf(&text, format, args);

	size_t length = strcspn(buf_str(&text), "\t");
	FOR_EACH(notice, notices->active, notices->count)
		if (strncmp(notice->text, buf_str(&text), length) == 0 && !notice->text[length]) {
			notice->round = round;
			return;
		}
	if (notices->count >= NOTICE_LIMIT || !text.data)
		return;
	text.data[length] = text.data[length] ? ' ' : '\0';
	notices->log_notice(notices->context, text.data, false);
	text.data[length] = '\0';

	struct notice *notice = ARRAY_PUSH(notices->active, notices->count);
	if (notice)
		*notice = (struct notice){ MOVE(text.data), round };
}

void notices_report(struct notices *notices, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	report(notices, notices->round, format, args);
	va_end(args);
}

void notices_report_once(struct notices *notices, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	report(notices, UINT64_MAX, format, args);
	va_end(args);
}

void notices_end_round(struct notices *notices)
{
	size_t kept = 0;

	FOR_EACH(notice, notices->active, notices->count)
		if (notice->round >= notices->round ||
		    notices->round - notice->round < ROUNDS_TO_CLEAR) {
			notices->active[kept++] = *notice;
		} else {
			notices->log_notice(notices->context, notice->text, true);
			free(notice->text);
		}
	notices->count = kept;
	notices->round++;
}

void notices_free(struct notices *notices)
{
	FOR_EACH(notice, notices->active, notices->count)
		free(notice->text);
	free(MOVE(notices->active));
	notices->count = 0;
}
