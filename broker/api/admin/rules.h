/* Requests about the grid's rules: reloading and reading them, and what they make a job cost. */
#pragma once

#include "broker/broker.h"

void handle_reload(struct broker *broker, struct session *session, const Message *message);
void handle_read_rules(struct broker *broker, struct session *session, const Message *message);
void handle_ask_quote(struct broker *broker, struct session *session, const Message *message);
