/*
 * Moves the operator's site to another broker, for 'gpool join' and 'gpool admin leave'. The steps
 * are these, and each is one commit at one of the two brokers:
 *
 *     old broker                          new broker
 *     1. close the site
 *                                         2. begin, and stage the export page by page
 *     3. hand the site over
 *                                         4. commit; the broker then installs the site by itself
 *     5. send the members on
 *
 * Only the brokers remember how far a move has come, so any operator of the site can run it again
 * from any point. Before step 3 the old broker can simply open the site again. After it, the new
 * broker must first abandon the move, which it refuses once it has committed.
 *
 * This folder may use tools/client, tools/print, proto and base.
 */
#pragma once

#include "tools/move/destination.h"

struct move {
    struct client *client; /* the operator's, which must not have connected yet */
    struct destination *destination;
    struct arena *arena;
    bool discards_outputs;
    /* Called when only the operator's consent is missing, before anything has changed. */
    bool (*confirm)(struct error *error);

    /* These are set by the move. */
    const Arrival *arrival;
    const Closure *closure; /* NULL while the site is open at the old broker */
    bool had_local_login;
    const char *warning; /* the old broker's, or NULL */
    Grid former_grid;    /* what the client connects to while it repeats a move */
    struct error error;
};

/*
 * Returns whether the member's broker, which sent `arrival`, has lost the move that brought the
 * site there. That happens when it is restored from a backup, and move_run then repeats the move.
 */
bool move_was_lost(const struct member *member, const Arrival *arrival);
/* On success the operator's folder belongs to the new grid, and `arrival` says what has come. */
bool move_run(struct move *move);
/*
 * Opens the site again at the old broker. `destination` may be NULL if the site has not been handed
 * over. `by_force` does without the new broker's word.
 */
bool move_cancel(struct move *move, bool by_force);
