/* Reads the PMUs' descriptions from sysfs, and encodes terms by their formats. */
#include "perf/pmu.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "base/kfile.h"

static int compare_types(const void *left, const void *right)
{
	const struct pmu *a = left, *b = right;

	return a->type != b->type ? COMPARE(a->type, b->type) : strverscmp(a->name, b->name);
}

static bool is_file_name(const char *name)
{
	return *name && *name != '.' && !strchr(name, '/');
}

/* A format is like "config:0-7,32-35". Returns the index of that word, or -1 for no such term. */
static int read_format(const char *root, const struct pmu *pmu, const char *term, uint64_t *bits)
{
	static const char *const words[] = { "config", "config1", "config2", "config3" };
	AUTO_BUF struct buf format = { 0 };
	struct cpuset places;
	struct error ignored;

	if (!is_file_name(term) ||
	    kfile_read(root, &format, PMU_DIR "/%s/format/%s", pmu->name, term) < 0)
		buf_printf(&format, "%s:0-63", term);
	for (size_t word = 0; word < ARRAY_SIZE(words); word++) {
		const char *list = str_after(buf_str(&format), words[word]);

		if (!list || *list != ':' || cpuset_parse(list + 1, &places, &ignored) < 0)
			continue;
		*bits = 0;
		CPUSET_FOR_EACH(place, &places)
			*bits |= place < 64 ? UINT64_C(1) << place : 0;
		return (int)word;
	}
	return -1;
}

static void read_core_features(const struct pmus *pmus, struct pmu *pmu)
{
	uint64_t bits;

	pmu->has_slots = pmu_has_event(pmus, pmu, "slots");
	if (read_format(pmus->host->root, pmu, "long", &bits) == 1)
		pmu->long_bit = bits;
}

int pmus_read(const struct host *host, struct pmus *out)
{
	AUTO_KFILE_LIST struct kfile_list found = kfile_glob(host->root, PMU_DIR "/*");

	*out = (struct pmus){ .host = host };
	FOR_EACH(path, found.paths, found.count) {
		int64_t type;

		if (kfile_number(host->root, &type, "%s/type", *path) < 0)
			continue;

		struct pmu *pmu = ARRAY_PUSH(out->pmus, out->count);
		if (!pmu) {
			pmus_free(out);
			return -ENOMEM;
		}
		STR_COPY(pmu->name, strrchr(*path, '/') + 1);
		pmu->type = (uint32_t)type;
		pmu->is_uncore = kfile_cpus(host->root, &pmu->cpus, "%s/cpumask", *path) == 0;
		pmu->is_core = !pmu->is_uncore &&
			       kfile_cpus(host->root, &pmu->cpus, "%s/cpus", *path) == 0;
		if (!pmu->is_uncore && !pmu->is_core)
			pmu->cpus = host->online;
		pmu->cpus = cpuset_common(&pmu->cpus, &host->online);
		pmu->is_core |= str_equal(pmu->name, "cpu");
		out->core_count += pmu->is_core;
		if (pmu->is_core)
			read_core_features(out, pmu);
	}
	ARRAY_SORT(out->pmus, out->count, compare_types);
	return 0;
}

void pmus_free(struct pmus *pmus)
{
	free(pmus->pmus);
	*pmus = (struct pmus){ 0 };
}

static const char *without_uncore(const char *name)
{
	return str_after(name, "uncore_") ?: name;
}

bool pmu_matches(const struct pmus *pmus, const struct pmu *pmu, const char *pattern)
{
	FOR_EACH(other, pmus->pmus, pmus->count)
		if (str_equal(other->name, pattern))
			return other == pmu;

	const char *name = without_uncore(pmu->name), *wanted = without_uncore(pattern);
	if (strpbrk(wanted, "*?["))
		return fnmatch(wanted, name, 0) == 0;

	const char *rest = *wanted ? str_after(name, wanted) : NULL;
	if (!rest || !*rest)
		return rest;
	/* The pattern uncore_imc_1 must not match uncore_imc_10. */
	if (*rest != '_' && isdigit((unsigned char)rest[-1]))
		return false;
	rest += *rest == '_';

	size_t length = strlen(rest);
	return length && (strspn(rest, "0123456789") == length ||
			  (length >= 3 && strspn(rest, "0123456789abcdefABCDEF") == length));
}

bool pmu_has_event(const struct pmus *pmus, const struct pmu *pmu, const char *name)
{
	const char *ending = strrchr(name, '.');

	return is_file_name(name) &&
	       !(ending && str_has_word(".scale .unit .per-pkg .snapshot", ending)) &&
	       kfile_exists(pmus->host->root, PMU_DIR "/%s/events/%s", pmu->name, name);
}

struct encoder {
	const char *root;
	const struct pmu *pmu;
	struct pmu_encoding *out;
	uint64_t used[4];
	struct buf given, wanted; /* names of terms, with a blank after each */
	struct error *err;
};

