/*
 * How listings say whether a GPU or a node is free to the viewer. A NULL `access` counts as free.
 */
#pragma once

#include "base/arena.h"
#include "proto/wire.pb-c.h"
#include "tools/print/json_out.h"

enum access_state {
    ACCESS_FREE,
    ACCESS_CLOSED,     /* the node is drained, set aside or unreachable */
    ACCESS_RESERVED,   /* held for other users, for maintenance or for a waiting job */
    ACCESS_UNAVAILABLE /* not free for any other reason */
};

enum access_state access_state_of(const Access *access);
const char *access_state_name(const Access *access);
/*
 * Says which options a job needs in order to run there, and why it would not start. May be empty.
 */
const char *access_note(struct arena *arena, const Access *access);
/* Sets the fields `needs` and `why_not_free`. */
void json_set_access(json_t *object, const Access *access);
