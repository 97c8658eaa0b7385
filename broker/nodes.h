/* What workers send, and users' questions about nodes and GPUs. */
#pragma once

#include "broker/broker.h"

void handle_registration(struct broker *broker, struct session *session, const Message *message);
void handle_outcome(struct broker *broker, struct session *session, const Message *message);
/* Marks a registered worker's node unreachable, and takes back the jobs it was never sent. */
void nodes_lose_worker(struct broker *broker, struct session *session, const char *why);

void handle_list_nodes(struct broker *broker, struct session *session, const Message *message);
void handle_list_gpus(struct broker *broker, struct session *session, const Message *message);
void handle_summarize(struct broker *broker, struct session *session, const Message *message);