/* Decimal even with a leading zero, or hexadecimal after 0x. */
static bool parse_value(const char *text, uint64_t *out)
{
	const char *digits = str_after(text, "0x") ?: str_after(text, "0X");
	char *end;

	if (!digits)
		return scan_u64(&text, out) && !*text;
	errno = 0;
	*out = strtoull(digits, &end, 16);
	return isxdigit((unsigned char)*digits) && !*end && !errno;
}

static int set_term(struct encoder *encoder, const char *term, const char *text)
{
	uint64_t bits = 0, value = 1;
	int word = read_format(encoder->root, encoder->pmu, term, &bits),
	    width = __builtin_popcountll(bits);

	if (word < 0)
		return error_set(encoder->err, ENOENT, "%s has no term or event '%.60s'",
				 encoder->pmu->name, term);
	if (!text && width != 1)
		return error_set(encoder->err, EINVAL, "the term '%s' needs a value", term);
	if (text && !parse_value(text, &value))
		return error_set(encoder->err, EINVAL, "'%.40s' is not a number, in the term '%s'",
				 text, term);
	if (width < 64 && value >> width)
		return error_set(encoder->err, ERANGE,
				 "%s does not fit the %d bits of the term '%s'", text, width, term);
	encoder->out->has_overlap |= (encoder->used[word] & bits) != 0;
	for (uint64_t left = bits; left; left &= left - 1, value >>= 1)
		if (value & 1) {
			encoder->out->config[word] |= left & -left;
			encoder->used[word] |= left & -left;
		}
	buf_printf(&encoder->given, "%s ", term);
	return 0;
}

static char *next_term(char **rest, const char **value)
{
	char *item = strsep(rest, ","), *term;

	if (!item)
		return NULL;
	item += strspn(item, " ");
	term = strsep(&item, "=");
	*value = item;
	return term;
}

static int add_event(struct encoder *encoder, const char *name)
{
	AUTO_BUF struct buf terms = { 0 };
	AUTO_BUF struct buf text = { 0 };
	char path[256];
	const char *value;

	STR_FORMAT(path, PMU_DIR "/%s/events/%s", encoder->pmu->name, name);
	if (kfile_read(encoder->root, &text, "%s.scale", path) == 0)
		encoder->out->scale = strtod(buf_str(&text), NULL);
	kfile_read(encoder->root, &text, "%s.unit", path);
	STR_COPY(encoder->out->unit, buf_str(&text));
	encoder->out->is_per_package = kfile_exists(encoder->root, "%s.per-pkg", path);
	encoder->out->is_snapshot = kfile_exists(encoder->root, "%s.snapshot", path);

	int rc = kfile_read(encoder->root, &terms, "%s", path);
	if (rc == -ENOMEM)
		return error_no_memory(encoder->err);
	if (rc < 0)
		return error_set(encoder->err, EIO, "cannot read %s", path);
	for (char *rest = terms.data, *term; (term = next_term(&rest, &value));) {
		/* A question mark is a parameter, which the user must supply. */
		if (value && str_equal(value, "?")) {
			buf_printf(&encoder->wanted, "%s ", term);
			continue;
		}
		rc = set_term(encoder, term, value);
		if (rc < 0)
			return rc;
	}
	return 0;
}

/* `term` is a format's name, an event's name, or perf's label `name=`, which encodes nothing. */
static int add_term(struct encoder *encoder, const struct pmus *pmus, const char *term,
		    const char *value)
{
	uint64_t bits;

	if (!value && read_format(encoder->root, encoder->pmu, term, &bits) < 0 &&
	    pmu_has_event(pmus, encoder->pmu, term))
		return add_event(encoder, term);
	if (value && str_equal(term, "name"))
		return 0;
	return set_term(encoder, term, value);
}

static void encoder_free(struct encoder *encoder)
{
	buf_free(&encoder->given);
	buf_free(&encoder->wanted);
}

int pmu_encode(const struct pmus *pmus, const struct pmu *pmu, const char *terms,
	       struct pmu_encoding *out, struct error *err)
{
	struct pmu_encoding encoding = { .scale = 1 };
	__attribute__((cleanup(encoder_free))) struct encoder encoder = {
		.root = pmus->host->root, .pmu = pmu, .out = &encoding, .err = err
	};
	AUTO_FREE char *copy = strdup(terms);
	const char *value;

	if (!copy)
		return error_no_memory(err);
	for (char *rest = *copy ? copy : NULL, *term; (term = next_term(&rest, &value));) {
		int rc = add_term(&encoder, pmus, term, value);

		if (rc < 0)
			return rc;
	}
	if (encoder.given.failed || encoder.wanted.failed)
		return error_no_memory(err);
	for (char *rest = encoder.wanted.data, *term; (term = strsep(&rest, " "));)
		if (*term && !str_has_word(buf_str(&encoder.given), term))
			return error_set(err, EINVAL, "the event needs the term %s=N", term);
	encoding.has_long_term = str_has_word(buf_str(&encoder.given), "long");
	*out = encoding;
	return 0;
}
