/* The worker's part in the life of its site's sealing key; see proto/net/key_sync.h. */
#pragma once

#include "worker/attempt/worker_state.h"

/* Takes the site's key and the worker's grant. `sent` may be NULL. */
void keys_take(struct worker *worker, const SiteKeys *sent);
/* Says what the worker holds, to the broker that sent this. */
KeyReport *keys_report(const struct worker *worker, struct arena *arena, const SiteKeys *sent);
/* Takes a change that the broker has sent, and answers with a report. */
void keys_handle_change(struct worker *worker, const SiteKeys *sent);
/* Grants a user who joined by local login the pair keys of their earlier local logins. */
void keys_handle_pair_key_request(struct worker *worker, const PairKeyRequest *request);
