/* Seeded random rules files mean the same after they are written out for another site. */
#include <criterion/criterion.h>
#include <string.h>

#include "base/buffer.h"
#include "broker/config/changes.h"
#include "broker/config/listing.h"
#include "broker/config/site_file.h"
#include "tests/unit/random.h"

#define PICK(seed, choices) ((choices)[random_below(seed, ARRAY_LEN(choices))])

static const char *const people[] = {"kim", "kim@b", "KIM@B", "kim@home", "ada@c",    "all",
                                     "lab", "all@b", "lab@b", "all@home", "everyone", ","};
static const char *const nodes[] = {"gpu1", "gpu[1-2, 07]", "gpu[1-2]@b", "gpu2@home",
                                    "all",  "all@b",        "gpu1@c",     "@home"};

static void add_list(struct buffer *text, uint64_t *seed, const char *key, bool of_nodes)
{
    for (uint32_t lines = random_below(seed, 8) ? random_below(seed, 3) : 60; lines; lines--)
        buffer_printf(text, "%s = %s\n", key, of_nodes ? PICK(seed, nodes) : PICK(seed, people));
}

static void add_section(struct buffer *text, uint64_t *seed)
{
    static const char *const names[] = {"normal", "a100", "x"};
    static const char *const groups[] = {"lab", "Lab@b", "lab@home", "all", "kim@b"};
    static const char *const settings[] = {"prepaid = yes", "idle_end = 100001s", "policy = sjf",
                                           "currency = \"a#b\"", "send_quota = 1025M"};

    switch (random_below(seed, 5)) {
    case 0:
        buffer_printf(text, "[partition %s]\nprice = 1.%06u\nmem_per_gpu = %u\nmax_time = %us\n%s",
                      PICK(seed, names), random_below(seed, 1000000), random_below(seed, 4096),
                      random_below(seed, 1000000),
                      random_below(seed, 4) ? "" : "gpu_model = l40\n");
        add_list(text, seed, "nodes", true);
        break;
    case 1:
        buffer_printf(text, "[qos %s]\npriority = %u\n", PICK(seed, names), random_below(seed, 3));
        add_list(text, seed, "users", false);
        break;
    case 2:
        buffer_printf(text, "[group %s]\n", PICK(seed, groups));
        add_list(text, seed, "members", false);
        break;
    case 3:
        buffer_printf(text, "[alias feature]\nf%zu = %s\n", text->len, PICK(seed, nodes));
        break;
    default:
        buffer_printf(text, "[grid]\n%s\n", PICK(seed, settings));
    }
}

static struct config parse(const char *text, const char *site, const char *first_site)
{
    struct config config;
    struct error error;

    cr_assert(
        config_parse((struct config_source){"rules", text, {site, first_site}}, &config, &error),
        "%s\n%s", error.text, text);
    return config;
}

static struct config random_config(uint64_t seed, const char *site)
{
    struct buffer text = {0};

    for (int i = 0; i < 8; i++)
        add_section(&text, &seed);

    struct config config = parse(buffer_text(&text), site, "home");

    buffer_free(&text);
    return config;
}

static void assert_same_for_users(const struct rules *one, const struct rules *other)
{
    static const char *const users[] = {"kim", "kim@b", "ada@c", "all", "all@b", "lab", "zoe"};

    cr_assert_eq(one->qos.len, other->qos.len);
    for (size_t i = 0; i < ARRAY_LEN(users); i++) {
        cr_assert_str_eq(rules_account(one, users[i], ""), rules_account(other, users[i], ""));
        for (size_t k = 0; k < one->qos.len; k++) {
            const char *list = one->qos.items[k].users, *other_list = other->qos.items[k].users;

            cr_assert_eq(!*list || rules_list_admits(one, list, users[i]),
                         !*other_list || rules_list_admits(other, other_list, users[i]));
        }
    }
}

static void assert_same_for_nodes(const struct rules *one, const struct rules *other)
{
    static const char *const names[] = {"gpu1@b", "gpu2@b", "gpu07@b", "all@b", "gpu1"};

    cr_assert_eq(one->partitions.len, other->partitions.len);
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        cr_assert_eq(rules_partitions_of(one, names[i], "L40"),
                     rules_partitions_of(other, names[i], "L40"));
    for (size_t i = 0; i < one->partitions.len; i++) {
        const struct partition *a = &one->partitions.items[i], *b = &other->partitions.items[i];

        cr_assert(a->price == b->price && a->mem_per_gpu_mib == b->mem_per_gpu_mib &&
                  a->max_time_s == b->max_time_s);
    }
    cr_assert(one->prepaid == other->prepaid && one->idle_end_s == other->idle_end_s);
}

Test(rules_text, a_copy_for_another_site_means_what_the_first_sites_file_meant)
{
    for (uint64_t seed = 0; seed < 500; seed++) {
        struct arena arena = {0};
        struct config file = random_config(seed, "home");
        struct config copy =
            parse(config_write(&arena, &file, (struct naming){"b", "home"}, CONFIG_SITE_PART), "b",
                  "home");

        assert_same_for_users(&file.rules, &copy.rules);
        assert_same_for_nodes(&file.rules, &copy.rules);
        rules_free(&file.rules);
        rules_free(&copy.rules);
        arena_free(&arena);
    }
}

Test(rules_text, rules_that_leave_under_another_name_and_come_back_have_not_changed)
{
    for (uint64_t seed = 0; seed < 500; seed++) {
        struct arena arena = {0};
        struct config file = random_config(seed, "b");
        const char *text = config_write(&arena, &file, file.naming, CONFIG_WITHOUT_HOOK);
        Reloaded reloaded = RELOADED__INIT;
        struct error error;

        text = site_file_rename(&arena, blob_of_text(text), "b", "away", NULL, &error);
        cr_assert(text && !strcasestr(text, "@b"), "%s", text ? text : error.text);
        text = site_file_rename(&arena, blob_of_text(text), "away", "b", NULL, &error);

        struct config back = parse(text, "b", "home");

        assert_same_for_users(&file.rules, &back.rules);
        assert_same_for_nodes(&file.rules, &back.rules);
        cr_assert_str_eq(file.rules.currency, back.rules.currency);
        cr_assert(file.rules.policy == back.rules.policy &&
                  file.send_quota_mib == back.send_quota_mib);
        config_compare(&arena, &file, &back, &reloaded);
        cr_assert_eq(reloaded.n_changes, 0, "%s\n%s", file.text, text);
        rules_free(&file.rules);
        rules_free(&back.rules);
        arena_free(&arena);
    }
}

Test(rules_text, a_line_that_is_as_long_as_allowed_can_be_copied)
{
    struct arena arena = {0};
    const char *text =
        arena_printf(&arena, "[partition a]\nnodes=n%0190d\nnodes=n%0188d@b\n", 1, 2);
    struct config file = parse(text, "home", "home");
    struct config copy = parse(
        config_write(&arena, &file, (struct naming){"b", "home"}, CONFIG_SITE_PART), "b", "home");

    cr_assert_eq(rules_partitions_of(&copy.rules, "n1@b", NULL), 0);
    cr_assert_eq(rules_partitions_of(&copy.rules, arena_printf(&arena, "n%0188d@b", 2), NULL), 1);
    rules_free(&file.rules);
    rules_free(&copy.rules);
    arena_free(&arena);
}
