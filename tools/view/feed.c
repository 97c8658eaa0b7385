#include "tools/view/feed.h"

#include <pthread.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

#include "base/log.h"
#include "base/os/process.h"
#include "tools/view/view_jobs.h"

enum {
    /* On a grid that never rests, reading takes at most a fifth of the time. */
    REST_PER_WORK = 4,
    LEAST_REST_MS = 100,
    MOST_REST_MS = 5000,
    RETRY_MS = 500,
    REJECTED_RETRY_MS = 300000,
    QUICKLY_READ_JOBS = 10000
};

struct feed {
    struct client client;
    Watch watch;
    uint64_t queue_version;
    int64_t last_work_ms;
    pthread_t thread;
    int stop_fd, watch_update_fd;
    pthread_mutex_t lock; /* for the next two, which only the feed's thread changes */
    struct view *view;
    struct error trouble;
};

static void publish(struct feed *feed, struct view *view, const char *trouble)
{
    struct view *old = view ? feed->view : NULL;

    pthread_mutex_lock(&feed->lock);
    feed->view = view ? view : feed->view;
    error_set(&feed->trouble, "%s", trouble);
    pthread_mutex_unlock(&feed->lock);
    view_release(old);
    eventfd_write(feed->watch_update_fd, 1);
}

static void add_events(struct view *view, const struct view *before,
                       const WatchUpdate *watch_update, bool is_restart)
{
    size_t old = before ? before->events.len : 0,
           fresh = MIN(watch_update->n_events, VIEW_MOST_EVENTS - 1);
    Event restart = EVENT__INIT;

    for (size_t i = old - MIN(old, VIEW_MOST_EVENTS - 1 - fresh); i < old; i++)
        VEC_PUSH(view->events, codec_clone(&view->arena, before->events.items[i]));
    restart.text = "the broker has started again";
    restart.time_us = fresh ? watch_update->events[0]->time_us : watch_update->now_us;
    if (is_restart)
        VEC_PUSH(view->events, codec_clone(&view->arena, &restart));
    for (size_t i = watch_update->n_events - fresh; i < watch_update->n_events; i++)
        VEC_PUSH(view->events, codec_clone(&view->arena, watch_update->events[i]));
}

static bool read_jobs(struct feed *feed, struct view *view, const WatchUpdate *watch_update,
                      const Summary *summary, struct error *error)
{
    /* After a restore from a backup, a job may differ from the one that had its id. */
    const struct view *before = watch_update->instance == feed->watch.instance ? feed->view : NULL;

    /* The first view does not wait for a long queue. */
    if (!feed->view && summary->running + summary->waiting > QUICKLY_READ_JOBS) {
        view_order_jobs(view);
        view->running = summary->running;
        view->waiting = summary->waiting;
        return view->lacks_jobs = true;
    }
    if (!before || before->lacks_jobs || watch_update->queue_version != feed->queue_version)
        return view_read_jobs(view, before, &feed->client, error);
    view_copy_jobs(view, before);
    return true;
}

static bool read_grid(struct feed *feed, struct view *view, const WatchUpdate *watch_update,
                      struct error *error)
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
    const struct {
        const Message *request;
        Message__BodyCase expected;
    } questions[COUNT] = {
        {EMPTY_MESSAGE(SUMMARIZE, summarize), MESSAGE__BODY_SUMMARY},
        {EMPTY_MESSAGE(READ_RULES, read_rules), MESSAGE__BODY_RULES},
        {EMPTY_MESSAGE(LIST_NODES, list_nodes), MESSAGE__BODY_NODES},
        {MESSAGE_OF(LIST_GPUS, list_gpus, &(GpuQuery)GPU_QUERY__INIT), MESSAGE__BODY_GPUS},
        {EMPTY_MESSAGE(LIST_USERS, list_users), MESSAGE__BODY_USERS},
        {MESSAGE_OF(READ_LEDGER, read_ledger, &(LedgerQuery)LEDGER_QUERY__INIT),
         MESSAGE__BODY_LEDGER},
    };
    const Message *replies[COUNT];

    view->clock_offset_us = watch_update->now_us - clock_wall_us();
    for (int i = 0; i < COUNT; i++)
        if (!(replies[i] = client_ask(&feed->client, &view->arena, questions[i].request,
                                      questions[i].expected, error)))
            return false;
    if (!read_jobs(feed, view, watch_update, replies[SUMMARY]->summary, error))
        return false;
    view->warning = replies[SUMMARY]->summary->warning;
    view->free_gpus_elsewhere = replies[SUMMARY]->summary->free_gpus_elsewhere;
    view->rules = replies[RULES]->rules;
    for (size_t i = 0; i < MIN(watch_update->n_ended, ARRAY_LEN(view->ended)); i++)
        view->ended[i] = watch_update->ended[i];
    view_set_nodes(view, replies[NODES]->nodes, replies[GPUS]->gpus);
    view_set_users(view, replies[USERS]->users, replies[LEDGER]->ledger);
    add_events(view, feed->view, watch_update,
               feed->view && watch_update->instance != feed->watch.instance);
    return true;
}

