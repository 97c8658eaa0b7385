/* Requests to run a job again. Each is signed and kept, since the next node wants to see it. */
#pragma once

#include "broker/broker.h"

void handle_requeue(struct broker *broker, struct session *session, const Message *message);
