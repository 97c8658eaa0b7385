/* Replacing a site's rules, from the broker's own file or from one that an operator sends. */
#include <string.h>

#include "broker/api/admin/rule_warnings.h"
#include "broker/api/handlers.h"
#include "broker/db/members.h"
#include "broker/service/ledger.h"
#include "broker/service/site_rules.h"

enum {
    FILE_NAME_BYTES = 128,
    PARSED_BYTES_PER_ROW = 16
};

static void answer(const struct request *request, Reloaded *reloaded, const char *file_name)
{
    struct core_totals totals = core_totals(request->broker->core);
    Done done = DONE__INIT;

    ledger_note_action(request->broker, request->session, "reloaded %s", file_name);
    reloaded->site = request->session->principal->site;
    rule_warnings_find(request, reloaded);
    /* New rules can make the core look at every node, and by and by at every job, again. */
    session_charge_rows(request->session, totals.unfinished + totals.nodes);
    done.count = 1;
    done.reloaded = reloaded;
    reply(request, MESSAGE_OF(DONE, done, &done));
}

static void refuse_file(const struct request *request, const char *cause)
{
    bool is_question = cause[strlen(cause) - 1] == '?';

    refuse(request, "%s%s old rules stay", cause, is_question ? " The" : "; the");
}

void handle_reload(const struct request *request)
{
    struct broker *broker = request->broker;
    const Principal *caller = request->session->principal;
    Reloaded reloaded;
    struct error error;

    if (!member_is_of_first_site(caller))
        refuse(request,
               "the broker's own file has the rules of the first site; for those of site %s, run "
               "'gpool rules --ini > rules.ini', edit that, and run 'gpool admin reload rules.ini'",
               caller->site);
    else if (!broker->config_path)
        refuse(request, "the broker has no file of rules; run 'gpool admin reload FILE', or start "
                        "the broker with --config FILE");
    else if (!site_rules_reload_config(broker, &reloaded, &error))
        refuse_file(request, error.text);
    else
        answer(request, &reloaded, broker->config_path);
}

void handle_load_rules(const struct request *request)
{
    const RulesFile *file = request->message->load_rules;
    const Principal *caller = request->session->principal;
    char name[FILE_NAME_BYTES];
    Reloaded reloaded;
    struct error error;

    text_escape(name, sizeof(name), file->name);
    session_charge_rows(request->session, file->text.len / PARSED_BYTES_PER_ROW);

    const char *origin =
        arena_printf(request->arena, "%s, which %s loaded", name, member_name(caller));

    if (site_rules_load(request->broker, caller->site,
                        (struct rules_text){name, file->text, origin}, &reloaded, &error))
        answer(request, &reloaded, name);
    else
        refuse_file(request, error.text);
}
