/*
 * Requests that cannot be answered at once: a wait for jobs, a read of a log, a request for a
 * tunnel, and a watch. The handler leaves a struct pending in the client's session, and its
 * `resume` function is called whenever something has happened that may allow a reply.
 */
#pragma once

#include "broker/service/broker.h"

/* Defers a client's request. It replaces any that the client had pending. */
void deferred_add(struct sessions *sessions, struct session *session,
                  const struct pending *pending);
/* Forgets the session's pending request, if it has one, without a reply. */
void deferred_drop(struct sessions *sessions, struct session *session);
/* Answers the pending request, and drops it. */
void deferred_reply(struct sessions *sessions, struct session *session, const Message *message);
/* Refuses the pending request and returns true if its job's dependencies can never be met. */
bool deferred_refuse_if_blocked(struct broker *broker, struct session *session);

/* Answers a request that has just been deferred if it can, and otherwise notifies the client. */
void deferred_try(struct broker *broker, struct session *session);
/* Resumes every pending request but the watches, which event_log_resume_watches resumes. */
void deferred_resume_all(struct broker *broker);
/* Calls the `notify` function of the session's pending request, if there is one. */
void deferred_notify(struct broker *broker, struct session *session);
/*
 * Returns a sentence on why the job cannot go on until a person acts. Returns NULL if `job` is NULL
 * or is not stuck, or if that sentence is the last one that this client was given.
 */
char *deferred_new_notice(struct broker *broker, struct session *session, struct job *job);

/* Call it when a node's connection changes, so that what it was asked is asked again. */
void deferred_forget_node(struct broker *broker, uint32_t node_id);
/* Returns whether a `gpool wait --all` of this user is under way. */
bool deferred_waits_for_all(const struct sessions *sessions, uint32_t user_id);
