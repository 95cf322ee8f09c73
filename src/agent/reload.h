/* Decides whether a new configuration may replace the running one. */
#pragma once

#include "agent/setup.h"

/*
 * Fails if an error or a typo in `next` would disable a running component, or if `next` names
 * another user. `next` has been opened, so it holds only the components that can run.
 */
int reload_check(const struct setup *next, const struct setup *running, struct error *err);
