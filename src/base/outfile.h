/*
 * An output file that is checked before the work starts, and then replaced whole or not at all. The
 * path "-" means standard output. Standard output, devices and FIFOs are written in place, through
 * base/output.h.
 */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* Tries everything that saving needs, and leaves nothing behind. */
int outfile_check(const char *path, struct error *err);
int outfile_save(const char *path, const struct buf *content, struct error *err);
/*
 * Saves without fsync, which spares a measured CPU the disk's interrupts. If the machine crashes
 * before the kernel writes the file, it may be empty or cut short.
 */
int outfile_save_unsynced(const char *path, const struct buf *content, struct error *err);
/* Creates a directory and its parents, unless they exist. */
int outfile_make_directory(const char *path, unsigned mode, struct error *err);
/* Saves the rest of an open file, of any size. */
int outfile_copy(const char *path, int source_fd, struct error *err);
