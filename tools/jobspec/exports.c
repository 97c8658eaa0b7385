#include "tools/jobspec/exports.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/lists.h"
#include "base/parse/rlimits.h"
#include "base/text.h"

/*
 * Reads one item of a list; a comma in quotes is part of it. Returns the rest, or NULL at the end.
 */
static const char *take_item(const char *at, struct buffer *item)
{
    char quote = 0;

    buffer_truncate(item, 0);
    for (at += strspn(at, " "); *at && (quote || *at != ','); at++) {
        if (*at == quote)
            quote = 0;
        else if (!quote && (*at == '"' || *at == '\'') && strchr(at + 1, *at))
            quote = *at;
        else
            buffer_add(item, at, 1);
    }
    return *at ? at + 1 : NULL;
}

static bool names(const char *text, const char *word)
{
    struct buffer item = {0};
    bool is_found = !*text && strcmp(word, "ALL") == 0;

    while (text && !is_found) {
        text = take_item(text, &item);
        is_found = strcasecmp(buffer_text(&item), word) == 0;
    }
    buffer_free(&item);
    return is_found;
}

bool exports_parse(struct arena *arena, const char *text, JobSpec *spec, struct error *error)
{
    blob *all = ARENA_ARRAY(arena, blob, spec->n_variables + strlen(text) + 1);
    struct buffer item = {0};
    size_t count = 0;
    bool is_valid = true;

    spec->logs_in = !names(text, "ALL") && !names(text, "NIL");
    while (is_valid && text) {
        text = take_item(text, &item);

        const char *each = buffer_text(&item), *value = strchr(each, '=') ? NULL : getenv(each);

        /* As in Slurm, a name that is not set here is silently left out. */
        if (*each == '=')
            is_valid = FAIL(error, "'%s' has no name", each);
        else if (strchr(each, '='))
            all[count++] = blob_of_text(arena_strdup(arena, each));
        else if (value && !list_has("ALL NONE NIL", each))
            all[count++] = blob_of_text(arena_printf(arena, "%s=%s", each, value));
    }
    buffer_free(&item);
    for (size_t i = 0; i < spec->n_variables; i++)
        all[count++] = spec->variables[i];
    spec->variables = all;
    spec->n_variables = count;
    return is_valid;
}

bool exports_keep(const char *text, blob variable)
{
    static const char *const kept[] = {"HOME=", "USER=", "LOGNAME=", "SHELL=", "GPOOL_HOME="};

    for (size_t i = 0; i < ARRAY_LEN(kept); i++)
        if (variable.len >= strlen(kept[i]) && memcmp(variable.data, kept[i], strlen(kept[i])) == 0)
            return true;
    return names(text, "ALL");
}

void exports_filter(const char *text, JobContext *context)
{
    size_t count = 0;

    for (size_t i = 0; i < context->n_environment; i++)
        if (exports_keep(text, context->environment[i]))
            context->environment[count++] = context->environment[i];
    context->n_environment = count;
}

size_t variable_name_length(const char *text)
{
    size_t len = 0;

    while (isalnum((unsigned char)text[len]) || text[len] == '_')
        len++;
    return isdigit((unsigned char)*text) ? 0 : len;
}

bool text_is_assignment(const char *text)
{
    size_t len = variable_name_length(text);

    return len && text[len] == '=';
}

bool variable_is_set_by_node(const char *name)
{
    return text_starts_with(name, "SLURM_") ||
           (text_starts_with(name, "GPOOL_") && !list_has("GPOOL_HOME GPOOL_SITE", name)) ||
           list_has("CUDA_VISIBLE_DEVICES MASTER_PORT", name);
}

bool propagate_parse(struct arena *arena, const char *text, JobContext *context,
                     struct error *error)
{
    const char *rest = text ? text : "";
    bool takes_all = !*rest || list_has(rest, "ALL");

    for (struct list_item item; list_next(&rest, &item);)
        if (!list_has("ALL NONE " RLIMIT_NAMES, arena_copy(arena, item.text, item.len)))
            return FAIL(error, "'%.*s' is not a limit; write ALL, NONE or some of " RLIMIT_NAMES,
                        (int)item.len, item.text);
    context->limits = ARENA_ARRAY(arena, ProcessLimit *, RLIM_NLIMITS);
    rest = RLIMIT_NAMES;
    for (struct list_item item; list_next(&rest, &item);) {
        ARENA_NEW(arena, ProcessLimit, limit, PROCESS_LIMIT__INIT);
        int resource = rlimit_of_name(limit->name = arena_copy(arena, item.text, item.len));
        struct rlimit own;

        /*
         * A login's limit on locked memory is too low for NCCL, so it is passed on only on request.
         */
        if (!(text ? takes_all || list_has(text, limit->name) : resource != RLIMIT_MEMLOCK) ||
            getrlimit(resource, &own) != 0)
            continue;
        limit->value = own.rlim_cur;
        context->limits[context->n_limits++] = limit;
    }
    return true;
}
