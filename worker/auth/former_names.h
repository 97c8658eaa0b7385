/*
 * A site's name holds in one grid only. After a move, the worker's own site may have another, and a
 * stranger may have the name of its own site or of a former borrower. Accounts and homes that were
 * given by name must still go to the same people, so from then on they go by the sites' keys.
 */
#pragma once

#include "worker/auth/accounts.h"

/*
 * Ties the lines of --map, the guests' uids and the borrowers' homes to the sites that they meant
 * in the former grid. There the worker's site was `own_name`, and `kept` has its loans. It is safe
 * to repeat.
 */
bool former_names_pin(struct account_rules *rules, const char *own_name, const KeptSitePolicy *kept,
                      bool is_first_move, struct error *error);
