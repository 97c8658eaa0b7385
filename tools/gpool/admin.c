/* gpool admin: the menu of operators' commands, and the smallest of them, priority. */
#include "base/log.h"
#include "base/parse/units.h"
#include "proto/model/job_spec.h"
#include "tools/gpool/commands.h"
#include "tools/print/json_out.h"
#include "tools/submit/arguments.h"

static const struct flag flags[] = {JSON_FLAG};

static int command_priority(struct context *context, int argc, char **argv)
{
    static const struct usage usage = {
        "gpool admin priority",
        "ID N",
        "Set the priority of any user's waiting job, array or batch. Under every policy, a job\n"
        "with a higher N starts first. A new job has priority 0, and N may be negative.",
        "gpool admin priority 12 100",
        flags,
        ARRAY_LEN(flags)};
    const char *as_json = NULL;
    char **words = parse_signed_operands(&context->arena, &usage, argc, argv, &as_json).words;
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
        {"seal", command_seal, "give the site and its workers the key for sealed jobs"},
        {"drain", command_drain, "start no new jobs on a node"},
        {"resume", command_resume, "let a drained node take jobs again"},
        {"lost", command_lost, "give up the jobs of a node that will not come back"},
        {"reload", command_reload, "change this site's rules"},
        {"priority", command_priority, "move a waiting job ahead or back"},
        {"reserve", command_reserve, "reserve GPUs for some users, or nodes for maintenance"},
        {"credit", command_credit, "add money to an account"},
        {"audit", command_audit, "check the ledger, and list what operators did"},
        {"leave", command_leave, "take this site out of the grid, to a broker of its own"},
        {"notice", command_notice, "print the notice of the site's move, for those who missed it"},
        {"statement", command_statement, "say what this site and another owe each other"},
        {"backup", command_backup, "save the broker's state to a file"},
    };
    static const struct menu menu = {"gpool admin", "Commands for a site's operators.",
                                     "gpool admin invite user alice", items, ARRAY_LEN(items)};

    return menu_run(&menu, context, argc, argv);
}
