/*
 * The table of the diagnosis's rules. A rule writes the finding for one candidate.
 *
 * To add a rule: give it an id in rule_id.h and a row in table.c, declare its function in rules.h,
 * and have diagnose/classify.c send causes to it.
 */
#pragma once

#include "diagnose/draft.h"

/* Writes the draft by that rule. A rule may call this to hand its draft on to a narrower rule. */
void rule_apply(enum rule_id id, struct draft *draft);
