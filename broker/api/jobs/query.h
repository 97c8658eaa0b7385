/* Users' requests about jobs that exist: listing, showing, explaining. */
#pragma once

#include "broker/broker.h"

void handle_list_jobs(struct broker *broker, struct session *session, const Message *message);
void handle_show(struct broker *broker, struct session *session, const Message *message);
void handle_why(struct broker *broker, struct session *session, const Message *message);
