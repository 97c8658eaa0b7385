/* The worker's loop: the broker's link, the supervisors, the driver and the readers of logs. */
#include <sodium.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/address.h"
#include "base/os/daemon.h"
#include "worker/attempt/accept.h"
#include "worker/attempt/gpu_checks.h"
#include "worker/attempt/health.h"
#include "worker/attempt/report.h"
#include "worker/attempt/table.h"
#include "worker/registration.h"
#include "worker/tunnels.h"

#define TIDY_EVERY_US (5 * SECOND_US)
#define USUAL_HEARTBEAT_US (5 * SECOND_US)
/* The first dial waits this long for the driver, so that a node mostly arrives with its GPUs. */
#define DRIVER_HEAD_START_US (2 * SECOND_US)
enum {
    MOST_BATCHES_PER_STEP = 64,
    PRUNED_PER_TIDY = 5000
};

static void note_contact(struct worker *worker, int64_t sent_us)
{
    if (!worker->registered || sent_us <= worker->contact_us || sent_us > clock_steady_us())
        return;
    worker->contact_us = sent_us;
    health_note_round_trip(worker, sent_us);
    attempts_renew(worker);
}

/* An echo that was held up on its way says little about the broker's clock. */
static void hear_echo(struct worker *worker, const Heartbeat *echo)
{
    if (echo->now_us > 0 && echo->sent_us > clock_steady_us() - SECOND_US)
        worker->broker_clock_us = echo->now_us - clock_steady_us();
    note_contact(worker, echo->sent_us);
}

static void note_registered(struct worker *worker)
{
    log_line("connected to %s as node %s", worker->connection.grid->address,
             worker->member.identity.holder->name);
    worker->registered = true;
    worker->connection.retry_us = 0;
    worker->last_failure.text[0] = '\0';
    note_contact(worker, worker->registered_us);
}

static bool is_loopback(const char *text)
{
    struct address address;

    return address_parse(text, &address, &(struct error){""}) && address_is_loopback(&address);
}

static void handle(struct worker *worker, const Message *message)
{
    switch (message->body_case) {
    case MESSAGE__BODY_WELCOME:
        worker->keep_s = message->welcome->keep_s;
        worker->gateway.is_on_loopback = is_loopback(message->welcome->address);
        worker->registered = false;
        worker->registered_us = clock_steady_us();
        worker->broker_clock_us = MAX(message->welcome->now_us, 0) - worker->registered_us;
        logs_drop_followers(&worker->logs, 0);
        verifier_update_site_policy(&worker->verifier, worker->state.text,
                                    message->welcome->site_policy);
        registration_send(worker, message->welcome);
        break;
    case MESSAGE__BODY_SITE_POLICY:
        verifier_update_site_policy(&worker->verifier, worker->state.text, message->site_policy);
        break;
    case MESSAGE__BODY_CHECK_ACCOUNT:
        verifier_answer_account_check(&worker->verifier, message->check_account);
        connection_send(&worker->connection, message);
        break;
    case MESSAGE__BODY_TUNNEL_REQUEST:
        tunnels_handle_request(worker, message->tunnel_request);
        break;
    case MESSAGE__BODY_SEND_PATHS:
        stages_send_paths(worker, message->send_paths);
        break;
    case MESSAGE__BODY_DONE:
        note_registered(worker);
        break;
    case MESSAGE__BODY_HEARTBEAT:
        hear_echo(worker, message->heartbeat);
        break;
    case MESSAGE__BODY_DRAIN:
        attempt_store_save_drain(worker->attempt_store, message->drain);
        worker->gpus.is_drained = *message->drain->drained_by;
        break;
    case MESSAGE__BODY_THAW:
        attempts_thaw(worker, message->thaw);
        break;
    case MESSAGE__BODY_REFUSAL:
        if (worker->connection.state != CONNECTION_DOWN)
            connection_break(&worker->connection, message->refusal->text);
        break;
    case MESSAGE__BODY_ASSIGNMENT:
        acceptance_decide(worker, message->assignment);
        break;
    case MESSAGE__BODY_STOP:
        attempts_stop(worker, message->stop);
        break;
    case MESSAGE__BODY_WARN:
        attempts_warn(worker, message->warn);
        break;
    case MESSAGE__BODY_SIGNAL:
        attempts_signal(worker, message->signal);
        break;
    case MESSAGE__BODY_ACKNOWLEDGE:
        reports_acknowledge(worker, message->acknowledge);
        break;
    case MESSAGE__BODY_READ_LOG:
        logs_pace_job(worker, message->read_log);
        logs_read(&worker->logs, &worker->connection, message->read_log);
        break;
    default:
        break;
    }
}

static void hear_broker(struct worker *worker)
{
    for (int count = 0; count < MOST_BATCHES_PER_STEP; count++) {
        struct arena arena = {0};
        const Batch *batch = connection_receive(&worker->connection, &arena);

        for (size_t i = 0; batch && i < batch->n_messages; i++)
            handle(worker, batch->messages[i]);
        arena_free(&arena);
        if (!batch)
            break;
    }
}

static void keep_dialling(struct worker *worker)
{
    struct connection *connection = &worker->connection;

    if (connection->is_revoked)
        attempts_give_up(worker, "its node was revoked");
    connection->is_revoked = false;
    if (clock_steady_us() >= worker->dial_us) {
        worker->dial_us = NEVER_US;
        connection_dial(connection);
    }
    if (connection->state != CONNECTION_DOWN || worker->dial_us != NEVER_US)
        return;
    if (strcmp(connection->failure.text, worker->last_failure.text) != 0)
        log_line("%s; trying again", connection->failure.text);
    worker->last_failure = connection->failure;
    worker->dial_us = connection_plan_redial(connection);
}

