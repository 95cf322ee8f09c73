/*
 * The words for a stall. The findings, the views and a spike's command all take them from here. The
 * names in them are not yet printable.
 */
#pragma once

#include "base/buf.h"
#include "result/stall.h"

/* "worker (4216, nice 0)", "trader (4215, real-time 80)", "irq local_timer". */
void stall_words_add_party(struct buf *out, const struct stall_party *party);
/* "waiting for a mutex, which worker (4216, nice 0) released", "in the system call munmap". */
void stall_words_add_link(struct buf *out, const struct stall_link *link);
/*
 * The sentences that follow a stall's wait to its root: "worker was meanwhile preempted by ...".
 * Each starts with a blank. It adds nothing if the stall has no deeper link.
 */
void stall_words_add_root(struct buf *out, const struct stall *stall);

struct stall_label {
	char text[160];
};
/* For a table: "lock: mutex", "io: fsync", "preempted: thread backup". It has no ids. */
struct stall_label stall_label_of(const struct stall_link *link);
/* The same for a whole stall: "lock: mutex (inversion) <- preempted: thread stats". */
struct stall_label stall_label_with_root(const struct stall *stall);
