#include "worker/tunnels.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/os/spawn.h"
#include "base/text.h"
#include "proto/net/tunnel.h"
#include "worker/attempt/attempt.h"
#include "worker/ipc/tunnel.h"

static struct tunnel_helper_service describe_service(struct worker *worker,
                                                     const struct attempt *attempt,
                                                     const TunnelRequest *tunnel_request)
{
    struct gateway_client *gateway = &worker->gateway;
    struct tunnel_helper_service service = {.key =
                                                service_key_of(&worker->member.keys, &attempt->id),
                                            .grant_s = tunnel_request->grant_s};

    snprintf(service.name, sizeof(service.name), "%s", attempt->record->service);
    snprintf(service.interface, sizeof(service.interface), "%s",
             gateway->interface ? gateway->interface : "");
    if (*service.name && tunnel_request->wants_datagrams &&
        gateway_ensure_running(gateway, &service.why_no_port))
        service.port = gateway->bound_port;
    service.is_on_loopback = gateway->is_on_loopback && !gateway->interface;
    return service;
}

static bool is_signed_by(const TunnelRequest *tunnel_request, blob key)
{
    return key.len == KEY_BYTES &&
           signed_holds(tunnel_request->handshake, key.data, PURPOSE_HANDSHAKE);
}

static bool start_tunnel_helper(struct worker *worker, const struct attempt *attempt,
                                const TunnelRequest *tunnel_request, struct arena *arena,
                                struct error *error)
{
    const AttemptRecord *record = attempt->record;
    bool is_for_delegated_key = is_signed_by(tunnel_request, record->delegated_public_key);
    const Handshake *handshake =
        is_for_delegated_key || is_signed_by(tunnel_request, record->user_key)
            ? codec_unpack(arena, &handshake__descriptor, tunnel_request->handshake->body)
            : NULL;
    struct path program;

    if (!handshake || handshake->job_id != attempt->id.job_id ||
        handshake->owner_key.len != KEY_BYTES || handshake->worker_key.len ||
        !blob_equal(handshake->broker_key, worker->member.membership->grid->broker_key))
        return FAIL(error, "only the key that signed the job can reach it");
    if (kept_site_policy_revokes(&worker->verifier.site_policy, record->user_key))
        return FAIL(error, "its user's key was revoked");

    struct tunnel_helper_request order = {
        tunnel_request->ticket,
        attempt->id.job_id,
        .is_for_delegated_key = is_for_delegated_key,
        .uid = record->uid,
        .gid = record->gid,
        .supervisor = attempt->supervisor->pid,
        .terminal_address = supervisor_start_terminal_server(attempt->supervisor),
        .service = describe_service(worker, attempt, tunnel_request)};
    int gateway = order.service.port ? worker->gateway.requests_fd : -1;

    memcpy(order.owner_key, handshake->owner_key.data, KEY_BYTES);

    int input = program_find("gpool-tunnel", &program, error)
                    ? memory_file(&order, sizeof(order), error)
                    : -1;
    bool started =
        input >= 0 && program_start((char *[]){program.text, worker->state.text, NULL},
                                    (int[]){input, -1, STDERR_FILENO, gateway}, 4, error) > 0;

    close_once(&input);
    return started;
}

void tunnels_handle_request(struct worker *worker, const TunnelRequest *tunnel_request)
{
    const struct attempt *attempt = attempt_find(worker, tunnel_request->id);
    TunnelReply tunnel_reply = TUNNEL_REPLY__INIT;
    struct arena arena = {0};
    struct error error = {""};

    if (!attempt || attempt->state != ATTEMPT_RUNNING ||
        !start_tunnel_helper(worker, attempt, tunnel_request, &arena, &error)) {
        if (*error.text)
            log_line("job %" PRIu64 ": refused a tunnel: %s", tunnel_request->id->job_id,
                     error.text);
        text_repair(tunnel_reply.refusal = error.text);
        tunnel_reply.ticket = tunnel_request->ticket;
        connection_send(&worker->connection, MESSAGE_OF(TUNNEL_REPLY, tunnel_reply, &tunnel_reply));
    }
    arena_free(&arena);
}
