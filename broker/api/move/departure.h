/*
 * Moving a site between brokers. At the broker that a site leaves, departure.h closes it and
 * export.h reads it. At the one that it comes to, arrival.h takes it in. tools/move/move.h has the
 * order of the steps.
 *
 * A closed site can be read but not changed, and lends nothing. Its export is therefore the same
 * however often it is read, and the site is never live at two brokers. It stays closed after it has
 * left, until it comes back.
 *
 * This folder may use broker/api and all that it may use.
 */
#pragma once

#include "broker/service/broker.h"

/* Returns NULL while the site is open. */
Closure *departure_closure(struct broker *broker, const char *site);
/* Fails if the site cannot move now, with what to do about it. */
bool departure_check(struct broker *broker, const Principal *caller, const Closure *wanted,
                     struct error *error);
/* These act on the site of the session's operator, and are safe to repeat. */
bool departure_close(struct broker *broker, const struct session *session, const Closure *wanted,
                     struct error *error);
bool departure_hand_over(struct broker *broker, const struct session *session, const Closure *seen,
                         struct error *error);
bool departure_reopen(struct broker *broker, const struct session *session, const Closure *seen,
                      struct error *error);

/* Fails if the request would change a site that is closed. */
bool departure_allows(struct broker *broker, const Principal *sender, Message__BodyCase kind,
                      struct error *error);
/*
 * Whether an operator whose session is denied may still send this. A site that was revoked can take
 * its data away, and one that has left can fetch it again for a new broker that has lost it.
 */
bool departure_admits(struct broker *broker, const struct session *session, Message__BodyCase kind);
/* Returns a page of the finished jobs whose outputs would be lost if the site moved. */
UnfetchedJobs *departure_unfetched_jobs(struct broker *broker, const char *site, uint64_t from_id);
