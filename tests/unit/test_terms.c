/* Tests costs, amounts of money, dates, node lists and the options that set a job's terms. */
#include <criterion/criterion.h>
#include <signal.h>
#include <time.h>

#include "base/clock.h"
#include "base/lists.h"
#include "base/parse/dates.h"
#include "proto/model/cost.h"
#include "tests/unit/random.h"
#include "tools/jobspec/slurm_forms.h"

static struct arena arena;
static struct error error;

static void set_up(void)
{
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    tzset();
}

static void tear_down(void)
{
    arena_free(&arena);
}

TestSuite(terms, .init = set_up, .fini = tear_down, .timeout = 60);

Test(terms, sixty_four_cores_of_an_l40_node_for_three_days)
{
    Terms terms = {.price = MONEY_UNIT, .gpu_equivalents = cost_gpu_equivalents(0, 64, 16, 288)};
    JobRecord attempt = {
        .terms = &terms, .started_us = 1, .ended_us = 1 + 72 * HOUR_US + 3 * SECOND_US};

    cr_assert_str_eq(money_format(cost_until(&attempt, NEVER_US)).text, "288.003");
    cr_assert(cost_gpu_equivalents(1, 18, 8, 144) == 1 && cost_gpu_equivalents(1, 19, 8, 144) == 2);
    cr_assert(cost_gpu_equivalents(3, 19, 8, 144) == 3);
}

Test(terms, a_bill_is_within_half_a_millionth_and_never_falls)
{
    uint64_t seed = 1;

    for (int round = 0; round < 10000; round++) {
        Terms terms = {.price = random_below(&seed, 2000000000),
                       .gpu_equivalents = random_below(&seed, 64)};
        JobRecord attempt = {.terms = &terms, .started_us = 1};
        int64_t span_us = (int64_t)random_below(&seed, 2000000000) * random_below(&seed, 10000);
        __int128 off = (__int128)cost_until(&attempt, 1 + span_us) * HOUR_US -
                       (__int128)terms.price * terms.gpu_equivalents * span_us;

        cr_assert(off >= -HOUR_US / 2 && off <= HOUR_US / 2);
        cr_assert_geq(cost_until(&attempt, span_us + 1), cost_until(&attempt, span_us));
    }
}

Test(terms, the_periods_of_an_attempt_add_up_to_its_measured_time_within_its_limit)
{
    uint64_t seed = 2;

    for (int round = 0; round < 10000; round++) {
        Terms terms = {.time_limit_s = random_below(&seed, 100)};
        JobRecord attempt = {.terms = &terms, .started_us = SECOND_US, .is_measured = true};
        int64_t limit_us = terms.time_limit_s ? terms.time_limit_s * SECOND_US : NEVER_US;
        int64_t sum_us = 0;

        attempt.ran_us = random_below(&seed, 100 * SECOND_US);
        attempt.ended_us = SECOND_US + attempt.ran_us + random_below(&seed, 100 * SECOND_US);
        for (int64_t from_us = 0, until_us; from_us < attempt.ended_us; from_us = until_us) {
            until_us = from_us + random_below(&seed, 50 * SECOND_US);

            int64_t part_us =
                attempt_billable_us(&attempt, until_us) - attempt_billable_us(&attempt, from_us);

            cr_assert(part_us >= 0 && part_us <= until_us - from_us);
            sum_us += part_us;
        }
        cr_assert_eq(sum_us, MIN(attempt.ran_us, limit_us));
    }
}

Test(terms, amounts_are_read_exactly_and_shown_to_three_decimals)
{
    static const char *const shown[][2] = {{"2", "2.000"},
                                           {".5", "0.500"},
                                           {"0.0005", "0.001"},
                                           {"0.000499", "0.000"},
                                           {"-0.0004", "0.000"},
                                           {"-1.9995", "-2.000"},
                                           {"1000000000", "1000000000.000"}};
    static const char *const bad[] = {"",          ".",          "1,5", "1e3",
                                      "0.0000001", "1000000001", "--1", "99999999999999999999999"};
    int64_t amount;

    for (size_t i = 0; i < ARRAY_LEN(shown); i++) {
        cr_assert(money_parse(shown[i][0], &amount, &error));
        cr_expect_str_eq(money_format(amount).text, shown[i][1]);
    }
    for (size_t i = 0; i < ARRAY_LEN(bad); i++)
        cr_expect_not(money_parse(bad[i], &amount, &error), "%s", bad[i]);
}

