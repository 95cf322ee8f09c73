/*
 * The file has libConfuse's syntax. libganglia could read it, but ends the whole process if the
 * file is wrong or a name in it does not resolve.
 */
#include "agent/sinks/ganglia_config.h"

#include <fcntl.h>
#include <string.h>
#include <strings.h>

#include "base/kfile.h"

#define FILE_LIMIT (1U << 20)
#define INCLUDE_DEPTH_LIMIT 8
#define FILE_COUNT_LIMIT 1000
#define BLANKS " \t\r\n"
#define SIGNS "{}=(),"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

#define KEY(owner, member)                              \
	{                                               \
#member, offsetof(struct owner, member) \
	}

struct key {
	const char *name;
	size_t offset;
};

static const struct key channel_keys[] = {
	KEY(ganglia_channel, host),	     KEY(ganglia_channel, mcast_join),
	KEY(ganglia_channel, port),	     KEY(ganglia_channel, ttl),
	KEY(ganglia_channel, mcast_if),	     KEY(ganglia_channel, bind),
	KEY(ganglia_channel, bind_hostname), { 0 }
};
static const struct key global_keys[] = { KEY(ganglia_config, override_hostname),
					  KEY(ganglia_config, override_ip),
					  { 0 } };

struct token {
	char sign; /* one of SIGNS, or 0 for a word */
	char word[GANGLIA_NAME_SIZE * 4];
};

struct reader {
	struct ganglia_config *config;
	size_t file_count;
	struct error *err;
};

/* Where a file is being read. */
struct place {
	int depth;
	const struct key *keys; /* of the section, if it matters */
	char *values;
};

static const char *skip_blanks_and_comments(const char *at)
{
	for (;;) {
		at += strspn(at, BLANKS);
		if (*at == '#' || str_after(at, "//"))
			at = strchrnul(at, '\n');
		else if (str_after(at, "/*"))
			at = strstr(at + 2, "*/") ? strstr(at + 2, "*/") + 2 : at + strlen(at);
		else
			return at;
	}
}

/* Returns false at the end. */
static bool next_token(const char **rest, struct token *out)
{
	const char *at = skip_blanks_and_comments(*rest), *end;

	*out = (struct token){ 0 };
	if (!*at)
		return false;
	if (strchr(SIGNS, *at)) {
		out->sign = *at;
		*rest = at + 1;
		return true;
	}
	if (*at == '"' || *at == '\'') {
		for (end = at + 1; *end && *end != *at;)
			end += *end == '\\' && end[1] ? 2 : 1;
		*rest = end + (*end != '\0');
		at++;
	} else {
		*rest = end = at + strcspn(at, BLANKS SIGNS "#\"'");
	}
	STR_FORMAT(out->word, "%.*s", (int)(end - at), at);
	return true;
}

static int open_section(struct reader *reader, struct place *place, const char *name)
{
	struct ganglia_config *config = reader->config;

	if (place->depth++)
		return 0;
	place->keys = NULL;
	if (strcasecmp(name, "globals") == 0)
		*place = (struct place){ 1, global_keys, (char *)config };
	if (strcasecmp(name, "udp_send_channel") != 0)
		return 0;
	if (config->count == GANGLIA_CHANNEL_LIMIT)
		return error_set(reader->err, E2BIG, "it has more than %d of udp_send_channel",
				 GANGLIA_CHANNEL_LIMIT);
	*place = (struct place){ 1, channel_keys, (char *)&config->channels[config->count++] };
	return 0;
}

static void set_value(const struct place *place, const char *name, const char *value)
{
	for (const struct key *key = place->keys; place->depth == 1 && key && key->name; key++)
		if (strcasecmp(key->name, name) == 0)
			str_copy(place->values + key->offset, GANGLIA_NAME_SIZE, value);
}

static int read_file(struct reader *reader, const char *path, int nesting);

/* NOLINTNEXTLINE(misc-no-recursion): INCLUDE_DEPTH_LIMIT bounds it. */
static int include(struct reader *reader, const char *pattern, int nesting)
{
	AUTO_KFILE_LIST struct kfile_list files = kfile_glob("", "%s", pattern);
	int rc = 0;

	FOR_EACH(path, files.paths, files.count)
		if (rc == 0)
			rc = read_file(reader, *path, nesting + 1);
	return rc;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int read_file(struct reader *reader, const char *path, int nesting)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	AUTO_BUF struct buf text = { 0 };
	struct token name = { 0 }, token, value;
	struct place place = { 0 };
	int rc = fd < 0 ? -errno : buf_read_fd(&text, fd, FILE_LIMIT);

	if (rc < 0)
		return error_system(reader->err, -rc, "cannot read %.200s", path);
	if (nesting > INCLUDE_DEPTH_LIMIT || ++reader->file_count > FILE_COUNT_LIMIT)
		return error_set(reader->err, ELOOP, "%.200s is included without end", path);

	const char *rest = str_after(buf_str(&text), BYTE_ORDER_MARK) ?: buf_str(&text);
	for (; rc == 0 && place.depth >= 0 && next_token(&rest, &token); name = token)
		if (token.sign == '{')
			rc = open_section(reader, &place, name.word);
		else if (token.sign == '}')
			place.depth--;
		else if (token.sign == '=' && next_token(&(const char *){ rest }, &value))
			set_value(&place, name.word, value.word);
		else if (token.sign == '(' && str_equal(name.word, "include") &&
			 next_token(&rest, &value))
			rc = include(reader, value.word, nesting);
	if (rc == 0 && place.depth)
		return error_set(reader->err, EINVAL, "the braces in %.200s do not pair up", path);
	return rc;
}

int ganglia_config_read(const char *path, struct ganglia_config *out, struct error *err)
{
	int rc = read_file(&(struct reader){ out, .err = err }, path, 0);
	int64_t number;

	if (rc < 0)
		return rc;
	if (!out->count)
		return error_set(err, EINVAL, "%.200s has no udp_send_channel", path);
	FOR_EACH(channel, out->channels, out->count) {
		if (!ganglia_channel_host(channel)[0] ||
		    !parse_i64(channel->port, 1, 65535, &number))
			return error_set(err, EINVAL,
					 "in %.200s, each udp_send_channel needs a host or an "
					 "mcast_join, and a port from 1 to 65535",
					 path);
		if (channel->ttl[0] && !parse_i64(channel->ttl, 0, 255, &number))
			return error_set(err, EINVAL, "in %.200s, a ttl is not from 0 to 255",
					 path);
	}
	return 0;
}
