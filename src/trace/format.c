/* Reads format files with libtraceevent, and reads the fields of a record without it. */

#include "trace/format.h"

#include <event-parse.h>
#include <string.h>

#include "base/kfile.h"

DEFINE_AUTO(struct tep_handle *, tep_free)

static bool find_field(struct tep_event *event, const char *name, struct trace_field *out)
{
	const struct tep_format_field *field = tep_find_any_field(event, name);

	if (field)
		*out = (struct trace_field){
			.offset = field->offset,
			.size = field->size,
			.is_signed = field->flags & TEP_FIELD_IS_SIGNED,
			.is_dynamic = field->flags & TEP_FIELD_IS_DYNAMIC,
		};
	return field;
}

int trace_format_read(const struct tracefs *tracefs, const char *system, const char *event,
		      const char *const names[TRACE_FORMAT_FIELDS], struct trace_format *out)
{
	AUTO_BUF struct buf text = { 0 };
	AUTO(tep_free) struct tep_handle *tep = tep_alloc();
	struct tep_event *parsed = NULL;
	int rc = kfile_read(tracefs->dir, &text, "/events/%s/%s/format", system, event);

	if (rc < 0)
		return rc;
	if (!tep)
		return -ENOMEM;
	/* Only the fields matter, and newer kernels print in ways that the library cannot parse. */
	char *print = strstr(buf_str(&text), "\nprint fmt:");
	if (!print)
		return -EBADMSG;
	text.length = print - text.data;
	buf_puts(&text, "\nprint fmt: \"\"\n");
	tep_set_long_size(tep, sizeof(long));
	if (tep_parse_format(tep, &parsed, text.data, text.length, system) != 0 || !parsed)
		return -EBADMSG;

	struct trace_format format = { .id = parsed->id };
	if (!find_field(parsed, "common_flags", &format.flags) ||
	    !find_field(parsed, "common_pid", &format.pid))
		return -ENOENT;
	for (size_t i = 0; i < TRACE_FORMAT_FIELDS && names[i]; i++)
		if (!find_field(parsed, names[i], &format.fields[i]))
			return -ENOENT;
	*out = format;
	return 0;
}

static struct trace_data slice(struct trace_data data, size_t offset, size_t size)
{
	if (offset + size > data.size)
		return (struct trace_data){ data.bytes, 0 };
	return (struct trace_data){ data.bytes + offset, size };
}

int trace_data_id(struct trace_data data)
{
	return (int)trace_data_number(data, &(struct trace_field){ .size = sizeof(uint16_t) });
}

uint64_t trace_data_number(struct trace_data data, const struct trace_field *field)
{
	struct trace_data place = slice(data, field->offset, field->size);
	uint16_t two;
	uint32_t four;
	uint64_t eight;

	switch (place.size) {
	case 1:
		return *place.bytes;
	case 2:
		memcpy(&two, place.bytes, 2);
		return two;
	case 4:
		memcpy(&four, place.bytes, 4);
		return field->is_signed ? (uint64_t)(int64_t)(int32_t)four : four;
	case 8:
		memcpy(&eight, place.bytes, 8);
		return eight;
	default:
		return 0;
	}
}

struct trace_data trace_data_array(struct trace_data data, const struct trace_field *field)
{
	if (!field->is_dynamic)
		return slice(data, field->offset, field->size);

	uint32_t place = (uint32_t)trace_data_number(data, field);
	return slice(data, place & 0xffff, place >> 16);
}

void trace_data_text(struct trace_data data, const struct trace_field *field, char *out,
		     size_t size)
{
	struct trace_data text = trace_data_array(data, field);
	size_t length = strnlen((const char *)text.bytes, MIN(text.size, size - 1));

	memcpy(out, text.bytes, length);
	out[length] = '\0';
}
