/* Judges and ranks a fleet whose results have all been added, and writes it as JSON. */
#pragma once

#include "result/fleet/fleet.h"

#define SUMMARY_FORMAT "quietcore-summary"
#define SUMMARY_VERSION 1

/* Both return 0 or -ENOMEM. */
int summary_make(struct fleet *fleet);
int summary_to_json(const struct fleet *fleet, struct buf *out);
