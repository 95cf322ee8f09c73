/* Finds the kernel's clock source, and measures how fine and how fast it is. */

#include "trace/clock_source.h"

#include <string.h>

#include "base/kfile.h"

#define STEPS 63
#define TIME_LIMIT_NS (30 * NS_PER_MS)
/* The time of a read varies, and the loop does a little more after each gap. */
#define THRESHOLD_IN_STEPS 4

static int compare_steps(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* Returns the median step, because an interrupt may lengthen some of them. */
static uint64_t measure_step_ns(void)
{
	uint64_t steps_ns[STEPS], start_ns = clock_ns(NOISE_CLOCK), last_ns = start_ns;
	size_t count = 0;

	while (count < STEPS && (count < 5 || last_ns - start_ns < TIME_LIMIT_NS)) {
		uint64_t now_ns = clock_ns(NOISE_CLOCK);

		if (now_ns != last_ns)
			steps_ns[count++] = now_ns - last_ns;
		last_ns = now_ns;
	}
	ARRAY_SORT(steps_ns, count, compare_steps);
	return steps_ns[count / 2];
}

struct clock_source clock_source_read(const struct host *host)
{
	AUTO_BUF struct buf name = { 0 };
	struct clock_source source = { .step_ns = measure_step_ns() };

	kfile_read(host->root, &name, CLOCK_SOURCE_FOLDER "/current_clocksource");
	STR_COPY(source.name, buf_str(&name));
	source.needs_system_call =
		name.length &&
		str_has_word("hpet acpi_pm pit jiffies refined-jiffies", source.name);
	source.moves_with_tick = strstr(source.name, "jiffies");
	return source;
}

uint64_t clock_source_least_threshold_ns(const struct clock_source *source)
{
	uint64_t least_ns = THRESHOLD_IN_STEPS * source->step_ns;

	/* A round number, so that two runs on one machine mostly get the same. */
	for (uint64_t decade_ns = 1;; decade_ns *= 10) {
		if (decade_ns >= least_ns)
			return decade_ns;
		if (2 * decade_ns >= least_ns)
			return 2 * decade_ns;
		if (5 * decade_ns >= least_ns)
			return 5 * decade_ns;
	}
}
