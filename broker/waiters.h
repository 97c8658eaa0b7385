/* Requests whose replies are held back: `wait`, and through log_relay.h the reads of a log. */
#pragma once

#include "broker/broker.h"

void handle_wait(struct broker *broker, struct session *session, const Message *message);

void waiters_add(struct broker *broker, struct session *session, const struct pending *pending);
void waiters_drop(struct broker *broker, struct session *session);
/* Answers those that can now be answered. */
void waiters_review(struct broker *broker);
/* For `wait --all`: a job has ended, or its user has been told how. */
void waiters_note_end(struct broker *broker, const struct effect *effect);
void waiters_note_seen(struct broker *broker, const struct session *session, uint64_t job_id);
