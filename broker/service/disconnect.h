/* Ends a session, and everything in the broker that depends on it. */
#pragma once

#include "broker/service/broker.h"

/* Frees the session. If it is a registered worker's, `why` is logged. */
void broker_disconnect(struct broker *broker, struct session *session, const char *why);
