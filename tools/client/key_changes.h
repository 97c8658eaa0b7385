/* An operator's changes to the site's sealing key; see proto/net/key_change.h. */
#pragma once

#include "proto/net/key_change.h"
#include "tools/client/client.h"

/* Works out the change without sending it. It sets the plan's `now_us`. */
bool client_plan_keys(struct client *client, struct arena *arena, struct key_plan *plan,
                      struct key_change *change, struct error *error);
/* Works out the change and sends it, again if another operator or a new member got in between. */
bool client_change_keys(struct client *client, struct arena *arena, struct key_plan plan,
                        struct key_change *change, struct error *error);
/* Call it after a request with a change has failed. Returns whether to make the change again. */
bool client_should_retry_keys(const struct client *client, struct key_plan *plan);
