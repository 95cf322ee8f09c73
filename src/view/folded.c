/* The format has no quoting, so whatever it would misread in a name is written as \xNN. */
#include "view/folded.h"

#include <string.h>

#include "view/flame.h"

/* Readers take a last word of digits for a second weight, and "_[k]" or "_[j]" for a mark. */
static const char *misleading_byte(const char *name, size_t length)
{
	const char *blank = strrchr(name, ' ');

	if (blank && !blank[1 + strspn(blank + 1, "0123456789.")])
		return blank;
	if (length >= 4 && str_after(name + length - 4, "_[") && name[length - 1] == ']')
		return name + length - 3;
	return NULL;
}

static void add_frame(struct buf *out, struct flame_frame frame)
{
	AUTO_BUF struct buf printable = { 0 };

	text_add_printable(&printable, frame.name[0] ? frame.name : "[unknown]");

	const char *misleading = misleading_byte(buf_str(&printable), printable.length);
	for (const char *at = buf_str(&printable); *at; at++)
		if (at == misleading && *at == ' ')
			buf_puts(out, "_");
		else if (at == misleading || *at == ';')
			buf_printf(out, "\\x%02x", *at);
		else
			buf_add(out, at, 1);
	buf_puts(out, frame.type == FLAME_KERNEL ? "_[k]" : "");
	out->failed |= printable.failed;
}

static void add_line(struct buf *out, const struct flame_path *path, uint64_t weight_ns)
{
	for (size_t depth = 0; flame_frame_at(path, depth).name; depth++) {
		buf_puts(out, depth ? ";" : "");
		add_frame(out, flame_frame_at(path, depth));
	}
	buf_printf(out, " %ju\n", (uintmax_t)weight_ns);
}

int folded_write(struct buf *out, const struct noise_result *noise, struct error *err)
{
	AUTO_FLAME struct flame flame = { 0 };
	int rc = flame_make(noise, SIZE_MAX, &flame, err);
	uint64_t weight_ns = 0;

	if (rc < 0)
		return rc;
	for (size_t i = 0; i < flame.count; i++) {
		const struct flame_path *path = &flame.paths[i];

		weight_ns += path->weight_ns;
		if (i + 1 < flame.count && flame_compare_paths(path, path + 1) == 0 &&
		    path[1].weight_ns <= UINT64_MAX - weight_ns)
			continue;
		add_line(out, path, weight_ns);
		weight_ns = 0;
	}
	return out->failed ? error_no_memory(err) : 0;
}
