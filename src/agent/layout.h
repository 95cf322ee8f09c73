/*
 * Reads the main configuration file, in either of cc-metric-collector's layouts, and the files that
 * it names for the four sections.
 */
#pragma once

#include "agent/agent_request.h"
#include "agent/collectors/collector.h"
#include "host/user.h"

enum layout_section {
	SECTION_COLLECTORS,
	SECTION_ROUTER,
	SECTION_SINKS,
	SECTION_RECEIVERS,
	SECTIONS
};

/* It points into itself, so it must not move. */
struct layout {
	struct config_node *main_file, *section_files[SECTIONS];
	const struct config_node *sections[SECTIONS]; /* objects, or NULL */

	struct collector_settings settings;
	struct host host;
	bool aligns_ticks;		   /* to the wall clock */
	struct cpuset quiet, housekeeping; /* the second is empty unless given */
	struct user user;		   /* its name is NULL unless given */
	const char *hostname, *pause_file;
};

/* A failure leaves `layout` zeroed, as layout_free does. */
int layout_read(struct layout *layout, const struct agent_request *request, struct error *err);
void layout_free(struct layout *layout);
