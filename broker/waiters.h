/* Requests whose replies are held back: `wait`, and through log_relay.h the reads of a log. */
#pragma once

#include "broker/broker.h"

void handle_wait(struct broker *broker, struct session *session, const Message *message);

void waiters_add(struct broker *broker, struct session *session, const struct pending *pending);
void waiters_drop(struct broker *broker, struct session *session);
/* Answers those that can now be answered. */
void waiters_review(struct broker *broker);
/* For `wait --all`: a failure counts from the job's end until a client has reported it. */
void waiters_note_end(struct broker *broker, const struct effect *effect);
void handle_seen(struct broker *broker, struct session *session, const Message *message);
