/* Writes the parts of a JSON line that `stat` and `rdt` share. */
#include "view/json_line.h"

#include "base/text.h"

void json_line_start(struct buf *out, const char *name, uint64_t unix_ns, const char *tag,
		     const char *text)
{
	buf_puts(out, "{\"name\": ");
	text_add_json(out, name);
	buf_puts(out, ", \"time_ns\": ");
	buf_add_u64(out, unix_ns);
	buf_puts(out, ", \"tags\": {\"");
	buf_puts(out, tag);
	buf_puts(out, "\": ");
	text_add_json(out, text);
}

void json_line_add_cgroup(struct buf *out, const struct followed_cgroup *cgroup)
{
	if (!cgroup)
		return;

	const char *tags[][2] = { { "cgroup", cgroup->path },
				  { "job", cgroup->job.id },
				  { "user", cgroup->job.user } };
	FOR_EACH(tag, tags, ARRAY_SIZE(tags))
		if ((*tag)[1][0]) {
			buf_printf(out, ", \"%s\": ", (*tag)[0]);
			text_add_json(out, (*tag)[1]);
		}
}

void json_line_add_number(struct buf *out, double value)
{
	if (value >= 0 && value < 9e18 && value == (double)(uint64_t)value)
		buf_add_u64(out, (uint64_t)value);
	else
		buf_printf(out, "%.15g", value);
}

void json_line_add_value(struct buf *out, const char *absent, double value, uint64_t interval_ns)
{
	buf_puts(out, "}, \"value\": ");
	if (absent) {
		buf_puts(out, "null, \"reason\": ");
		text_add_json(out, absent);
		return;
	}
	json_line_add_number(out, value);
	if (interval_ns) {
		buf_puts(out, ", \"interval_ns\": ");
		buf_add_u64(out, interval_ns);
	}
}
