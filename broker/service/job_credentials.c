#include "broker/service/job_credentials.h"

#include <sodium.h>

#include "broker/db/members.h"

/* Running jobs hold a key and a ticket that are derived with these, so they cannot change. */
#define PURPOSE_JOB_CONNECTION "gpool job door"
#define PURPOSE_JOB_TICKET "gpool job ticket"

const struct keys *job_credentials_connection_keys(struct broker *broker)
{
    if (!broker->has_job_connection_keys)
        keys_from_seed(&broker->job_connection_keys,
                       keyed_hash(broker->keys.seed, PURPOSE_JOB_CONNECTION, "", 0).bytes);
    broker->has_job_connection_keys = true;
    return &broker->job_connection_keys;
}

const Principal *job_credentials_principal(struct broker *broker, const uint8_t *transport_key)
{
    const struct keys *shared = job_credentials_connection_keys(broker);

    if (!blob_equal(key_blob(transport_key), key_blob(shared->transport_public)))
        return member_by_transport_key(broker->store, &broker->arena, transport_key);

    ARENA_NEW(&broker->arena, Principal, principal, PRINCIPAL__INIT);
    ARENA_NEW(&broker->arena, Claim, claim, claim_make(ROLE__ROLE_NONE, "", shared));

    principal->claim = claim;
    return principal;
}

bool principal_is_job_connection(const Principal *principal)
{
    return principal->claim->role == ROLE__ROLE_NONE;
}

static struct hash seal_of(const struct broker *broker, const AttemptId *id)
{
    uint64_t numbers[] = {id->job_id, id->epoch, id->serial};

    return keyed_hash(broker->keys.seed, PURPOSE_JOB_TICKET, numbers, sizeof(numbers));
}

void job_credentials_add(struct broker *broker, struct arena *arena, Assignment *assignment)
{
    assignment->connection_seed = key_blob(job_credentials_connection_keys(broker)->seed);
    assignment->ticket_seal =
        blob_copy(arena, blob_of(seal_of(broker, assignment->id).bytes, HASH_BYTES));
}

const struct job *job_credentials_running_job(const struct broker *broker, const AttemptId *id)
{
    const struct job *job = core_job(broker->core, id->job_id);

    return job && job->run ? core_attempt(broker->core, job->run->node->id, id) : NULL;
}

bool job_credentials_are_genuine(const struct broker *broker, const JobTicket *ticket)
{
    return ticket->id && ticket->seal.len == HASH_BYTES &&
           sodium_memcmp(ticket->seal.data, seal_of(broker, ticket->id).bytes, HASH_BYTES) == 0;
}

const uint8_t *job_credentials_signer(struct broker *broker, const struct session *session,
                                      const DelegatedKey *delegated_key, struct error *error)
{
    const char *site = session->client.job_site;
    struct identity worker;

    if (!delegated_key != !site) {
        error_set(error, "a job's credential works only with the ticket of a running job");
        return NULL;
    }
    return delegation_signing_key(
        &broker->arena, delegated_key,
        (struct signing){session->principal->claim->key, key_blob(broker->keys.public),
                         site ? site_load(broker->store, &broker->arena, site)->key : (blob){0}},
        &worker, error);
}
