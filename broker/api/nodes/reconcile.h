/* After a restore, each node tells what it has run since the backup. See core/recall.c. */
#pragma once

#include "broker/broker.h"

bool reconcile_is_due(const struct broker *broker, const Principal *worker);
/* An attempt that has ended. */
void handle_reconcile(struct broker *broker, struct session *session, const Message *message);
/* Those that have not, which come with the registration. */
void reconcile_live(struct broker *broker, const struct session *session,
                    const Registration *registration);
