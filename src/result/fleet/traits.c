/* Reads a node's traits from its result, and counts them among peers. */
#include "result/fleet/traits.h"

#include "host/cmdline.h"

#define TRAIT_LIMIT 192
/* The boot loader's names for the kernel's files say no more than the kernel's version. */
#define IGNORED_OPTIONS "BOOT_IMAGE initrd"

struct reader {
	struct words *words;
	struct fleet_node *node;
};

static const struct words_entry **find_trait(const struct fleet_node *node, const char *subject)
{
	FOR_EACH(trait, node->traits, node->trait_count)
		if (str_equal((*trait)->kind, subject))
			return trait;
	return NULL;
}

static void set_trait(const struct reader *reader, enum words_type type, const char *subject,
		      const char *text)
{
	struct fleet_node *node = reader->node;
	const struct words_entry **place = find_trait(node, subject);

	if (!place && node->trait_count == TRAIT_LIMIT)
		return;
	place = place ?: ARRAY_PUSH(node->traits, node->trait_count);
	if (place)
		*place = words_get(reader->words, type, subject, text);
	else
		reader->words->failed = true;
}

static void add_fault(const struct reader *reader, bool is_there, const char *text)
{
	if (is_there)
		set_trait(reader, WORD_FAULT, text, text);
}

/* An option may be repeated, as console= often is. Its trait then lists every value. */
static void read_boot_options(const struct reader *reader, const char *line)
{
	AUTO_BUF struct buf text = { 0 };
	struct cmdline_word option;
	char subject[sizeof(option.name) + 8];

	while (cmdline_next(&line, &option)) {
		if (str_has_word(IGNORED_OPTIONS, option.name))
			continue;
		STR_FORMAT(subject, "option %s", option.name);

		const struct words_entry **earlier = find_trait(reader->node, subject);
		buf_clear(&text);
		buf_printf(&text, "%.400s %s%s%.400s",
			   earlier ? (*earlier)->text : "the boot option", option.name,
			   option.has_value ? "=" : "", option.value);
		reader->words->failed |= text.failed;
		set_trait(reader, WORD_SETTING, subject, buf_str(&text));
	}
}

static bool has_happened(struct result_optional_double count)
{
	return count.is_known && count.value > 0;
}

static void read_cpus(const struct reader *reader, const struct noise_result *noise)
{
	size_t measured = 0;
	char text[48];

	FOR_EACH(cpu, noise->cpus, noise->cpu_count) {
		measured += noise_cpu_measured(cpu);
		add_fault(reader, has_happened(cpu->contention.thermal_throttles),
			  "thermal throttling");
		add_fault(reader, has_happened(cpu->contention.power_throttles),
			  "power throttling");
	}
	STR_FORMAT(text, "%zu measured CPU%s", measured, measured == 1 ? "" : "s");
	set_trait(reader, WORD_SETTING, "CPUs", text);
}

int traits_read(struct words *words, struct fleet_node *node, const struct result *result)
{
	const struct reader reader = { words, node };
	char text[sizeof(result->host.kernel) + 32];

	free(MOVE(node->traits));
	node->trait_count = 0;
	STR_FORMAT(text, "kernel %s", result->host.kernel);
	set_trait(&reader, WORD_SETTING, "kernel", text);
	read_cpus(&reader, &result->noise);
	add_fault(&reader, result->noise.not_traced[0], "a result without traced causes");
	add_fault(&reader, result->verdict == VERDICT_FAIL, "the verdict FAIL");
	read_boot_options(&reader, result->host.cmdline);
	FOR_EACH(check, result->settings, result->setting_count) {
		STR_FORMAT(text, "the failed check %s", check->id);
		add_fault(&reader, true, text);
	}
	return words->failed ? -ENOMEM : 0;
}

struct comparison {
	struct words *words;
	struct traits_tally *tallies;
	size_t count;			     /* of the nodes */
	const struct words_entry **settings; /* those that most nodes have */
	size_t setting_count;
};

static int count_traits(struct comparison *peers, const struct fleet_node *node)
{
	FOR_EACH(trait, node->traits, node->trait_count) {
		struct traits_tally *subject = &peers->tallies[(*trait)->subject->index];

		subject->holders++;
		if (++peers->tallies[(*trait)->index].holders != peers->count / 2 + 1)
			continue;
		subject->usual = *trait;
		if ((*trait)->type != WORD_SETTING)
			continue;

		const struct words_entry **place =
			ARRAY_PUSH(peers->settings, peers->setting_count);
		if (!place)
			return -ENOMEM;
		*place = *trait;
	}
	return 0;
}

static void describe_node(const struct comparison *peers, struct fleet_node *node)
{
	FOR_EACH(each, node->traits, node->trait_count) {
		const struct words_entry *trait = *each;
		struct traits_tally *subject = &peers->tallies[trait->subject->index];

		subject->last_holder = node;
		if (subject->usual && subject->usual != trait)
			fleet_add_difference(peers->words, node,
					     "it has %s, and most peers have %s", trait->text,
					     subject->usual->text);
		else if (2 * subject->holders < peers->count)
			fleet_add_difference(peers->words, node, "it has %s, unlike most peers",
					     trait->text);
	}
	FOR_EACH(usual, peers->settings, peers->setting_count)
		if (peers->tallies[(*usual)->subject->index].last_holder != node)
			fleet_add_difference(peers->words, node, "it lacks %s, unlike most peers",
					     (*usual)->text);
}

int traits_compare(struct words *words, struct fleet_node *nodes, size_t count,
		   struct traits_tally *tallies)
{
	struct comparison peers = { words, tallies, count };
	int rc = 0;

	for (size_t i = 0; i < count && rc == 0; i++)
		rc = count_traits(&peers, &nodes[i]);
	FOR_EACH(node, nodes, count)
		describe_node(&peers, node);
	FOR_EACH(node, nodes, count)
		FOR_EACH(trait, node->traits, node->trait_count)
			tallies[(*trait)->index] = tallies[(*trait)->subject->index] =
				(struct traits_tally){ 0 };
	free(peers.settings);
	return rc;
}