/* Not by client_ask, which would hide the broker's absence for as long as it tries again. */
static const WatchUpdate *await_watch_update(struct feed *feed, struct arena *arena,
                                             struct error *error)
{
    struct client *client = &feed->client;

    if (client->connection.state != CONNECTION_UP && !client_connect(client, error))
        return NULL;
    connection_send(&client->connection, MESSAGE_OF(WATCH, watch, &feed->watch));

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

/* Returns how many milliseconds to rest, or -1 on failure. */
static int update(struct feed *feed, struct error *error)
{
    struct arena arena = {0};
    const WatchUpdate *watch_update = await_watch_update(feed, &arena, error);
    int64_t began_us = clock_steady_us();
    struct view *view = view_new();
    int rest_ms = -1;

    if (watch_update && read_grid(feed, view, watch_update, error)) {
        int64_t work_ms = (clock_steady_us() - began_us) / MILLISECOND_US;

        if (watch_update->n_events || watch_update->instance != feed->watch.instance)
            feed->watch.last_event = watch_update->n_events
                                         ? watch_update->events[watch_update->n_events - 1]->number
                                         : 0;
        feed->watch.instance = watch_update->instance;
        feed->watch.version = view->lacks_jobs ? 0 : watch_update->version;
        feed->queue_version = watch_update->queue_version;
        /* One long read, as of a whole queue, is no reason to rest. */
        rest_ms = REST_PER_WORK * (int)MIN(work_ms, feed->last_work_ms);
        rest_ms = view->lacks_jobs ? 0 : MIN(MAX(rest_ms, LEAST_REST_MS), MOST_REST_MS);
        feed->last_work_ms = work_ms;
        publish(feed, view_hold(view), "");
    }
    view_release(view);
    arena_free(&arena);
    return rest_ms;
}

static void *follow(void *context)
{
    struct feed *feed = context;
    struct error error;

    for (int rest_ms = 0; client_pause(&feed->client, rest_ms);) {
        rest_ms = update(feed, &error);
        if (rest_ms >= 0)
            continue;
        publish(feed, NULL, error.text);
        /* So that it is answered at once, though only the link had broken. */
        feed->watch.version = UINT64_MAX;
        rest_ms = feed->client.connection.rejected ? REJECTED_RETRY_MS : RETRY_MS;
    }
    return NULL;
}

static void feed_free(struct feed *feed)
{
    client_close(&feed->client);
    view_release(feed->view);
    close(feed->stop_fd);
    close(feed->watch_update_fd);
    free(feed);
}

struct feed *feed_open(struct error *error)
{
    struct feed *feed = xcalloc(1, sizeof(*feed));

    *feed = (struct feed){.watch = WATCH__INIT,
                          .stop_fd = eventfd(0, EFD_CLOEXEC),
                          .watch_update_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                          .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!client_open(&feed->client, error) || update(feed, error) < 0) {
        feed_free(feed);
        return NULL;
    }
    feed->client.interrupt_fd = feed->stop_fd;

    sigset_t before = signals_block_all();

    if (pthread_create(&feed->thread, NULL, follow, feed) != 0)
        die("cannot start a thread");
    signals_restore(&before);
    return feed;
}

void feed_close(struct feed *feed)
{
    struct timespec until;

    eventfd_write(feed->stop_fd, 1);
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec++;
    /* Dialling a silent host cannot be interrupted, and is not worth waiting for. */
    if (pthread_timedjoin_np(feed->thread, NULL, &until) == 0)
        feed_free(feed);
}

const struct member *feed_member(const struct feed *feed)
{
    return &feed->client.member;
}

int feed_fd(const struct feed *feed)
{
    return feed->watch_update_fd;
}

struct view *feed_view(struct feed *feed, struct error *trouble)
{
    pthread_mutex_lock(&feed->lock);

    struct view *view = view_hold(feed->view);

    *trouble = feed->trouble;
    pthread_mutex_unlock(&feed->lock);
    return view;
}
