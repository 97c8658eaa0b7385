#include "proto/model/constraint.h"

#include <ctype.h>
#include <string.h>

struct group {
    bool holds;
    char joint; /* the operator before the group's next term */
    char closer;
};

static void add_term(struct group *group, bool holds)
{
    group->holds = group->joint == '|' ? group->holds || holds : group->holds && holds;
}

static size_t feature_length(const char *at)
{
    size_t len = 0;

    while (isalnum((unsigned char)at[len]) || (at[len] && strchr("._-:+=", at[len])))
        len++;
    return len;
}

/* Sets `*holds` to the constraint's value. Returns false if the constraint is malformed. */
static bool evaluate(const char *at, bool (*has)(const void *context, const char *feature),
                     const void *context, bool *holds)
{
    struct group groups[CONSTRAINT_MOST_BYTES + 1], *group = groups;
    char feature[CONSTRAINT_MOST_BYTES + 1];
    bool awaits_term = true;

    *group = (struct group){true, '&'};
    while (*(at += strspn(at, " "))) {
        size_t len = feature_length(at);

        if (awaits_term && len) {
            memcpy(feature, at, len);
            feature[len] = '\0';
            add_term(group, has && has(context, feature));
            /* In Slurm, *N asks for N nodes with the feature. Only 1 is possible here. */
            len += strncmp(at + len, "*1", 2) == 0 ? 2 : 0;
            awaits_term = false;
        } else if (awaits_term && strchr("([", *at)) {
            *++group = (struct group){true, '&', *at == '(' ? ')' : ']'};
        } else if (!awaits_term && strchr("&,|", *at)) {
            group->joint = *at;
            awaits_term = true;
            len = 1 + (at[1] == *at);
        } else if (!awaits_term && group > groups && *at == group->closer) {
            add_term(group - 1, group->holds);
            group--;
        } else {
            return false;
        }
        at += MAX(len, 1);
    }
    *holds = group->holds;
    return !awaits_term && group == groups;
}

bool constraint_validate(const char *text, struct error *error)
{
    bool holds;

    if (strlen(text) > CONSTRAINT_MOST_BYTES)
        return FAIL(error, "a constraint can have at most %d bytes", CONSTRAINT_MOST_BYTES);
    if (!*text || evaluate(text, NULL, NULL, &holds))
        return true;
    return strchr(text, '*')
               ? FAIL(error, "'%s' counts nodes, and a gpool job runs on one node", text)
               : FAIL(error, "'%s' is not understood; write features like a100|v100 or a100&ib",
                      text);
}

bool constraint_holds(const char *text, bool (*has)(const void *context, const char *feature),
                      const void *context)
{
    bool holds = false;

    return !*text || (evaluate(text, has, context, &holds) && holds);
}
