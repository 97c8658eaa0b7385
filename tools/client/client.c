#include "tools/client/client.h"

#include <poll.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/process.h"
#include "proto/auth/follow.h"
#include "proto/auth/token.h"
#include "proto/net/join.h"
#include "proto/net/key_sync.h"
#include "tools/client/job_greeting.h"
#include "tools/client/local_names.h"

#define RETRY_US (10 * SECOND_US)

enum {
    FIRST_PAUSE_MS = 20,
    LONGEST_PAUSE_MS = 1000
};

static bool join_by_account(struct client *client, const char *folder, struct error *error)
{
    struct arena arena = {0};

    error_set(error,
              "no broker is known in %s; start a grid with 'gpool up', or join one with 'gpool "
              "join TOKEN'",
              folder);

    struct join_request joining = {token_from_local_login(&arena, error), .name = account_name()};
    bool joined = joining.token && join_with_token(&client->member, folder, &joining, error);

    if (joined)
        log_line("you have joined site %s as user %s, by your account on this machine",
                 client->member.identity.site->name, client->member.identity.holder->name);
    arena_free(&arena);
    return joined;
}

static bool take_credential(struct client *client, const JobCredential *sent, struct error *error)
{
    struct member *member = &client->member;

    member_free(member);
    *member = (struct member){0};

    const JobCredential *credential = client->credential = codec_clone(&member->arena, sent);
    ARENA_NEW(&member->arena, Membership, membership, MEMBERSHIP__INIT);
    struct identity worker;

    membership->grid = credential->grid;
    membership->certificate = credential->user;
    member->membership = membership;
    member->keyring = credential->keyring;
    keys_from_seed(&member->keys, credential->delegated_seed.data);
    keys_from_seed(&client->connection_keys, credential->connection_seed.data);
    if (!certificate_read(&member->arena, credential->delegated_key->worker, &worker, error))
        return false;
    client->job_site = worker.site;
    return certificate_read(&member->arena, credential->user, &member->identity, error);
}

/*
 * Whether a process in a job should use the key that it found on disk. Where users share an
 * account, the key in that account's home may be someone else's. A key that GPOOL_HOME names is
 * always used.
 */
static bool should_use_disk_key(const struct member *member, const JobCredential *credential)
{
    const char *named = getenv("GPOOL_HOME");
    struct arena arena = {0};
    struct identity user;
    struct error error;
    bool suits = (named && *named) || (certificate_read(&arena, credential->user, &user, &error) &&
                                       blob_equal(user.holder->key, member->identity.holder->key));

    arena_free(&arena);
    return suits;
}

static bool find_keys(struct client *client, struct error *error)
{
    struct path folder = member_user_folder();
    bool exists = member_exists(folder.text);
    bool is_loaded = exists && member_load(&client->member, folder.text, error);
    struct arena arena = {0};
    struct job_greeting job;

    if (job_greeting_fetch(&arena, &job) && job.credential &&
        !(is_loaded && should_use_disk_key(&client->member, job.credential)))
        is_loaded = take_credential(client, job.credential, error);
    else if (!exists)
        is_loaded = join_by_account(client, folder.text, error);
    arena_free(&arena);
    return is_loaded;
}

bool client_open(struct client *client, struct error *error)
{
    *client = (struct client){.interrupt_fd = -1};
    if (!find_keys(client, error))
        return false;
    connection_init(&client->connection,
                    client->credential ? &client->connection_keys : &client->member.keys,
                    client->member.membership->grid);
    return true;
}

bool client_has_own_key(const struct client *client, const char *what, struct error *error)
{
    return !client->credential ||
           FAIL(error, "a job's credential cannot %s; that needs your own key, in GPOOL_HOME",
                what);
}

const Claim *client_site(const struct client *client)
{
    return client->credential ? client->job_site : client->member.identity.site;
}

const char *client_home(const struct client *client)
{
    return client->member.identity.site->name;
}

char *client_own_name(const struct client *client, struct arena *arena)
{
    const struct identity *own = &client->member.identity;

    return arena_printf(arena, "%s@%s", own->holder->name, own->site->name);
}

void client_close(struct client *client)
{
    if (client->connection.has_sent_goodbye) {
        connection_abandon(&client->connection);
    } else {
        connection_close(&client->connection);
        connection_free(&client->connection);
    }
    member_free(&client->member);
}

