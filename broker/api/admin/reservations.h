/* Requests that make, list and cancel reservations. */
#pragma once

#include "broker/broker.h"

/* All that this site has made; it is not the first. */
void reservations_drop_site(struct broker *broker, const char *site);

void handle_reserve(struct broker *broker, struct session *session, const Message *message);
void handle_list_reservations(struct broker *broker, struct session *session,
                              const Message *message);
