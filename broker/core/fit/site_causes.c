#include "broker/core/fit/site_causes.h"

#include <assert.h>
#include <string.h>

#include "base/parse/units.h"

/* This leaves room in a struct error for the advice that callers add. */
enum {
    MOST_MESSAGE_BYTES = 560,
    MOST_NAMED_SITES = 4
};

void site_causes_add(struct site_causes *causes, const struct site *site, const char *text)
{
    VEC_EACH (cause, causes->all) {
        if (strcmp(cause->text, text) != 0)
            continue;
        if (++cause->site_count <= MOST_NAMED_SITES + 1)
            cause->sites =
                arena_printf(&causes->arena, "%s, %s", cause->sites,
                             cause->site_count <= MOST_NAMED_SITES ? site->name : "and others");
        return;
    }
    VEC_PUSH(causes->all, (struct site_cause){arena_strdup(&causes->arena, text), site->name, 1});
}

/* Some causes begin with their site's name already. */
static const char *clause_of(struct arena *arena, const struct site_cause *cause)
{
    return text_starts_with(cause->text, "site ")
               ? cause->text
               : arena_printf(arena, "at site%s %s, %s", plural(cause->site_count), cause->sites,
                              cause->text);
}

void site_causes_finish(struct site_causes *causes, const struct sites *sites, struct error *error)
{
    const struct site_cause *first = causes->all.items;
    size_t left_out = 0;

    assert(first);
    error_set(error, "%s", sites->all.len > 1 ? clause_of(&causes->arena, first) : first->text);
    for (const struct site_cause *cause = first + 1; cause < first + causes->all.len; cause++) {
        const char *clause = clause_of(&causes->arena, cause);

        if (strlen(error->text) + strlen(clause) > MOST_MESSAGE_BYTES)
            left_out += cause->site_count;
        else
            error_set(error, "%s; and %s", error->text, clause);
    }
    if (left_out)
        error_set(error, "%s; for the cause at the %zu other site%s, name one with --site",
                  error->text, left_out, plural(left_out));
    VEC_FREE(causes->all);
    arena_free(&causes->arena);
}
