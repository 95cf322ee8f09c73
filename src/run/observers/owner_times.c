/* A gap has only the numbers of cgroups. Their owners are named once in each interval. */
#include "run/observers/owner_times.h"

#include <string.h>

#include "base/text.h"
#include "result/owner_table.h"

static const char kernel[] = "kernel", no_owner[] = "no owner", probe[] = "probe";

void owner_times_clear(struct owner_times *times)
{
	struct owner_times_entry *entry = times->entries;

	HASH_CLEAR(hh, times->entries);
	while (entry) {
		struct owner_times_entry *next = entry->hh.next;

		free(entry);
		entry = next;
	}
	times->other_ns = 0;
}

void owner_times_add_tag_text(struct buf *out, const char *name)
{
	size_t start = out->length;

	text_add_printable(out, name);
	for (size_t i = start; i < out->length; i++)
		if (out->data[i] == '\\')
			out->data[i] = '%';
}

static const char *word_for_culprit(enum cause_kind kind)
{
	switch (kind) {
	case CAUSE_THREAD:
		return no_owner;
	case CAUSE_IRQ:
	case CAUSE_IPI:
	case CAUSE_SOFTIRQ:
	case CAUSE_NMI:
	case CAUSE_WAKEUP:
		return kernel;
	default:
		return cause_kind_names[kind];
	}
}

static struct owner_times_key key_of(const struct noise_cpu *cpu, const struct noise_gap *gap,
				     const struct cause_id *cause)
{
	bool is_passive = noise_cpu_is_passive(cpu);

	return (struct owner_times_key){ is_passive ? gap->victim_cgroup_id : 0,
					 cause->kind == CAUSE_THREAD ? cause->cgroup_id : 0,
					 is_passive ? no_owner : probe,
					 word_for_culprit(cause->kind) };
}

/* Cuts a long text between two characters. `out` is zeroed. */
static void copy_tag_text(char *out, size_t size, const char *name)
{
	AUTO_BUF struct buf text = { 0 };

	owner_times_add_tag_text(&text, name);

	size_t length = MIN(text.length, size - 1);
	while (length && (buf_str(&text)[length] & 0xc0) == 0x80)
		length--;
	memcpy(out, buf_str(&text), length);
}

static struct owner_times_party party_of(const struct owner_table *owners, uint64_t cgroup_id,
					 const char *word)
{
	const struct owner_table_cgroup *cgroup = owner_table_find(owners, cgroup_id);
	bool has_owner = cgroup && owner_is_known(&cgroup->owner);
	struct owner_times_party party = { 0 };

	copy_tag_text(party.name, sizeof(party.name),
		      has_owner ? owner_label_short(&cgroup->owner).text : word);
	if (has_owner)
		copy_tag_text(party.user, sizeof(party.user), cgroup->owner.user);
	return party;
}

static struct owner_times_pair pair_of(const struct owner_table *owners,
				       const struct owner_times_key *key)
{
	return (struct owner_times_pair){ party_of(owners, key->victim_cgroup_id, key->victim_word),
					  party_of(owners, key->culprit_cgroup_id,
						   key->culprit_word) };
}

struct owner_times_pair owner_times_pair_of(const struct noise_result *noise, int cpu,
					    const struct noise_gap *gap,
					    const struct cause_id *cause)
{
	struct owner_times_key key = key_of(noise_result_cpu(noise, cpu), gap, cause);

	return pair_of(noise->owner_table, &key);
}

static struct owner_times_entry *find_or_add(struct owner_times *times,
					     const struct owner_table *owners,
					     const struct owner_times_key *key)
{
	struct owner_times_entry *entry;

	HASH_FIND(hh, times->entries, key, sizeof(*key), entry);
	if (entry || HASH_COUNT(times->entries) == OWNER_TIMES_LIMIT)
		return entry;
	entry = malloc(sizeof(*entry));
	if (!entry)
		return NULL;
	*entry = (struct owner_times_entry){ *key, pair_of(owners, key) };
	HASH_ADD(hh, times->entries, key, sizeof(*key), entry);
	if (HASH_WAS_ADDED(entry))
		return entry;
	free(entry);
	return NULL;
}

void owner_times_add_gap(struct owner_times *times, const struct noise_result *noise, int cpu,
			 const struct noise_gap *gap)
{
	const struct noise_cpu *measured = noise_result_cpu(noise, cpu);

	FOR_EACH(link, gap->chain, gap->chain_count) {
		struct owner_times_key key = key_of(measured, gap, &link->id);
		struct owner_times_entry *entry = find_or_add(times, noise->owner_table, &key);

		if (entry)
			entry->ns += link->duration_ns;
		else
			times->other_ns += link->duration_ns;
	}
}
