/* Shows the live screen of a made-up machine with 256 CPUs, of which CPU n loses n thousandths. */

#include "cli/screen.h"

#define CPUS 256

int main(void)
{
	static struct noise_cpu live[CPUS];
	static struct top_model_cpu cpus[CPUS];
	static struct result result;
	struct top_model model = { cpus, CPUS };
	struct top top = { &model, &result };
	struct error err;

	for (int i = 0; i < CPUS; i++) {
		live[i] = (struct noise_cpu){ i, .contention = {
							 OPTIONAL_DOUBLE(1.5),
							 .llc_bytes = OPTIONAL_DOUBLE(i << 20),
							 .package_watts = OPTIONAL_DOUBLE(200) } };
		cpus[i] = (struct top_model_cpu){ &live[i],
						  OPTIONAL_DOUBLE(1),
						  { i / 1000.0, i > 0 },
						  .worst_ns = i * NS_PER_US,
						  cause_id_of_kind(CAUSE_THROTTLE) };
	}
	if (screen_open(&err) < 0)
		return 1;
	top_take_key(&top, 'n');
	screen_draw(&top);
	while (screen_wait(&top, NS_PER_S))
		continue;
	screen_close();
	return 0;
}
