/* gpool admin: its menu, and its simpler commands. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/parse/units.h"
#include "tools/print/json.h"
#include "tools/submit/context.h"

enum {
    JSON,
    REASON
};

static const struct flag flags[] = {
    [JSON] = JSON_FLAG,
    [REASON] = {"reason", 0, "TEXT", "why it is drained, which 'gpool nodes' then shows"},
};

static int control_node(struct context *context, const struct usage *usage, NodeAction action,
                        int argc, char **argv)
{
    const char *values[ARRAY_LEN(flags)] = {0};
    NodeControl order = NODE_CONTROL__INIT;

    order.node = flags_parse(usage, argc, argv, values, 1, 1).words[0];
    order.action = action;
    order.reason = (char *)values[REASON];

    const Message *reply =
        context_ask(context, MESSAGE_OF(CONTROL_NODE, control_node, &order), MESSAGE__BODY_DONE);

    if (!reply)
        return context_fail(context);

    uint64_t jobs = reply->done->count;

    if (*reply->done->warning)
        log_line("%s", reply->done->warning);
    if (values[JSON])
        json_print(
            json_pack("{sosI}", "node", json_text_or_null(order.node), "jobs", (json_int_t)jobs));
    else if (jobs && action != NODE_ACTION__NODE_ACTION_RESUME)
        log_line("%" PRIu64 " job%s on %s %s", jobs, plural(jobs), order.node,
                 action == NODE_ACTION__NODE_ACTION_DRAIN ? "will keep running"
                                                          : "ended, or went back to the queue");
    return EXIT_SUCCESS;
}

static int command_drain(struct context *context, int argc, char **argv)
{
    static const struct usage usage = {
        "gpool admin drain",
        "NODE [--reason TEXT]",
        "Start no new jobs on a node until 'gpool admin resume'. Its running jobs continue.",
        "gpool admin drain gpu3 --reason 'new fans on Friday'",
        flags,
        ARRAY_LEN(flags)};

    return control_node(context, &usage, NODE_ACTION__NODE_ACTION_DRAIN, argc, argv);
}

static int command_resume(struct context *context, int argc, char **argv)
{
    static const struct usage usage = {
        "gpool admin resume",      "NODE", "Let a drained node take jobs again.",
        "gpool admin resume gpu3", flags,  1};

    return control_node(context, &usage, NODE_ACTION__NODE_ACTION_RESUME, argc, argv);
}

static int command_lost(struct context *context, int argc, char **argv)
{
    static const struct usage usage = {
        "gpool admin lost",
        "NODE",
        "Give up on an unreachable node. Its jobs end as NODE_FAIL, and those with --requeue "
        "start\n"
        "elsewhere at once, so first make sure that the node is really off. If it comes back, any\n"
        "jobs that it still runs are stopped, and it takes new jobs again.",
        "gpool admin lost gpu3",
        flags,
        1};

    return control_node(context, &usage, NODE_ACTION__NODE_ACTION_LOSE, argc, argv);
}

static bool copy_backup(struct context *context, struct client *client, int fd, const char *path,
                        uint64_t *bytes)
{
    BackupQuery query = BACKUP_QUERY__INIT;
    bool copied = true;

    for (bool last = false; copied && !last; query.page++) {
        struct arena arena = {0};
        const Message *reply =
            client_ask(client, &arena, MESSAGE_OF(READ_BACKUP, read_backup, &query),
                       MESSAGE__BODY_BACKUP, &context->error);

        copied = reply && (write_all(fd, reply->backup->data.data, reply->backup->data.len) ||
                           FAIL(&context->error, "cannot write %s: %s", path, strerror(errno)));
        last = copied && reply->backup->last;
        *bytes += copied ? reply->backup->data.len : 0;
        arena_free(&arena);
    }
    return copied;
}

static int command_backup(struct context *context, int argc, char **argv)
{
    static const struct usage usage = {
        "gpool admin backup",
        "FILE",
        "Save the running broker's state to a local file, which 'gpool-broker --restore' reads.\n"
        "The file holds the broker's key and the jobs' environments, so keep it private.",
        "gpool admin backup grid.backup",
        flags,
        1};
    const char *as_json = NULL, *path = flags_parse(&usage, argc, argv, &as_json, 1, 1).words[0];
    struct client *client = context_client(context);
    struct file_draft draft;
    uint64_t bytes = 0;
    struct stat present;

    if (strcmp(path, "-") == 0 || (stat(path, &present) == 0 && !S_ISREG(present.st_mode)))
        usage_error(&usage, "%s is not a plain file; give the path of a file to write", path);
    if (!client || !file_draft_start(&draft, path, &context->error) ||
        !file_draft_finish(&draft, path, copy_backup(context, client, draft.fd, path, &bytes),
                           &context->error))
        return context_fail(context);
    if (as_json)
        json_print(
            json_pack("{sosI}", "file", json_text_or_null(path), "bytes", (json_int_t)bytes));
    return EXIT_SUCCESS;
}

static int command_reload(struct context *context, int argc, char **argv)
{
    static const struct usage usage = {
        "gpool admin reload",
        "",
        "Make the broker read its rules file again. Running jobs keep their limits and prices.\n"
        "If the file has an error, the old rules stay in force.",
        "gpool admin reload",
        flags,
        1};
    const char *as_json = NULL;

    flags_parse(&usage, argc, argv, &as_json, 0, 0);

    const Message *reply = context_ask(context, EMPTY_MESSAGE(RELOAD, reload), MESSAGE__BODY_DONE);

    if (!reply)
        return context_fail(context);
    if (*reply->done->warning)
        log_line("warning: %s", reply->done->warning);
    if (as_json)
        json_print(json_pack("{sb}", "reloaded", true));
    return EXIT_SUCCESS;
}

static int command_priority(struct context *context, int argc, char **argv)
{
    static const struct usage usage = {
        "gpool admin priority",
        "ID N",
        "Set the priority of any user's waiting job, array or batch. Under every policy, a job\n"
        "with a higher N starts first. A new job has priority 0, and N may be negative.",
        "gpool admin priority 12 100",
        flags,
        1};
    const char *as_json = NULL;
    char **words = parse_signed_operands(context, &usage, argc, argv, &as_json).words;
    JobRef ref = job_ref_parse(&usage, words[0]);
    Control request = CONTROL__INIT;

    request.action = ACTION__ACTION_PRIORITIZE;
    request.job = &ref;
    if (!parse_signed(words[1], MOST_PRIORITY, &request.priority, &context->error))
        usage_error(&usage, "%s", context->error.text);

    const Message *reply =
        context_ask(context, MESSAGE_OF(CONTROL, control, &request), MESSAGE__BODY_DONE);

    if (!reply)
        return context_fail(context);
    if (*reply->done->warning)
        log_line("%s", reply->done->warning);
    if (as_json)
        json_print(json_pack("{sI}", "jobs", (json_int_t)reply->done->count));
    return EXIT_SUCCESS;
}

int command_admin(struct context *context, int argc, char **argv)
{
    static const struct menu_item items[] = {
        {"invite", command_invite, "let a person, a machine or a site join", "Commands"},
        {"trust", command_trust, "let another site's users run jobs on this site's nodes"},
        {"lend", command_lend, "say which GPUs a trusted site may use, and when"},
        {"revoke", command_revoke, "remove a user, a worker or a site from the grid"},
        {"drain", command_drain, "start no new jobs on a node"},
        {"resume", command_resume, "let a drained node take jobs again"},
        {"lost", command_lost, "give up the jobs of a node that will not come back"},
        {"reload", command_reload, "apply changes to the rules file"},
        {"priority", command_priority, "move a waiting job ahead or back"},
        {"reserve", command_reserve, "reserve GPUs for some users, or nodes for maintenance"},
        {"credit", command_credit, "add money to an account"},
        {"audit", command_audit, "check the ledger, and list what operators did"},
        {"backup", command_backup, "save the broker's state to a file"},
    };
    static const struct menu menu = {"gpool admin", "Commands for a site's operators.",
                                     "gpool admin invite user alice", items, ARRAY_LEN(items)};

    return menu_run(&menu, context, argc, argv);
}
