/* The part of 'gpool join' with which an operator brings a grid that runs already along. */
#pragma once

#include "tools/submit/context.h"

struct move_options {
    bool discards_outputs, cancels, by_force, as_json;
};

#define DISCARD_OUTPUTS_FLAG                                                                       \
    {                                                                                              \
        "discard-outputs", 0, NULL, "move even if outputs that nobody has fetched are lost"        \
    }
#define CANCEL_FLAG                                                                                \
    {                                                                                              \
        "cancel", 0, NULL, "undo a move that was interrupted, and open the site again"             \
    }
#define FORCE_FLAG                                                                                 \
    {                                                                                              \
        "force", 0, NULL, "with --cancel, if the new broker is gone for good"                      \
    }

/* Returns whether this member's use of the token is a move of their site, or repeats one. */
bool token_moves_site(struct arena *arena, const struct member *member, const Token *token);
/* Returns the command's exit status. `token` may be NULL if the move is to be cancelled. */
int join_with_grid(struct context *context, const Token *token, struct move_options options);
