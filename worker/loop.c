/* The worker's loop: the link to the broker, the supervisors, and the readers of logs. */
#include <sodium.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/process.h"
#include "worker/attempts.h"

#define FIRST_RETRY_US (50 * MILLISECOND_US)
#define LONGEST_RETRY_US (3 * SECOND_US)
#define TRIM_EVERY_US (5 * SECOND_US)
enum {
    MOST_BATCHES_PER_STEP = 64
};

struct loop {
    struct worker *worker;
    int ready_fd;
    int64_t dial_us; /* when to dial again, or NEVER_US while the link is not down */
    int64_t retry_us, trim_us;
    struct error last_failure;
};

static void handle(struct loop *loop, const Message *message)
{
    struct worker *worker = loop->worker;

    switch (message->body_case) {
    case MESSAGE__BODY_WELCOME:
        logs_drop_followers(&worker->logs, 0);
        attempts_register(worker);
        break;
    case MESSAGE__BODY_DONE:
        log_line("connected to %s as node %s", worker->link.grid->address,
                 worker->member.identity.holder->name);
        daemon_report_ready(&loop->ready_fd, worker->member.identity.holder->name);
        loop->retry_us = FIRST_RETRY_US;
        loop->last_failure.text[0] = '\0';
        break;
    case MESSAGE__BODY_REFUSAL:
        if (worker->link.state != LINK_DOWN)
            link_break(&worker->link, message->refusal->text);
        break;
    case MESSAGE__BODY_ASSIGNMENT:
        attempts_assign(worker, message->assignment);
        break;
    case MESSAGE__BODY_STOP:
        attempts_stop(worker, message->stop);
        break;
    case MESSAGE__BODY_ACKNOWLEDGE:
        attempts_acknowledge(worker, message->acknowledge);
        break;
    case MESSAGE__BODY_READ_LOG:
        logs_read(&worker->logs, &worker->link, message->read_log);
        break;
    default:
        break;
    }
}

static void hear_broker(struct loop *loop)
{
    for (int count = 0; count < MOST_BATCHES_PER_STEP; count++) {
        struct arena arena = {0};
        const Batch *batch = link_receive(&loop->worker->link, &arena);

        for (size_t i = 0; batch && i < batch->n_messages; i++)
            handle(loop, batch->messages[i]);
        arena_free(&arena);
        if (!batch)
            break;
    }
}

static void keep_dialling(struct loop *loop)
{
    struct link *link = &loop->worker->link;

    if (clock_steady_us() >= loop->dial_us) {
        loop->dial_us = NEVER_US;
        link_dial(link);
    }
    if (link->state != LINK_DOWN || loop->dial_us != NEVER_US)
        return;
    if (strcmp(link->failure.text, loop->last_failure.text) != 0)
        log_line("%s; trying again", link->failure.text);
    loop->last_failure = link->failure;
    /* At random, so that a grid's workers do not all come back at once. */
    loop->dial_us = clock_steady_us() + loop->retry_us / 2 +
                    randombytes_uniform((uint32_t)(loop->retry_us / 2));
    loop->retry_us = MIN(2 * loop->retry_us, LONGEST_RETRY_US);
}

static void step(struct loop *loop)
{
    struct worker *worker = loop->worker;

    hear_broker(loop);
    attempts_hear_supervisors(worker);
    logs_serve_followers(&worker->logs, &worker->link);
    /* An outcome is safe in its slot, so it need not wait for the commit. */
    link_flush(&worker->link);
    attempts_commit(worker);
    link_flush(&worker->link);
    keep_dialling(loop);
    /* These need no timer of their own: heartbeats come by often enough. */
    store_rest_if_idle(worker->ledger);
    if (clock_steady_us() >= loop->trim_us) {
        supervisors_trim(&worker->supervisors);
        loop->trim_us = clock_steady_us() + TRIM_EVERY_US;
    }
}

void worker_run(struct worker *worker, int stop_fd, int ready_fd)
{
    struct loop loop = {.worker = worker, .ready_fd = ready_fd, .retry_us = FIRST_RETRY_US};
    zmq_pollitem_t items[2 + LINK_POLL_ITEMS] = {
        {.fd = stop_fd, .events = ZMQ_POLLIN},
        {.fd = worker->supervisors.epoll_fd, .events = ZMQ_POLLIN},
    };

    while (!items[0].revents) {
        step(&loop);

        int64_t wake_us = MIN(link_deadline_us(&worker->link), logs_deadline_us(&worker->logs));
        int count = 2 + link_poll_items(&worker->link, items + 2);

        zmq_poll(items, count, clock_timeout_ms(MIN(wake_us, loop.dial_us)));
    }
    if (worker->link.state == LINK_UP)
        link_send(&worker->link, EMPTY_MESSAGE(GOODBYE, goodbye));
    link_flush(&worker->link);
}
