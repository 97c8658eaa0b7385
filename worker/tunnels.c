#include "worker/tunnels.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/os/spawn.h"
#include "base/text.h"
#include "proto/net/tunnel.h"
#include "worker/attempt/attempt.h"
#include "worker/ipc/tunnel.h"

static struct porter_service describe_service(struct worker *worker, const struct attempt *attempt,
                                              const Knock *knock)
{
    struct gateway_post *post = &worker->gateway;
    struct porter_service service = {.key = service_key_of(&worker->member.keys, &attempt->id),
                                     .grant_s = knock->grant_s};

    snprintf(service.name, sizeof(service.name), "%s", attempt->record->service);
    snprintf(service.interface, sizeof(service.interface), "%s",
             post->interface ? post->interface : "");
    if (*service.name && knock->wants_datagrams && gateway_ensure(post, &service.why_no_port))
        service.port = post->bound_port;
    service.is_on_loopback = post->is_on_loopback && !post->interface;
    return service;
}

static bool is_signed_by(const Knock *knock, blob key)
{
    return key.len == KEY_BYTES && signed_holds(knock->handshake, key.data, PURPOSE_HANDSHAKE);
}

static bool start_porter(struct worker *worker, const struct attempt *attempt, const Knock *knock,
                         struct arena *arena, struct error *error)
{
    const AttemptRecord *record = attempt->record;
    bool is_for_deputy = is_signed_by(knock, record->deputy_key);
    const Handshake *handshake =
        is_for_deputy || is_signed_by(knock, record->user_key)
            ? codec_unpack(arena, &handshake__descriptor, knock->handshake->body)
            : NULL;
    struct path program;

    if (!handshake || handshake->job_id != attempt->id.job_id ||
        handshake->owner_key.len != KEY_BYTES || handshake->worker_key.len ||
        !blob_equal(handshake->broker_key, worker->member.membership->grid->broker_key))
        return FAIL(error, "only the key that signed the job can reach it");
    if (kept_charter_revokes(&worker->admission.charter, record->user_key))
        return FAIL(error, "its user's key was revoked");

    struct porter_order order = {knock->ticket,
                                 attempt->id.job_id,
                                 .is_for_deputy = is_for_deputy,
                                 .uid = record->uid,
                                 .gid = record->gid,
                                 .supervisor = attempt->supervisor->pid,
                                 .door = supervisor_open_door(attempt->supervisor),
                                 .service = describe_service(worker, attempt, knock)};
    int gateway = order.service.port ? worker->gateway.orders_fd : -1;

    memcpy(order.owner_key, handshake->owner_key.data, KEY_BYTES);

    int input = program_find("gpool-porter", &program, error)
                    ? memory_file(&order, sizeof(order), error)
                    : -1;
    bool started =
        input >= 0 && program_start((char *[]){program.text, worker->state.text, NULL},
                                    (int[]){input, -1, STDERR_FILENO, gateway}, 4, error) > 0;

    close_once(&input);
    return started;
}

void knocks_hear(struct worker *worker, const Knock *knock)
{
    const struct attempt *attempt = attempt_find(worker, knock->id);
    Answer answer = ANSWER__INIT;
    struct arena arena = {0};
    struct error error = {""};

    if (!attempt || attempt->state != ATTEMPT_RUNNING ||
        !start_porter(worker, attempt, knock, &arena, &error)) {
        if (*error.text)
            log_line("job %" PRIu64 ": refused a tunnel: %s", knock->id->job_id, error.text);
        text_repair(answer.refusal = error.text);
        answer.ticket = knock->ticket;
        link_send(&worker->link, MESSAGE_OF(ANSWER, answer, &answer));
    }
    arena_free(&arena);
}
