/* gpool admin seal: gives the site a sealing key, and gives that key to whoever lacks it. */
#include "tools/gpool/seal.h"

#include "base/log.h"
#include "tools/client/key_changes.h"
#include "tools/gpool/commands.h"
#include "tools/print/json_out.h"

bool seal_if_needed(struct context *context)
{
    struct client *client = context_client(context);
    struct key_change change;

    if (!client || client->member.identity.holder->role != ROLE__ROLE_OPERATOR)
        return client != NULL;
    if (!client_change_keys(client, &context->arena, (struct key_plan){.may_create = true}, &change,
                            &context->error))
        return false;
    if (key_change_is_new(&change))
        log_line("site %s has a new sealing key", client->member.identity.site->name);
    key_change_log_members(&change);
    return true;
}

static void print_result(const char *site, const char *key, const struct key_change *change)
{
    if (!key_change_is_new(change))
        log_line("site %s keeps its sealing key %s%s", site, key,
                 change->granted || change->refused
                     ? ""
                     : ", which all of its operators and workers have");
    else if (change->had_key)
        log_line("site %s has the new sealing key %s, for the jobs that are submitted from now on",
                 site, key);
    else
        log_line("site %s now has the sealing key %s, and its jobs are sealed from now on", site,
                 key);
}

int command_seal(struct context *context, int argc, char **argv)
{
    enum {
        NEW,
        JSON,
        FLAG_COUNT
    };
    static const struct flag flags[FLAG_COUNT] = {
        [NEW] = {"new", 0, NULL, "make a new key for later jobs, even if the site has one"},
        [JSON] = JSON_FLAG,
    };
    static const struct usage usage = {
        "gpool admin seal",
        "[--new]",
        "Give your site the sealing key with which jobs are kept from the broker, unless it has\n"
        "one, and give that key to each of its operators and workers that lacks it. A site that\n"
        "was founded by gpool 0.1 needs this once. It is safe to repeat.",
        "gpool admin seal",
        flags,
        FLAG_COUNT};
    const char *values[FLAG_COUNT] = {0};
    struct key_change change;

    flags_parse(&usage, argc, argv, values, 0, 0);

    struct key_plan plan = {.may_create = true, .is_new = values[NEW] != NULL};
    struct client *client = context_client(context);

    if (!client || !client_change_keys(client, &context->arena, plan, &change, &context->error))
        return context_fail(context);
    if (change.lacks_key && !key_change_is_new(&change)) {
        error_set(&context->error,
                  "you lack the site's sealing key; ask an operator who has it to run 'gpool admin "
                  "seal', or if none has it, add --new");
        return context_fail(context);
    }

    const char *site = client->member.identity.site->name;
    struct fingerprint key =
        key_fingerprint(sealing_key_read(&context->arena, client->member.sealing_key)->key.data);

    if (values[JSON])
        json_print(json_pack("{sssssbsI}", "site", site, "sealing_key", key.text, "new",
                             key_change_is_new(&change), "grants",
                             (json_int_t)(change.message ? change.message->n_grants : 0)));
    else
        print_result(site, key.text, &change);
    key_change_log_members(&change);
    return EXIT_SUCCESS;
}
