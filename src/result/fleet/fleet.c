/* What the steps that gather, judge and compare a fleet have in common. */
#include "result/fleet/fleet.h"

#include "base/buf.h"

void fleet_free(struct fleet *fleet)
{
	FOR_EACH(node, fleet->nodes, fleet->count)
		free(node->differences);
	free(fleet->nodes);
	free(fleet->groups);
	free(fleet->causes);
	free(fleet->owners);
	free(fleet->oddities);
	free(fleet->places);
	many_free_unread(&fleet->unread);
}

void fleet_add_difference(struct words *words, struct fleet_node *node, const char *format, ...)
{
	AUTO_BUF struct buf text = { 0 };
	va_list args;

	va_start(args, format);
	buf_vprintf(&text, format, args);
	va_end(args);

	const struct words_entry *word = words_get(words, WORD_TEXT, "", buf_str(&text));
	struct fleet_difference *difference = ARRAY_PUSH(node->differences, node->difference_count);
	if (difference)
		*difference = (struct fleet_difference){ word->text, word->index };
	words->failed |= text.failed || !difference;
}

const char *fleet_cause_label(struct words *words, const char *kind, const char *name)
{
	return str_equal(kind, name) ? name : words_print(words, "%s %s", kind, name)->text;
}

const char *fleet_culprit_label(struct words *words, struct fleet_culprit culprit)
{
	if (!culprit.cause)
		return NULL;

	const char *cause = fleet_cause_label(words, culprit.cause->kind, culprit.cause->text);
	return culprit.owner ? words_print(words, "%s in %s", cause, culprit.owner->text)->text
			     : cause;
}

double fleet_share_of(const struct fleet_node *node, const struct words_entry *word)
{
	double ns = 0;

	FOR_EACH(amount, node->amounts, node->amount_count)
		if (amount->culprit.cause == word || amount->culprit.owner == word)
			ns += (double)amount->total_ns;
	return ns / (double)node->runtime_ns;
}

void fleet_remark_add(struct fleet_remark *remark, const char *text, const struct fleet_node *node)
{
	remark->text = text;
	if (remark->count < FLEET_EXAMPLES)
		remark->examples[remark->count] = node->name;
	remark->count++;
}

size_t fleet_remarks_pack(struct fleet_remark *remarks, size_t count)
{
	size_t kept = 0;

	FOR_EACH(remark, remarks, count)
		if (remark->count)
			remarks[kept++] = *remark;
	return kept;
}

static int ascending(const void *left, const void *right)
{
	return COMPARE(*(const double *)left, *(const double *)right);
}

double fleet_median(double *values, size_t count)
{
	ARRAY_SORT(values, count, ascending);
	return (values[(count - 1) / 2] + values[count / 2]) / 2;
}
