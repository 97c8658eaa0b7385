/* Tells a user which of their own jobs are the replicas of a service. */
#pragma once

#include "broker/broker.h"

void handle_find_service(struct broker *broker, struct session *session, const Message *message);
