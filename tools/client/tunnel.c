#include "tools/client/tunnel.h"

#include <inttypes.h>
#include <pthread.h>
#include <sodium.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "proto/model/job_spec.h"
#include "tools/client/endings.h"
#include "tools/client/known_sites.h"

#define MENTION_AFTER_US (2 * SECOND_US)
enum {
    FIRST_PAUSE_MS = 10,
    LONGEST_PAUSE_MS = 500
};

struct tunnel_opening {
    struct client *client;
    struct tunnel *tunnel;
    const char *service;
    Handshake handshake; /* its job id is 0 until the broker has said which job is meant */
    TunnelRequest tunnel_request;
    bool is_to_mention;
};

/* The job that was asked for decides which nodes may answer, so the broker must not swap it. */
static bool open_job(const struct tunnel_opening *opening, struct arena *arena, const JobInfo *info,
                     struct signed_job *job, struct error *error)
{
    const struct client *client = opening->client;

    if (!signed_job_open(client, arena, info ? info->signed_job : NULL, job, error) ||
        !signed_job_is_proven(job, error) ||
        !signed_job_is(job, opening->tunnel_request.job, error))
        return false;
    if (!job->is_own)
        return FAIL(error, "job %" PRIu64 " is not yours", job->id);
    return !opening->service ||
           (job->spec->replica_mode && strcmp(job->spec->name, opening->service) == 0) ||
           FAIL(error, "job %" PRIu64 " is not a replica of that service", job->id);
}

/* A job from before sealing names its sites only by name, so this has to trust on first use. */
static bool check_node(const struct client *client, const struct signed_job *job,
                       struct arena *arena, const Certificate *certificate, struct identity *node,
                       struct error *error)
{
    if (job->key)
        return signed_job_check_worker(job, arena, certificate, node, error);
    if (!certificate || !certificate_verify(arena, certificate, node, error) ||
        node->holder->role != ROLE__ROLE_WORKER || node->holder->invitation ||
        !spec_allows_site(job->spec, node->site->name))
        return FAIL(error, "it is not from a node of a site that the job allows");
    return site_is_known(client, node->site, error);
}

static bool has_job_key(const struct signed_job *job, const Handshake *theirs)
{
    struct results_key key = signed_job_results_key(job);
    struct hash proof_key = tunnel_proof_key(&key, theirs->owner_key.data);

    return theirs->key_proof.len == HASH_BYTES &&
           sodium_memcmp(theirs->key_proof.data,
                         tunnel_key_proof(&proof_key, theirs->worker_key).bytes, HASH_BYTES) == 0;
}

/* Returns the node's handshake, or NULL unless it answers ours and that node may run the job. */
static const Handshake *check_handshake(const struct client *client, const struct signed_job *job,
                                        struct arena *arena, const TunnelReply *tunnel_reply,
                                        const Handshake *own, struct error *error)
{
    struct identity node;

    if (!check_node(client, job, arena, tunnel_reply->worker, &node, error))
        return NULL;

    const Handshake *theirs =
        signed_verify(tunnel_reply->handshake, node.holder->key.data, PURPOSE_HANDSHAKE)
            ? codec_unpack(arena, &handshake__descriptor, tunnel_reply->handshake->body)
            : NULL;

    if (!theirs || theirs->job_id != job->id || !blob_equal(theirs->owner_key, own->owner_key))
        error_set(error, "it lacks that node's signature");
    else if (job->key && !has_job_key(job, theirs))
        error_set(error, "node %s does not have the job's key", node.holder->name);
    else
        return theirs;
    return NULL;
}

static const Handshake *verify_reply(const struct tunnel_opening *opening, struct arena *arena,
                                     const TunnelReply *tunnel_reply, const Handshake *own,
                                     struct error *error)
{
    /* A task client opens tunnels from several threads, and they share the known-sites file. */
    static pthread_mutex_t file_lock = PTHREAD_MUTEX_INITIALIZER;
    const Handshake *theirs = NULL;
    struct signed_job job;

    pthread_mutex_lock(&file_lock);
    if (open_job(opening, arena, tunnel_reply->job, &job, error) &&
        !(theirs = check_handshake(opening->client, &job, arena, tunnel_reply, own, error)))
        error_set(error, "the answer does not come from the job's node: %s", error->text);
    pthread_mutex_unlock(&file_lock);
    return theirs;
}

