/* gpool-broker: its command line, and the order in which it starts. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/daemon.h"
#include "base/os/process.h"
#include "base/parse/flags.h"
#include "base/text.h"
#include "broker/api/auth/invitations.h"
#include "broker/api/auth/local_login.h"
#include "broker/api/move/staging.h"
#include "broker/config/config.h"
#include "broker/db/check.h"
#include "broker/db/members.h"
#include "broker/db/meta.h"
#include "broker/db/migrate.h"
#include "broker/db/restore.h"
#include "broker/db/state_folder.h"
#include "broker/filestore/filestore.h"
#include "broker/loop.h"
#include "broker/net/listener.h"
#include "broker/receive_site.h"
#include "broker/recover.h"
#include "broker/search_thread.h"
#include "broker/service/job_credentials.h"
#include "proto/auth/token.h"

#define DEFAULT_LISTEN "127.0.0.1:7717"

enum {
    STATE,
    CONFIG,
    LISTEN,
    ADVERTISE,
    INIT,
    SITE,
    REPLACE,
    RESTORE,
    CHECK,
    REPAIR,
    CHECK_CONFIG,
    VERSION,
    READY_FD,
    RECEIVE_SITE,
    FLAG_COUNT
};

static const struct flag flags[FLAG_COUNT] = {
    [STATE] = {"state", 0, "DIR", "the folder that holds the broker's key and store"},
    [CONFIG] = {"config", 0, "FILE", "the grid's rules; 'gpool admin reload' reads it again"},
    [LISTEN] = {"listen", 0, "HOST:PORT",
                "where to listen; remembered (default: " DEFAULT_LISTEN ")"},
    [ADVERTISE] = {"advertise", 0, "HOST:PORT", "the address to put in tokens; remembered"},
    [INIT] = {"init", 0, NULL, "print the first operator's token, and exit"},
    [SITE] = {"site", 0, "NAME", "with --init, the first site's name (default: home)"},
    [REPLACE] = {"replace", 0, NULL, "with --init, give the first site a new key and operator"},
    [RESTORE] = {"restore", 0, "FILE", "replace the store with a backup, and exit"},
    [CHECK] = {"check", 0, NULL, "look for damage in the store, and exit"},
    [REPAIR] = {"repair", 0, NULL, "remove the records that --check finds damaged, and exit"},
    [CHECK_CONFIG] = {"check-config", 0, NULL, "check the --config file, and exit"},
    [VERSION] = {"version", 0, NULL, "print the version"},
    [READY_FD] = {"ready-fd", 0, "N"},
    /* For 'gpool admin leave'. The value is where to listen, unless --listen or the store says. */
    [RECEIVE_SITE] = {"receive-site", 0, "HOST:PORT"},
};

static const struct usage usage = {
    .command = "gpool-broker",
    .synopsis = "--state DIR [OPTIONS]",
    .summary = "Keep the grid's queue and place its jobs. Stays in the foreground.",
    .example = "gpool-broker --state /var/lib/gpool --listen 0.0.0.0:7717 --init",
    .flags = flags,
    .flag_count = FLAG_COUNT,
};

struct addresses {
    struct address listen;
    BrokerRecord record;
    struct address_text listen_text, public_text;
};

static void check_flags(const char **values)
{
    struct address address;
    struct error error;

    if (!values[STATE])
        usage_error(&usage, "--state DIR is missing");
    if (!!values[INIT] + !!values[RESTORE] + !!values[CHECK] + !!values[REPAIR] > 1)
        usage_error(&usage, "give only one of --init, --restore, --check and --repair");
    if (values[REPLACE] && !values[INIT])
        usage_error(&usage, "--replace goes with --init");
    if (values[RECEIVE_SITE] && !values[SITE])
        usage_error(&usage, "--receive-site goes with --site");
    if (values[SITE] && !text_is_name(values[SITE]))
        usage_error(&usage, "--site: '%s' cannot be a name; " NAME_RULE, values[SITE]);
    for (int flag = LISTEN; flag <= ADVERTISE; flag++)
        if (values[flag] && *values[flag] && !address_parse(values[flag], &address, &error))
            usage_bad_value(&usage, flag, &error);
}

static bool choose_addresses(struct store *store, struct arena *arena, const char **values,
                             struct addresses *out, struct error *error)
{
    const BrokerRecord *stored = meta_load_addresses(store, arena);

