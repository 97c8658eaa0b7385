/*
 * A notice of a move is an operator's signed word that the site has gone to another grid. Brokers
 * pass it on, and so can people, as a text. A broker can withhold a notice, but cannot make one.
 *
 * A site counts its moves, and each member knows the count, so an earlier notice is never followed
 * again. The latest notice alone is enough for a member who has missed several.
 */
#pragma once

#include "proto/auth/member.h"

#define PURPOSE_MOVE "gpool move"

/*
 * Signs that the operator's site goes from the operator's present grid to `to`, whose move_count
 * this sets. `site_claim` is the site's first claim there, or NULL if the site keeps its name. The
 * same arguments always give the same notice.
 */
MoveNotice *move_notice_sign(struct arena *arena, const struct member *signer, const Grid *to,
                             const Signed *site_claim);
/* Returns the move, or NULL unless it is well formed and an operator of this site signed it. */
Move *move_notice_verify(struct arena *arena, const MoveNotice *notice, blob site_key,
                         struct identity *signer, struct error *error);
/* Unpacks a notice without checking its signature. Returns NULL if it is absent or malformed. */
Move *move_notice_read(struct arena *arena, const MoveNotice *notice);
/* Returns the name that the site has after a move that one of the above has returned. */
const char *move_site_name(struct arena *arena, const Move *move);

/* Returns the text that 'gpool join' and 'gpool-worker --join' take in place of a token. */
char *move_notice_format(struct arena *arena, const MoveNotice *notice);
/* Returns whether the text is meant as a notice, and not as a token. */
bool text_is_move_notice(const char *text);
/* Returns NULL on failure. The notice has yet to be verified. */
MoveNotice *move_notice_parse(struct arena *arena, const char *text, struct error *error);
