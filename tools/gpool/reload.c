/* gpool admin reload: replaces the rules of the operator's site, and says what has changed. */
#include <string.h>

#include "base/lists.h"
#include "base/log.h"
#include "base/os/files.h"
#include "proto/model/rules_file.h"
#include "tools/gpool/commands.h"
#include "tools/print/json.h"

enum {
    SHORT_LIST_BYTES = 60
};

static json_t *json_of_reloaded(const Reloaded *reloaded)
{
    json_t *changes = json_array();

    for (size_t i = 0; i < reloaded->n_changes; i++) {
        const RuleChange *change = reloaded->changes[i];

        json_array_append_new(changes,
                              json_pack("{sosososo}", "section", json_text_or_null(change->section),
                                        "key", json_text_or_null(change->key), "old",
                                        json_text_or_null(change->old_value), "new",
                                        json_text_or_null(change->new_value)));
    }
    return json_pack("{sbsososo}", "reloaded", true, "site", json_text_or_null(reloaded->site),
                     "changes", changes, "warnings",
                     json_of_texts(reloaded->warnings, reloaded->n_warnings));
}

/* Prints the names that `list` has and `other` lacks. Returns whether there were any. */
static bool print_difference(struct arena *arena, const char *key, const char *verb,
                             const char *list, const char *other)
{
    struct buffer names = {0};

    for (struct list_item item; list_next(&list, &item);)
        if (!list_has(other, arena_copy(arena, item.text, item.len)))
            buffer_printf(&names, "%s%.*s", names.len ? ", " : "", (int)item.len, item.text);

    bool differs = names.len > 0;

    if (differs)
        print_text_line(arena_printf(arena, "  %s: %s %s", key, verb, buffer_text(&names)));
    buffer_free(&names);
    return differs;
}

static void print_key(struct arena *arena, const RuleChange *change)
{
    const char *key = change->key, *old = change->old_value, *new = change->new_value;

    /* In a long list, nobody would spot the name that differs. */
    if (*old && *new &&list_has("members users nodes", key) && strlen(old) > SHORT_LIST_BYTES) {
        bool has_added = print_difference(arena, key, "added", new, old);

        if (print_difference(arena, key, "removed", old, new) || has_added)
            return;
    }
    print_text_line(arena_printf(arena, "  %s: %s -> %s", key, *old ? old : "(not set)",
                                 *new ? new : "(not set)"));
}

static void print_changes(struct arena *arena, const Reloaded *reloaded)
{
    const RuleChange *first = NULL; /* of the section that is being printed */

    print_text_line(arena_printf(arena,
                                 reloaded->n_changes ? "The rules of site %s have changed:"
                                                     : "The rules of site %s are as they were.",
                                 reloaded->site));
    for (size_t i = 0; i < reloaded->n_changes; i++) {
        const RuleChange *change = reloaded->changes[i];

        if (!first || strcasecmp(first->section, change->section) != 0) {
            first = change;
            print_text_line(arena_printf(arena, "[%s]%s", change->section,
                                         *change->key         ? ""
                                         : *change->new_value ? " is new"
                                                              : " is gone"));
        }
        if (*first->key)
            print_key(arena, change);
        else if (*change->key && *first->new_value)
            print_text_line(arena_printf(arena, "  %s: %s", change->key, change->new_value));
        else if (*change->key)
            print_text_line(arena_printf(arena, "  %s: was %s", change->key, change->old_value));
    }
}

static const Message *send_file(struct context *context, const char *path)
{
    bool is_stdin = strcmp(path, "-") == 0;
    const char *slash = strrchr(path, '/');
    RulesFile file = RULES_FILE__INIT;
    struct buffer text = {0};
    const Message *reply = NULL;

    if (!file_read_text(path, RULES_FILE_MOST_BYTES, &text, &context->error))
        return NULL;
    file.name = (char *)(is_stdin ? "standard input" : slash ? slash + 1 : path);
    file.text = blob_of(text.data, text.len);
    /* A command that failed to make the file must not wipe out the site's limits and prices. */
    if (strspn(buffer_text(&text), " \t\n") == text.len)
        error_set(
            &context->error,
            "%s is empty, so the old rules stay; to have no rules, write only the line [grid]",
            file.name);
    else
        reply = context_ask(context, MESSAGE_OF(LOAD_RULES, load_rules, &file), MESSAGE__BODY_DONE);
    buffer_free(&text);
    return reply;
}

int command_reload(struct context *context, int argc, char **argv)
{
    static const struct flag flags[] = {JSON_FLAG};
    static const struct usage usage = {
        "gpool admin reload",
        "[FILE]",
        "Make FILE, or with - the standard input, the rules of your site, and say what has "
        "changed.\n"
        "'gpool rules --ini' prints the present rules as such a file. At the first site, you can\n"
        "leave FILE out to make the broker read its --config file again.\n"
        "Running jobs keep their limits and prices. If the file has an error, the old rules stay.",
        "gpool admin reload rules.ini",
        flags,
        ARRAY_LEN(flags)};
    const char *as_json = NULL;
    struct operands files = flags_parse(&usage, argc, argv, &as_json, 0, 1);
    const Message *reply =
        files.count ? send_file(context, files.words[0])
                    : context_ask(context, EMPTY_MESSAGE(RELOAD, reload), MESSAGE__BODY_DONE);

    if (!reply)
        return context_fail(context);

    const Reloaded *reloaded = reply->done->reloaded;

    if (!reloaded) {
        log_line("the broker has reloaded its rules, but is too old to say what changed");
        return EXIT_FAILURE;
    }
    if (as_json)
        json_print(json_of_reloaded(reloaded));
    else
        print_changes(&context->arena, reloaded);
    fflush(stdout);
    for (size_t i = 0; i < reloaded->n_warnings; i++)
        log_line("warning: %s", reloaded->warnings[i]);
    return EXIT_SUCCESS;
}
