/* libcurl's functions, and URLs as it parses them. */
#pragma once

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

#include "base/library.h"

/* clang-format off */
#define CURL_FUNCTIONS(F) \
	F(curl_global_init) F(curl_easy_init) F(curl_easy_setopt) F(curl_easy_getinfo) \
	F(curl_easy_strerror) F(curl_easy_cleanup) F(curl_multi_init) F(curl_multi_add_handle) \
	F(curl_multi_remove_handle) F(curl_multi_perform) F(curl_multi_poll) \
	F(curl_multi_info_read) F(curl_multi_cleanup) F(curl_slist_append) \
	F(curl_slist_free_all) F(curl_url) F(curl_url_set) F(curl_url_get) F(curl_url_cleanup) \
	F(curl_free)
/* clang-format on */

extern struct curl_functions LIBRARY_TABLE(CURL_FUNCTIONS) curl;

/* For the main thread. */
int curl_load(struct error *err);

/* The parts of a URL that decide where a request goes. */
struct http_url {
	char scheme[16];
	char host[256]; /* an IPv6 address has no brackets */
	unsigned port;	/* 0 if neither the URL nor its scheme gives one */
	bool has_port;
	char shown[256]; /* without credentials, query and fragment, which may be secret */
};

/* Returns false if it is no URL, or memory ran out. */
bool http_url_parse(const char *text, struct http_url *out);
bool http_url_is_http(const struct http_url *url);
/* Where `reference`, which may be relative, leads from `base`. It is malloc'd. */
char *http_url_join(const char *base, const char *reference);
/* `text` with the user and password of the URL `source`, or with none for NULL. It is malloc'd. */
char *http_url_with_credentials(const char *text, const char *source);
/* The URL's password, decoded; empty if it has none. */
void http_url_password(const char *text, char *out, size_t size);