/*
 * Sends one tunnel request. Returns true if the job cannot be reached yet, so the caller should
 * retry.
 */
static bool request_tunnel(struct tunnel_opening *opening, struct arena *arena,
                           enum tunnel_result *result, struct error *error)
{
    struct client *client = opening->client;
    struct tunnel_keys keys = tunnel_keys_make();
    Handshake handshake = opening->handshake;
    TunnelRequest tunnel_request = opening->tunnel_request;

    handshake.owner_key = key_blob(keys.public);
    tunnel_request.handshake =
        handshake.job_id ? signed_make(arena, &client->member.keys, PURPOSE_HANDSHAKE, &handshake)
                         : NULL;

    const Message *reply =
        client_ask(client, arena, MESSAGE_OF(TUNNEL_REQUEST, tunnel_request, &tunnel_request),
                   MESSAGE__BODY_TUNNEL_REPLY, error);
    const TunnelReply *tunnel_reply = reply ? reply->tunnel_reply : NULL;

    *result = TUNNEL_FAILED;
    if (!tunnel_reply ||
        (*tunnel_reply->refusal &&
         !FAIL(error, "the job's node refused the connection: %s", tunnel_reply->refusal)))
        return false;
    if (tunnel_reply->handshake) {
        const Handshake *theirs = verify_reply(opening, arena, tunnel_reply, &handshake, error);

        if (theirs && (tunnel_start(opening->tunnel, &keys, theirs->worker_key, true) ||
                       FAIL(error, "the node sent an invalid key"))) {
            opening->tunnel->is_to_own_network =
                theirs->network == tunnel_network(handshake.owner_key);
            *result = TUNNEL_OPENED;
        } else {
            tunnel_free(opening->tunnel);
        }
        return false;
    }
    if (!job_info_is_whole(tunnel_reply->job) ||
        job_state_is_final(tunnel_reply->job->record->state)) {
        *result = TUNNEL_JOB_ENDED;
        error_set(error, "job %" PRIu64 " has ended",
                  tunnel_reply->job ? tunnel_reply->job->id : tunnel_request.job->id);
        return false;
    }
    if (opening->is_to_mention)
        log_line("waiting for job %" PRIu64 "%s", tunnel_reply->job->id,
                 tunnel_reply->job->unreachable ? ", whose node is unreachable" : " to start");
    opening->is_to_mention = false;
    opening->handshake.job_id = handshake.job_id ? handshake.job_id : tunnel_reply->job->id;
    return true;
}

enum tunnel_result client_open_tunnel(struct client *client, const JobRef *ref, const char *service,
                                      struct tunnel *tunnel, unsigned options, struct error *error)
{
    struct tunnel_opening opening = {client, tunnel, service, HANDSHAKE__INIT,
                                     TUNNEL_REQUEST__INIT};
    int64_t mention_us =
        options & TUNNEL_MENTIONS_WAITING ? clock_steady_us() + MENTION_AFTER_US : NEVER_US;
    enum tunnel_result result;

    opening.tunnel_request.job = (JobRef *)ref;
    opening.tunnel_request.wants_datagrams = (options & TUNNEL_WANTS_DATAGRAMS) != 0;
    opening.tunnel_request.waits_for_start = (options & TUNNEL_WAITS_FOR_START) != 0;
    opening.handshake.job_id = ref->has_index ? 0 : ref->id;
    opening.handshake.broker_key = client->member.membership->grid->broker_key;
    *tunnel = (struct tunnel){&client->connection, .on_control = tunnel->on_control,
                              .context = tunnel->context};
    client->patient = true;
    for (int ms = FIRST_PAUSE_MS;; ms = MIN(ms + ms / 2, LONGEST_PAUSE_MS)) {
        struct arena arena = {0};
        bool again = request_tunnel(&opening, &arena, &result, error);

        arena_free(&arena);
        if (!again)
            return result;
        if (!client_pause(client, ms)) {
            error_set(error, "interrupted");
            return TUNNEL_FAILED;
        }
        opening.is_to_mention = clock_steady_us() >= mention_us;
        mention_us = opening.is_to_mention ? NEVER_US : mention_us;
    }
}
