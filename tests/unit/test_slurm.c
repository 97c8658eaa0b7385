/* Random inputs for the parsers of Slurm's options: constraints, #SBATCH lines and task sizes. */
#include <criterion/criterion.h>
#include <string.h>

#include "proto/model/constraint.h"
#include "tests/unit/random.h"
#include "tools/jobspec/directives.h"
#include "tools/jobspec/spec.h"

static struct arena arena;
static struct error error;

static void tear_down(void)
{
    arena_free(&arena);
}

TestSuite(slurm, .fini = tear_down, .timeout = 60);

static bool has_letter(const void *letters, const char *feature)
{
    return strstr(letters, feature) != NULL;
}

Test(slurm, a_constraint_is_read_from_left_to_right_with_brackets_first)
{
    uint64_t seed = 1;

    for (int round = 0; round < 2000; round++) {
        char letter = (char)('a' + random_below(&seed, 4));
        const char *text = arena_printf(&arena, "%c", letter);
        bool holds = letter < 'c';

        for (uint32_t more = random_below(&seed, 8); more > 0; more--) {
            char connective = "&|,"[random_below(&seed, 3)];

            letter = (char)('a' + random_below(&seed, 4));
            text = random_below(&seed, 2)
                       ? arena_printf(&arena, "%s%c%c", text, connective, letter)
                       : arena_printf(&arena, "%c%c(%s)", letter, connective, text);
            holds = connective == '|' ? holds || letter < 'c' : holds && letter < 'c';
        }
        cr_assert(constraint_validate(text, &error), "%s", text);
        cr_assert_eq(constraint_holds(text, has_letter, "ab"), holds, "%s", text);
        cr_assert_not(
            constraint_validate(arena_printf(&arena, "%s%c", text, "&|()"[round % 4]), &error));
    }
}

Test(slurm, a_quoted_value_comes_through_a_directive_unchanged)
{
    static const char alphabet[] = "ab #$=-'\"\\%";
    uint64_t seed = 2;

    for (int round = 0; round < 2000; round++) {
        const char *values[JOB_OPTION_COUNT] = {0}, *value = "x", *written = "x";

        for (uint32_t more = random_below(&seed, 10); more > 0; more--) {
            char next = alphabet[random_below(&seed, sizeof(alphabet) - 1)];

            value = arena_printf(&arena, "%s%c", value, next);
            written =
                arena_printf(&arena, "%s%s%c", written, strchr("\"\\", next) ? "\\" : "", next);
        }

        const char *script =
            arena_printf(&arena, "#SBATCH --comment=\"%s\" -t 5 # it's\n", written);

        cr_assert_eq(directives_read(&arena, script, "job", values, &error), DIRECTIVES_READ, "%s",
                     script);
        cr_assert_str_eq(values[OPTION_COMMENT], value);
        cr_assert_str_eq(values[OPTION_TIME], "5");
    }
}

Test(slurm, a_job_holds_what_each_of_its_tasks_asks_for)
{
    uint64_t seed = 3;

    for (int round = 0; round < 500; round++) {
        uint32_t tasks = 1 + random_below(&seed, 8), cpus = 1 + random_below(&seed, 16),
                 gpus = 1 + random_below(&seed, 4), mib = 1 + random_below(&seed, 9000);
        const char *values[JOB_OPTION_COUNT] = {[OPTION_CPUS] = arena_printf(&arena, "%u", cpus),
                                                [OPTION_GPUS_PER_TASK] =
                                                    arena_printf(&arena, "%u", gpus)};
        bool by_gpu = random_below(&seed, 2);

        values[round % 2 ? OPTION_TASKS : OPTION_TASKS_PER_NODE] =
            arena_printf(&arena, "%u", tasks);
        values[by_gpu ? OPTION_MEM_PER_GPU : OPTION_MEM_PER_CPU] = arena_printf(&arena, "%u", mib);

        const JobSpec *spec = job_spec_from_options(&arena, values, (char *[]){"job"}, 1, &error);

        cr_assert_not_null(spec, "%s", error.text);
        cr_assert_eq(spec->resources->cpus, tasks * cpus);
        cr_assert_eq(spec->resources->gpus, tasks * gpus);
        cr_assert_eq(spec->resources->mem_mib, (uint64_t)mib * tasks * (by_gpu ? gpus : cpus));
    }
}
