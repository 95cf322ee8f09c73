/* Replaces spool.c in a build without SQLite. No spool opens, so the rest is never reached. */
#include "agent/delivery/spool.h"
#include "base/library.h"

int spool_prepare(struct error *err)
{
	return library_left_out(err, "the spool", "sqlite");
}

int spool_open(UNUSED struct spool **out, UNUSED const char *folder, UNUSED const char *name,
	       UNUSED uint64_t max_bytes, UNUSED uint64_t *count, struct error *err)
{
	return spool_prepare(err);
}

int spool_write(UNUSED struct spool *spool, UNUSED struct chunk *first, UNUSED size_t count,
		UNUSED int64_t precision_ns, UNUSED size_t *written, struct error *err)
{
	return spool_prepare(err);
}

int spool_read(UNUSED struct spool *spool, UNUSED size_t most_bytes, UNUSED struct chunk *out,
	       UNUSED int64_t *precision_ns, struct error *err)
{
	return spool_prepare(err);
}

bool spool_forget(UNUSED struct spool *spool, UNUSED const struct chunk *chunk)
{
	return true;
}

void spool_close(UNUSED struct spool *spool)
{
}

void spool_replace(UNUSED struct spool *spool, UNUSED const struct chunk *chunk,
		   UNUSED uint64_t sent_count, UNUSED int64_t precision_ns)
{
}

struct spool_mark spool_read_position(UNUSED const struct spool *spool)
{
	return (struct spool_mark){ 0 };
}
