/* What `check` shows. */
#pragma once

#include "diagnose/audit/audit.h"
#include "host/topology.h"
#include "run/features.h"
#include "view/page.h"

void check_write(struct page *page, const struct host *host, const struct topology *topology,
		 const struct feature features[FEATURES]);
void check_write_json(struct buf *out, const struct host *host, const struct topology *topology,
		      const struct feature features[FEATURES], const struct audit *audit);
void check_write_audit(struct page *page, const struct audit *audit);
