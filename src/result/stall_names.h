/* Tells from a sleep's stack what the kernel's flags did not. */
#pragma once

#include "result/stall.h"

/*
 * Corrects the reason of an uninterruptible sleep by the kernel's functions in its stack. It leaves
 * a link alone whose reason is certain. `frames` may be NULL.
 */
void stall_names_refine(struct stall_link *link, const struct frames *frames);
