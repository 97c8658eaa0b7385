#include "proto/tasks/access_token.h"

#include <sodium.h>
#include <string.h>

struct service_key service_key_of(const struct keys *node, const AttemptId *id)
{
    uint64_t numbers[] = {id->job_id, id->epoch, id->serial};
    struct hash hash = keyed_hash(node->seed, "gpool service", numbers, sizeof(numbers));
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

    snprintf(name.text, sizeof(name.text), "gpool-dock-%s",
             site_fingerprint(keyed_hash(key->bytes, "gpool dock", "", 0).bytes).text);
    return name;
}

static struct hash seal_of(const struct ticket *ticket, const struct service_key *key)
{
    return keyed_hash(key->bytes, "gpool ticket", ticket, offsetof(struct ticket, seal));
}

struct access_token access_token_make(const struct service_key *key, int64_t expiry_us)
{
    struct access_token grant = {.listener = service_listener(key)};

    put_big_endian(grant.ticket.expiry_us, (uint64_t)expiry_us, sizeof(grant.ticket.expiry_us));
    randombytes_buf(grant.ticket.nonce, NONCE_BYTES);
    memcpy(grant.ticket.seal, seal_of(&grant.ticket, key).bytes, HASH_BYTES);
    grant.proof = ticket_proof(&grant.ticket, key);
    return grant;
}

int64_t ticket_check(const struct ticket *ticket, const struct service_key *key)
{
    return crypto_verify_32(seal_of(ticket, key).bytes, ticket->seal) == 0
               ? (int64_t)get_big_endian(ticket->expiry_us, sizeof(ticket->expiry_us))
               : 0;
}

struct hash ticket_proof(const struct ticket *ticket, const struct service_key *key)
{
    return keyed_hash(key->bytes, "gpool proof", ticket, sizeof(*ticket));
}
