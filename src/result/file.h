/* The result as JSON. It is stored data: every later release must read every version. */
#pragma once

#include "result/run.h"

#define RESULT_FORMAT "quietcore-result"
#define RESULT_VERSION 1
#define RESULT_FILE_LIMIT_MB 1024
#define RESULT_STREAM_LIMIT_MB 128 /* for a pipe or device, which may never end */

/* Writes any record as a file of that format. Both return 0 or -ENOMEM. */
int result_write_json(const char *format, int version, const struct schema_field *fields,
		      const void *record, struct buf *out);
int result_to_json(const struct result *result, struct buf *out);
/*
 * Keys and words from a later release are accepted. A result that lacks a key, has a value of the
 * wrong type, or whose causes do not add up is refused as damaged.
 */
int result_from_json(const struct buf *text, struct result *out, struct error *err);

/* The path "-" is standard output, or standard input. */
int result_save(const struct result *result, const char *path, struct error *err);
int result_load(const char *path, struct result *out, struct error *err);
