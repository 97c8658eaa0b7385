#include "tools/view/subscription.h"

#include <pthread.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

#include "base/log.h"
#include "base/os/process.h"
#include "tools/view/view_jobs.h"

/* No grid has this version, so the broker answers a watch for it even if nothing has changed. */
#define ANSWER_AT_ONCE UINT64_MAX

enum {
    /* On a grid that changes all the time, reading takes at most a fifth of the time. */
    PAUSE_PER_WORK = 4,
    LEAST_PAUSE_MS = 100,
    MOST_PAUSE_MS = 5000,
    POLL_MS = 500,
    RETRY_MS = 500,
    REJECTED_RETRY_MS = 300000,
    QUICKLY_READ_JOBS = 10000
};

struct subscription {
    struct client client;
    const Claim *user;
    Watch watch;
    uint64_t queue_version;
    int64_t last_work_ms;
    pthread_t thread;
    int stop_fd, change_fd;
    /* Guards the next two fields. Only the subscription's thread changes them. */
    pthread_mutex_t lock;
    struct view *view;
    struct error stale_reason;
};

/* If `view` is NULL, the last view stays. Otherwise this takes over the caller's reference. */
static void publish(struct subscription *subscription, struct view *view, const char *stale_reason)
{
    struct view *old = view ? subscription->view : NULL;

    pthread_mutex_lock(&subscription->lock);
    subscription->view = view ? view : subscription->view;
    error_set(&subscription->stale_reason, "%s", stale_reason);
    pthread_mutex_unlock(&subscription->lock);
    view_release(old);
    eventfd_write(subscription->change_fd, 1);
}

static void add_events(struct view *view, const struct view *previous, const WatchUpdate *update,
                       bool is_restart)
{
    size_t old = previous ? previous->events.len : 0,
           fresh = MIN(update->n_events, VIEW_MOST_EVENTS - 1);
    Event restart = EVENT__INIT;

    for (size_t i = old - MIN(old, VIEW_MOST_EVENTS - 1 - fresh); i < old; i++)
        VEC_PUSH(view->events, codec_clone(&view->arena, previous->events.items[i]));
    restart.text = previous && previous->move_count != view->move_count
                       ? "the site has moved to another grid"
                       : "the broker has started again";
    restart.time_us = fresh ? update->events[0]->time_us : update->now_us;
    if (is_restart)
        VEC_PUSH(view->events, codec_clone(&view->arena, &restart));
    for (size_t i = update->n_events - fresh; i < update->n_events; i++)
        VEC_PUSH(view->events, codec_clone(&view->arena, update->events[i]));
}

static bool read_jobs(struct subscription *subscription, struct view *view,
                      const WatchUpdate *update, const Summary *summary, struct error *error)
{
    /*
     * Jobs are reused only from the same run of the broker, because after a restore from a backup
     * an id may belong to another job.
     */
    const struct view *previous =
        update->instance == subscription->watch.instance ? subscription->view : NULL;

    /* A long queue is left out of the first view, so that something can be shown at once. */
    if (!subscription->view && summary->running + summary->waiting > QUICKLY_READ_JOBS) {
        view_order_jobs(view);
        view->running = summary->running;
        view->waiting = summary->waiting;
        return view->lacks_jobs = true;
    }
    if (!previous || previous->lacks_jobs || update->queue_version != subscription->queue_version)
        return view_jobs_read(view, previous, &subscription->client, error);
    return view_jobs_copy(view, previous, &subscription->client, error);
}

static bool read_grid(struct subscription *subscription, struct view *view,
                      const WatchUpdate *update, struct error *error)
{
    enum {
        SUMMARY,
        RULES,
        NODES,
        GPUS,
        USERS,
        LEDGER,
        COUNT
    };
    RulesQuery of_all_sites = {PROTOBUF_C_MESSAGE_INIT(&rules_query__descriptor), "",
                               .with_other_sites = true};
    const struct {
        const Message *request;
        Message__BodyCase expected;
    } requests[COUNT] = {
        {EMPTY_MESSAGE(SUMMARIZE, summarize), MESSAGE__BODY_SUMMARY},
        {MESSAGE_OF(READ_RULES, read_rules, &of_all_sites), MESSAGE__BODY_RULES},
        {EMPTY_MESSAGE(LIST_NODES, list_nodes), MESSAGE__BODY_NODES},
        {MESSAGE_OF(LIST_GPUS, list_gpus, &(GpuQuery)GPU_QUERY__INIT), MESSAGE__BODY_GPUS},
        {MESSAGE_OF(LIST_USERS, list_users, &(UserQuery)USER_QUERY__INIT), MESSAGE__BODY_USERS},
        {MESSAGE_OF(READ_LEDGER, read_ledger, &(LedgerQuery)LEDGER_QUERY__INIT),
         MESSAGE__BODY_LEDGER},
    };
    const struct member *member = &subscription->client.member;
    const Message *replies[COUNT];

    view->site = arena_strdup(&view->arena, member->identity.site->name);
    view->move_count = member->membership->grid->move_count;
    view->clock_offset_us = update->now_us - clock_wall_us();
    for (int i = 0; i < COUNT; i++)
        if (!(replies[i] = client_ask(&subscription->client, &view->arena, requests[i].request,
                                      requests[i].expected, error)))
            return false;
    if (!read_jobs(subscription, view, update, replies[SUMMARY]->summary, error))
        return false;
    view->warning = replies[SUMMARY]->summary->warning;
    view->free_gpus_elsewhere = replies[SUMMARY]->summary->free_gpus_elsewhere;
    view->rules = replies[RULES]->rules;
    for (size_t i = 0; i < MIN(update->n_ended, ARRAY_LEN(view->ended)); i++)
        view->ended[i] = update->ended[i];
    view_set_nodes(view, replies[NODES]->nodes, replies[GPUS]->gpus);
    view_set_users(view, replies[USERS]->users, replies[LEDGER]->ledger);
    add_events(view, subscription->view, update,
               subscription->view && update->instance != subscription->watch.instance);
    return true;
}

