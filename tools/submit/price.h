/* The line that tells a user what a submission will cost. */
#pragma once

#include <stdbool.h>

#include "proto/wire.pb-c.h"

/*
 * Prints the price on standard error, but only if the user could not have read it off
 * `gpool rules`: when it depends on where the job runs, when cores are charged as GPUs, or when
 * the time limits of several jobs add up to a total. `is_asked_for` prints any other price too.
 * Nothing is printed for a job that is free.
 */
void price_mention(const Submitted *submitted, bool is_asked_for);
