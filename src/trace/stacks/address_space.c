/* Keeps the history of address spaces, and looks up addresses in it. */
#include "trace/stacks/address_space.h"

#include <utlist.h>

#define GROUP_BYTE_LIMIT (4U << 20)
#define RECORD_LIMIT 4096
#define RECORD_BYTE_LIMIT (2U << 20)
#define FORK_DEPTH 8

static struct address_space_group *group_of(struct address_spaces *spaces,
					    const struct address_space *space)
{
	return &spaces->groups[space->listed_ns != 0];
}

static void leave_group(struct address_spaces *spaces, struct address_space *space)
{
	struct address_space_group *group = group_of(spaces, space);

	DL_DELETE(group->by_age, space);
	group->bytes -= space->bytes;
}

static void join_group(struct address_spaces *spaces, struct address_space *space)
{
	struct address_space_group *group = group_of(spaces, space);

	DL_APPEND(group->by_age, space);
	group->bytes += space->bytes;
}

static struct address_space *newest_of(const struct address_spaces *spaces, pid_t pid)
{
	struct address_space *space;

	HASH_FIND_INT(spaces->newest, &pid, space);
	return space;
}

static void release(struct address_spaces *spaces, struct address_space *space)
{
	leave_group(spaces, space);
	spaces->known_from_ns = MAX(spaces->known_from_ns, space->changed_ns);
	mappings_free(space->records, space->record_count);
	mappings_free(space->listing, space->listing_count);
	free(space);
}

static void release_with_older(struct address_spaces *spaces, struct address_space *space)
{
	while (space) {
		struct address_space *older = space->older;

		release(spaces, space);
		space = older;
	}
}

/* The earlier spaces of its pid go with it. */
static void forget(struct address_spaces *spaces, struct address_space *space)
{
	struct address_space *newer = newest_of(spaces, space->pid);

	if (newer == space) {
		HASH_DEL(spaces->newest, space);
	} else {
		while (newer->older != space)
			newer = newer->older;
		newer->older = NULL;
	}
	release_with_older(spaces, space);
}

/* Ends the pid's present space, even if memory runs out. */
static struct address_space *begin(struct address_spaces *spaces, pid_t pid, uint64_t time_ns,
				   enum address_space_origin origin)
{
	struct address_space *older = newest_of(spaces, pid), *space = calloc(1, sizeof(*space));

	if (older)
		older->until_ns = MIN(older->until_ns, time_ns);
	if (space) {
		*space = (struct address_space){
			.pid = pid,
			.parent = older ? older->parent : 0,
			.serial = ++spaces->last_serial,
			.origin = origin,
			.from_ns = time_ns,
			.until_ns = ADDRESS_SPACE_LASTS,
			.tried_ns = older && origin == ADDRESS_SPACE_UNSEEN ? older->tried_ns : 0,
			.bytes = sizeof(*space),
			.changed_ns = time_ns,
			.older = older,
		};
		HASH_ADD_INT(spaces->newest, pid, space);
	}
	if (!space || !HASH_WAS_ADDED(space)) {
		spaces->known_from_ns = MAX(spaces->known_from_ns, time_ns);
		free(space);
		return NULL;
	}
	if (older)
		HASH_DEL(spaces->newest, older);
	join_group(spaces, space);
	return space;
}

struct address_space *address_spaces_at(struct address_spaces *spaces, pid_t pid, uint64_t time_ns)
{
	struct address_space *space = newest_of(spaces, pid);

	if (!space || time_ns >= space->until_ns) {
		uint64_t from_ns = MAX(spaces->known_from_ns, space ? space->until_ns : 0);

		return time_ns < from_ns ? NULL : begin(spaces, pid, from_ns, ADDRESS_SPACE_UNSEEN);
	}
	while (space && time_ns < space->from_ns)
		space = space->older;
	if (!space || time_ns >= space->until_ns)
		return NULL;
	leave_group(spaces, space);
	join_group(spaces, space);
	return space;
}

static bool overlap(const struct mapping *a, const struct mapping *b)
{
	return a->start < b->end && b->start < a->end;
}

/* A JIT makes the same pages writable and executable in turn, and each time is a record. */
static bool is_repeated(const struct address_space *space, const struct mapping *mapping)
{
	if (mapping->kind != MAPPING_ANONYMOUS)
		return false;
	for (size_t i = space->record_count; i-- > 0;) {
		const struct mapping *record = &space->records[i];

		if (!overlap(record, mapping))
			continue;
		if (record->kind != MAPPING_ANONYMOUS)
			return false;
		if (record->start <= mapping->start && record->end >= mapping->end)
			return true;
	}
	return false;
}

