/*
 * A minimal reader of SQLite's file format: table leaves, overflow chains and the write-ahead log.
 */

#include "agent/delivery/spool_pages.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "agent/metric/decode.h"

/* SQLite's default, which no spool changes. */
#define PAGE_BYTES 4096
#define TABLE_LEAF 0x0d
#define LEAF_HEADER_BYTES 8
#define LOG_HEADER_BYTES 32
#define FRAME_HEADER_BYTES 24
/* How much of a record its leaf holds. The rest is in a chain of overflow pages. */
#define MOST_LOCAL_BYTES (PAGE_BYTES - 35)
#define LEAST_LOCAL_BYTES ((PAGE_BYTES - 12) * 32 / 255 - 23)
#define OVERFLOW_BYTES (PAGE_BYTES - 4)

enum column {
	COLUMN_ROW,
	COLUMN_ID,
	COLUMN_PRECISION,
	COLUMN_COUNT,
	COLUMN_CRC,
	COLUMN_LINES,
	COLUMNS
};

struct cell {
	int64_t row, crc;
	uint32_t page, offset;
};

struct frame {
	uint32_t page;
	off_t offset; /* of the page's content, in the log */
};

struct spool_pages {
	int fd, log_fd;
	uint32_t page_count;
	struct frame *frames; /* by page, and of each only the last */
	size_t frame_count;
	struct cell *cells; /* by row */
	size_t cell_count, next_cell;
};

/* Reading past its end gives zeros, and moves `at` past the end. */
struct cursor {
	const uint8_t *bytes;
	size_t length, at;
};

struct record {
	int64_t row, numbers[COLUMNS];
	uint64_t starts[COLUMNS], lengths[COLUMNS], length;
	const uint8_t *local;
	size_t local_length;
	uint32_t overflow_page;
};

static uint64_t take_number(struct cursor *cursor, size_t length)
{
	uint64_t value = 0;

	for (size_t i = 0; i < length; i++, cursor->at++)
		value = value << 8 | (cursor->at < cursor->length ? cursor->bytes[cursor->at] : 0);
	return value;
}

static uint64_t number_at(const uint8_t *bytes, size_t length)
{
	return take_number(&(struct cursor){ bytes, length }, length);
}

/* Seven bits in each byte. No number of a spool needs the ninth byte, which has eight. */
static uint64_t take_varint(struct cursor *cursor)
{
	uint64_t value = 0, byte = 0x80;

	for (int i = 0; i < 8 && byte & 0x80; i++) {
		byte = take_number(cursor, 1);
		value = value << 7 | (byte & 0x7f);
	}
	return value;
}

static int compare_pages(const void *a, const void *b)
{
	return COMPARE(((const struct frame *)a)->page, ((const struct frame *)b)->page);
}

static int compare_frames(const void *a, const void *b)
{
	const struct frame *one = a, *other = b;

	return one->page != other->page ? compare_pages(a, b) : COMPARE(one->offset, other->offset);
}

static int compare_cells(const void *a, const void *b)
{
	return COMPARE(((const struct cell *)a)->row, ((const struct cell *)b)->row);
}

/* The log's frames count up to its last commit, as long as they have the salt of its header. */
static void index_log(struct spool_pages *pages)
{
	uint8_t header[LOG_HEADER_BYTES], frame[FRAME_HEADER_BYTES];
	size_t committed = 0, kept = 0;
	off_t at = sizeof(header);

	if (pread(pages->log_fd, header, sizeof(header), 0) != sizeof(header))
		return;
	while (pread(pages->log_fd, frame, sizeof(frame), at) == sizeof(frame) &&
	       memcmp(frame + 8, header + 16, 8) == 0) {
		struct frame *slot = ARRAY_PUSH(pages->frames, pages->frame_count);
		uint32_t pages_after_commit = number_at(frame + 4, 4);

		if (!slot)
			break;
		*slot = (struct frame){ number_at(frame, 4), at + (off_t)sizeof(frame) };
		if (pages_after_commit) {
			committed = pages->frame_count;
			pages->page_count =
				MIN(pages_after_commit, (uint64_t)pages->page_count + committed);
		}
		at += sizeof(frame) + PAGE_BYTES;
	}
	ARRAY_SORT(pages->frames, committed, compare_frames);
	for (size_t i = 0; i < committed; i++)
		if (i + 1 == committed || pages->frames[i + 1].page != pages->frames[i].page)
			pages->frames[kept++] = pages->frames[i];
	pages->frame_count = kept;
}

/* Pages are numbered from 1. */
static bool read_page(const struct spool_pages *pages, uint32_t number, uint8_t out[PAGE_BYTES])
{
	const struct frame *frame = NULL;

	if (!number || number > pages->page_count)
		return false;
	if (pages->frame_count)
		frame = bsearch(&(struct frame){ number }, pages->frames, pages->frame_count,
				sizeof(*frame), compare_pages);
	if (frame)
		return pread(pages->log_fd, out, PAGE_BYTES, frame->offset) == PAGE_BYTES;
	return pread(pages->fd, out, PAGE_BYTES, (off_t)(number - 1) * PAGE_BYTES) == PAGE_BYTES;
}

