#include <criterion/criterion.h>

#include "tests/unit/random.h"
#include "tools/jobspec/array.h"
#include "tools/jobspec/shell_words.h"
#include "tools/jobspec/spec.h"

static struct arena arena;
static struct error error;

static void tear_down(void)
{
    arena_free(&arena);
}

TestSuite(client, .fini = tear_down, .timeout = 60);

Test(client, an_array_is_the_set_that_was_written)
{
    enum {
        BOUND = 60
    };
    uint64_t seed = 1;

    for (int round = 0; round < 500; round++) {
        JobSpec spec = JOB_SPEC__INIT;
        bool listed[2 * BOUND] = {0};
        const char *text = "";
        uint32_t count = 0, position;

        for (int part = 0; part <= round % 4; part++) {
            uint32_t first = random_below(&seed, BOUND), last = first + random_below(&seed, BOUND);
            uint32_t step = 1 + random_below(&seed, 9);

            text = arena_printf(&arena, "%s%u-%u:%u,", text, first, last, step);
            for (uint32_t index = first; index <= last; index += step)
                listed[index] = true;
        }
        cr_assert(array_parse(&arena, text, &spec, &error), "%s", text);
        for (uint32_t index = 0; index < ARRAY_LEN(listed); index++) {
            bool found = spec_array_position(&spec, index, &position);

            if (found != listed[index] ||
                (found && (position != count++ || spec_array_index(&spec, position) != index)))
                cr_assert_fail("%s, index %u", text, index);
        }
        cr_assert_eq(spec_task_count(&spec), count);
    }
}

Test(client, malformed_and_huge_arrays_are_refused)
{
    static const char *const bad[] = {"",     "5-1",          "0-9:0", "a", "-1",
                                      "1,,2", "0-2000000000", "[",     "1-"};

    for (size_t i = 0; i < ARRAY_LEN(bad); i++)
        cr_expect_not(array_parse(&arena, bad[i], &(JobSpec)JOB_SPEC__INIT, &error), "%s", bad[i]);
}

Test(client, a_list_is_split_at_commas_and_the_blanks_after_them)
{
    const char *values[JOB_OPTION_COUNT] = {[OPTION_SITE] = "home,  away"};
    const JobSpec *spec = job_spec_from_options(&arena, values, (char *[]){"true"}, 1, &error);

    cr_assert(spec && spec->n_sites == 2);
    cr_assert_str_eq(spec->sites[0], "home");
    cr_assert_str_eq(spec->sites[1], "away");
}

Test(client, a_quoted_word_reads_back_as_itself)
{
    static const char alphabet[] = "ab \t'\"\\#$;|-=";
    uint64_t seed = 2;

    for (int round = 0; round < 2000; round++) {
        char word[12] = "";
        word_list words = {0};

        for (uint32_t i = random_below(&seed, sizeof(word)); i-- > 0;)
            word[i] = alphabet[random_below(&seed, sizeof(alphabet) - 1)];

        struct line_reader reader = {
            arena_printf(&arena, " x %s # note", shell_words_quote(&arena, word))};

        cr_assert(shell_words_read_line(&reader, &arena, &words, &error) && words.len == 2);
        cr_assert_str_eq(words.items[1], word);
        VEC_FREE(words);
    }
}
