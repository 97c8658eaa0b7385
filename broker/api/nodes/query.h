/* Questions about what the grid has: nodes, GPUs, users, and their totals. */
#pragma once

#include "broker/broker.h"

/*
 * Brings the core up to date for a reply on what is free to the session's user. If it returns
 * false, the client has been told to ask again.
 */
bool listings_prepare(struct broker *broker, struct session *session);

void handle_list_nodes(struct broker *broker, struct session *session, const Message *message);
void handle_list_gpus(struct broker *broker, struct session *session, const Message *message);
/* An operator gets their site's, or at the first site all; anybody else only themselves. */
void handle_list_users(struct broker *broker, struct session *session, const Message *message);
void handle_summarize(struct broker *broker, struct session *session, const Message *message);
