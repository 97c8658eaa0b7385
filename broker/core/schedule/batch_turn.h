/* What placement may make of a turn: another task of the batch, or a wait for a faster GPU. */
#pragma once

#include "broker/core/schedule/pass.h"

/* Returns whether that has settled this turn, or the job is to come up again. */
bool steer(struct pass *pass, struct job *job, const struct fit_query *query);
/* For a job that has room and waits by choice: keeps that room as `steer` did in the last pass. */
void steer_keep_room(struct pass *pass, const struct job *job, const struct fit_query *query);
