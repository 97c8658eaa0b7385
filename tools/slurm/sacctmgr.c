/* sacctmgr lists users and the accounts that they may charge. It changes nothing. */
#include <string.h>
#include <strings.h>

#include "base/lists.h"
#include "proto/model/names.h"
#include "tools/slurm/names.h"
#include "tools/slurm/report.h"

enum {
    USER,
    ACCOUNT,
    DEFAULT_ACCOUNT,
    ADMIN,
    QOS,
    CLUSTER,
    PARTITION
};

static const struct field fields[] = {{USER, "User", 0, "User", 10},
                                      {ACCOUNT, "Account", 0, "Account Acct", 10},
                                      {DEFAULT_ACCOUNT, "Def Acct", 0, "DefaultAccount", 10},
                                      {ADMIN, "Admin", 0, "AdminLevel", 9},
                                      {QOS, "QOS", 0, "QOS", 20},
                                      {CLUSTER, "Cluster", 0, "Cluster", 10},
                                      {PARTITION, "Partition", 0, "Partition", 10},
                                      {0}};

enum {
    ASSOCIATIONS = REPORT_FLAG_COUNT,
    READ_ONLY,
    FLAG_COUNT
};

static const struct flag flags[FLAG_COUNT] = {
    REPORT_FLAGS,
    [ASSOCIATIONS] = {"associations", 's', NULL, "a row for each of a user's accounts"},
    [READ_ONLY] = {"readonly", 'r'},
};

static const struct usage usage = {
    "sacctmgr",
    "[OPTIONS] list user|associations [NAME] [format=FIELDS]",
    "List users and the accounts that they may charge. Only operators see other users.\n"
    "Accounts are the groups of each site's rules, so sacctmgr cannot change them.",
    "sacctmgr -s list user $USER format=user,account%20",
    flags,
    FLAG_COUNT,
    .wrong_status = EXIT_FAILURE};

struct query {
    const char *names, *format;
    bool by_account;
};

struct association {
    const UserInfo *user;
    const char *account;
};

static const char *association_value(struct arena *arena, void *row, int field_id)
{
    const struct association *at = row;
    const char *qos = at->user->n_qos ? at->user->qos[0] : "normal";

    for (size_t i = 1; field_id == QOS && i < at->user->n_qos; i++)
        qos = arena_printf(arena, "%s,%s", qos, at->user->qos[i]);

    const char *const values[] = {[USER] = at->user->name,
                                  [ACCOUNT] = at->account,
                                  [DEFAULT_ACCOUNT] = at->user->account,
                                  [ADMIN] = at->user->is_operator ? "Operator" : "None",
                                  [QOS] = qos,
                                  [CLUSTER] = at->user->site,
                                  [PARTITION] = ""};

    return values[field_id];
}

static struct query read_query(struct operands words)
{
    const char *subject = words.words[1];
    struct query query = {.by_account = strncasecmp(subject, "assoc", strlen("assoc")) == 0};

    if (!list_has("list show", words.words[0]) ||
        !(query.by_account || list_has("user users", subject)))
        usage_error(&usage, "'%s %s' is not supported; 'gpool rules' shows a site's limits",
                    words.words[0], subject);
    for (int i = 2; i < words.count; i++) {
        char *value = words.words[i];
        const char *key = strsep(&value, "=");

        if (!value && strcasecmp(key, "withassoc") == 0)
            query.by_account = true;
        else if (!value && strcasecmp(key, "where") != 0)
            query.names = key;
        else if (value && list_has("user users name names", key))
            query.names = value;
        else if (value && strcasecmp(key, "format") == 0)
            query.format = value;
        else if (value)
            usage_error(&usage, "%s= is not supported", key);
    }
    return query;
}

static bool is_asked_for(struct context *context, const char *names, const char *name,
                         const char *site)
{
    struct arena *arena = &context->arena;

    for (struct list_item item; list_next(&names, &item);)
        if (name_matches(
                names_grid_user(&context->client, arena, arena_copy(arena, item.text, item.len)),
                client_home(&context->client), name, site))
            return true;
    return false;
}

static void print_user(struct columns *columns, const UserInfo *user, bool by_account)
{
    for (size_t i = 0; i < (by_account ? user->n_accounts : 1); i++)
        columns_print_row(
            columns, association_value,
            &(struct association){user, by_account ? user->accounts[i] : user->account});
}

int sacctmgr_main(struct context *context, int argc, char **argv)
{
    const char *values[FLAG_COUNT] = {0};
    struct query query = read_query(flags_parse(&usage, argc, argv, values, 2, INT32_MAX));
    bool by_account = query.by_account || values[ASSOCIATIONS];
    const char *default_format =
        by_account ? "Cluster,Account,User,QOS" : "User,DefaultAccount,AdminLevel";
    struct columns columns = report_columns(context, &usage, values, fields,
                                            query.format ? query.format : default_format);
    UserQuery wanted = USER_QUERY__INIT;

    wanted.with_lenders = by_account;

    const Message *reply =
        context_ask(context, MESSAGE_OF(LIST_USERS, list_users, &wanted), MESSAGE__BODY_USERS);

    if (!reply)
        return context_fail(context);
    if (!values[REPORT_NO_HEADER])
        columns_print_header(&columns);
    for (size_t i = 0; i < reply->users->n_users; i++) {
        const UserInfo *user = reply->users->users[i];

        if (query.names &&
            !is_asked_for(context, query.names, name_split(user->name).name, user->site))
            continue;
        print_user(&columns, user, by_account);
        for (size_t j = 0; j < user->n_at_lenders; j++)
            print_user(&columns, user->at_lenders[j], by_account);
    }
    return EXIT_SUCCESS;
}
