/* The notice of a site's move, as people pass it on. */
#pragma once

#include <jansson.h>

#include "tools/submit/context.h"

/* Returns NULL unless the client is a connected operator whose site has moved here. */
const AbsentMembers *context_absent_members(struct context *context);
json_t *json_of_absent_members(const AbsentMembers *absent);
/* For `gpool join NOTICE`: makes the member in `folder` follow the notice in the text. */
bool notice_follow(struct context *context, struct member *member, const char *folder,
                   const char *text);