/* A record starts with each column's type, which gives its length. */
static bool parse_columns(struct record *record)
{
	static const uint8_t number_bytes[12] = { 0, 1, 2, 3, 4, 6, 8, 8 };
	struct cursor types = { record->local, record->local_length }, values = types;
	uint64_t header_length = take_varint(&types);

	values.at = header_length;
	for (enum column column = 0; column < COLUMNS; column++) {
		uint64_t type = take_varint(&types);

		record->starts[column] = values.at;
		record->lengths[column] = type < 12 ? number_bytes[type] : (type - 12) / 2;
		/* The types 8 and 9 encode 0 and 1. */
		if (type == 9)
			record->numbers[column] = 1;
		else if (type < 12)
			record->numbers[column] =
				(int64_t)take_number(&values, record->lengths[column]);
		else
			values.at += record->lengths[column];
	}
	return types.at == header_length && values.at == record->length &&
	       record->starts[COLUMN_LINES] <= record->local_length && record->row > 0 &&
	       record->numbers[COLUMN_COUNT] >= 0 &&
	       precision_name(record->numbers[COLUMN_PRECISION]);
}

/* Returns false if no row of a spool starts there. */
static bool parse_cell(const uint8_t page[PAGE_BYTES], size_t offset, struct record *record)
{
	struct cursor cursor = { page, PAGE_BYTES, offset };
	uint64_t length = take_varint(&cursor), local_length = length;

	*record = (struct record){ .row = (int64_t)take_varint(&cursor), .length = length };
	if (length > MOST_LOCAL_BYTES)
		local_length = LEAST_LOCAL_BYTES + (length - LEAST_LOCAL_BYTES) % OVERFLOW_BYTES;
	if (local_length > MOST_LOCAL_BYTES)
		local_length = LEAST_LOCAL_BYTES;
	if (cursor.at + local_length > PAGE_BYTES)
		return false;
	record->local = page + cursor.at;
	record->local_length = local_length;
	cursor.at += local_length;
	if (local_length < length)
		record->overflow_page = take_number(&cursor, 4);
	return parse_columns(record);
}

static void index_page(struct spool_pages *pages, uint32_t number)
{
	uint8_t page[PAGE_BYTES];
	struct cursor offsets = { page, PAGE_BYTES, LEAF_HEADER_BYTES };
	struct record record;

	if (!read_page(pages, number, page) || page[0] != TABLE_LEAF)
		return;
	for (uint64_t left = MIN(number_at(page + 3, 2), PAGE_BYTES / 2); left; left--) {
		uint32_t offset = take_number(&offsets, 2);

		if (!parse_cell(page, offset, &record))
			continue;

		struct cell *cell = ARRAY_PUSH(pages->cells, pages->cell_count);
		if (cell)
			*cell = (struct cell){ record.row, record.numbers[COLUMN_CRC], number,
					       offset };
	}
}

/* A spool has no free pages, as each deletion shrinks it. So every leaf is a part of the table. */
struct spool_pages *spool_pages_open(const char *path)
{
	AUTO(spool_pages_close) struct spool_pages *pages = calloc(1, sizeof(*pages));
	char log[PATH_MAX + 8];
	struct stat file;

	if (!pages)
		return NULL;
	STR_FORMAT(log, "%s-wal", path);
	pages->fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
	pages->log_fd = open(log, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
	if (pages->fd < 0 || fstat(pages->fd, &file) < 0)
		return NULL;
	pages->page_count = MIN(file.st_size / PAGE_BYTES, INT32_MAX);
	if (pages->log_fd >= 0)
		index_log(pages);
	for (uint32_t number = 1; number <= pages->page_count; number++)
		index_page(pages, number);
	ARRAY_SORT(pages->cells, pages->cell_count, compare_cells);
	return pages->cell_count ? MOVE(pages) : NULL;
}

static bool read_lines(const struct spool_pages *pages, const struct record *record,
		       struct buf *out)
{
	uint64_t start = record->starts[COLUMN_LINES], length = record->lengths[COLUMN_LINES];
	uint32_t next = record->overflow_page;
	uint8_t page[PAGE_BYTES];

	if (length > (uint64_t)pages->page_count * PAGE_BYTES)
		return false;
	buf_clear(out);
	buf_add(out, record->local + start, record->local_length - start);
	while (out->length < length && !out->failed && read_page(pages, next, page)) {
		buf_add(out, page + 4, MIN(length - out->length, OVERFLOW_BYTES));
		next = number_at(page, 4);
	}
	return out->length == length && (int64_t)crc32_z(0, (const Bytef *)buf_str(out), length) ==
						record->numbers[COLUMN_CRC];
}

bool spool_pages_next(struct spool_pages *pages, struct chunk *out, int64_t *precision_ns)
{
	uint8_t page[PAGE_BYTES];
	struct record record;

	while (pages->next_cell < pages->cell_count) {
		const struct cell *cell = &pages->cells[pages->next_cell++];

		if (!read_page(pages, cell->page, page) ||
		    !parse_cell(page, cell->offset, &record) ||
		    !read_lines(pages, &record, &out->lines))
			continue;
		/* A page that was being moved may be there twice. */
		while (pages->next_cell < pages->cell_count &&
		       pages->cells[pages->next_cell].row == cell->row)
			pages->next_cell++;
		STR_FORMAT(out->id, "%.*s", (int)record.lengths[COLUMN_ID],
			   (const char *)record.local + record.starts[COLUMN_ID]);
		out->row = record.row;
		out->count = record.numbers[COLUMN_COUNT];
		*precision_ns = record.numbers[COLUMN_PRECISION];
		return true;
	}
	return false;
}

int64_t spool_pages_oldest_crc(const struct spool_pages *pages)
{
	return pages->cells[0].crc;
}

void spool_pages_close(struct spool_pages *pages)
{
	if (!pages)
		return;
	close_fd(&pages->fd);
	close_fd(&pages->log_fd);
	free(pages->frames);
	free(pages->cells);
	free(pages);
}
