/* Keeps submissions in the order in which a job of theirs will first miss its deadline. */
#pragma once

#include "broker/core/model/state.h"

/* Returns when it becomes too late to start the job, or NEVER_US if that does not apply to it. */
int64_t job_expiry_us(const struct job *job);
/* Call this after each change of a job's phase. */
void deadline_index_note(struct core *core, const struct job *job);
void deadline_index_remove(struct core *core, struct submission *submission);
/* Returns the submission with the earliest expiry_us, or NULL. */
struct submission *deadline_index_first(const struct core *core);
