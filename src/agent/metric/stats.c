/* The list of the running components' counters, which the collector `self` reads. */

#include "agent/metric/stats.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct stats *first;

void stats_register(struct stats *stats)
{
	struct stats **link = &first;

	pthread_mutex_lock(&lock);
	while (*link)
		link = &(*link)->next;
	*link = stats;
	pthread_mutex_unlock(&lock);
}

void stats_unregister_all(void)
{
	pthread_mutex_lock(&lock);
	first = NULL;
	pthread_mutex_unlock(&lock);
}

void stats_add(struct stats *stats, struct stats_flow *flow)
{
	if (!flow->in && !flow->failed)
		return;
	pthread_mutex_lock(&lock);
	stats->flow.in += flow->in;
	stats->flow.out += flow->out;
	stats->flow.dropped += flow->dropped;
	stats->flow.failed += flow->failed;
	pthread_mutex_unlock(&lock);
	*flow = (struct stats_flow){ 0 };
}

void stats_set_busy(struct stats *stats, uint64_t ns)
{
	pthread_mutex_lock(&lock);
	stats->busy_ns = ns;
	pthread_mutex_unlock(&lock);
}

struct stats *stats_read(size_t *count)
{
	struct stats *copies = NULL;

	*count = 0;
	pthread_mutex_lock(&lock);
	for (struct stats *stats = first; stats; stats = stats->next) {
		struct stats *copy = ARRAY_PUSH(copies, *count);

		if (!copy)
			break;
		*copy = *stats;
		if (stats->add_queue)
			stats->add_queue(stats, &copy->flow);
	}
	pthread_mutex_unlock(&lock);
	return copies;
}
