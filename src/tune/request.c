/* The names that --with and --without take. */
#include "tune/request.h"

#include "base/text.h"

/* A name that is at most this many edits from a known one is taken for a slip. */
#define SLIP_LIMIT 3

const struct tune_boot_extra tune_boot_extras[TUNE_BOOT_EXTRAS] = {
	{ "skew-tick", "skew_tick", "1",
	  "The CPUs' ticks then no longer coincide, which costs power.", "skew-tick" },
	{ "nosoftlockup", "nosoftlockup", "", "A soft lockup then goes unreported on every CPU.",
	  "" },
	{ "tsc-reliable", "tsc", "reliable", "The kernel then no longer notices if the TSC drifts.",
	  "" },
	{ "no-intel-pstate", "intel_pstate", "disable",
	  "An older driver then sets the frequency, and may not reach the highest.", "" },
	{ "idle-poll", "idle", "poll",
	  "No CPU then ever idles, so the machine runs hot, and an idle SMT thread slows its "
	  "sibling.",
	  "idle-states" },
	{ "mce-off", "mce", "off",
	  "The kernel then ignores all hardware errors, so corrupt data can go unnoticed.",
	  "machine-check-poll" },
	{ "nosmt", "nosmt", "",
	  "Each core then has only one thread, so some of the CPUs that you name may be gone.",
	  "smt-sibling" },
};

static bool can_be_named(enum knob_id id)
{
	enum knob_use use = knob_get(id)->use;

	return use == KNOB_TUNED_BY_DEFAULT || use == KNOB_TUNED_BY_NAME || id == KNOB_BOOT_OPTION;
}

static int refuse_name(const char *name, struct error *err)
{
	const char *known[KNOBS + TUNE_BOOT_EXTRAS], *nearest = NULL;
	size_t count = 0, least = SLIP_LIMIT + 1;

	for (enum knob_id id = 0; id < KNOBS; id++)
		if (can_be_named(id))
			known[count++] = knob_get(id)->name;
	FOR_EACH(extra, tune_boot_extras, TUNE_BOOT_EXTRAS)
		known[count++] = extra->name;
	FOR_EACH(candidate, known, count)
		if (text_distance(name, *candidate) < least) {
			least = text_distance(name, *candidate);
			nearest = *candidate;
		}
	if (nearest)
		return error_set(err, EINVAL, "tune has no knob '%.60s'; did you mean %s?", name,
				 nearest);
	return error_set(err, EINVAL,
			 "tune has no knob '%.60s'; 'quietcore tune plan -c CPUS --all' lists them",
			 name);
}

int tune_choice_add(struct tune_choice *choice, const char *name, bool is_wanted, struct error *err)
{
	const struct knob *knob = knob_find(name);

	FOR_EACH(extra, tune_boot_extras, TUNE_BOOT_EXTRAS)
		if (str_equal(name, extra->name)) {
			choice->extras[extra - tune_boot_extras] = is_wanted;
			return 0;
		}
	if (!knob || !can_be_named(knob_id_of(knob)))
		return refuse_name(name, err);

	enum knob_id id = knob_id_of(knob);
	(is_wanted ? choice->with : choice->without)[id] = true;
	if (choice->with[id] && choice->without[id])
		return error_set(err, EINVAL, "%s is given to both --with and --without", name);
	return 0;
}

bool tune_choice_has(const struct tune_choice *choice, enum knob_id knob)
{
	bool is_default = knob_get(knob)->use == KNOB_TUNED_BY_DEFAULT || knob == KNOB_BOOT_OPTION;

	return choice->with[knob] || (is_default && !choice->without[knob]);
}

bool tune_choice_mends(const struct tune_choice *choice, const char *check)
{
	for (enum knob_id id = 0; id < KNOBS; id++)
		if (tune_choice_has(choice, id) && str_has_word(knob_get(id)->checks ?: "", check))
			return true;
	FOR_EACH(extra, tune_boot_extras, TUNE_BOOT_EXTRAS)
		if (choice->extras[extra - tune_boot_extras] && str_equal(extra->check, check))
			return true;
	return false;
}
