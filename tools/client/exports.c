#include "tools/client/exports.h"

#include <string.h>
#include <strings.h>

#include "base/lists.h"

/* Quotes keep a comma in a value. Returns the rest, or NULL after the last. */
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
    bool is_sound = true;

    spec->logs_in = !names(text, "ALL") && !names(text, "NIL");
    while (is_sound && text) {
        text = take_item(text, &item);

        const char *each = buffer_text(&item), *value = strchr(each, '=') ? NULL : getenv(each);

        /* As in Slurm, a name that is not set here is not set there. */
        if (*each == '=')
            is_sound = FAIL(error, "'%s' has no name", each);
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
    return is_sound;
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
