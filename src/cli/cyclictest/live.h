/* What cyclictest shows while it runs: frames, the rows of -v, and the status on request. */
#pragma once

#include "cli/cyclictest/flags.h"
#include "view/cyclictest.h"

/* Set the first three members, and zero the rest. */
struct cyclictest_live {
	const struct cyclictest_options *options;
	const struct cyclictest_threads *threads;
	const char *root;

	/* Private. */
	struct cyclictest_rows *rows; /* with -v, for each thread */
	uint64_t lost_rows, drawn_max_sum, fifo_due_ns;
	bool has_drawn, has_fifo;
};

/* Creates the pipe of -F. It needs no thread yet. */
int cyclictest_live_open(struct cyclictest_live *live, struct error *err);
/* How often cyclictest_live_update is to be called. */
uint64_t cyclictest_live_interval_ns(const struct cyclictest_live *live);
void cyclictest_live_update(struct cyclictest_live *live);
/* Once the threads have ended: shows their last figures. Fails if rows of -v were lost. */
int cyclictest_live_finish(struct cyclictest_live *live, struct error *err);
void cyclictest_live_free(struct cyclictest_live *live);
