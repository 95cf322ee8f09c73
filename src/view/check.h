/* The output of the command `check`, as text and as JSON. */
#pragma once

#include "diagnose/audit/audit.h"
#include "host/topology.h"
#include "run/features.h"
#include "view/page.h"

struct check_answers {
	const struct host *host;
	const struct topology *topology;
	const struct feature *features; /* FEATURES of them */
	const struct audit *audit;	/* it has no checks if there was no CPU to audit */
	bool is_strict;
};

void check_write(struct page *page, const struct check_answers *answers);
void check_write_json(struct buf *out, const struct check_answers *answers);