static int64_t moment(const char *text, enum tense tense, int64_t now_us)
{
    int64_t moment_us;

    cr_assert(parse_moment_us(text, tense, now_us, &moment_us, &error), "%s", text);
    return moment_us;
}

Test(terms, dates_are_local_and_periods_follow_the_clocks_change)
{
    static const char *const same[][2] = {
        {"now+60", "2027-03-28 12:01:00"},          {"NOW+1hour", "2027-03-28 13:00:00"},
        {"now-1day", "2027-03-27 11:00:00"},        {"9:30", "2027-03-29 09:30:00"},
        {"tomorrow", "2027-03-29 00:00:00"},        {"2027/4/1", "2027-04-01 00:00:00"},
        {"2028-02-29T01:02", "2028-02-29 01:02:00"}};
    int64_t now_us = moment("2027-03-28 12:00", TENSE_PAST, 0),
            today_us = moment("today", TENSE_PAST, now_us);

    for (size_t i = 0; i < ARRAY_LEN(same); i++)
        cr_expect_str_eq(format_moment(moment(same[i][0], TENSE_FUTURE, now_us)).text, same[i][1]);
    cr_expect_eq(moment("9:30", TENSE_PAST, now_us), now_us - 5 * HOUR_US / 2);
    cr_expect_eq(period_around(PERIOD_DAY, now_us).end_us - today_us, 23 * HOUR_US);
    cr_expect_eq(period_around(PERIOD_WEEK, now_us).end_us, today_us + 23 * HOUR_US);
    cr_expect_str_eq(period_around(PERIOD_WEEK, now_us).name.text, "2027-W12");
    cr_expect_eq(period_around(PERIOD_MONTH, now_us).end_us, moment("2027-04", TENSE_PAST, 0));
}

Test(terms, node_lists_mean_what_they_do_in_slurm)
{
    static const char list[] = "gpu[1-5,11], dgx-[08-10]-ib head";
    static const char *const in[] = {"gpu1", "GPU5", "gpu11", "dgx-09-ib", "dgx-10-ib", "head"};
    static const char *const out[] = {"gpu",      "gpu6",   "gpu01", "gpu111",
                                      "dgx-9-ib", "dgx-09", "hea"};

    cr_assert(node_list_validate(list, &error));
    for (size_t i = 0; i < ARRAY_LEN(in); i++)
        cr_expect(node_list_has(list, in[i]), "%s", in[i]);
    for (size_t i = 0; i < ARRAY_LEN(out); i++)
        cr_expect_not(node_list_has(list, out[i]), "%s", out[i]);
}

Test(terms, dependencies_and_signals_are_read_as_in_slurm)
{
    static const char *const bad[] = {"afterok",     "afterok:0", "afterok:1+5", "1,2?3",
                                      "singleton:1", "after:1,",  "after:x"};
    JobSpec spec = JOB_SPEC__INIT;

    cr_assert(dependency_parse(&arena, "7,after:8+2:9_0,Singleton", &spec, &error));
    cr_assert(spec.n_dependencies == 4 && !spec.any_dependency);
    cr_expect(spec.dependencies[0]->kind == DEPENDENCY_KIND__DEPENDENCY_AFTERANY);
    cr_expect(spec.dependencies[1]->job_id == 8 && spec.dependencies[1]->delay_s == 120);
    cr_expect(spec.dependencies[2]->has_index && !spec.dependencies[2]->delay_s);
    for (size_t i = 0; i < ARRAY_LEN(bad); i++)
        cr_expect_not(dependency_parse(&arena, bad[i], &(JobSpec)JOB_SPEC__INIT, &error), "%s",
                      bad[i]);
    cr_assert(signal_parse(&arena, "B:TERM@300", &spec, &error));
    cr_expect(spec.signal->number == SIGTERM && spec.signal->lead_s == 300 &&
              spec.signal->only_first_process);
    cr_assert(signal_parse(&arena, "sigusr1", &spec, &error));
    cr_expect(spec.signal->number == SIGUSR1 && spec.signal->lead_s == 60 &&
              !spec.signal->only_first_process);
}
