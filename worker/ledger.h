/* The worker's store: the attempts that it holds, and how often it has run each signed job. */
#pragma once

#include "proto/records.pb-c.h"
#include "proto/wire.pb-c.h"
#include "store/store.h"

struct store *ledger_open(const char *state, struct error *error);
/* Notes the attempt. False if this job has run here as often as its user allowed. */
bool ledger_take(struct store *ledger, const Assignment *assignment, uint32_t max_attempts,
                 const char *boot_id);
/* Forgets the attempt. If it never started, it does not count as a run. */
void ledger_strike(struct store *ledger, const AttemptId *id, bool started);
void ledger_each(struct store *ledger,
                 void (*visit)(void *context, const AttemptId *id, const char *boot_id),
                 void *context);
