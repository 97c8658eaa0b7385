/*
 * Joins a job's owner to a porter on the job's node, and then only passes their frames on. The two
 * have keys of their own: see proto/net/tunnel.h.
 */
#pragma once

#include "broker/broker.h"

void handle_tunnel_request(struct broker *broker, struct session *session, const Message *message);
/* From the porter; or from its worker, if there is to be no tunnel. */
void handle_tunnel_reply(struct broker *broker, struct session *session, const Message *message);
void tunnels_review(struct broker *broker, struct session *owner);
/* Tells the other end, if the session has one. */
void tunnels_drop(struct broker *broker, struct session *session);