/* This avoids client_ask, whose retries would hide that the broker is away. */
static const WatchUpdate *await_update(struct subscription *subscription, struct arena *arena,
                                       struct error *error)
{
    struct client *client = &subscription->client;

    if (client->connection.state != CONNECTION_UP && !client_connect(client, error))
        return NULL;
    connection_send(&client->connection, MESSAGE_OF(WATCH, watch, &subscription->watch));

    const Message *reply = connection_await(&client->connection, arena, client->interrupt_fd);

    if (reply && reply->body_case == MESSAGE__BODY_WATCH_UPDATE)
        return reply->watch_update;
    error_set(error, "%s",
              !reply ? client->connection.failure.text
              : reply->body_case == MESSAGE__BODY_REFUSAL
                  ? reply->refusal->text
                  : "the broker's reply is not understood; upgrade gpool");
    return NULL;
}

/*
 * Waits for a change, and publishes a new view. Returns how many milliseconds to pause before the
 * next call, or -1 on failure.
 */
static int refresh(struct subscription *subscription, struct error *error)
{
    struct arena arena = {0};
    const WatchUpdate *update = await_update(subscription, &arena, error);
    int64_t began_us = clock_steady_us();
    struct view *view = view_new();
    int pause_ms = -1;

    if (update && read_grid(subscription, view, update, error)) {
        int64_t work_ms = (clock_steady_us() - began_us) / MILLISECOND_US;

        if (update->n_events || update->instance != subscription->watch.instance)
            subscription->watch.last_event =
                update->n_events ? update->events[update->n_events - 1]->number : 0;
        subscription->watch.instance = update->instance;
        subscription->watch.version = view->lacks_jobs ? 0 : update->version;
        subscription->queue_version = update->queue_version;
        /* A single slow read, such as the first of a long queue, does not lengthen the pause. */
        pause_ms = PAUSE_PER_WORK * (int)MIN(work_ms, subscription->last_work_ms);
        pause_ms = view->lacks_jobs ? 0 : MIN(MAX(pause_ms, LEAST_PAUSE_MS), MOST_PAUSE_MS);
        subscription->last_work_ms = work_ms;
        /* The broker sends no update when an unreachable job's time stops, so ask for one. */
        if (view->has_paused_jobs) {
            subscription->watch.version = ANSWER_AT_ONCE;
            pause_ms = MAX(pause_ms, POLL_MS);
        }
        publish(subscription, view_retain(view), "");
    }
    view_release(view);
    arena_free(&arena);
    return pause_ms;
}

static void *run_thread(void *context)
{
    struct subscription *subscription = context;
    struct error error;

    for (int pause_ms = 0; client_pause(&subscription->client, pause_ms);) {
        pause_ms = refresh(subscription, &error);
        if (pause_ms >= 0)
            continue;
        subscription->watch.version = ANSWER_AT_ONCE;
        /* The new broker is another instance, so no job of the last view is used again. */
        if (subscription->client.has_former_ids) {
            subscription->client.has_former_ids = false;
            pause_ms = 0;
            continue;
        }
        publish(subscription, NULL, error.text);
        pause_ms = subscription->client.connection.rejected ? REJECTED_RETRY_MS : RETRY_MS;
    }
    return NULL;
}

static void subscription_free(struct subscription *subscription)
{
    client_close(&subscription->client);
    view_release(subscription->view);
    close(subscription->stop_fd);
    close(subscription->change_fd);
    free(subscription);
}

struct subscription *subscription_open(struct error *error)
{
    struct subscription *subscription = xcalloc(1, sizeof(*subscription));

    *subscription = (struct subscription){.watch = WATCH__INIT,
                                          .stop_fd = eventfd(0, EFD_CLOEXEC),
                                          .change_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                          .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!client_open(&subscription->client, error) || refresh(subscription, error) < 0) {
        subscription_free(subscription);
        return NULL;
    }
    subscription->client.interrupt_fd = subscription->stop_fd;
    subscription->client.is_quiet = true;
    subscription->user = subscription->client.member.identity.holder;

    sigset_t old_mask = signals_block_all();

    if (pthread_create(&subscription->thread, NULL, run_thread, subscription) != 0)
        die("cannot start a thread");
    signals_restore(&old_mask);
    return subscription;
}

void subscription_close(struct subscription *subscription)
{
    struct timespec until;

    eventfd_write(subscription->stop_fd, 1);
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec++;
    /*
     * Connecting to a host that does not answer cannot be interrupted. It is not worth waiting for,
     * so after a second the thread is abandoned.
     */
    if (pthread_timedjoin_np(subscription->thread, NULL, &until) == 0)
        subscription_free(subscription);
}

const Claim *subscription_user(const struct subscription *subscription)
{
    return subscription->user;
}

int subscription_fd(const struct subscription *subscription)
{
    return subscription->change_fd;
}

struct view *subscription_view(struct subscription *subscription, struct error *stale_reason)
{
    pthread_mutex_lock(&subscription->lock);

    struct view *view = view_retain(subscription->view);

    *stale_reason = subscription->stale_reason;
    pthread_mutex_unlock(&subscription->lock);
    return view;
}
