/* The functions through which a check reports. */
#include <stdio.h>
#include <string.h>

#include "tools/doctor/doctor.h"

void doctor_report(struct doctor *doctor, enum finding_status status, const char *format, ...)
{
    char text[2 * PATH_MAX];

    FORMAT_INTO(text, format);
    VEC_PUSH(doctor->findings,
             (struct finding){doctor->check, status, arena_strdup(&doctor->arena, text), ""});
}

void doctor_advise(struct doctor *doctor, const char *format, ...)
{
    char text[2 * PATH_MAX];

    FORMAT_INTO(text, format);
    doctor->findings.items[doctor->findings.len - 1].remedy = arena_strdup(&doctor->arena, text);
}

const char *doctor_shell_quote(struct doctor *doctor, const char *text)
{
    const char *quoted = "'";

    if (!text[strcspn(text, " \t\n!\"#$&'()*;<>?[\\]`{|}~")])
        return arena_strdup(&doctor->arena, text);
    for (char *rest = arena_strdup(&doctor->arena, text), *part; (part = strsep(&rest, "'"));)
        quoted = arena_printf(&doctor->arena, "%s%s%s", quoted, part, rest ? "'\\''" : "'");
    return quoted;
}
