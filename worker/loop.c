/*
 * The worker's loop. Each step reads what has arrived from the broker, the supervisors, the stagers
 * and the GPU driver, commits the attempt store once, and sends what the broker must know.
 */
#include <sodium.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/address.h"
#include "base/os/daemon.h"
#include "worker/attempt/control.h"
#include "worker/attempt/gpu_checks.h"
#include "worker/attempt/lifecycle.h"
#include "worker/attempt/node_report.h"
#include "worker/attempt/outcomes.h"
#include "worker/attempt/table.h"
#include "worker/follow.h"
#include "worker/keys.h"
#include "worker/registration.h"
#include "worker/tunnels.h"
#include "worker/worker.h"

#define HOUSEKEEPING_EVERY_US (5 * SECOND_US)
#define DEFAULT_HEARTBEAT_US (5 * SECOND_US)
/* The first dial waits this long for the driver, so that the node registers with its GPUs. */
#define DRIVER_WAIT_US (2 * SECOND_US)
enum {
    MOST_BATCHES_PER_STEP = 64,
    MOST_PRUNED_AT_ONCE = 5000
};

/* The broker has answered a message that was sent at `sent_us`, so leases can run from then. */
static void note_contact(struct worker *worker, int64_t sent_us)
{
    if (!worker->registered || sent_us <= worker->contact_us || sent_us > clock_steady_us())
        return;
    worker->contact_us = sent_us;
    health_note_round_trip(&worker->health, sent_us);
    control_renew_leases(worker);
}

/* The broker's time is taken only from a recent echo, since a delayed one would distort it. */
static void handle_heartbeat_echo(struct worker *worker, const Heartbeat *echo)
{
    if (echo->now_us > 0 && echo->sent_us > clock_steady_us() - SECOND_US)
        worker->broker_clock_offset_us = echo->now_us - clock_steady_us();
    note_contact(worker, echo->sent_us);
}

static void note_registered(struct worker *worker)
{
    log_line("connected to %s as node %s", worker->connection.grid->address,
             worker_node_name(worker));
    worker->registered = true;
    worker->connection.retry_us = 0;
    worker->logged_connection_failure.text[0] = '\0';
    note_contact(worker, worker->registration_sent_us);
}

static bool is_loopback(const char *text)
{
    struct address address;

    return address_parse(text, &address, &(struct error){""}) && address_is_loopback(&address);
}

static void handle_welcome(struct worker *worker, const Welcome *welcome)
{
    if (worker->keep_s != welcome->keep_s)
        worker->housekeeping_us = worker->logs.next_quota_us = 0;
    worker->keep_s = welcome->keep_s;
    worker->gateway.is_on_loopback = is_loopback(welcome->address);
    worker->registered = false;
    worker->registration_sent_us = clock_steady_us();
    worker->broker_clock_offset_us = MAX(welcome->now_us, 0) - worker->registration_sent_us;
    logs_drop_followers(&worker->logs, 0);
    verifier_update_site_policy(&worker->verifier, worker->state.text, welcome->site_policy);
    keys_take(worker, welcome->keys);
    registration_send(worker, welcome);
}

