/*
 * Lets a running job act for its user; see proto/auth/delegation.h. All jobs connect with one
 * shared key, which allows nothing but presenting a ticket. The ticket says which attempt of which
 * job the peer is.
 */
#pragma once

#include "broker/service/broker.h"
#include "proto/auth/delegation.h"

#define JOB_HAS_ENDED "the job that this credential was for has ended"

/* Returns the keys that all jobs connect with. They are derived from the broker's own. */
const struct keys *job_credentials_connection_keys(struct broker *broker);
/* Returns who has this transport key: a member, an invitation, or any job. NULL if nobody has. */
const Principal *job_credentials_principal(struct broker *broker, const uint8_t *transport_key);
bool principal_is_job_connection(const Principal *principal);

/* Adds the shared key's seed and the attempt's ticket to an assignment. */
void job_credentials_add(struct broker *broker, struct arena *arena, Assignment *assignment);
/* Returns whether this broker made the ticket. */
bool job_credentials_are_genuine(const struct broker *broker, const JobTicket *ticket);
/* Returns the job if this attempt of it is still running, and otherwise NULL. */
const struct job *job_credentials_running_job(const struct broker *broker, const AttemptId *id);
/*
 * Returns the key that must have signed a client's request: the user's own, or for a job the
 * `delegated_key` that came with the request. Returns NULL with an error if that is not valid.
 */
const uint8_t *job_credentials_signer(struct broker *broker, const struct session *session,
                                      const DelegatedKey *delegated_key, struct error *error);
