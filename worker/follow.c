#include "worker/follow.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utlist.h>

#include "base/log.h"
#include "base/parse/units.h"
#include "proto/auth/follow.h"
#include "worker/attempt/lifecycle.h"
#include "worker/attempt/table.h"
#include "worker/auth/former_names.h"
#include "worker/ipc/stager.h"

static struct path count_path(const struct worker *worker)
{
    return path_format("%s/former-grids", worker->state.text);
}

static size_t grids_cleared(const struct worker *worker)
{
    return strtoul(kernel_read(worker->state.text, path_base(count_path(worker).text)).text, NULL,
                   10);
}

/* A stager reads the membership when it connects, and would take its files to the new broker. */
static void begin(struct worker *worker)
{
    worker->is_changing_grid = true;
    staging_stop(&worker->staging);
    attempts_stop_all(worker, "its site has moved to another grid");
}

void follow_start(struct worker *worker)
{
    if (grids_cleared(worker) < worker->member.membership->n_former)
        begin(worker);
}

static bool jobs_have_ended(const struct worker *worker)
{
    const struct attempt *attempt;

    DL_FOREACH (worker->attempts, attempt)
        if (attempt->state < ATTEMPT_ENDED)
            return false;
    return true;
}

struct sweep {
    const struct worker *worker;
    const char *aside; /* the folder that takes the files */
    struct path folder;
    size_t count;
    int cause; /* the errno of a failure, or 0 */
};

/*
 * A log or a copy may hold the only results of a job, so it stays until it expires or its room is
 * needed. No job has the id 0, so nobody can ask for it by its new name.
 */
static void set_aside(void *context, const char *name)
{
    struct sweep *sweep = context;
    struct path from = path_format("%s/%s", sweep->folder.text, name),
                to = path_format("%s/%s/0-%zu-%s", sweep->worker->state.text, sweep->aside,
                                 sweep->worker->member.membership->n_former, name);

    if (*name == '0')
        return;
    sweep->count++;
    if (!folders_make_above(to.text, 0700) || utimensat(AT_FDCWD, from.text, NULL, 0) != 0 ||
        rename(from.text, to.text) != 0)
        sweep->cause = errno;
}

static bool sweep_folder(struct sweep *sweep, const char *name, struct error *error)
{
    sweep->folder = path_format("%s/%s", sweep->worker->state.text, name);
    if (path_exists(sweep->folder.text) &&
        !(folder_each(sweep->folder.text, set_aside, sweep) && folder_sync(sweep->folder.text)))
        sweep->cause = errno;
    return !sweep->cause ||
           FAIL(error, "cannot clear %s: %s", sweep->folder.text, strerror(sweep->cause));
}

static bool clear_files(struct worker *worker, struct error *error)
{
    struct sweep logs = {worker, path_base(worker->logs.folder.text)};
    struct sweep copies = {worker, DELIVERED_FOLDER};
    bool is_clear =
        sweep_folder(&logs, logs.aside, error) && sweep_folder(&copies, STAGES_FOLDER, error) &&
        sweep_folder(&copies, KEPT_FOLDER, error) && sweep_folder(&copies, DELIVERED_FOLDER, error);

    if (logs.count)
        log_line("the logs of the former grid's jobs stay in %s until they expire",
                 worker->logs.folder.text);
    if (copies.count)
        log_line("the files of %zu job%s of the former grid stay in %s until they expire",
                 copies.count, plural(copies.count), worker->staging.scratch);
    /* The next eviction counts the copies anew. */
    worker->staging.space.keep_until_us = 0;
    worker->staging.may_have_outputs = true;
    return is_clear;
}

static bool clear_former_grid(struct worker *worker, struct error *error)
{
    const Membership *membership = worker->member.membership;
    size_t oldest = MIN(grids_cleared(worker), membership->n_former - 1);
    struct path count = path_format("%zu\n", membership->n_former);

    /* An idle supervisor's status file still has the outcome of its last job, under that id. */
    supervisors_drop_all(&worker->supervisors);
    attempts_free(worker);
    logs_drop_followers(&worker->logs, 0);
    worker->gpus.is_drained = false;
    worker->pruned_until_us = 0;
    /* The gateway may be listening on loopback only, which suited the former grid. */
    gateway_stop(&worker->gateway);
    verifier_change_grid(&worker->verifier);
    return clear_files(worker, error) && attempt_store_forget_grid(worker->attempt_store, error) &&
           former_names_pin(&worker->verifier.rules, membership->former[oldest]->site,
                            worker->verifier.site_policy.file, !oldest, error) &&
           file_write(count_path(worker).text, count.text, strlen(count.text), error);
}

static void take_notice(struct worker *worker)
{
    struct connection *connection = &worker->connection;
    struct error error;

    if (member_take_move(&worker->member, worker->state.text, connection->move_notice, &error)) {
        log_line("the site has moved to the grid at %s, as site %s", connection->grid->address,
                 worker->member.identity.site->name);
        begin(worker);
    } else {
        error_set(&connection->failure, "the broker at %s says that the site has moved, but %s",
                  connection->grid->address, error.text);
    }
    connection->move_notice = NULL;
}

bool follow_step(struct worker *worker)
{
    struct error error;

    if (worker->connection.move_notice)
        take_notice(worker);
    if (!worker->is_changing_grid)
        return true;
    if (member_save_move(&worker->member, worker->state.text, &error)) {
        if (!jobs_have_ended(worker))
            return false;
        if (clear_former_grid(worker, &error)) {
            worker->is_changing_grid = false;
            worker->connection.retry_us = worker->dial_us = 0;
            return true;
        }
    }
    if (strcmp(error.text, worker->logged_connection_failure.text) != 0)
        log_line("cannot follow the site yet: %s; trying again", error.text);
    worker->logged_connection_failure = error;
    return false;
}