static void handle_message(struct worker *worker, const Message *message)
{
    switch (message->body_case) {
    case MESSAGE__BODY_WELCOME:
        handle_welcome(worker, message->welcome);
        break;
    case MESSAGE__BODY_SITE_POLICY:
        verifier_update_site_policy(&worker->verifier, worker->state.text, message->site_policy);
        break;
    case MESSAGE__BODY_KEYS:
        keys_handle_change(worker, message->keys);
        break;
    case MESSAGE__BODY_GRANT_PAIR_KEYS:
        keys_handle_pair_key_request(worker, message->grant_pair_keys);
        break;
    case MESSAGE__BODY_CHECK_ACCOUNT:
        verifier_answer_account_check(&worker->verifier, message->check_account);
        connection_send(&worker->connection, message);
        break;
    case MESSAGE__BODY_TUNNEL_REQUEST:
        tunnels_handle_request(worker, message->tunnel_request);
        break;
    case MESSAGE__BODY_SEND_PATHS:
        staging_send_paths(worker, message->send_paths);
        break;
    case MESSAGE__BODY_DONE:
        note_registered(worker);
        break;
    case MESSAGE__BODY_HEARTBEAT:
        handle_heartbeat_echo(worker, message->heartbeat);
        break;
    case MESSAGE__BODY_DRAIN:
        attempt_store_save_drain(worker->attempt_store, message->drain);
        worker->gpus.is_drained = *message->drain->drained_by;
        break;
    case MESSAGE__BODY_THAW:
        control_thaw(worker, message->thaw);
        break;
    case MESSAGE__BODY_REFUSAL:
        if (worker->connection.state != CONNECTION_DOWN)
            connection_break(&worker->connection, message->refusal->text);
        break;
    case MESSAGE__BODY_ASSIGNMENT:
        attempts_assign(worker, message->assignment);
        break;
    case MESSAGE__BODY_STOP:
        attempts_stop(worker, message->stop);
        break;
    case MESSAGE__BODY_WARN:
        control_warn(worker, message->warn);
        break;
    case MESSAGE__BODY_SIGNAL:
        control_signal(worker, message->signal);
        break;
    case MESSAGE__BODY_ACKNOWLEDGE:
        attempts_acknowledge(worker, message->acknowledge);
        break;
    case MESSAGE__BODY_READ_LOG:
        control_read_log(worker, message->read_log);
        break;
    default:
        break;
    }
}

static void receive_from_broker(struct worker *worker)
{
    for (int count = 0; count < MOST_BATCHES_PER_STEP; count++) {
        struct arena arena = {0};
        const Batch *batch = connection_receive(&worker->connection, &arena);

        for (size_t i = 0; batch && i < batch->n_messages; i++)
            handle_message(worker, batch->messages[i]);
        arena_free(&arena);
        if (!batch)
            break;
    }
}

static void redial_if_down(struct worker *worker)
{
    struct connection *connection = &worker->connection;

    if (!follow_step(worker)) {
        worker->dial_us = connection_plan_redial(connection);
        return;
    }
    if (connection->is_revoked)
        attempts_stop_all(worker, "its node was revoked");
    connection->is_revoked = false;
    if (clock_steady_us() >= worker->dial_us) {
        worker->dial_us = NEVER_US;
        connection_dial(connection);
    }
    if (connection->state != CONNECTION_DOWN || worker->dial_us != NEVER_US)
        return;
    if (strcmp(connection->failure.text, worker->logged_connection_failure.text) != 0)
        log_line("%s; trying again", connection->failure.text);
    worker->logged_connection_failure = connection->failure;
    worker->dial_us = connection_plan_redial(connection);
}

/* The node's condition goes first, so that the broker does not answer a fault with another job. */
static void send_to_broker(struct worker *worker)
{
    if (worker->connection.state == CONNECTION_UP) {
        node_report_send(worker);
        outcomes_send(worker);
    }
    connection_flush(&worker->connection);
}

static void drop_log(void *logs, const AttemptRecord *record)
{
    logs_drop(logs, log_name_of(record));
}

static bool job_is_held(void *worker, uint64_t job_id)
{
    return attempts_have_job(worker, job_id);
}

/* This needs no timer of its own, since heartbeats wake the loop often enough. */
static void do_housekeeping(struct worker *worker)
{
    if (clock_steady_us() < worker->housekeeping_us)
        return;
    worker->housekeeping_us = clock_steady_us() + HOUSEKEEPING_EVERY_US;
    supervisors_trim(&worker->supervisors);
    if (worker->health.disk_is_full)
        worker->logs.next_quota_us = 0;

    int64_t before_us = clock_wall_us() - worker->keep_s * SECOND_US;

    logs_keep_to_quota(&worker->logs, worker->keep_s ? before_us : 0, job_is_held, worker);
    /* Even a scan that finds nothing would keep an idle store from giving back its memory. */
    if (worker->keep_s && worker->pruned_until_us < before_us &&
        attempt_store_has_room(worker->attempt_store))
        worker->pruned_until_us = attempt_store_prune(worker->attempt_store, before_us,
                                                      MOST_PRUNED_AT_ONCE, drop_log, &worker->logs);
}

