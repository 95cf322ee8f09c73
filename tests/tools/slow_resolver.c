/*
 * Preloaded, it replaces the name service, so that no query leaves the machine. A name that
 * ends in .test is 127.0.0.1, but gets no answer while the file that QUIETCORE_TEST_GATE names
 * exists.
 */

#include <dlfcn.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
		struct addrinfo **out)
{
	__typeof__(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");
	const char *gate = getenv("QUIETCORE_TEST_GATE");
	const char *domain = name ? strrchr(name, '.') : NULL;

	if (!domain || strcmp(domain, ".test") != 0 || (hints && hints->ai_flags & AI_NUMERICHOST))
		return real(name, service, hints, out);
	while (gate && access(gate, F_OK) == 0)
		usleep(20000);
	return real("127.0.0.1", service, hints, out);
}
