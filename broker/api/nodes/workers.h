/* What workers send, and operators' orders about nodes. */
#pragma once

#include "broker/broker.h"

void handle_registration(struct broker *broker, struct session *session, const Message *message);
void handle_report(struct broker *broker, struct session *session, const Message *message);
void handle_outcome(struct broker *broker, struct session *session, const Message *message);
void handle_control_node(struct broker *broker, struct session *session, const Message *message);
/* Marks a registered worker's node unreachable, and takes back the jobs it was never sent. */
void nodes_lose_worker(struct broker *broker, struct session *session, const char *why);
bool outcome_is_well_formed(const Outcome *outcome);
/* Drains a node as of this time, or with a NULL actor resumes it, and tells its worker. */
void nodes_set_drain(struct broker *broker, const struct node *node, const char *actor,
                     const char *reason, int64_t time_us);