/* A job's credential is good only with its ticket, which must be shown on each connection. */
static bool present_ticket(struct client *client, struct arena *arena)
{
    struct connection *connection = &client->connection;

    connection_send(connection,
                    MESSAGE_OF(PRESENT_TICKET, present_ticket, client->credential->ticket));

    const Message *reply = connection_await(connection, arena, -1);

    if (reply && reply->body_case == MESSAGE__BODY_REFUSAL) {
        connection_break(connection, reply->refusal->text);
        connection->rejected = true;
    }
    return connection->state == CONNECTION_UP;
}

/* A folder that cannot be written does not stop the command; the next one follows again. */
static bool follow_move(struct client *client, struct error *error)
{
    struct member *member = &client->member;
    struct path folder = member_user_folder();
    const char *former_name = member->identity.site->name;

    if (!member_take_move(member, folder.text, client->connection.move_notice, error))
        return FAIL(error, "the broker at %s says that your site has moved, but %s",
                    client->connection.grid->address, error->text);

    bool is_renamed = strcmp(former_name, member->identity.site->name) != 0;

    if (!client->is_quiet)
        log_line("your site, %s, has moved to the grid at %s%s%s", former_name,
                 member->membership->grid->address, is_renamed ? ", where it is site " : "",
                 is_renamed ? member->identity.site->name : "");
    if (!member_save_move(member, folder.text, error) && !client->is_quiet)
        log_line("warning: the new broker's address is not saved: %s", error->text);
    client->has_former_ids = client->public_address != NULL;
    client->public_address = NULL;
    return true;
}

/* Returns the broker's welcome, after following any moves. */
static const Welcome *greet(struct client *client, struct arena *arena, struct error *error)
{
    struct connection *connection = &client->connection;

    while (!client->has_former_ids) {
        const Welcome *welcome = connection_connect(connection, arena);

        if (welcome)
            return welcome;
        if (!connection->move_notice || client->stays || client->credential) {
            error_set(error, "%s%s", connection->failure.text,
                      connection->rejected ? ""
                      : client->member.membership->n_former
                          ? "; ask its operator, who after a leave starts it with 'gpool up "
                            "--broker-state DIR'"
                          : "; start it with 'gpool up', or ask its operator");
            return NULL;
        }
        if (!follow_move(client, error))
            return NULL;
    }
    error_set(error, "jobs have other ids in the site's new grid; run the command again");
    return NULL;
}

void client_connect_early(struct client *client)
{
    struct error error;

    if (!client_connect(client, &error))
        client->early_failure = error;
}

bool client_connect(struct client *client, struct error *error)
{
    struct arena arena = {0};

    if (*client->early_failure.text) {
        *error = client->early_failure;
        *client->early_failure.text = '\0';
        return false;
    }

    const Welcome *welcome = greet(client, &arena, error);

    if (welcome && client->credential && !present_ticket(client, &arena)) {
        error_set(error, "%s", client->connection.failure.text);
        welcome = NULL;
    }
    /* A client that acts with a token has no membership, and so no keys to bring up to date. */
    if (welcome && !client->credential && client->member.membership) {
        if (!blob_equal(client->sealing_key, welcome->sealing_key))
            client->sealing_key = blob_copy(&client->member.arena, welcome->sealing_key);
        member_sync_keys(&client->member, member_user_folder().text, &client->connection, welcome);
    }
    if (welcome && text_is_name(welcome->first_site))
        snprintf(client->first_site, sizeof(client->first_site), "%s", welcome->first_site);
    if (welcome && !client->public_address) {
        client->public_address = arena_strdup(&client->member.arena, welcome->address);
        client->clock_offset_us = welcome->now_us - clock_wall_us();
    }
    arena_free(&arena);
    return welcome != NULL;
}

bool client_pause(struct client *client, int milliseconds)
{
    client->interrupted = poll(&(struct pollfd){client->interrupt_fd, POLLIN}, 1, milliseconds) > 0;
    return !client->interrupted;
}

bool client_reconnect(struct client *client, struct error *error)
{
    int64_t until_us = clock_steady_us() + (client->patient ? CLIENT_PATIENCE_US : RETRY_US);

    for (int ms = FIRST_PAUSE_MS; client_pause(client, ms); ms = MIN(2 * ms, LONGEST_PAUSE_MS)) {
        if (client_connect(client, error))
            return true;
        if (client->connection.rejected || clock_steady_us() >= until_us)
            return false;
        if (client->patient && !client->is_quiet && ms == FIRST_PAUSE_MS)
            log_line("lost the broker at %s; waiting for it", client->connection.grid->address);
    }
    return FAIL(error, "interrupted");
}

