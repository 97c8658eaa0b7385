#include "tools/jobspec/slurm_forms.h"

#include <ctype.h>
#include <signal.h>
#include <string.h>
#include <strings.h>

#include "base/lists.h"
#include "base/parse/units.h"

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

/* Parses ID[_INDEX][+MINUTES]. */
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

bool signal_name_parse(const char *text, uint32_t *number, struct error *error)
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
    if (!signal_name_parse(strsep(&lead, "@"), &signal->number, error))
        return false;
    return !lead || (lead[strspn(lead, "0123456789")]
                         ? parse_duration_s(lead, &signal->lead_s, error)
                         : parse_count(lead, 0, DURATION_MAX_S, &signal->lead_s, error));
}

bool mail_parse(struct arena *arena, const char *text, JobSpec *spec, struct error *error)
{
    static const char known[] =
        "NONE BEGIN START END FAIL REQUEUE ALL TIME_LIMIT ARRAY_TASKS STAGE_OUT "
        "INVALID_DEPEND TIME_LIMIT_50 TIME_LIMIT_80 TIME_LIMIT_90";
    ARENA_NEW(arena, Mail, mail, MAIL__INIT);
    bool wants_all = list_has(text, "ALL");
    const char *rest = text;

    for (struct list_item item; list_next(&rest, &item);)
        if (!list_has(known, arena_copy(arena, item.text, item.len)))
            return FAIL(error, "'%.*s' is not an event; write BEGIN, END, FAIL, REQUEUE or ALL",
                        (int)item.len, item.text);
    mail->at_start = wants_all || list_has(text, "BEGIN") || list_has(text, "START");
    mail->at_end = wants_all || list_has(text, "END");
    mail->at_failure = wants_all || list_has(text, "FAIL");
    mail->at_requeue = wants_all || list_has(text, "REQUEUE");
    mail->at_time_limit = list_has(text, "TIME_LIMIT");
    mail->for_each_task = list_has(text, "ARRAY_TASKS");
    spec->mail = list_has(text, "NONE") ? NULL : mail;
    return true;
}

bool open_mode_parse(const char *text, OpenMode *mode, struct error *error)
{
    *mode = !*text                                             ? OPEN_MODE__OPEN_MODE_USUAL
            : strncasecmp(text, "append", strlen(text)) == 0   ? OPEN_MODE__OPEN_MODE_APPEND
            : strncasecmp(text, "truncate", strlen(text)) == 0 ? OPEN_MODE__OPEN_MODE_TRUNCATE
                                                               : OPEN_MODE__OPEN_MODE_USUAL;
    return *mode || FAIL(error, "'%s' is not a mode; write append or truncate", text);
}

bool gpu_bind_parse(struct arena *arena, const char *text, struct gpu_binding *binding,
                    struct error *error)
{
    bool is_verbose = strncasecmp(text, "verbose,", strlen("verbose,")) == 0;
    char *rest = arena_strdup(arena, is_verbose ? text + strlen("verbose,") : text);
    const char *kind = strsep(&rest, ":");

    *binding = (struct gpu_binding){0};
    if (!rest && list_has("none closest verbose", kind))
        return true;
    if (rest && strcasecmp(kind, "single") == 0)
        return parse_count(rest, 1, NODE_MOST_CPUS, &binding->ranks_per_gpu, error);
    if (rest && strcasecmp(kind, "per_task") == 0)
        return parse_count(rest, 1, NODE_MOST_GPUS, &binding->gpus_per_rank, error);
    if (!rest || strcasecmp(kind, "map_gpu") != 0)
        return FAIL(error,
                    "gpool does not take '%s'; write none, single:N, per_task:N or map_gpu:LIST",
                    text);
    binding->map = ARENA_ARRAY(arena, uint32_t, strlen(rest) + 1);
    while (rest)
        if (!parse_count(strsep(&rest, ","), 0, NODE_MOST_GPUS, &binding->map[binding->map_len++],
                         error))
            return false;
    return true;
}
