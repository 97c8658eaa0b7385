/*
 * A job's log stays on its node, and the broker passes reads on to it, one at a time for each
 * reader. The end of a finished job's log is in the store, so a short log needs no node.
 */
#pragma once

#include "broker/broker.h"

void handle_read_log(struct broker *broker, struct session *session, const Message *message);
/* A worker's answer to a read that was passed on to it. */
void handle_log(struct broker *broker, struct session *session, const Message *message);
void log_relay_review(struct broker *broker, struct session *reader);
/* The node's connection has changed, so the reads that it had must be asked again. */
void log_relay_forget_node(struct broker *broker, uint32_t node_id);
/* False if the disk has no room for them. */
bool log_relay_save_tails(struct broker *broker, const Outcome *outcome);
