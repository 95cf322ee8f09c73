/* Matches an object's keys against option tables, and a type's name against a table of types. */

#include "agent/config/options.h"

#include <string.h>

#include "base/library.h"

static void check_known(const struct config_node *member, const struct option_table *tables,
			size_t count)
{
	struct config_spelling spelling = { member->key };

	FOR_EACH(table, tables, count)
		for (const struct option_row *row = table->rows; row && row->keys; row++) {
			if (spelling_matches(row->keys, member->key))
				return;
			spelling_offer(&spelling, row->keys);
		}
	node_warn(member, "unknown key, ignored%s", spelling.hint);
}

static int read_row(const struct config_node *object, const struct option_row *row, char *base,
		    struct error *err)
{
	const struct config_node *found = NULL;

	NODE_FOR_EACH(member, object) {
		if (member->kind == NODE_NULL || !spelling_matches(row->keys, member->key))
			continue;
		if (found && !(found->text && member->text && str_equal(found->text, member->text)))
			node_warn(found, "is ignored, as %s in line %u sets the same", member->key,
				  member->line);
		found = member;
	}
	if (!found && row->is_required)
		return node_fail(object, err, "the key %.*s is missing",
				 (int)strcspn(row->keys, " "), row->keys);
	return found && row->read ? row->read(found, base + row->offset, err) : 0;
}

int options_read_all(const struct config_node *object, const struct option_table *tables,
		     size_t count, struct error *err)
{
	int rc = object->kind == NODE_NULL ? 0 : node_expect(object, NODE_OBJECT, err);

	if (rc < 0)
		return rc;
	NODE_FOR_EACH(member, object)
		check_known(member, tables, count);
	FOR_EACH(table, tables, count)
		for (const struct option_row *row = table->rows; row && row->keys; row++) {
			rc = read_row(object, row, table->base, err);
			if (rc < 0)
				return rc;
		}
	return 0;
}

int options_read(const struct config_node *object, const struct option_row *rows, void *base,
		 struct error *err)
{
	return options_read_all(object, &(struct option_table){ rows, base }, 1, err);
}

int options_match_type(const struct option_type_row *rows, size_t count,
		       struct config_spelling *spelling, struct error *err)
{
	FOR_EACH(row, rows, count) {
		spelling_offer(spelling, row->name);
		if (strcasecmp(row->name, spelling->typed) != 0)
			continue;
		if (!row->type)
			return library_left_out(err, "this type", row->option);
		return (int)(row - rows);
	}
	return error_set(err, ENOENT, "there is no type '%.40s'", spelling->typed);
}

int options_find_type(const struct config_node *object, const char *what,
		      const struct option_type_row *rows, size_t count, const char *unsupported,
		      const char *advice, struct error *err)
{
	const struct config_node *key = node_find(object, "type");
	struct config_spelling spelling = { 0 };
	int rc = node_expect(object, NODE_OBJECT, err);

	if (rc < 0)
		return rc;
	if (!key)
		return node_fail(object, err, "the key type is missing");
	rc = option_name(key, &spelling.typed, err);
	if (rc < 0)
		return rc;

	int index = options_match_type(rows, count, &spelling, err);
	if (index >= 0)
		return index;
	if (index != -ENOENT)
		return node_wrap(key, err, index);

	bool is_unsupported = spelling_matches(unsupported, spelling.typed);
	error_format(err, "quietcore has no %s '%.40s'%s", what, spelling.typed,
		     is_unsupported ? advice : spelling.hint);
	return node_wrap(key, err, !is_unsupported && spelling.hint[0] ? -ESRCH : -ENOENT);
}
