#include "worker/tunnels.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/os/spawn.h"
#include "base/text.h"
#include "proto/net/tunnel.h"
#include "worker/attempt/table.h"
#include "worker/ipc/tunnel.h"

/* Says how to reach the job if it is a service's replica. The first use starts the gateway. */
static struct tunnel_helper_service
describe_service(struct worker *worker, const struct attempt *attempt, const TunnelRequest *request)
{
    struct gateway_client *gateway = &worker->gateway;
    struct tunnel_helper_service service = {.key = service_key_of(&worker->member, &attempt->id),
                                            .grant_s = request->grant_s};

    snprintf(service.name, sizeof(service.name), "%s", attempt->record->service);
    snprintf(service.interface, sizeof(service.interface), "%s",
             gateway->interface ? gateway->interface : "");
    if (*service.name && request->wants_datagrams &&
        gateway_ensure_running(gateway, &service.why_no_port))
        service.port = gateway->bound_port;
    service.is_on_loopback = gateway->is_on_loopback && !gateway->interface;
    return service;
}

static bool is_signed_by(const TunnelRequest *request, blob key)
{
    return key.len == KEY_BYTES && signed_verify(request->handshake, key.data, PURPOSE_HANDSHAKE);
}

static bool start_tunnel_helper(struct worker *worker, const struct attempt *attempt,
                                const TunnelRequest *request, struct arena *arena,
                                struct error *error)
{
    const AttemptRecord *record = attempt->record;
    bool is_for_delegated_key = is_signed_by(request, record->delegated_public_key);
    const Handshake *handshake =
        is_for_delegated_key || is_signed_by(request, record->user_key)
            ? codec_unpack(arena, &handshake__descriptor, request->handshake->body)
            : NULL;
    struct results_key key;
    struct path program;

    if (!handshake || handshake->job_id != attempt->id.job_id ||
        handshake->owner_key.len != KEY_BYTES || handshake->worker_key.len ||
        !blob_equal(handshake->broker_key, worker->member.membership->grid->broker_key))
        return FAIL(error, "only the key that signed the job can reach it");
    if (kept_site_policy_revokes(&worker->verifier.site_policy, record->user_key))
        return FAIL(error, "its user's key was revoked");

    struct tunnel_helper_request helper = {
        request->ticket,
        attempt->id.job_id,
        .is_for_delegated_key = is_for_delegated_key,
        .uid = record->uid,
        .gid = record->gid,
        .supervisor = attempt->supervisor->pid,
        .terminal_address = supervisor_start_terminal_server(attempt->supervisor),
        .service = describe_service(worker, attempt, request)};
    int gateway = helper.service.port ? worker->gateway.requests_fd : -1;

    memcpy(helper.owner_key, handshake->owner_key.data, KEY_BYTES);
    if ((helper.is_sealed = attempt_record_results_key(record, &key)))
        helper.proof_key = tunnel_proof_key(&key, helper.owner_key);

    int input = spawn_find_program("gpool-tunnel", &program, error)
                    ? memory_file(&helper, sizeof(helper), error)
                    : -1;
    bool started =
        input >= 0 && spawn_program((char *[]){program.text, worker->state.text, NULL},
                                    (int[]){input, -1, STDERR_FILENO, gateway}, 4, error) > 0;

    close_once(&input);
    return started;
}

void tunnels_handle_request(struct worker *worker, const TunnelRequest *request)
{
    const struct attempt *attempt = attempts_find(worker, request->id);
    TunnelReply reply = TUNNEL_REPLY__INIT;
    struct arena arena = {0};
    struct error error = {""};

    if (!attempt || attempt->state != ATTEMPT_RUNNING ||
        !start_tunnel_helper(worker, attempt, request, &arena, &error)) {
        if (*error.text)
            log_line("job %" PRIu64 ": refused a tunnel: %s", request->id->job_id, error.text);
        text_repair(reply.refusal = error.text);
        reply.ticket = request->ticket;
        connection_send(&worker->connection, MESSAGE_OF(TUNNEL_REPLY, tunnel_reply, &reply));
    }
    arena_free(&arena);
}
