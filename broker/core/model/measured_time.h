/*
 * How long an attempt has run. Its node measures that, and reports it with each heartbeat and with
 * the outcome. The broker's own clock only bounds those figures, and bridges the time between them.
 */
#pragma once

#include "broker/core/model/state.h"

/* Takes the run time from a heartbeat, and moves the run's time limit to match. */
void measured_time_take_report(struct core *core, struct run *run, const AttemptUsage *report,
                               int64_t now_us);
/* Returns the attempt's record with the time that it has run so far. It borrows from the run. */
JobRecord measured_time_record(const struct run *run, int64_t now_us);
/* Sets the start, the end and the run time in the record of an attempt that has ended. */
void measured_time_take_outcome(JobRecord *record, const Outcome *outcome, int64_t now_us);