static void add_mapping(struct address_spaces *spaces, struct side_band_record *record)
{
	struct address_space *space = address_spaces_at(spaces, record->pid, record->time_ns);

	if (!space) {
		spaces->known_from_ns = MAX(spaces->known_from_ns, record->time_ns);
		return;
	}
	if (is_repeated(space, &record->mapping))
		return;

	bool has_room = space->record_count < RECORD_LIMIT && space->bytes < RECORD_BYTE_LIMIT;
	struct mapping *mapping = has_room ? ARRAY_PUSH(space->records, space->record_count) : NULL;

	space->changed_ns = record->time_ns;
	if (!mapping) {
		/* The process goes on as an unseen one, and gets a listing. */
		space->until_ns = record->time_ns;
		return;
	}
	*mapping = record->mapping;
	record->mapping.path = NULL;
	leave_group(spaces, space);
	space->bytes += mappings_bytes(mapping, 1);
	join_group(spaces, space);
}

static void add_fork(struct address_spaces *spaces, const struct side_band_record *record)
{
	/* This keeps the parent from being forgotten. */
	if (record->parent)
		address_spaces_at(spaces, record->parent, record->time_ns);

	struct address_space *space =
		begin(spaces, record->pid, record->time_ns, ADDRESS_SPACE_FORKED);
	if (space)
		space->parent = record->parent;
}

static void end_all(struct address_spaces *spaces, const struct side_band_record *loss)
{
	for (struct address_space *space = spaces->newest; space; space = space->hh.next)
		space->until_ns = MIN(space->until_ns, MAX(loss->time_ns, space->from_ns));
	spaces->known_from_ns = MAX(spaces->known_from_ns, loss->until_ns);
}

void address_spaces_trim(struct address_spaces *spaces)
{
	FOR_EACH(group, spaces->groups, ARRAY_SIZE(spaces->groups))
		while (group->bytes > GROUP_BYTE_LIMIT)
			forget(spaces, group->by_age);
}

void address_spaces_apply(struct address_spaces *spaces, struct side_band_record *record)
{
	switch (record->type) {
	case SIDE_BAND_FORK:
		add_fork(spaces, record);
		break;
	case SIDE_BAND_EXEC:
		begin(spaces, record->pid, record->time_ns, ADDRESS_SPACE_EXECUTED);
		break;
	case SIDE_BAND_MAP:
		add_mapping(spaces, record);
		break;
	case SIDE_BAND_LOSS:
		end_all(spaces, record);
		break;
	}
	address_spaces_trim(spaces);
}

void address_spaces_free(struct address_spaces *spaces)
{
	while (spaces->newest)
		forget(spaces, spaces->newest);
}

/* The space from which one has its first mappings, unless it has a listing of its own. */
static struct address_space *forked_from(struct address_spaces *spaces,
					 const struct address_space *space)
{
	if (space->origin != ADDRESS_SPACE_FORKED || space->listed_ns || !space->parent)
		return NULL;
	return address_spaces_at(spaces, space->parent, space->from_ns);
}

struct address_space *address_spaces_unlisted(struct address_spaces *spaces,
					      struct address_space *space)
{
	for (int depth = 0; depth < FORK_DEPTH; depth++) {
		struct address_space *parent = forked_from(spaces, space);

		if (!parent)
			break;
		space = parent;
	}
	return space->listed_ns || space->origin == ADDRESS_SPACE_EXECUTED ? NULL : space;
}

void address_spaces_set_listing(struct address_spaces *spaces, struct address_space *space,
				struct mapping *listing, size_t count, uint64_t listed_ns)
{
	leave_group(spaces, space);
	space->bytes -= mappings_bytes(space->listing, space->listing_count);
	mappings_free(space->listing, space->listing_count);
	space->listing = listing;
	space->listing_count = count;
	space->listed_ns = listed_ns;
	space->bytes += mappings_bytes(listing, count);
	join_group(spaces, space);
}

static int compare_to_mapping(const void *key, const void *element)
{
	uint64_t address = *(const uint64_t *)key;
	const struct mapping *mapping = element;

	return mapping_holds(mapping, address) ? 0 : COMPARE(address, mapping->start);
}

static struct mapping *find_in(struct address_space *space, uint64_t time_ns, uint64_t address)
{
	bool is_listing_good = space->listing_count;

	for (size_t i = space->record_count; i-- > 0;) {
		struct mapping *record = &space->records[i];

		if (!mapping_holds(record, address))
			continue;
		if (record->since_ns <= time_ns)
			return record;
		/* The listing shows what was mapped there later. */
		if (record->since_ns <= space->listed_ns)
			is_listing_good = false;
	}
	if (!is_listing_good)
		return NULL;
	return bsearch(&address, space->listing, space->listing_count, sizeof(*space->listing),
		       compare_to_mapping);
}

struct mapping *address_spaces_find(struct address_spaces *spaces, struct address_space *space,
				    uint64_t time_ns, uint64_t address)
{
	for (int depth = 0; space && depth <= FORK_DEPTH; depth++) {
		struct mapping *mapping = find_in(space, time_ns, address);

		if (mapping)
			return mapping;
		time_ns = space->from_ns;
		space = forked_from(spaces, space);
	}
	return NULL;
}

void address_spaces_ancestors(struct address_spaces *spaces, const struct address_space *space,
			      pid_t *out, size_t count)
{
	FOR_EACH(pid, out, count) {
		*pid = space ? space->parent : 0;
		space = *pid ? newest_of(spaces, *pid) : NULL;
	}
}
