/* Decides which role may send which message, and passes each message to its handler. */
#pragma once

#include "broker/service/broker.h"

/* Runs the message's handler and carries out the effects, or refuses the message. */
void broker_handle(struct broker *broker, struct session *session, const Message *message);
