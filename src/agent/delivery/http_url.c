/* Loads libcurl, and wraps its URL parser. */

#include "agent/delivery/http_url.h"

#include <string.h>

struct curl_functions curl;

int curl_load(struct error *err)
{
	bool is_first = !curl.curl_free;
	int rc = library_load(LIBRARY_OF(curl, "libcurl-gnutls.so.4 libcurl.so.4", CURL_FUNCTIONS),
			      err);

	if (rc == 0 && is_first)
		curl.curl_global_init(CURL_GLOBAL_DEFAULT);
	return rc;
}

static void url_free(CURLU *url)
{
	curl.curl_url_cleanup(url);
}
DEFINE_AUTO(CURLU *, url_free)

static CURLU *url_new(const char *text)
{
	AUTO(url_free) CURLU *url = curl.curl_url();

	if (!url ||
	    curl.curl_url_set(url, CURLUPART_URL, text, CURLU_NON_SUPPORT_SCHEME) != CURLUE_OK)
		return NULL;
	return MOVE(url);
}

static bool get_part(CURLU *url, CURLUPart part, unsigned flags, char *out, size_t size)
{
	char *text = NULL;
	bool is_there = curl.curl_url_get(url, part, &text, flags) == CURLUE_OK;

	str_copy(out, size, is_there ? text : "");
	curl.curl_free(text);
	return is_there;
}

bool http_url_parse(const char *text, struct http_url *out)
{
	static const CURLUPart secrets[] = { CURLUPART_USER, CURLUPART_PASSWORD, CURLUPART_QUERY,
					     CURLUPART_FRAGMENT };
	AUTO(url_free) CURLU *url = url_new(text);
	char host[sizeof(out->host)], port[8];

	if (!url || !get_part(url, CURLUPART_SCHEME, 0, out->scheme, sizeof(out->scheme)) ||
	    !get_part(url, CURLUPART_HOST, 0, host, sizeof(host)))
		return false;
	host[strcspn(host, "]")] = '\0';
	STR_COPY(out->host, host + (*host == '['));
	out->has_port = get_part(url, CURLUPART_PORT, 0, port, sizeof(port));
	get_part(url, CURLUPART_PORT, CURLU_DEFAULT_PORT, port, sizeof(port));
	out->port = strtoul(port, NULL, 10);
	FOR_EACH(part, secrets, ARRAY_SIZE(secrets))
		curl.curl_url_set(url, *part, NULL, 0);
	return get_part(url, CURLUPART_URL, 0, out->shown, sizeof(out->shown));
}

bool http_url_is_http(const struct http_url *url)
{
	return str_has_word("http https", url->scheme);
}

static char *url_text(CURLU *url)
{
	char *text = NULL;

	if (curl.curl_url_get(url, CURLUPART_URL, &text, 0) != CURLUE_OK)
		return NULL;

	char *copy = strdup(text);
	curl.curl_free(text);
	return copy;
}

char *http_url_join(const char *base, const char *reference)
{
	AUTO(url_free) CURLU *url = url_new(base);

	if (!url ||
	    curl.curl_url_set(url, CURLUPART_URL, reference, CURLU_NON_SUPPORT_SCHEME) != CURLUE_OK)
		return NULL;
	return url_text(url);
}

char *http_url_with_credentials(const char *text, const char *source)
{
	static const CURLUPart parts[] = { CURLUPART_USER, CURLUPART_PASSWORD };
	AUTO(url_free) CURLU *url = url_new(text);
	AUTO(url_free) CURLU *from = source ? url_new(source) : NULL;

	if (!url || (source && !from))
		return NULL;
	FOR_EACH(part, parts, ARRAY_SIZE(parts)) {
		char *value = NULL;

		if (from)
			curl.curl_url_get(from, *part, &value, 0);
		curl.curl_url_set(url, *part, value, 0);
		curl.curl_free(value);
	}
	return url_text(url);
}

void http_url_password(const char *text, char *out, size_t size)
{
	AUTO(url_free) CURLU *url = url_new(text);

	*out = '\0';
	if (url)
		get_part(url, CURLUPART_PASSWORD, CURLU_URLDECODE, out, size);
}