int64_t worker_step(struct worker *worker)
{
    struct connection *connection = &worker->connection;
    bool driver_had_answered = worker->gpus.rounds_answered;

    receive_from_broker(worker);
    attempts_poll_supervisors(worker);
    attempts_poll_staging(worker);
    attempts_poll_gpus(worker);
    control_renew_credentials(worker);

    int64_t wake_us = attempts_clean_up(worker);

    logs_serve_followers(&worker->logs, connection);
    /* An outcome is already safe in its status file, so it need not wait for the commit. */
    send_to_broker(worker);
    do_housekeeping(worker);
    attempts_commit(worker);
    if (worker->staging.may_have_outputs)
        attempts_poll_staging(worker);
    send_to_broker(worker);
    /* The first dial has only been waiting for the driver. */
    if (!driver_had_answered && worker->gpus.rounds_answered &&
        connection->state == CONNECTION_DOWN)
        worker->dial_us = 0;
    redial_if_down(worker);

    int64_t store_us = store_maintain(worker->attempt_store);

    if (worker->registered && (worker->gpus.rounds_answered || !worker->gpus.uses_driver))
        daemon_report_ready(&worker->ready_fd, worker_node_name(worker));

    int64_t gpus_us = gpu_checks_ask(worker, connection->heartbeat_us ? connection->heartbeat_us
                                                                      : DEFAULT_HEARTBEAT_US);

    wake_us = MIN(MIN(wake_us, gpus_us), MIN(connection_deadline_us(connection), worker->dial_us));
    if (connection->state == CONNECTION_UP)
        wake_us = MIN(wake_us, outcomes_due_us(worker));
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
    worker->dial_us = worker->gpus.uses_driver ? clock_steady_us() + DRIVER_WAIT_US : 0;
    connection_init(&worker->connection, &worker->member.keys, worker->member.membership->grid);
    worker->verifier.rules.has_moved = worker->member.membership->n_former > 0;
    attempts_recover(worker);
    follow_start(worker);
}

void worker_run(struct worker *worker, struct shutdown_plan *shutdown, int stop_fd)
{
    zmq_pollitem_t items[4 + CONNECTION_POLL_ITEMS] = {
        {.fd = stop_fd, .events = ZMQ_POLLIN},
        {.fd = worker->supervisors.epoll_fd, .events = ZMQ_POLLIN},
        {.fd = worker->staging.epoll_fd, .events = ZMQ_POLLIN},
    };
    bool signalled = false;

    while (!signalled || shutdown->is_planned) {
        int64_t shutdown_us = shutdown_step(shutdown, worker, signalled);
        int64_t wake_us = worker_step(worker);
        int64_t sandboxes_us = sandboxes_step(worker);
        int count = 3 + connection_poll_items(&worker->connection, items + 3);

        wake_us = MIN(wake_us, sandboxes_us);
        if (shutdown_is_over(shutdown, worker))
            break;
        /* Launches also fail when something has removed the worker's cgroups. */
        if (worker->health.launch_fault_until_us > clock_steady_us())
            cgroups_repair(&worker->cgroups, worker->state.text);
        items[count] = (zmq_pollitem_t){.fd = worker->gpus.probe_client.fd, .events = ZMQ_POLLIN};
        zmq_poll(items, count + (worker->gpus.probe_client.fd >= 0),
                 clock_timeout_ms(MIN(wake_us, shutdown_us)));
        if (items[0].revents) {
            signalled = true;
            items[0].events = 0;
        }
    }
    connection_close(&worker->connection);
}

void worker_stop(struct worker *worker)
{
    connection_free(&worker->connection);
    supervisors_close(&worker->supervisors);
    staging_close(&worker->staging);
    attempts_free(worker);
    verifier_free(&worker->verifier);
    gpus_free(&worker->gpus);
    VEC_FREE(worker->logs.followers);
}
