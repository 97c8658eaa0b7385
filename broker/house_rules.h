/* Requests about the grid's rules: reloading them, what they make a job cost, and reservations. */
#pragma once

#include "broker/broker.h"

/* All that this site has made; it is not the first. */
void house_rules_drop_bookings(struct broker *broker, const char *site);

void handle_reload(struct broker *broker, struct session *session, const Message *message);
void handle_read_rules(struct broker *broker, struct session *session, const Message *message);
void handle_ask_quote(struct broker *broker, struct session *session, const Message *message);
void handle_book(struct broker *broker, struct session *session, const Message *message);
void handle_list_bookings(struct broker *broker, struct session *session, const Message *message);
