#include "proto/tasks/access_token.h"

#include <sodium.h>
#include <string.h>

/*
 * An executor and its node must derive the same socket name. Executors carry their own copy of
 * libgpool, so these strings keep an older word for a task listener.
 */
#define LISTENER_PREFIX "gpool-dock-"
#define PURPOSE_LISTENER "gpool dock"

struct service_key service_key_of(const struct member *node, const AttemptId *id)
{
    uint64_t moves = node->membership->n_former;
    uint64_t numbers[] = {id->job_id, id->epoch, id->serial, moves};
    /* Ids repeat from one grid to the next. Running replicas hold keys made without `moves`. */
    struct hash hash = keyed_hash(node->keys.seed, "gpool service", numbers,
                                  sizeof(numbers) - (moves ? 0 : sizeof(moves)));
    struct service_key key;

    memcpy(key.bytes, hash.bytes, KEY_BYTES);
    return key;
}

char *service_key_variable(struct arena *arena, const struct service_key *key)
{
    char hex[2 * KEY_BYTES + 1];

    return arena_printf(arena, SERVICE_KEY_VARIABLE "=%s",
                        sodium_bin2hex(hex, sizeof(hex), key->bytes, KEY_BYTES));
}

bool service_key_from_environment(struct service_key *key)
{
    const char *hex = getenv(SERVICE_KEY_VARIABLE);
    size_t size;

    return hex && sodium_hex2bin(key->bytes, KEY_BYTES, hex, strlen(hex), NULL, &size, NULL) == 0 &&
           size == KEY_BYTES;
}

struct task_listener_name service_listener(const struct service_key *key)
{
    struct task_listener_name name = {""};

    snprintf(name.text, sizeof(name.text), LISTENER_PREFIX "%s",
             site_fingerprint(keyed_hash(key->bytes, PURPOSE_LISTENER, "", 0).bytes).text);
    return name;
}

static struct hash mac_of(const struct ticket *ticket, const struct service_key *key)
{
    return keyed_hash(key->bytes, "gpool ticket", ticket, offsetof(struct ticket, mac));
}

struct access_token access_token_make(const struct service_key *key, int64_t expiry_us)
{
    struct access_token token = {.listener = service_listener(key)};

    put_big_endian(token.ticket.expiry_us, (uint64_t)expiry_us, sizeof(token.ticket.expiry_us));
    randombytes_buf(token.ticket.nonce, NONCE_BYTES);
    memcpy(token.ticket.mac, mac_of(&token.ticket, key).bytes, HASH_BYTES);
    token.proof = ticket_proof(&token.ticket, key);
    return token;
}

int64_t ticket_check(const struct ticket *ticket, const struct service_key *key)
{
    return crypto_verify_32(mac_of(ticket, key).bytes, ticket->mac) == 0
               ? (int64_t)get_big_endian(ticket->expiry_us, sizeof(ticket->expiry_us))
               : 0;
}

struct hash ticket_proof(const struct ticket *ticket, const struct service_key *key)
{
    return keyed_hash(key->bytes, "gpool proof", ticket, sizeof(*ticket));
}
