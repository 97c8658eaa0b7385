/* After a restore, each worker reports the attempts that it has run since the backup. */
#pragma once

#include "broker/service/broker.h"

/* Takes the attempts that are still running, which come with the registration. */
void reconcile_live(struct broker *broker, const struct session *session,
                    const Registration *registration);
