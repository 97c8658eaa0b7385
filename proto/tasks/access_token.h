/*
 * Access to one attempt of a replica. The replica's node and its executor share a service key. The
 * node turns the broker's signed permission into a ticket under that key, and gives it only to the
 * job's owner.
 */
#pragma once

#include "proto/auth/member.h"
#include "proto/job.pb-c.h"

#define SERVICE_KEY_VARIABLE "GPOOL_SERVICE_KEY"

struct service_key {
    uint8_t bytes[KEY_BYTES];
};

/* The name of the abstract Unix socket at which an executor listens. */
struct task_listener_name {
    char text[48];
};

/* The next two structs are sent as they lie in memory, so they hold only bytes. */
struct ticket {
    uint8_t expiry_us[8]; /* by the node's steady clock */
    uint8_t nonce[NONCE_BYTES], mac[HASH_BYTES];
};

struct access_token {
    struct ticket ticket;
    struct hash proof; /* the executor's answer to the ticket, which only it can compute */
    struct task_listener_name listener;
};

struct service_key service_key_of(const struct member *node, const AttemptId *id);
/* These put the key in a NAME=VALUE for the job's environment, and read it back. */
char *service_key_variable(struct arena *arena, const struct service_key *key);
bool service_key_from_environment(struct service_key *key);
struct task_listener_name service_listener(const struct service_key *key);

struct access_token access_token_make(const struct service_key *key, int64_t expiry_us);
/* Returns the ticket's expiry, or 0 if the ticket was not made with this key. */
int64_t ticket_check(const struct ticket *ticket, const struct service_key *key);
struct hash ticket_proof(const struct ticket *ticket, const struct service_key *key);
