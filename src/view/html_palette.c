/* Assigning colours to causes. */
#include "view/html_palette.h"

#include <math.h>

/* Hues that are this many radians apart never repeat, and neighbours differ widely. */
#define GOLDEN_ANGLE 2.39996

struct html_palette_entry {
	const struct cause_id *id;
	size_t colour;
};

/* These are legible on the light and on the dark background. */
static const char *const first_colours[] = {
	"#e8590c", "#1c7ed6", "#2f9e44", "#ae3ec9", "#e6b400",
	"#15b5c4", "#f06595", "#96602d", "#94c11f", "#6650e0",
};

static int by_id(const void *left, const void *right)
{
	const struct html_palette_entry *a = left, *b = right;

	return cause_id_compare(a->id, b->id);
}

int html_palette_make(const struct rank *rank, struct html_palette *out, struct error *err)
{
	AUTO_RANK_CAUSES struct rank_causes ranked = { 0 };
	int rc = rank_causes(rank->cpus, rank->count, &ranked, err);

	if (rc < 0)
		return rc;

	struct html_palette palette = { calloc(ranked.count + 1, sizeof(*palette.entries)), 0 };
	if (!palette.entries)
		return error_no_memory(err);
	FOR_EACH(cause, ranked.causes, ranked.count) {
		if (cause->id->kind == CAUSE_UNKNOWN || cause->id->kind == CAUSE_OTHER)
			continue;
		palette.entries[palette.count] =
			(struct html_palette_entry){ cause->id, palette.count };
		palette.count++;
	}
	ARRAY_SORT(palette.entries, palette.count, by_id);
	*out = palette;
	return 0;
}

void html_palette_free(struct html_palette *palette)
{
	free(palette->entries);
	*palette = (struct html_palette){ 0 };
}

static unsigned to_channel(double value)
{
	return (unsigned)lround(255 * fmin(fmax(value, 0), 1));
}

/* The hues circle the Y'CbCr plane. Those of HSL would give many greens that look alike. */
static void add_generated_colour(struct buf *out, size_t colour)
{
	static const double lumas[] = { 0.36, 0.72, 0.52 };
	double luma = lumas[colour % ARRAY_SIZE(lumas)], hue = (double)colour * GOLDEN_ANGLE;
	double blue = 0.19 * cos(hue), red = 0.19 * sin(hue);

	buf_printf(out, "#%02x%02x%02x", to_channel(luma + 1.402 * red),
		   to_channel(luma - 0.344 * blue - 0.714 * red), to_channel(luma + 1.772 * blue));
}

void html_palette_add_style(struct buf *out, const struct html_palette *palette)
{
	buf_puts(out, "." HTML_PALETTE_GREY "{--cause:#8b949e}\n");
	for (size_t colour = 0; colour < palette->count; colour++) {
		buf_printf(out, ".c%zu{--cause:", colour);
		if (colour < ARRAY_SIZE(first_colours))
			buf_puts(out, first_colours[colour]);
		else
			add_generated_colour(out, colour);
		buf_puts(out, "}\n");
	}
}

struct html_palette_class html_palette_class_of(const struct html_palette *palette,
						const struct cause_id *id)
{
	const struct html_palette_entry wanted = { .id = id };
	const struct html_palette_entry *found =
		bsearch(&wanted, palette->entries, palette->count, sizeof(wanted), by_id);
	struct html_palette_class class = { HTML_PALETTE_GREY };

	if (found)
		STR_FORMAT(class.text, "c%zu", found->colour);
	return class;
}

void html_palette_add_key(struct buf *out, const struct html_palette *palette,
			  const struct cause_id *id)
{
	buf_printf(out, "<i class='key %s'></i>", html_palette_class_of(palette, id).text);
}
