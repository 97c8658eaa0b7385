/* The holder of a token becomes a member, takes over a name, or founds a site. */
#pragma once

#include "broker/broker.h"

void handle_join(struct broker *broker, struct session *session, const Message *message);
