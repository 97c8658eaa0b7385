/* Tries the input as each kind of option value, and as text that is printed on a terminal. */
#include <string.h>

#include "base/clock.h"
#include "base/lists.h"
#include "base/os/address.h"
#include "base/parse/dates.h"
#include "base/parse/units.h"
#include "base/text.h"
#include "proto/model/gpu_model.h"
#include "proto/model/money.h"
#include "tests/fuzz/samples.h"
#include "tools/jobspec/array.h"
#include "tools/jobspec/shell_words.h"
#include "tools/jobspec/slurm_forms.h"

void fuzz_seeds(struct arena *arena)
{
    static const char *const seeds[] = {
        "512",
        "1.5G",
        "4 TiB",
        "1-2:03:04",
        "2h 30mins",
        "unlimited",
        "999999999999999999",
        "[1,3,10-20:5%0]",
        "7,2147483640-2147483647",
        "192.0.2.7:7717",
        "[::1]:0",
        "*:1",
        "[[a]]:1",
        "NVIDIA GeForce RTX4090",
        "a100:2:80G,l40:1",
        "none",
        "-12.345678",
        "2027-03-01T14:30",
        "now+2h",
        "gpu[01-05,8]-ib, x",
        "afterok:1:2_3,after:4+5,singleton",
        "B:SIGUSR1@90",
        "a 'b c' \"\\$\" \\\n# d",
        "\x1b[0m\xc2\x9b\xe2\x80\xae\xe4\xb8\xad\xf0\x9f\x98\x80\xed\xa0\x80"};

    for (size_t i = 0; i < ARRAY_LEN(seeds); i++)
        seed_text(seeds[i]);
    seed_text(arena_printf(arena, "%0*d:1", GPU_MODEL_MAX_BYTES, 1));
    seed_text(arena_printf(arena, "%0255d:1", 1));
}

static void try_units(const char *text)
{
    struct error error = {0};
    uint64_t mib, shown_mib;
    uint32_t count, seconds, shown_s;

    if (accepted(parse_count(text, 1, UINT32_MAX, &count, &error), &error))
        REQUIRE(count == strtoull(text, NULL, 10));
    if (accepted(parse_size_mib(text, &mib, &error), &error)) {
        REQUIRE(mib <= SIZE_MAX_MIB);
        /* A user must be able to request a size that is shown as available. */
        REQUIRE(parse_size_mib(format_size(mib).text, &shown_mib, &error) && shown_mib <= mib);
    }
    if (accepted(parse_duration_s(text, &seconds, &error), &error))
        REQUIRE(parse_duration_s(format_duration(seconds).text, &shown_s, &error) &&
                shown_s == seconds);
}

static void try_terms(struct arena *arena, const char *text)
{
    const int64_t now_us = 1800000000 * SECOND_US;
    JobSpec *spec = sample_spec(arena, NULL);
    struct error error = {0};
    int64_t value, again;

    if (accepted(money_parse(text, &value, &error), &error))
        REQUIRE(money_parse(money_format(value).text, &again, &error) &&
                llabs(again - value) <= MONEY_UNIT / 2000);
    if (accepted(parse_moment_us(text, TENSE_FUTURE, now_us, &value, &error), &error))
        REQUIRE(period_around(PERIOD_MONTH, value).end_us > value);
    accepted(node_list_validate(text, &error), &error);
    node_list_has(text, "gpu03-ib");
    if (accepted(dependency_parse(arena, text, spec, &error), &error))
        REQUIRE(spec_validate(spec, &error) || spec->n_dependencies > MOST_DEPENDENCIES);
    spec->n_dependencies = 0;
    if (accepted(signal_parse(arena, text, spec, &error), &error))
        REQUIRE(spec_validate(spec, &error));
}

static void try_address(const char *text)
{
    struct address address, again;
    struct error error = {0};

    if (!accepted(address_parse(text, &address, &error), &error))
        return;
    REQUIRE(*address.host && address.port <= UINT16_MAX);
    REQUIRE(address_parse(address_format(&address).text, &again, &error));
    REQUIRE(strcmp(again.host, address.host) == 0 && again.port == address.port);
}

static void try_array(struct arena *arena, const char *text)
{
    JobSpec spec = JOB_SPEC__INIT;
    Resources resources = RESOURCES__INIT;
    blob command = blob_of_text("true");
    struct error error = {0};

    spec.resources = &resources;
    spec.argv = &command;
    spec.n_argv = spec.max_attempts = 1;
    if (!accepted(array_parse(arena, text, &spec, &error), &error))
        return;
    REQUIRE(spec.n_array);
    REQUIRE(spec_validate(&spec, &error) || spec.n_array > ARRAY_MOST_RANGES);
    check_spec(arena, &spec);
}

static void try_gpus(struct arena *arena, const char *text)
{
    struct declaration declared = {.gpus = text, .cpus = "1", .mem = "1G"};
    struct gpu_model model = gpu_model_of(text);
    struct error error = {0};
    Inventory inventory;

    if (*model.words && !strchr(text, ','))
        REQUIRE(gpu_model_matches(text, text));
    gpu_model_matches(text, "NVIDIA A100-SXM4-80GB");
    if (!accepted(inventory_declare(arena, &declared, &inventory, &error), &error))
        return;
    REQUIRE(inventory.n_gpus <= NODE_MOST_GPUS);
    /* Validation compares every pair of GPUs, which is too slow here for a thousand of them. */
    inventory.n_gpus = MIN(inventory.n_gpus, 16);
    for (size_t i = 0; i < inventory.n_gpus; i++)
        inventory.gpus[i]->uuid = arena_printf(arena, "GPU-%zu", i);
    REQUIRE(inventory_validate(&inventory, &error));
}

static void try_words(struct arena *arena, const char *text)
{
    struct line_reader reader = {text, 1};
    struct error error = {0};
    word_list words = {0};

    accepted(shell_words_read_line(&reader, arena, &words, &error), &error);
    REQUIRE(reader.at <= text + strlen(text));
    /* A batch file has no way to quote a newline. */
    if (!strchr(text, '\n')) {
        words.len = 0;
        reader.at = shell_words_quote(arena, text);
        REQUIRE(shell_words_read_line(&reader, arena, &words, &error));
        REQUIRE(words.len == 1 && strcmp(words.items[0], text) == 0);
    }
    VEC_FREE(words);
}

static void try_escape(struct arena *arena, const char *text, size_t size)
{
    char *escaped = arena_alloc(arena, size);

    text_escape(escaped, size, text);
    REQUIRE(text_fits(escaped, size - 1) && text_width(escaped) <= strlen(escaped));
    for (const uint8_t *at = (uint8_t *)escaped; *at; at++)
        REQUIRE(*at >= ' ' && *at != 0x7f && !(at[0] == 0xc2 && at[1] < 0xa0));
}

void fuzz_one(struct arena *arena, blob input)
{
    char *text = blob_text(arena, input);
    size_t len = strlen(text);

    try_units(text);
    try_terms(arena, text);
    try_address(text);
    try_array(arena, text);
    try_gpus(arena, text);
    try_words(arena, text);
    try_escape(arena, text, len + 1);
    try_escape(arena, text, 4 * len + 5);
    REQUIRE(!text_resembles(text, "patience") || len <= strlen("patience") + 2);
    text_repair(text);
    REQUIRE(strlen(text) == len && text_fits(text, len));
}
