/* Who has yet to follow the site to its present grid, and so still needs the former broker. */
#pragma once

#include "proto/net/connection.h"

/* Asks on an operator's connection. Returns NULL if there is no answer. */
const AbsentMembers *absent_members_ask(struct connection *connection, struct arena *arena);
/* Returns a text like "2 users (kim, lee) and 1 node (gpu1)", or NULL if all have followed. */
const char *absent_members_text(struct arena *arena, const AbsentMembers *absent);
