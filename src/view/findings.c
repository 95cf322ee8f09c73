/* The numbered list of findings, and commands that survive being wrapped. */
#include "view/findings.h"

#include "remedy/knob.h"

#define TEXT_LEAD "     "
#define COMMAND_COLUMN 7
#define CONTINUATION_COLUMN 8

/* How many bytes of a word fit on one line once they are quoted. */
static size_t piece_length(const char *word)
{
	size_t length = 0;

	for (int width = 0; word[length] && width < PAGE_WIDTH - 16; length++)
		width += word[length] == '\'' ? 4 : 1;
	if (!word[length])
		return length;
	/* A long word is best broken after a blank, and never within a UTF-8 character. */
	for (size_t end = length; end > length / 2; end--)
		if (word[end - 1] == ' ')
			return end;
	while (length > 1 && (word[length] & 0xc0) == 0x80)
		length--;
	return length;
}

/* Quotes the next piece of a word, and moves `*rest` past it. */
static void quote_piece(struct buf *quoted, const char **rest)
{
	AUTO_BUF struct buf piece = { 0 };
	size_t length = piece_length(*rest);

	buf_add(&piece, *rest, length);
	*rest += length;
	buf_cut(quoted, 0);
	text_add_shell_word(quoted, buf_str(&piece));
	quoted->failed |= piece.failed;
}

/* Lines are broken with a backslash, so that the command can still be pasted. */
static void write_word(struct buf *out, const char *word, bool is_first, size_t *column)
{
	AUTO_BUF struct buf printable = { 0 }, quoted = { 0 };

	text_add_printable(&printable, word);

	const char *rest = buf_str(&printable);
	quote_piece(&quoted, &rest);
	if (is_first) {
		buf_repeat(out, ' ', COMMAND_COLUMN);
		*column = COMMAND_COLUMN;
	} else if (*column + quoted.length > PAGE_WIDTH - 3) {
		buf_puts(out, " \\\n");
		buf_repeat(out, ' ', CONTINUATION_COLUMN);
		*column = CONTINUATION_COLUMN;
	} else {
		buf_puts(out, " ");
		++*column;
	}
	for (;;) {
		buf_puts(out, buf_str(&quoted));
		*column += quoted.length;
		out->failed |= printable.failed || quoted.failed;
		if (!*rest)
			return;
		/* An indent here would split the word in two. */
		buf_puts(out, "\\\n");
		*column = 0;
		quote_piece(&quoted, &rest);
	}
}

const struct findings_purpose *findings_purpose_of(const struct result_finding *finding)
{
	static const struct findings_purpose hint = { "hint", "Hint (not a fix):", STYLE_DIM };
	static const struct findings_purpose fix = { "fix", "Fix:", STYLE_GOOD };
	static const struct findings_purpose boot_fix = { "fix",
							  "Fix (it needs a reboot):", STYLE_GOOD };
	static const struct findings_purpose risky_fix = {
		"risky", "Fix (weigh the cost or risk above first):", STYLE_WARNING
	};
	bool needs_reboot = false, is_risky = false;

	if (finding->is_hint)
		return &hint;
	FOR_EACH(action, finding->actions, finding->action_count) {
		const struct knob *knob = knob_find(action->knob);

		needs_reboot |= action->needs_reboot;
		is_risky |= knob && knob->danger;
	}
	if (needs_reboot)
		return &boot_fix;
	if (is_risky)
		return &risky_fix;
	return finding->action_count ? &fix : NULL;
}

const char *findings_basis_name(const struct result_finding *finding)
{
	if (finding->basis == BASIS_UNRECOGNISED)
		return finding->unrecognised_basis;
	return basis_names[finding->basis];
}

static void write_command(struct page *page, const struct result_finding *finding)
{
	const struct findings_purpose *purpose = findings_purpose_of(finding);
	size_t column = 0;

	if (purpose)
		page_paragraph(page, purpose->style, TEXT_LEAD, "%s", purpose->words);
	FOR_EACH(word, finding->command, finding->command_count)
		write_word(&page->text, word->text, word == finding->command, &column);
	page_blank(page);
}

void findings_write(struct page *page, const struct result_finding *findings, size_t count)
{
	FOR_EACH(finding, findings, count) {
		char lead[16];

		STR_FORMAT(lead, "%3d. ", (int)(finding - findings) + 1);
		if (finding > findings)
			page_blank(page);
		page_paragraph(page, STYLE_PLAIN, lead, "%s", finding->evidence);
		if (finding->basis == BASIS_UNRECOGNISED)
			page_paragraph(page, STYLE_DIM, TEXT_LEAD, "Basis: %s",
				       findings_basis_name(finding));
		page_paragraph(page, STYLE_PLAIN, TEXT_LEAD, "%s", finding->remedy);
		if (finding->command_count)
			write_command(page, finding);
	}
}
