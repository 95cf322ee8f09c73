/* Treats a node's three arrays alike, by their offsets. */
#include "result/fleet/draft.h"

#include <string.h>

#define ARRAY(items, count, type)                                                       \
	{                                                                               \
		offsetof(struct fleet_node, items), offsetof(struct fleet_node, count), \
			sizeof(type)                                                    \
	}

static const struct array {
	size_t items_at, count_at, item_size;
} arrays[] = {
	ARRAY(cpus, cpu_count, struct fleet_cpu),
	ARRAY(amounts, amount_count, struct fleet_amount),
	ARRAY(traits, trait_count, void *),
};

#define ITEMS(node, array) SCHEMA_MEMBER(char *, node, (array)->items_at)
#define COUNT(node, array) SCHEMA_MEMBER(size_t, node, (array)->count_at)

int draft_copy(struct fleet_node *draft, const struct fleet_node *node)
{
	*draft = *node;
	FOR_EACH(array, arrays, ARRAY_SIZE(arrays)) {
		ITEMS(draft, array) = NULL;
		COUNT(draft, array) = 0;
	}
	FOR_EACH(array, arrays, ARRAY_SIZE(arrays))
		for (size_t i = 0; i < COUNT(node, array); i++) {
			void *item = array_push((void **)&ITEMS(draft, array), &COUNT(draft, array),
						array->item_size);
			if (!item)
				return -ENOMEM;
			memcpy(item, ITEMS(node, array) + i * array->item_size, array->item_size);
		}
	return 0;
}

int draft_store(struct words *words, const struct fleet_node *draft, struct fleet_node *node)
{
	struct fleet_node stored = *draft;

	FOR_EACH(array, arrays, ARRAY_SIZE(arrays)) {
		size_t size = COUNT(draft, array) * array->item_size;
		bool fits = COUNT(node, array) && COUNT(draft, array) <= COUNT(node, array);
		char *place = fits ? ITEMS(node, array) : words_reserve(words, size);

		if (!place)
			return -ENOMEM;
		if (size)
			memcpy(place, ITEMS(draft, array), size);
		ITEMS(&stored, array) = place;
	}
	*node = stored;
	return 0;
}

void draft_free(struct fleet_node *draft)
{
	FOR_EACH(array, arrays, ARRAY_SIZE(arrays))
		free(ITEMS(draft, array));
}
