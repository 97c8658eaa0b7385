/* Changes to a node that more than one kind of request can bring about. */
#pragma once

#include "broker/service/broker.h"

enum {
    DRAIN_REASON_MOST_BYTES = 256
};

/*
 * If the session is a registered worker's, marks its node unreachable and takes back the jobs whose
 * assignments have not left the broker. `why` is logged.
 */
void nodes_mark_unreachable(struct broker *broker, struct session *session, const char *why);
/* Drains a node as of `time_us`, or resumes it if `actor` is NULL, and tells its worker. */
void nodes_set_drain(struct broker *broker, const struct node *node, const char *actor,
                     const char *reason, int64_t time_us);
/* Tells the node's worker, if it is connected, whether the node is drained. */
void nodes_send_drain(struct broker *broker, const struct node *node);
/* Returns whether a worker has yet to report what it ran since the backup that was restored. */
bool nodes_must_reconcile(const struct broker *broker, const Principal *worker);
