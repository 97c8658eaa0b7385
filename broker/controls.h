/* Cancelling, holding, releasing and moving jobs. */
#pragma once

#include "broker/broker.h"

void handle_control(struct broker *broker, struct session *session, const Message *message);
