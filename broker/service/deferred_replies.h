/* Requests whose replies are held back: `wait`, and through log_relay.h the reads of a log. */
#pragma once

#include "broker/broker.h"

void handle_wait(struct broker *broker, struct session *session, const Message *message);

void waiters_add(struct broker *broker, struct session *session, const struct pending *pending);
void waiters_drop(struct broker *broker, struct session *session);
/* Answers a request that has just been added, if it can, or else gives notice. */
void waiters_attend(struct broker *broker, struct session *session);
/* Tells a waiting client, once, of an obstacle that only a person can lift. It then asks again. */
void waiters_give_notice(struct broker *broker, struct session *session);
/* Refuses a request whose job waits for a dependency that can never be met, and says if it did. */
bool waiters_refuse_if_blocked(struct broker *broker, struct session *session);
/* Answers those that can now be answered. */
void waiters_review(struct broker *broker);
/* For `wait --all`: a failure counts from the job's end until a client has reported it. */
void waiters_note_end(struct broker *broker, const struct effect *effect);
void handle_seen(struct broker *broker, struct session *session, const Message *message);
