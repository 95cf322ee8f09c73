#include "view/findings.h"

/* How much of a word fits on a line once it is quoted. */
static size_t piece_length(const char *word)
{
	size_t length = 0;

	for (int width = 0; word[length] && width < PAGE_WIDTH - 16; length++)
		width += word[length] == '\'' ? 4 : 1;
	for (size_t blank = length; word[length] && blank > length / 2; blank--)
		if (word[blank - 1] == ' ')
			return blank;
	while (length > 1 && (word[length] & 0xc0) == 0x80)
		length--;
	return length;
}

/* Where a line must break, it does so with a backslash, so that it can still be pasted. */
static void write_command(struct page *page, const struct result_finding *finding)
{
	int column = 6;

	buf_repeat(&page->text, ' ', column);
	FOR_EACH(word, finding->command, finding->command_count) {
		AUTO_BUF struct buf printable = { 0 };

		text_add_printable(&printable, word->text);

		const char *rest = buf_str(&printable);
		for (bool starts_word = true; starts_word || *rest; starts_word = false) {
			AUTO_BUF struct buf piece = { 0 };
			AUTO_BUF struct buf quoted = { 0 };
			size_t length = piece_length(rest);
			buf_add(&piece, rest, length);
			rest += length;
			text_add_shell_word(&quoted, buf_str(&piece));
			if (!starts_word) {
				buf_puts(&page->text, "\\\n");
				column = 0;
			} else if (word > finding->command &&
				   column + quoted.length > PAGE_WIDTH - 3) {
				buf_puts(&page->text, " \\\n        ");
				column = 8;
			} else {
				buf_puts(&page->text, " ");
				column++;
			}
			buf_puts(&page->text, buf_str(&quoted));
			column += (int)quoted.length;
			page->text.failed |= printable.failed || piece.failed || quoted.failed;
		}
	}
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
		page_paragraph(page, STYLE_PLAIN, "     ", "%s", finding->remedy);
		if (finding->command_count)
			write_command(page, finding);
	}
}
