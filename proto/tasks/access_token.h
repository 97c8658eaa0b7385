/*
 * Access to one attempt of a replica. Its node and its executor share a key. The node turns the
 * broker's signed permission into a ticket under that key, for the job's owner alone.
 */
#pragma once

#include "proto/auth/keys.h"
#include "proto/job.pb-c.h"

#define SERVICE_KEY_VARIABLE "GPOOL_SERVICE_KEY"

struct service_key {
    uint8_t bytes[KEY_BYTES];
};

/* Of the abstract Unix socket at which an executor listens. */
struct task_listener_name {
    char text[48];
};

/* These two travel as they are, and so hold only bytes. */
struct ticket {
    uint8_t expiry_us[8]; /* by the node's steady clock */
    uint8_t nonce[NONCE_BYTES], seal[HASH_BYTES];
};

struct access_token {
    struct ticket ticket;
    struct hash proof; /* which nobody but the executor can answer the ticket with */
    struct task_listener_name listener;
};

struct service_key service_key_of(const struct keys *node, const AttemptId *id);
/* NAME=VALUE, for the job's environment; and the way back. */
char *service_key_variable(struct arena *arena, const struct service_key *key);
bool service_key_from_environment(struct service_key *key);
struct task_listener_name service_listener(const struct service_key *key);

struct access_token access_token_make(const struct service_key *key, int64_t expiry_us);
/* Its expiry, or 0 if it was not made under this key. */
int64_t ticket_check(const struct ticket *ticket, const struct service_key *key);
struct hash ticket_proof(const struct ticket *ticket, const struct service_key *key);
