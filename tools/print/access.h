/* How listings say whether a GPU or a node is free to the viewer. A NULL access says nothing. */
#pragma once

#include "base/arena.h"
#include "proto/wire.pb-c.h"
#include "tools/print/json_out.h"

enum access_state {
    ACCESS_FREE,
    ACCESS_CLOSED,     /* the node is drained, set aside or unreachable */
    ACCESS_RESERVED,   /* for others, for maintenance or for a waiting job */
    ACCESS_UNAVAILABLE /* for any other reason */
};

enum access_state access_state_of(const Access *access);
const char *access_state_name(const Access *access);
/* The options that a job needs there, and why one would not start. It may be empty. */
const char *access_note(struct arena *arena, const Access *access);
/* Sets the fields `needs` and `why_not_free`. */
void json_set_access(json_t *object, const Access *access);
