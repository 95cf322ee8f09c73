/*
 * The spool's SQLite table: writing, reading and deleting rows, even on a disk that is nearly full.
 */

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
	if (is_damaged)
		return -EBADMSG;
	return code == SQLITE_NOMEM ? -ENOMEM : -EIO;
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

/* Reads `count` integers from the first row. Returns an SQLite code, as `execute` does. */
static int query_numbers(const struct spool *spool, const char *query, int64_t *out, int count)
{
	AUTO(finalize) sqlite3_stmt *statement = NULL;
	int code = lib.sqlite3_prepare_v2(spool->db, query, -1, &statement, NULL);

	if (code != SQLITE_OK)
		return code;
	code = lib.sqlite3_step(statement);
	if (code != SQLITE_ROW)
		return code;
	for (int i = 0; i < count; i++)
		out[i] = lib.sqlite3_column_int64(statement, i);
	return SQLITE_OK;
}

/*
 * The file stays locked, and a write is on the disk when it returns. Some builds of SQLite would
 * overwrite what is deleted, which takes as much room in the log.
 */
static const char settings[] =
	"PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF;"
	"PRAGMA journal_size_limit = 4194304; PRAGMA cache_size = -256;";
/*
 * Makes deletions shrink the file. It is set only once, as it is a write that a full disk refuses.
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

/* A mark is valid only while the oldest row is the one that it was written for. */
static void load_mark(struct spool *spool)
{
	struct spool_mark mark;
	int64_t crc = 0;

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

/* What distinguishes a spool from another database, or from an empty file. */
struct identity {
	int64_t application_id, version, table_count;
};

static int connect_database(struct spool *spool, struct identity *out)
{
	int code = lib.sqlite3_open_v2(spool->path, &spool->db, SQLITE_OPEN_READWRITE, NULL);

	if (code == SQLITE_OK)
		code = execute(spool, "PRAGMA locking_mode = EXCLUSIVE");
	if (code == SQLITE_OK)
		code = query_numbers(spool, "PRAGMA application_id", &out->application_id, 1);
	if (code == SQLITE_OK)
		code = query_numbers(spool, "PRAGMA user_version", &out->version, 1);
	if (code == SQLITE_OK)
		code = query_numbers(spool, "SELECT count(*) FROM sqlite_master", &out->table_count,
				     1);
	return code;
}

static int open_database(struct spool *spool, uint64_t *count, struct error *err)
{
	AUTO_CLOSE int fd = open(spool->path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	struct identity found = { 0 };

	if (fd < 0)
		return error_system(err, errno, "cannot open %.300s", spool->path);
	/* Closing this descriptor later would release SQLite's lock on the file. */
	close_fd(&fd);

	int code = connect_database(spool, &found);
	if (code != SQLITE_OK)
		return explain(spool, code, err);
	if (found.table_count && (found.application_id != APPLICATION_ID || found.version < 1))
		return explain(spool, SQLITE_NOTADB, err);
	if (found.version > SPOOL_VERSION)
		return error_set(err, ENOTSUP,
				 "%.300s has format version %jd, which is newer than this "
				 "quietcore reads; it is left as it is",
				 spool->path, (intmax_t)found.version);
	if (!found.table_count)
		code = execute(spool, first_settings);
	if (code == SQLITE_OK)
		code = execute(spool, settings);
	if (code == SQLITE_OK)
		code = execute(spool, found.table_count ? "BEGIN IMMEDIATE; COMMIT" : layout);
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

	uint64_t line_count = 0;
	int rc = open_database(spool, &line_count, err);
	if (rc < 0) {
		spool_close(spool);
		return rc;
	}
	*count = line_count;
	*out = spool;
	return 0;
}

static int64_t checksum(const char *lines, size_t length)
{
	return (int64_t)crc32_z(0, (const Bytef *)lines, length);
}

static int insert(const struct spool *spool, const struct chunk *chunk, int64_t row,
		  int64_t precision_ns)
{
	AUTO(finalize) sqlite3_stmt *statement = NULL;
	const char *lines = buf_str(&chunk->lines);
	int code = lib.sqlite3_prepare_v2(spool->db, "INSERT INTO chunks VALUES (?, ?, ?, ?, ?, ?)",
					  -1, &statement, NULL);

	if (code != SQLITE_OK)
		return code;
	/* Binding a number allocates nothing, and so cannot fail. */
	lib.sqlite3_bind_int64(statement, 1, row);
	lib.sqlite3_bind_int64(statement, 3, precision_ns);
	lib.sqlite3_bind_int64(statement, 4, (int64_t)chunk->count);
	lib.sqlite3_bind_int64(statement, 5, checksum(lines, chunk->lines.length));
	code = lib.sqlite3_bind_text(statement, 2, chunk->id, -1, SQLITE_STATIC);
	if (code != SQLITE_OK)
		return code;
	code = lib.sqlite3_bind_blob64(statement, 6, lines, chunk->lines.length, SQLITE_STATIC);
	if (code != SQLITE_OK)
		return code;
	code = lib.sqlite3_step(statement);
	return code == SQLITE_DONE ? SQLITE_OK : code;
}

/* Moves the write-ahead log into the file, and frees the log's space. */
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
 * file. Another thread may be changing `next` of the last of the `count` chunks, so that link is
 * never read.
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
	*written = 0;
	while (first && *written < count) {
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

/* Steps to the next row and adds it, if it is intact, has the same precision, and fits. */
static bool join_next_row(sqlite3_stmt *statement, size_t most_bytes, int64_t precision_ns,
			  struct chunk *out)
{
	if (!most_bytes || lib.sqlite3_step(statement) != SQLITE_ROW)
		return false;
	if (lib.sqlite3_column_int64(statement, 2) != precision_ns ||
	    out->lines.length + lib.sqlite3_column_bytes(statement, 5) > most_bytes)
		return false;
	return take_row(statement, out) == 0;
}

int spool_read(struct spool *spool, size_t most_bytes, struct chunk *out, int64_t *precision_ns,
	       struct error *err)
{
	AUTO(finalize) sqlite3_stmt *statement = NULL;
	int code = lib.sqlite3_prepare_v2(
		spool->db,
		"SELECT row, id, precision_ns, count, crc32, lines FROM chunks "
		"WHERE row > ? ORDER BY row",
		-1, &statement, NULL);

	if (code == SQLITE_OK) {
		lib.sqlite3_bind_int64(statement, 1, spool->read_row);
		code = lib.sqlite3_step(statement);
	}
	if (code == SQLITE_DONE)
		return -ENOENT;
	if (code != SQLITE_ROW)
		return explain(spool, code, err) == -ENOMEM ? -ENOMEM : -EBADMSG;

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
	} while (rc == 0 && join_next_row(statement, most_bytes, *precision_ns, out));
	spool->lines_to_skip -= chunk_skip_lines(out, spool->lines_to_skip);
	return rc < 0 ? error_set(err, EILSEQ, "a part of %.300s is damaged", spool->path) : 0;
}

static int delete_up_to(const struct spool *spool, int64_t row)
{
	char statement[128];

	STR_FORMAT(statement, "DELETE FROM chunks WHERE row <= %jd", (intmax_t)row);
	return execute(spool, statement);
}

/* Deletes all rows. On a full disk it removes the file instead, and then returns false. */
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
 * for now, and a mark records that they were delivered.
 */
bool spool_forget(struct spool *spool, const struct chunk *chunk)
{
	spool->read_row = MAX(spool->read_row, chunk->row);
	spool->bytes -= MIN(spool->bytes, chunk->stored_bytes);
	spool->undeleted_bytes += chunk->stored_bytes;
	spool->sent = (struct spool_mark){ .row = spool->read_row, .lines = spool->lines_to_skip };
	if (spool->read_row >= spool->last_row)
		return clear(spool);

	/* Deleting one chunk may use the reserve, as it frees as much at once. */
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
