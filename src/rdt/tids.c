/* Keeps lists of threads, and reads them from resctrl. */
#include "rdt/tids.h"

#include "base/kfile.h"

void tids_free(struct tids *tids)
{
	free(tids->ids);
}

void tids_add(struct tids *tids, pid_t tid)
{
	pid_t *place = ARRAY_PUSH(tids->ids, tids->count);

	if (place)
		*place = tid;
}

int tids_compare(const void *a, const void *b)
{
	return COMPARE(*(const pid_t *)a, *(const pid_t *)b);
}

bool tids_have(const struct tids *tids, pid_t tid)
{
	return tids->count && bsearch(&tid, tids->ids, tids->count, sizeof(tid), tids_compare);
}

void tids_subtract(struct tids *tids, const struct tids *others)
{
	size_t kept = 0;

	FOR_EACH(tid, tids->ids, tids->count)
		if (!tids_have(others, *tid))
			tids->ids[kept++] = *tid;
	tids->count = kept;
}

void tids_read(const struct resctrl *resctrl, const char *path, struct tids *tids)
{
	AUTO_BUF struct buf text = { 0 };
	uint64_t tid;

	kfile_read(resctrl->dir, &text, "%s/tasks", path);
	for (const char *at = buf_str(&text); scan_u64(&at, &tid); at += *at == '\n')
		tids_add(tids, (pid_t)tid);
	ARRAY_SORT(tids->ids, tids->count, tids_compare);
}
