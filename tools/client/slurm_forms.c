#include "tools/client/slurm_forms.h"

#include <ctype.h>
#include <signal.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "base/units.h"

enum {
    USUAL_LEAD_S = 60
};

static const char *const kind_names[] = {[DEPENDENCY_KIND__DEPENDENCY_AFTER] = "after",
                                         [DEPENDENCY_KIND__DEPENDENCY_AFTERANY] = "afterany",
                                         [DEPENDENCY_KIND__DEPENDENCY_AFTEROK] = "afterok",
                                         [DEPENDENCY_KIND__DEPENDENCY_AFTERNOTOK] = "afternotok",
                                         [DEPENDENCY_KIND__DEPENDENCY_AFTERCORR] = "aftercorr",
                                         [DEPENDENCY_KIND__DEPENDENCY_SINGLETON] = "singleton"};

const char *dependency_kind_name(DependencyKind kind)
{
    return kind_names[kind];
}

static bool parse_kind(const char *word, DependencyKind *kind, struct error *error)
{
    for (size_t i = DEPENDENCY_KIND__DEPENDENCY_AFTER; i < ARRAY_LEN(kind_names); i++) {
        *kind = (DependencyKind)i;
        if (strcasecmp(word, kind_names[i]) == 0)
            return true;
    }
    return FAIL(error,
                "'%s' is not a kind of dependency; write after, afterok, afterany, afternotok or "
                "aftercorr with :ID, or singleton",
                word);
}

static Dependency *add_dependency(struct arena *arena, DependencyKind kind, JobSpec *spec)
{
    ARENA_NEW(arena, Dependency, dependency, DEPENDENCY__INIT);

    dependency->kind = kind;
    return spec->dependencies[spec->n_dependencies++] = dependency;
}

/* ID[_INDEX][+MINUTES] */
static bool parse_target(char *delay, Dependency *out, struct error *error)
{
    char *index = strsep(&delay, "+");
    const char *id = strsep(&index, "_");

    if (!*id)
        return FAIL(error, "a job id is missing; is a shell variable empty?");
    if (delay && out->kind != DEPENDENCY_KIND__DEPENDENCY_AFTER)
        return FAIL(error, "only 'after' takes a delay");
    out->has_index = index && strcmp(index, "*") != 0;
    return parse_number(id, 1, INT64_MAX, &out->job_id, error) &&
           (!out->has_index || parse_count(index, 0, INT32_MAX, &out->index, error)) &&
           (!delay || parse_duration_s(delay, &out->delay_s, error));
}

static bool parse_clause(struct arena *arena, char *rest, JobSpec *spec, struct error *error)
{
    DependencyKind kind = DEPENDENCY_KIND__DEPENDENCY_AFTERANY;

    if (!isdigit((unsigned char)*rest) && !parse_kind(strsep(&rest, ":"), &kind, error))
        return false;
    if (kind == DEPENDENCY_KIND__DEPENDENCY_SINGLETON) {
        add_dependency(arena, kind, spec);
        return !rest || FAIL(error, "singleton takes no job id");
    }
    if (!rest)
        return FAIL(error, "write %s:ID", kind_names[kind]);
    while (rest)
        if (!parse_target(strsep(&rest, ":"), add_dependency(arena, kind, spec), error))
            return false;
    return true;
}

bool dependency_parse(struct arena *arena, const char *text, JobSpec *spec, struct error *error)
{
    size_t most = 1;

    spec->any_dependency = strchr(text, '?') != NULL;
    if (spec->any_dependency && strchr(text, ','))
        return FAIL(error, "join dependencies with ',' for all or '?' for any, but not with both");
    for (const char *at = text; *at; at++)
        most += strchr(":,?", *at) != NULL;
    spec->dependencies = ARENA_ARRAY(arena, Dependency *, most);
    for (char *rest = *text ? arena_strdup(arena, text) : NULL; rest;) {
        rest += strspn(rest, " ");
        if (!parse_clause(arena, strsep(&rest, ",?"), spec, error))
            return false;
    }
    return true;
}

static bool parse_signal_name(const char *text, uint32_t *number, struct error *error)
{
    const char *name = strncasecmp(text, "SIG", strlen("SIG")) == 0 ? text + strlen("SIG") : text;

    if (isdigit((unsigned char)*text))
        return parse_count(text, 1, NSIG - 1, number, error);
    for (*number = 1; *number < NSIG; ++*number)
        if (sigabbrev_np((int)*number) && strcasecmp(sigabbrev_np((int)*number), name) == 0)
            return true;
    return FAIL(error, "'%s' is not a signal; write one like USR1@90", text);
}

bool signal_parse(struct arena *arena, const char *text, JobSpec *spec, struct error *error)
{
    ARENA_NEW(arena, WarningSignal, signal, WARNING_SIGNAL__INIT);
    size_t prefix = strspn(text, "BbRr");
    char *lead = arena_strdup(arena, text[prefix] == ':' ? text + prefix + 1 : text);

    spec->signal = signal;
    signal->only_first_process = text[prefix] == ':' && strcspn(text, "Bb") < prefix;
    signal->lead_s = USUAL_LEAD_S;
    if (!parse_signal_name(strsep(&lead, "@"), &signal->number, error))
        return false;
    return !lead || (lead[strspn(lead, "0123456789")]
                         ? parse_duration_s(lead, &signal->lead_s, error)
                         : parse_count(lead, 0, DURATION_MAX_S, &signal->lead_s, error));
}
