/* gpool admin drain, resume and lost: take a node out of service, or put it back. */
#include <inttypes.h>

#include "base/log.h"
#include "base/parse/units.h"
#include "tools/gpool/commands.h"
#include "tools/print/json_out.h"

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
    NodeControl request = NODE_CONTROL__INIT;

    request.node = flags_parse(usage, argc, argv, values, 1, 1).words[0];
    request.action = action;
    request.reason = (char *)values[REASON];

    const Message *reply =
        context_ask(context, MESSAGE_OF(CONTROL_NODE, control_node, &request), MESSAGE__BODY_DONE);

    if (!reply)
        return context_fail(context);

    uint64_t jobs = reply->done->count;

    if (*reply->done->warning)
        log_line("%s", reply->done->warning);
    if (values[JSON])
        json_print(
            json_pack("{sosI}", "node", json_text_or_null(request.node), "jobs", (json_int_t)jobs));
    else if (jobs && action != NODE_ACTION__NODE_ACTION_RESUME)
        log_line("%" PRIu64 " job%s on %s %s", jobs, plural(jobs), request.node,
                 action == NODE_ACTION__NODE_ACTION_DRAIN ? "will keep running"
                                                          : "ended, or went back to the queue");
    return EXIT_SUCCESS;
}

int command_drain(struct context *context, int argc, char **argv)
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

int command_resume(struct context *context, int argc, char **argv)
{
    static const struct usage usage = {
        "gpool admin resume",      "NODE", "Let a drained node take jobs again.",
        "gpool admin resume gpu3", flags,  1};

    return control_node(context, &usage, NODE_ACTION__NODE_ACTION_RESUME, argc, argv);
}

int command_lost(struct context *context, int argc, char **argv)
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
