/* After a restore, each node tells what it has run since the backup. See core/recall.c. */
#pragma once

#include "broker/service/broker.h"

/* Those that have not, which come with the registration. */
void reconcile_live(struct broker *broker, const struct session *session,
                    const Registration *registration);
