/* Includes uthash so that it does not exit without memory. Check HASH_WAS_ADDED after adding. */
#pragma once

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#define HASH_WAS_ADDED(item) ((item)->hh.tbl != NULL)