    out->record = stored ? *stored : (BrokerRecord)BROKER_RECORD__INIT;
    if (values[LISTEN])
        out->record.listen = (char *)values[LISTEN];
    /* A new --listen also drops the advertised address that was saved with the old one. */
    if (values[ADVERTISE] || values[LISTEN])
        out->record.advertise = (char *)values[ADVERTISE];
    return address_parse(*out->record.listen ? out->record.listen : DEFAULT_LISTEN, &out->listen,
                         error);
}

static void set_addresses(struct broker *broker, struct addresses *addresses)
{
    struct address public = address_public(&addresses->listen);
    const char *advertised = addresses->record.advertise;

    addresses->listen_text = address_format(&addresses->listen);
    addresses->public_text = address_format(&public);
    addresses->record.listen = addresses->listen_text.text;
    broker->address = advertised && *advertised ? advertised : addresses->public_text.text;
}

static void save_addresses(struct broker *broker, struct addresses *addresses)
{
    set_addresses(broker, addresses);
    meta_save_addresses(broker->store, &addresses->record);
}

static bool print_first_token(struct broker *broker, const char **values,
                              struct addresses *addresses, struct error *error)
{
    save_addresses(broker, addresses);

    const char *token = invitations_first_token(broker, values[SITE] ? values[SITE] : "home",
                                                values[REPLACE] != NULL, error);

    if (!token)
        return false;
    store_commit(broker->store);
    token_warn_if_loopback(broker->address);
    puts(token);
    return true;
}

static void step_until_stopped(struct broker *broker, struct listener *listener, int stop_fd)
{
    listener->job_connection_key = job_credentials_connection_keys(broker)->transport_public;
    for (bool must_stop = false; !must_stop;) {
        int64_t until_us = broker_step(broker, listener);
        zmq_pollitem_t items[LISTENER_OWN_ITEMS] = {
            {.fd = stop_fd, .events = ZMQ_POLLIN},
            {.fd = broker->local_login_fd > 0 ? broker->local_login_fd : -1, .events = ZMQ_POLLIN},
            {.fd = filestore_fd(broker->filestore), .events = ZMQ_POLLIN},
            {.fd = search_thread_fd(broker->search_thread), .events = ZMQ_POLLIN}};

        listener_wait(listener, broker->store, items, until_us);
        if (items[1].revents)
            local_login_answer(broker);
        must_stop = items[0].revents;
    }
}

static bool serve(struct broker *broker, const char **values, struct addresses *addresses,
                  struct error *error)
{
    int stop_fd = daemon_stop_signals(), ready_fd = daemon_ready_fd(values[READY_FD]);
    struct listener listener = {0};

    daemon_raise_file_limit();
    process_wake_promptly(true);
    broker->hooks.queue.state = values[STATE];
    broker->filestore = filestore_open(path_format("%s/files", values[STATE]).text);
    broker->search_thread = search_thread_open();
    migrate_store(broker->store, broker->now_us);
    broker_recover(broker);

    bool listening = listener_open(&listener, &broker->keys, &addresses->listen, error);

    if (listening) {
        save_addresses(broker, addresses);
        local_login_open(broker);
        store_start_journal(broker->store);
        log_timestamps();
        log_line("listening on %s, with %" PRIu64 " running and %" PRIu64 " waiting",
                 addresses->listen_text.text, core_totals(broker->core).running,
                 core_totals(broker->core).unfinished - core_totals(broker->core).running);
        daemon_report_ready(&ready_fd, addresses->listen_text.text);
        daemon_notify_manager();
        step_until_stopped(broker, &listener, stop_fd);
        store_stop_journal(broker->store);
        log_line("stopped");
    }
    local_login_close(broker);
    filestore_close(broker->filestore);
    search_thread_close(broker);
    listener_close(&listener);
    broker_free(broker);
    return listening;
}

static bool open_store(struct broker *broker, const char *state, struct error *error)
{
    struct path key = path_format("%s/key", state);
    /* A key is made only for a new store, since a new key would lock out all who have joined. */
    bool is_new = !path_exists(path_format("%s/store.mdb", state).text);

    if (!(is_new ? keys_load_or_create : keys_load)(&broker->keys, key.text, error))
        return false;
    broker->store = store_open(state, &broker_schema, error);
    return broker->store != NULL;
}

