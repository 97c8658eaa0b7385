/*
 * Jobs that speak for their users: see proto/auth/delegation.h. All of them connect with one key,
 * the door's, which can do nothing but show a ticket.
 */
#pragma once

#include "broker/service/broker.h"
#include "proto/auth/delegation.h"

#define JOB_HAS_ENDED "the job that this credential was for has ended"

const struct keys *job_credentials_connection_keys(struct broker *broker);
/* Also knows the door. NULL for an unknown key. */
const Principal *job_credentials_principal(struct broker *broker, const uint8_t *transport_key);
bool principal_is_job_connection(const Principal *principal);

/* Adds what the job's credential needs from the broker. */
void job_credentials_equip(struct broker *broker, struct arena *arena, Assignment *assignment);
/* Returns whether this broker made the ticket. */
bool job_credentials_are_genuine(const struct broker *broker, const JobTicket *ticket);
/* Returns the job if this attempt of it is still running, and otherwise NULL. */
const struct job *job_credentials_running_job(const struct broker *broker, const AttemptId *id);
/* The key that must have signed the session's request, which came with `deputy`; or NULL. */
const uint8_t *job_credentials_signer(struct broker *broker, const struct session *session,
                                      const DelegatedKey *delegated_key, struct error *error);
