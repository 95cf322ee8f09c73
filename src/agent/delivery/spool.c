#include "agent/delivery/spool.h"

#include <fcntl.h>
#include <limits.h>
#include <sqlite3.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "agent/metric/decode.h"
#include "base/duration.h"
#include "base/library.h"

/* clang-format off */
#define FUNCTIONS(F) \
	F(sqlite3_open_v2) F(sqlite3_close) F(sqlite3_exec) F(sqlite3_prepare_v2) \
	F(sqlite3_step) F(sqlite3_finalize) F(sqlite3_errstr) F(sqlite3_bind_int64) \
	F(sqlite3_bind_text) F(sqlite3_bind_blob64) F(sqlite3_column_int64) \
	F(sqlite3_column_blob) F(sqlite3_column_bytes)
/* clang-format on */

static struct LIBRARY_TABLE(FUNCTIONS) lib;

/* What a transaction writes beside its rows, and what a row takes beside its lines, at most. */
#define TRANSACTION_BYTES (16U << 10)
#define ROW_BYTES 4096
#define APPLICATION_ID 0x71637370 /* "qcsp" */

struct spool {
	sqlite3 *db;
	char path[PATH_MAX];
	uint64_t max_bytes, bytes;
	int64_t read_row, last_row;
	struct spool_mark sent;	  /* what was delivered, and may still be in the file */
	uint64_t undeleted_bytes; /* of the rows up to that mark */
	uint64_t lines_to_skip;	  /* of that mark's, which reading has not passed yet */
	bool has_mark_file;
};

int spool_prepare(struct error *err)
{
	return library_load(LIBRARY_OF(lib, "libsqlite3.so.0", FUNCTIONS), err);
}

static int explain(const struct spool *spool, int code, struct error *err)
{
	bool is_damaged = code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR;

	error_format(err, "%.300s%s: %s", spool->path, is_damaged ? " is damaged" : "",
		     code == SQLITE_BUSY ? "another agent is using it" : lib.sqlite3_errstr(code));
	return is_damaged ? -EBADMSG : code == SQLITE_NOMEM ? -ENOMEM : -EIO;
}

static int execute(const struct spool *spool, const char *statements)
{
	return lib.sqlite3_exec(spool->db, statements, NULL, NULL, NULL);
}

static void finalize(sqlite3_stmt *statement)
{
	lib.sqlite3_finalize(statement);
}
DEFINE_AUTO(sqlite3_stmt *, finalize)

static int query_numbers(const struct spool *spool, const char *query, int64_t *out, int count)
{
	AUTO(finalize) sqlite3_stmt *statement = NULL;
	int code = lib.sqlite3_prepare_v2(spool->db, query, -1, &statement, NULL)
			   ?: lib.sqlite3_step(statement);

	for (int i = 0; code == SQLITE_ROW && i < count; i++)
		out[i] = lib.sqlite3_column_int64(statement, i);
	return code == SQLITE_ROW ? SQLITE_OK : code;
}

/*
 * The file stays locked, and a write is on the disk when it returns. Some builds of SQLite would
 * overwrite what is deleted, which takes as much room in the log.
 */
static const char settings[] =
	"PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF;"
	"PRAGMA journal_size_limit = 4194304; PRAGMA cache_size = -256;";
/* A deletion shrinks the file. This is a write, which a full disk refuses, and the file keeps it.
 */
static const char first_settings[] = "PRAGMA auto_vacuum = FULL";
/* clang-format off */
static const char layout[] =
	"BEGIN; PRAGMA application_id = " TEXT_OF(APPLICATION_ID) ";"
	"PRAGMA user_version = " TEXT_OF(SPOOL_VERSION) ";"
	"CREATE TABLE chunks (row INTEGER PRIMARY KEY, id TEXT NOT NULL,"
	" precision_ns INTEGER NOT NULL, count INTEGER NOT NULL, crc32 INTEGER NOT NULL,"
	" lines BLOB NOT NULL); COMMIT;";
/* clang-format on */

static int query_oldest_crc(const struct spool *spool, int64_t *out)
{
	return query_numbers(spool, "SELECT crc32 FROM chunks ORDER BY row LIMIT 1", out, 1);
}

/* A mark holds only while the row that was the oldest then still is. */
static void load_mark(struct spool *spool)
{
	struct spool_mark mark;
	int64_t crc;

	spool->has_mark_file = spool_mark_read(spool->path, &mark);
	if (!spool->has_mark_file || query_oldest_crc(spool, &crc) != SQLITE_OK ||
	    crc != mark.oldest_crc)
		return;
	spool->sent = mark;
	spool->read_row = mark.row;
	spool->lines_to_skip = mark.lines;
}

