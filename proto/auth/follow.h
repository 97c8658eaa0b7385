/* How a member follows its site to another grid. */
#pragma once

#include "proto/auth/move_notice.h"

/* Returns whether the notice claims to be later than all the moves that the member knows of. */
bool move_is_new_to(const Grid *grid, const MoveNotice *notice);
/*
 * Verifies the notice, and makes the member one of the new grid, in memory only. The member's Grid
 * is changed in place, so a connection that borrows it dials the new broker next. `folder` has the
 * member's kept site policy, whose revocations count.
 */
bool member_take_move(struct member *member, const char *folder, const MoveNotice *notice,
                      struct error *error);
/*
 * Writes the membership after member_take_move. It leaves the file alone if another process has
 * meanwhile followed as far, or joined with another key.
 */
bool member_save_move(struct member *member, const char *folder, struct error *error);
/* Does both of the above, unless the member has followed this notice or a later one already. */
bool member_follow(struct member *member, const char *folder, const MoveNotice *notice,
                   struct error *error);
/* Like member_take_move, for the holder of a token, whose membership has no certificate yet. */
bool joiner_take_move(struct member *joiner, blob site_key, const MoveNotice *notice,
                      struct error *error);
/* Returns whether the member is in that broker's grid, or has been. */
bool member_knows_grid(const struct member *member, blob broker_key);
/* Returns whether the member's site was in that broker's grid before, and is not now. */
bool member_has_left(const struct member *member, blob broker_key);
