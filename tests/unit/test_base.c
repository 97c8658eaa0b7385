/* Sizes, durations, GPU models, escaped text, addresses and the ordered set. */
#include <criterion/criterion.h>

#include "base/os/address.h"
#include "base/parse/units.h"
#include "base/text.h"
#include "base/tree.h"
#include "proto/model/gpu_model.h"
#include "tests/unit/random.h"

TestSuite(base, .timeout = 60);

Test(base, sizes_mean_what_they_do_in_slurm)
{
    static const struct {
        const char *text;
        uint64_t mib;
    } good[] = {{"512", 512}, {"4G", 4096},   {"4gb", 4096},   {"4GiB", 4096},  {"1500K", 2},
                {"0", 0},     {"1.5G", 1536}, {"1T", 1048576}, {"80 GB", 81920}};
    static const char *const bad[] = {"",
                                      "banana",
                                      "4X",
                                      "-1",
                                      "1.G",
                                      "G",
                                      "4Gx",
                                      "1,5G",
                                      "99999999999999999999",
                                      "999999999999T"};
    struct error error;
    uint64_t mib;

    for (size_t i = 0; i < ARRAY_LEN(good); i++)
        cr_expect(parse_size_mib(good[i].text, &mib, &error) && mib == good[i].mib, "%s",
                  good[i].text);
    for (size_t i = 0; i < ARRAY_LEN(bad); i++)
        cr_expect_not(parse_size_mib(bad[i], &mib, &error), "%s", bad[i]);
}

Test(base, durations_mean_what_they_do_in_slurm)
{
    static const struct {
        const char *text;
        uint32_t seconds;
    } good[] = {{"5", 300},       {"5:30", 330},      {"1:2:3", 3723},    {"1-2", 93600},
                {"1-2:3", 93780}, {"1-2:3:4", 93784}, {"1-", 86400},      {"90:00", 5400},
                {"0", 0},         {"UNLIMITED", 0},   {"-1", 0},          {"90s", 90},
                {"2h30m", 9000},  {"1.5h", 5400},     {"2 Days", 172800}, {"10min", 600}};
    static const char *const bad[] = {"",   "soon",  "1.5",    "1:2:3:4",
                                      "1:", "h",     "2h30",   "5ms",
                                      "-5", "1-2-3", "99999d", "999999999999999999:0"};
    struct error error;
    uint32_t seconds;

    for (size_t i = 0; i < ARRAY_LEN(good); i++)
        cr_expect(parse_duration_s(good[i].text, &seconds, &error) && seconds == good[i].seconds,
                  "%s", good[i].text);
    for (size_t i = 0; i < ARRAY_LEN(bad); i++)
        cr_expect_not(parse_duration_s(bad[i], &seconds, &error), "%s", bad[i]);
}

Test(base, what_is_printed_can_be_typed_back)
{
    uint64_t seed = 1, mib;
    struct error error;

    for (int round = 0; round < 5000; round++) {
        uint32_t value = 1 + random_below(&seed, 1U << (1 + round % 23)), seconds;

        cr_assert(parse_duration_s(format_duration(value).text, &seconds, &error));
        cr_assert_eq(seconds, value);
        cr_assert(parse_size_mib(format_size(value).text, &mib, &error));
        cr_assert(mib <= value && 11 * mib >= 10 * (uint64_t)value, "%u", value);
    }
}

Test(base, models_match_by_whole_words)
{
    static const struct {
        const char *wanted, *name;
        bool matches;
    } cases[] = {
        {"a100", "NVIDIA A100-SXM4-80GB", true},
        {"A100", "NVIDIA A100 80GB PCIe", true},
        {"a10", "NVIDIA A100 80GB PCIe", false},
        {"l40", "NVIDIA L40S", false},
        {"NVIDIA_L40S", "NVIDIA L40S", true},
        {"l40s", "L40", false},
        {"rtx4090", "NVIDIA GeForce RTX 4090", true},
        {"rtx_4090", "rtx4090", true},
        {"NVIDIA GeForce RTX 4090", "rtx4090", true},
        {"4090", "RTX4090", true},
        {"a100-80gb", "NVIDIA A100-SXM4-80GB", true},
        {"a100-40gb", "NVIDIA A100-SXM4-80GB", false},
        {"h100,a100", "a100", true},
        {"", "anything", true},
        {"rtx6000", "NVIDIA RTX A6000", false},
        {"-", "a100", false},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        cr_expect_eq(gpu_model_matches(cases[i].wanted, cases[i].name), cases[i].matches, "%s, %s",
                     cases[i].wanted, cases[i].name);
    cr_expect_str_eq(gpu_model_of("NVIDIA GeForce RTX 4090").words, gpu_model_of("rtx4090").words);
}

Test(base, escaped_text_holds_no_control_characters)
{
    char raw[40], shown[200];
    uint64_t seed = 2;

    text_escape(shown, sizeof(shown), "a\x1b[2J\n\xc2\x9b\xff\xe8\xae\xad");
    cr_assert_str_eq(shown, "a\\x1b[2J\\x0a\\xc2\\x9b\\xff\xe8\xae\xad");
    cr_assert_eq(text_width("a\xe8\xae\xad"), 3);
    for (int round = 0; round < 5000; round++) {
        for (size_t i = 0; i < sizeof(raw); i++)
            raw[i] = (char)(i + 1 < sizeof(raw) ? 1 + random_below(&seed, 255) : 0);
        text_escape(shown, 1 + random_below(&seed, sizeof(shown)), raw);
        cr_assert(text_fits(shown, sizeof(shown)));
        for (const char *at = shown; *at; at++)
            cr_assert((unsigned char)*at >= ' ' && *at != 0x7f);
        text_repair(raw);
        cr_assert(text_fits(raw, sizeof(raw)));
    }
}

Test(base, an_address_is_a_host_and_a_port)
{
    static const char *const bad[] = {"",       "host",      "host:", "host:65536",
                                      "::1:80", "tcp://a:1", "[a:1",  "[[a]]:1"};
    struct address address;
    struct error error;

    cr_assert(address_parse("[::1]:80", &address, &error) && address_is_loopback(&address));
    cr_assert_str_eq(address_format(&address).text, "[::1]:80");
    cr_assert(address_parse("*:7717", &address, &error) && address_is_wildcard(&address));
    for (size_t i = 0; i < ARRAY_LEN(bad); i++)
        cr_expect_not(address_parse(bad[i], &address, &error), "%s", bad[i]);
}

static int by_address(const struct tree_node *a, const struct tree_node *b)
{
    return COMPARE(a, b);
}

Test(base, a_tree_agrees_with_a_plain_array)
{
    enum {
        COUNT = 200
    };
    struct tree_node nodes[COUNT] = {0};
    bool present[COUNT] = {0};
    struct tree tree = {0};
    uint64_t seed = 3;

    for (int round = 0; round < 2000; round++) {
        uint32_t changed = random_below(&seed, COUNT), rank = 0;

        if ((present[changed] = !present[changed]))
            tree_insert(&tree, &nodes[changed], by_address);
        else
            tree_remove(&tree, &nodes[changed]);

        const struct tree_node *next = tree_first(&tree);
        bool agrees = true;

        for (size_t i = 0; i < COUNT; i++) {
            agrees &= tree_seek(&tree, &nodes[i], by_address) == next;
            if (present[i]) {
                agrees &= next == &nodes[i] && tree_rank(next) == rank++;
                next = tree_next(&nodes[i]);
            }
        }
        cr_assert(agrees && !next && tree_size(&tree) == rank, "round %d", round);
    }
}