static bool open_state(struct broker *broker, const char **values, struct error *error)
{
    const char *state = values[STATE];

    /* --init only adds an invitation, so it may run while a broker is running. */
    if (!config_load(values[CONFIG], &broker->config, error) ||
        !(values[INIT]
              ? state_folder_act_as_owner(state, error) && folder_make_private(state, error)
              : daemon_claim(state, error)) ||
        !open_store(broker, state, error))
        return false;
    return any_site_exists(broker->store) || arrivals_are_settled(broker->store, NULL, error) ||
           FAIL(error,
                "'gpool admin leave' has not finished filling %s; run it again, or if it was "
                "cancelled, remove the folder",
                state);
}

/* Carries out --receive-site. A folder whose broker runs, or is another site's, is only read. */
static bool receive(struct broker *broker, const char **values, struct addresses *addresses,
                    struct arena *arena, struct error *error)
{
    const char *state = values[STATE];
    struct error busy = {""};

    /* A command that is run again can then wait for this process to release the folder. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (!daemon_claim(state, &busy) && !path_exists(path_format("%s/store.mdb", state).text))
        return FAIL(error, "%s", busy.text);
    if (!config_load(NULL, &broker->config, error) || !open_store(broker, state, error))
        return false;

    const BrokerRecord *stored = meta_load_addresses(broker->store, arena);
    bool has_site = any_site_exists(broker->store);

    if (has_site ? !arrival_is_of_first_site(broker->store, values[SITE]) : *busy.text != '\0')
        error_set(&busy, "%s is the folder of another broker; give --to a new folder", state);
    /* Once the site is here, its members may have been told the address. */
    if (has_site)
        values[LISTEN] = values[ADVERTISE] = NULL;
    else if (!stored && !values[LISTEN])
        values[LISTEN] = values[RECEIVE_SITE];
    if (!choose_addresses(broker->store, arena, values, addresses, error))
        return false;
    (*busy.text ? set_addresses : save_addresses)(broker, addresses);
    return receive_site(broker, state, values[SITE], *busy.text ? busy.text : NULL, error);
}

/* Carries out --restore, --check or --repair. */
static int maintain(const char **values)
{
    const char *state = values[STATE];
    struct error error;
    blob backup = {0};

    /*
     * The backup is opened before root is given up, since the broker's account may be unable to
     * read it.
     */
    if ((values[RESTORE] && !restore_read_file(values[RESTORE], &backup, &error)) ||
        !state_folder_act_as_owner(state, &error))
        die("%s", error.text);
    /* A check writes only to finish a dead broker's commits, so it may run beside a live one. */
    if (!(values[CHECK] || daemon_claim(state, &error)) ||
        !(values[RESTORE] ? restore_from_file(state, values[RESTORE], backup, &error)
                          : check_store(state, values[REPAIR] != NULL, &error)))
        die("%s", error.text);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    const char *values[FLAG_COUNT] = {0};
    struct broker broker = {.now_us = clock_wall_us()};
    struct addresses addresses;
    struct arena arena = {0};
    struct error error;

    flags_parse(&usage, argc, argv, values, 0, 0);
    if (values[VERSION])
        return puts("gpool-broker " GPOOL_VERSION) < 0;
    if (values[CHECK_CONFIG]) {
        if (!config_load(values[CONFIG], &broker.config, &error))
            die("%s", error.text);
        rules_free(&broker.config.rules);
        return puts("ok") < 0;
    }
    check_flags(values);
    if (!state_folder_check(values[STATE], &error))
        die("%s", error.text);
    crypto_start();
    if (values[RESTORE] || values[CHECK] || values[REPAIR])
        return maintain(values);

    if (values[CONFIG] && strcmp(values[CONFIG], "-") != 0)
        broker.config_path = arena_strdup(&arena, path_absolute(values[CONFIG]).text);

    bool succeeded =
        values[RECEIVE_SITE]
            ? receive(&broker, values, &addresses, &arena, &error)
            : open_state(&broker, values, &error) &&
                  choose_addresses(broker.store, &arena, values, &addresses, &error) &&
                  (values[INIT] ? print_first_token : serve)(&broker, values, &addresses, &error);

    if (!succeeded)
        log_line("%s", error.text);
    store_close(broker.store);
    rules_free(&broker.config.rules);
    arena_free(&broker.arena);
    arena_free(&arena);
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