static void save_mark(struct spool *spool)
{
	if (query_oldest_crc(spool, &spool->sent.oldest_crc) != SQLITE_OK)
		return;
	spool_mark_write(spool->path, &spool->sent);
	spool->has_mark_file = true;
}

static void drop_mark(struct spool *spool)
{
	if (spool->has_mark_file)
		spool_mark_remove(spool->path);
	spool->has_mark_file = false;
}

static int count_rows(struct spool *spool, uint64_t *count)
{
	int64_t sums[4] = { 0 };
	char query[256];

	load_mark(spool);
	STR_FORMAT(query,
		   "SELECT sum(max(count, 0) * (row > %jd)), sum(length(lines) * (row > %jd)),"
		   " sum(length(lines)), max(row) FROM chunks",
		   (intmax_t)spool->sent.row, (intmax_t)spool->sent.row);

	int code = query_numbers(spool, query, sums, ARRAY_SIZE(sums));
	*count = sums[0] - MIN((uint64_t)sums[0], spool->lines_to_skip);
	spool->bytes = sums[1];
	spool->undeleted_bytes = sums[2] - sums[1];
	spool->last_row = MAX(sums[3], spool->sent.row);
	return code;
}

static int open_database(struct spool *spool, uint64_t *count, struct error *err)
{
	AUTO_CLOSE int fd = open(spool->path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	int64_t owner = 0, version = 0, tables = 0;

	if (fd < 0)
		return error_system(err, errno, "cannot open %.300s", spool->path);
	/* To close it later would give up SQLite's lock. */
	close_fd(&fd);

	int code = lib.sqlite3_open_v2(spool->path, &spool->db, SQLITE_OPEN_READWRITE, NULL) ?: execute(spool, "PRAGMA locking_mode = EXCLUSIVE")
		?: query_numbers(spool, "PRAGMA application_id", &owner, 1) ?: query_numbers(spool, "PRAGMA user_version", &version, 1)
		?: query_numbers(spool, "SELECT count(*) FROM sqlite_master", &tables, 1);
	if (code == SQLITE_OK && tables && (owner != APPLICATION_ID || version < 1))
		code = SQLITE_NOTADB;
	if (code == SQLITE_OK && version > SPOOL_VERSION)
		return error_set(err, ENOTSUP,
				 "%.300s has format version %jd, which is newer than this "
				 "quietcore reads; it is left as it is",
				 spool->path, (intmax_t)version);
	if (code == SQLITE_OK && !tables)
		code = execute(spool, first_settings);
	if (code == SQLITE_OK)
		code = execute(spool, settings);
	if (code == SQLITE_OK)
		code = execute(spool, tables ? "BEGIN IMMEDIATE; COMMIT" : layout);
	if (code == SQLITE_OK)
		code = count_rows(spool, count);
	return code == SQLITE_OK ? 0 : explain(spool, code, err);
}

int spool_open(struct spool **out, const char *folder, const char *name, uint64_t max_bytes,
	       uint64_t *count, struct error *err)
{
	struct spool *spool = calloc(1, sizeof(*spool));

	if (!spool)
		return error_no_memory(err);
	spool_find_path(folder, name, spool->path);
	spool->max_bytes = max_bytes;

	int rc = open_database(spool, count, err);
	if (rc < 0)
		spool_close(MOVE(spool));
	*out = spool;
	return rc;
}

static int64_t checksum(const char *lines, size_t length)
{
	return (int64_t)crc32_z(0, (const Bytef *)lines, length);
}

static int insert(const struct spool *spool, const struct chunk *chunk, int64_t row,
		  int64_t precision_ns)
{
	AUTO(finalize) sqlite3_stmt *statement = NULL;
	int code = lib.sqlite3_prepare_v2(spool->db, "INSERT INTO chunks VALUES (?, ?, ?, ?, ?, ?)", -1, &statement, NULL)
		?: lib.sqlite3_bind_int64(statement, 1, row) ?: lib.sqlite3_bind_text(statement, 2, chunk->id, -1, SQLITE_STATIC)
		?: lib.sqlite3_bind_int64(statement, 3, precision_ns) ?: lib.sqlite3_bind_int64(statement, 4, (int64_t)chunk->count)
		?: lib.sqlite3_bind_int64(statement, 5, checksum(buf_str(&chunk->lines), chunk->lines.length))
		?: lib.sqlite3_bind_blob64(statement, 6, buf_str(&chunk->lines), chunk->lines.length, SQLITE_STATIC) ?: lib.sqlite3_step(statement);

	return code == SQLITE_DONE ? SQLITE_OK : code;
}

/* Moves the log into the file, and gives its room back. */
static bool empty_log(const struct spool *spool)
{
	return execute(spool, "PRAGMA wal_checkpoint(TRUNCATE)") == SQLITE_OK;
}

/* What is free on the disk, less what the file will take when the log is moved into it. */
static uint64_t free_bytes(const struct spool *spool, bool spares_reserve)
{
	struct spool_room room = spool_room_at(spool->path);
	int64_t pages = 0, page_bytes = 0;
	struct stat file = { 0 };

	query_numbers(spool, "PRAGMA page_count", &pages, 1);
	query_numbers(spool, "PRAGMA page_size", &page_bytes, 1);
	stat(spool->path, &file);

	uint64_t taken = MAX(pages * page_bytes - file.st_size, 0) +
			 (spares_reserve ? room.reserve_bytes : 0);
	return room.free_bytes - MIN(room.free_bytes, taken);
}

static uint64_t row_bytes(uint64_t length)
{
	return length + length / 64 + ROW_BYTES;
}

static bool has_room(const struct spool *spool, uint64_t bytes, bool spares_reserve)
{
	if (free_bytes(spool, spares_reserve) >= bytes)
		return true;
	return empty_log(spool) && free_bytes(spool, spares_reserve) >= bytes;
}

/*
 * One transaction, of at least one chunk. For a while, its rows are both in the log and in the
 * file. The link of the last of the `count` chunks may be changing, and is never read.
 */
static int write_some(struct spool *spool, struct chunk **next, size_t count, int64_t precision_ns,
		      size_t *written, struct error *err)
{
	struct chunk *chunk = *next;
	uint64_t bytes = spool->bytes, disk_bytes = TRANSACTION_BYTES;
	size_t done = 0;

	if (bytes + chunk->lines.length > spool->max_bytes)
		return error_set(err, ENOSPC, "%.300s is full (max_spool_bytes)", spool->path);
	if (!has_room(spool, 2 * (disk_bytes + row_bytes(chunk->lines.length)), true))
		return error_set(err, ENOSPC,
				 "%.300s: the disk is full, but for the reserve that is left to "
				 "other programs",
				 spool->path);

	uint64_t room = free_bytes(spool, true);
	int code = execute(spool, "BEGIN");
	while (code == SQLITE_OK && chunk) {
		disk_bytes += row_bytes(chunk->lines.length);
		if (done &&
		    (bytes + chunk->lines.length > spool->max_bytes || 2 * disk_bytes > room))
			break;
		code = insert(spool, chunk, spool->last_row + (int64_t)++done, precision_ns);
		bytes += chunk->lines.length;
		chunk = done < count ? chunk->next : NULL;
	}
	if (code == SQLITE_OK)
		code = execute(spool, "COMMIT");
	if (code != SQLITE_OK) {
		execute(spool, "ROLLBACK");
		empty_log(spool);
		return explain(spool, code, err);
	}
	spool->bytes = bytes;
	for (size_t i = 1; i <= done; i++) {
		(*next)->row = ++spool->last_row;
		(*next)->stored_bytes = (*next)->lines.length;
		*next = i < count ? (*next)->next : NULL;
	}
	*written += done;
	return 0;
}

int spool_write(struct spool *spool, struct chunk *first, size_t count, int64_t precision_ns,
		size_t *written, struct error *err)
{
	for (*written = 0; first && *written < count;) {
		int rc = write_some(spool, &first, count - *written, precision_ns, written, err);

		if (rc < 0)
			return rc;
	}
	return 0;
}

/* Adds the row that `statement` is on, unless it is damaged. */
static int take_row(sqlite3_stmt *statement, struct chunk *out)
{
	const char *lines = lib.sqlite3_column_blob(statement, 5) ?: "";
	size_t length = *lines ? lib.sqlite3_column_bytes(statement, 5) : 0,
	       before = out->lines.length;

	if (lib.sqlite3_column_int64(statement, 4) != checksum(lines, length) ||
	    !precision_name(lib.sqlite3_column_int64(statement, 2)))
		return -EILSEQ;
	buf_add(&out->lines, lines, length);
	if (!out->lines.failed)
		return 0;
	buf_cut(&out->lines, before);
	return -ENOMEM;
}

int spool_read(struct spool *spool, size_t most_bytes, struct chunk *out, int64_t *precision_ns,
	       struct error *err)
{
	AUTO(finalize) sqlite3_stmt *statement = NULL;
	int code = lib.sqlite3_prepare_v2(spool->db, "SELECT row, id, precision_ns, count, crc32, lines FROM chunks WHERE row > ? ORDER BY row", -1, &statement, NULL)
		?: lib.sqlite3_bind_int64(statement, 1, spool->read_row) ?: lib.sqlite3_step(statement);

	if (code != SQLITE_ROW)
		return code == SQLITE_DONE		      ? -ENOENT
		       : explain(spool, code, err) == -ENOMEM ? -ENOMEM
							      : -EBADMSG;

	const char *id = lib.sqlite3_column_blob(statement, 1);
	STR_FORMAT(out->id, "%.*s", lib.sqlite3_column_bytes(statement, 1), id ?: "");
	*precision_ns = lib.sqlite3_column_int64(statement, 2);

	int rc = take_row(statement, out);
	if (rc == -ENOMEM)
		return rc;
	do {
		out->row = spool->read_row =
			MAX(lib.sqlite3_column_int64(statement, 0), spool->read_row + 1);
		out->count += MAX(lib.sqlite3_column_int64(statement, 3), 0);
		out->stored_bytes += lib.sqlite3_column_bytes(statement, 5);
	} while (rc == 0 && most_bytes && lib.sqlite3_step(statement) == SQLITE_ROW &&
		 lib.sqlite3_column_int64(statement, 2) == *precision_ns &&
		 out->lines.length + lib.sqlite3_column_bytes(statement, 5) <= most_bytes &&
		 take_row(statement, out) == 0);
	spool->lines_to_skip -= chunk_skip_lines(out, spool->lines_to_skip);
	return rc < 0 ? error_set(err, EILSEQ, "a part of %.300s is damaged", spool->path) : 0;
}

static int delete_up_to(const struct spool *spool, int64_t row)
{
	char statement[128];

	STR_FORMAT(statement, "DELETE FROM chunks WHERE row <= %jd", (intmax_t)row);
	return execute(spool, statement);
}

/* Removing a file takes no room, unlike any change to it. False if it came to that. */
static bool clear(struct spool *spool)
{
	char log[PATH_MAX + 8];
	bool is_cleared = execute(spool, "DELETE FROM chunks") == SQLITE_OK && empty_log(spool);

	if (!is_cleared) {
		if (unlink(spool->path) < 0) {
			save_mark(spool);
			return true;
		}
		STR_FORMAT(log, "%s-wal", spool->path);
		unlink(log);
	}
	spool->undeleted_bytes = 0;
	drop_mark(spool);
	return is_cleared;
}

/*
 * A deletion moves as many pages as it frees, through the log. Without room for that, the rows stay
 * for now, and a mark says that they were delivered.
 */
bool spool_forget(struct spool *spool, const struct chunk *chunk)
{
	spool->read_row = MAX(spool->read_row, chunk->row);
	spool->bytes -= MIN(spool->bytes, chunk->stored_bytes);
	spool->undeleted_bytes += chunk->stored_bytes;
	spool->sent = (struct spool_mark){ .row = spool->read_row, .lines = spool->lines_to_skip };
	if (spool->read_row >= spool->last_row)
		return clear(spool);

	/* The reserve is lent for one chunk, as that gives as much back at once. */
	bool is_behind = spool->undeleted_bytes > chunk->stored_bytes;
	if (has_room(spool, TRANSACTION_BYTES + row_bytes(spool->undeleted_bytes), is_behind) &&
	    delete_up_to(spool, spool->read_row) == SQLITE_OK)
		spool->undeleted_bytes = 0;
	if (spool->undeleted_bytes || spool->sent.lines)
		save_mark(spool);
	else
		drop_mark(spool);
	return true;
}

void spool_replace(struct spool *spool, const struct chunk *chunk, uint64_t sent_count,
		   int64_t precision_ns)
{
	uint64_t bytes = spool->undeleted_bytes + chunk->stored_bytes + chunk->lines.length;

	if (has_room(spool, TRANSACTION_BYTES + row_bytes(bytes), true) &&
	    execute(spool, "BEGIN") == SQLITE_OK && delete_up_to(spool, chunk->row) == SQLITE_OK &&
	    insert(spool, chunk, chunk->row, precision_ns) == SQLITE_OK &&
	    execute(spool, "COMMIT") == SQLITE_OK) {
		drop_mark(spool);
		return;
	}
	execute(spool, "ROLLBACK");
	spool->sent.lines += sent_count;
	save_mark(spool);
}

struct spool_mark spool_read_position(const struct spool *spool)
{
	return (struct spool_mark){ spool->read_row, spool->lines_to_skip };
}

void spool_close(struct spool *spool)
{
	if (spool)
		lib.sqlite3_close(spool->db);
	free(spool);
}
