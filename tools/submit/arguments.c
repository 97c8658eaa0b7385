#include "tools/submit/arguments.h"

#include <string.h>

#include "base/clock.h"
#include "base/parse/units.h"

struct operands parse_signed_operands(struct arena *arena, const struct usage *usage, int argc,
                                      char **argv, const char **values)
{
    /* A leading blank keeps getopt from taking a negative number for an option. */
    for (int i = 1; i < argc; i++)
        if (*argv[i] == '-' && strspn(argv[i] + 1, "0123456789."))
            argv[i] = arena_printf(arena, " %s", argv[i]);

    struct operands operands = flags_parse(usage, argc, argv, values, 2, 2);

    operands.words[1] += strspn(operands.words[1], " ");
    return operands;
}

void moment_flag_parse(const struct usage *usage, const char **values, int index, enum tense tense,
                       int64_t *moment_us)
{
    struct error error;

    if (values[index] && !parse_moment_us(values[index], tense, clock_wall_us(), moment_us, &error))
        usage_bad_value(usage, index, &error);
}

JobRef job_ref_parse(const struct usage *usage, const char *text)
{
    JobRef ref = JOB_REF__INIT;
    struct short_text copy;
    struct error error;
    char *index = copy.text;

    snprintf(copy.text, sizeof(copy.text), "%s", text);

    const char *id = strsep(&index, "_");

    ref.has_index = index != NULL;
    if (!parse_number(id, 0, INT64_MAX, &ref.id, &error) ||
        (index && !parse_count(index, 0, INT32_MAX, &ref.index, &error)))
        usage_error(usage, "'%s' is not a job id; write one like 12, or 12_3 for a task", text);
    return ref;
}