/*
 * Sends the request and waits for any reply, reconnecting and resending if the connection breaks.
 */
static const Message *exchange(struct client *client, struct arena *arena, const Message *request,
                               struct error *error)
{
    /* A request that breaks the connection every time must not be sent forever. */
    enum {
        MOST_QUICK_BREAKS = 5
    };

    bool is_sent = client->has_asked_ahead && client->connection.state == CONNECTION_UP;

    client->has_asked_ahead = false;
    /*
     * After an interruption the reply to the old request may still arrive, so use a new connection.
     */
    if ((client->connection.state != CONNECTION_UP || client->interrupted ||
         client->connection.has_sent_goodbye) &&
        !client_connect(client, error))
        return NULL;
    client->interrupted = false;
    for (int quick_breaks = 0; quick_breaks < MOST_QUICK_BREAKS;) {
        int64_t sent_us = clock_steady_us();

        if (!is_sent)
            connection_send(&client->connection, request);
        is_sent = false;
        if (client->asks_last)
            connection_say_goodbye(&client->connection);

        const Message *reply = connection_await(&client->connection, arena, client->interrupt_fd);

        if (reply)
            return reply;
        quick_breaks = clock_steady_us() - sent_us < RETRY_US ? quick_breaks + 1 : 0;
        /* Only the broker can say whether the jobs were queued, so wait longer for it. */
        client->patient |= request->body_case == MESSAGE__BODY_SUBMIT;
        if (!client_reconnect(client, error)) {
            if (request->body_case == MESSAGE__BODY_SUBMIT)
                error_set(error, "%s (the job may have been queued: see 'gpool queue')",
                          error->text);
            return NULL;
        }
    }
    error_set(error, "%s, several times in a row; see the broker's log",
              client->connection.failure.text);
    return NULL;
}

void client_ask_ahead(struct client *client, const Message *request)
{
    connection_send(&client->connection, request);
    connection_flush(&client->connection);
    client->has_asked_ahead = true;
}

const Message *client_ask(struct client *client, struct arena *arena, const Message *request,
                          Message__BodyCase expected, struct error *error)
{
    const Message *reply = exchange(client, arena, request, error);
    int64_t until_us = clock_steady_us() + (client->patient ? CLIENT_PATIENCE_US : RETRY_US);

    /* If the broker's rate limit refuses the request, wait as long as it says, and try again. */
    while (
        reply && reply->body_case == MESSAGE__BODY_REFUSAL && reply->refusal->retry_ms &&
        clock_steady_us() < until_us &&
        client_pause(client, (int)MIN(reply->refusal->retry_ms + FIRST_PAUSE_MS, LONGEST_PAUSE_MS)))
        reply = exchange(client, arena, request, error);
    client->keys_have_changed =
        reply && reply->body_case == MESSAGE__BODY_REFUSAL && reply->refusal->keys_have_changed;
    if (reply && client->member.identity.site)
        local_names_apply(arena, (struct naming){client_home(client), client->first_site},
                          (Message *)reply);
    if (!reply || reply->body_case == expected)
        return reply;
    if (reply->body_case == MESSAGE__BODY_REFUSAL)
        error_set(error, "%s", reply->refusal->text);
    else
        error_set(error, "the broker's reply is not understood; upgrade gpool");
    return NULL;
}

bool client_requeue(struct client *client, struct arena *arena, uint64_t job_id,
                    struct error *error)
{
    Requeue *requeue =
        requeue_sign(arena, &client->member.keys, client->connection.grid->broker_key, job_id);

    requeue->delegated_key = client->credential ? client->credential->delegated_key : NULL;
    return client_ask(client, arena, MESSAGE_OF(REQUEUE, requeue, requeue), MESSAGE__BODY_DONE,
                      error);
}

bool client_each_attempt(struct client *client, UsageQuery query,
                         void (*visit)(void *context, const UsageRow *row, const UsagePage *page),
                         void *context, struct error *error)
{
    const Message *reply;

    do {
        struct arena arena = {0};

        reply = client_ask(client, &arena, MESSAGE_OF(READ_USAGE, read_usage, &query),
                           MESSAGE__BODY_USAGE, error);
        for (size_t i = 0; reply && i < reply->usage->n_rows; i++)
            if (reply->usage->rows[i]->record)
                visit(context, reply->usage->rows[i], reply->usage);
        query.from_id = reply ? reply->usage->next_id : 0;
        arena_free(&arena);
    } while (query.from_id);
    return reply != NULL;
}