/* The node's condition goes first, so that the broker does not answer a fault with another job. */
static void tell_broker(struct worker *worker)
{
    if (worker->connection.state == CONNECTION_UP) {
        health_report(worker);
        reports_send(worker);
    }
    connection_flush(&worker->connection);
}

static void drop_log(void *logs, const AttemptId *id)
{
    logs_drop(logs, id);
}

/* This needs no timer of its own: heartbeats come by often enough. */
static void tidy(struct worker *worker)
{
    if (clock_steady_us() < worker->tidy_us)
        return;
    worker->tidy_us = clock_steady_us() + TIDY_EVERY_US;
    supervisors_trim(&worker->supervisors);
    if (worker->health.disk_is_full)
        worker->logs.next_quota_us = 0;
    logs_keep_to_quota(&worker->logs, attempts_hold, worker);

    int64_t before_us = clock_wall_us() - worker->keep_s * SECOND_US;

    /* Even a look would keep the ledger from resting. */
    if (worker->keep_s && worker->pruned_until_us < before_us &&
        attempt_store_has_room(worker->attempt_store))
        worker->pruned_until_us = attempt_store_prune(worker->attempt_store, before_us,
                                                      PRUNED_PER_TIDY, drop_log, &worker->logs);
}

int64_t worker_step(struct worker *worker)
{
    struct connection *connection = &worker->connection;
    bool knew_driver = worker->gpus.rounds_answered;

    hear_broker(worker);
    attempts_hear_supervisors(worker);
    stages_step(worker);
    gpu_checks_hear(worker);

    int64_t wake_us = attempts_clear(worker);

    logs_serve_followers(&worker->logs, connection);
    /* An outcome is safe in its slot, so it need not wait for the commit. */
    tell_broker(worker);
    tidy(worker);
    attempts_commit(worker);
    if (worker->stages.has_chores)
        stages_step(worker);
    tell_broker(worker);
    if (!knew_driver && worker->gpus.rounds_answered && connection->state == CONNECTION_DOWN)
        worker->dial_us = 0;
    keep_dialling(worker);
    int64_t store_us = store_tend(worker->attempt_store);

    if (worker->registered && (worker->gpus.rounds_answered || !worker->gpus.uses_driver))
        daemon_report_ready(&worker->ready_fd, worker->member.identity.holder->name);

    int64_t gpus_us = gpu_checks_ask(worker, connection->heartbeat_us ? connection->heartbeat_us
                                                                      : USUAL_HEARTBEAT_US);

    wake_us = MIN(MIN(wake_us, gpus_us), MIN(connection_deadline_us(connection), worker->dial_us));
    if (connection->state == CONNECTION_UP)
        wake_us = MIN(wake_us, reports_due_us(worker));
    return MIN(MIN(wake_us, store_us), logs_deadline_us(&worker->logs));
}

void worker_start(struct worker *worker)
{
    struct error error;

    if (!kept_site_policy_load(&worker->verifier.site_policy, &worker->member, worker->state.text,
                               &error))
        die("%s", error.text);
    worker->boot_id = machine_boot_id();
    randombytes_buf(&worker->instance, sizeof(worker->instance));
    worker->verifier.worker = &worker->member;
    worker->inventory.gpus_unknown = worker->gpus.uses_driver;
    worker->dial_us = worker->gpus.uses_driver ? clock_steady_us() + DRIVER_HEAD_START_US : 0;
    connection_init(&worker->connection, &worker->member.keys, worker->member.membership->grid);
    attempts_recover(worker);
}

void worker_run(struct worker *worker, int stop_fd)
{
    zmq_pollitem_t items[4 + CONNECTION_POLL_ITEMS] = {
        {.fd = stop_fd, .events = ZMQ_POLLIN},
        {.fd = worker->supervisors.epoll_fd, .events = ZMQ_POLLIN},
        {.fd = worker->stages.epoll_fd, .events = ZMQ_POLLIN},
    };
    bool signalled = false;

    while (!signalled || worker->shutdown_plan.is_planned) {
        int64_t leave_us = shutdown_step(worker, signalled), wake_us = worker_step(worker);
        int64_t sandboxes_us = sandboxes_step(worker);
        int count = 3 + connection_poll_items(&worker->connection, items + 3);

        wake_us = MIN(wake_us, sandboxes_us);
        if (shutdown_is_over(worker))
            break;
        if (worker->health.launch_fault_until_us > clock_steady_us())
            cgroups_repair(&worker->cgroups, worker->state.text);
        items[count] = (zmq_pollitem_t){.fd = worker->gpus.probe_client.fd, .events = ZMQ_POLLIN};
        zmq_poll(items, count + (worker->gpus.probe_client.fd >= 0),
                 clock_timeout_ms(MIN(wake_us, leave_us)));
        if (items[0].revents) {
            signalled = true;
            items[0].events = 0;
        }
    }
    connection_part(&worker->connection);
}

void worker_stop(struct worker *worker)
{
    connection_free(&worker->connection);
    supervisors_close(&worker->supervisors);
    stages_close(&worker->stages);
    attempts_free(worker);
    verifier_free(&worker->verifier);
    gpus_free(&worker->gpus);
    VEC_FREE(worker->logs.followers);
}
