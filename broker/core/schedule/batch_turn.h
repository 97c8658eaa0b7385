/* Lets a batch's plan decide which of its jobs starts, and where, when one of them has the turn. */
#pragma once

#include "broker/core/schedule/pass.h"

/*
 * May start another job of the batch instead of this one, make the batch wait for better GPUs, or
 * make a new plan, after which the job comes up again. Returns false if it did none of these, and
 * the job is to be treated like any other.
 */
bool batch_turn_follow_plan(struct pass *pass, struct job *job, const struct fit_query *query);
