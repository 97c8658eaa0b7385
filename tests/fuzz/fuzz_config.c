/* Parses the broker's rules file. */
#include <string.h>

#include "broker/config/listing.h"
#include "tests/fuzz/fuzz.h"

void fuzz_seeds(struct arena *arena)
{
    struct buffer full = {0};

    seed_text("[grid]\npatience = 12h ; long\nbackfill = easy\nordinal_ties = turn\n"
              "heartbeat = 5s\npolicy = ordinal\nplacement = min-min\n\n[speed]\nl40 = 0.7\n");
    seed_text(
        "\xef\xbb\xbf[ Grid ]\r\n  backfill: \"off\" # no\r\nordinal_ties=\xc2\xa0'submission'");
    seed_text("[speed]\nRTX 4090,a100 = 1e1\n[other]\npatiense = 1\n");
    seed_text(arena_printf(arena, "[speed]\n%0*d = 1 ;%0200d\n", GPU_MODEL_MAX_BYTES, 0, 0));
    seed_text(
        "[partition A100]\nnodes = gpu[01-9,12], x\nprice = 2.5\nmem_per_gpu = 128 GB\nmax_time = "
        "2d\n"
        "[qos normal]\nusers = lab\nmax_gpus_per_user = 4\n[group lab]\nmembers = alice, bob\n"
        "[user alice]\nshare = 1.5\n[grid]\nprepaid = yes\nidle_end = 1h\ndefault_qos = normal\n");
    buffer_add_text(&full, "[speed]\n");
    for (int i = 0; i < MOST_SPEED_RULES; i++)
        buffer_add_text(&full, "a=1\n");
    seed_text(buffer_text(&full));
    buffer_free(&full);
}

/* The broker cannot start if a text that it has written and stored does not parse. */
static void require_copy_parses(struct arena *arena, const struct config *config)
{
    struct naming naming = {"b", "home"};
    const char *text = config_write(arena, config, naming, CONFIG_WITHOUT_HOOK);
    struct config copy;
    struct error error;

    REQUIRE(config_parse((struct config_source){"copy", text, naming}, &copy, &error));
    rules_free(&copy.rules);
}

void fuzz_one(struct arena *arena, blob input)
{
    const char *path = fuzz_file("gpool.conf", input);
    struct error error = {0};
    struct config config;

    if (!config_load_for(path, (struct naming){"home", "home"}, &config, &error)) {
        REQUIRE(strstr(error.text, path));
        REQUIRE(strstr(error.text, ", line ") || blob_has_nul(input));
        return;
    }
    REQUIRE(config.heartbeat_us > 0 && config.rules.patience_us >= 0);
    REQUIRE(config.rules.speed_count <= MOST_SPEED_RULES);
    for (size_t i = 0; i < config.rules.speed_count; i++)
        REQUIRE(config.rules.speeds[i].speed > 0);
    REQUIRE(rules_speed(&config.rules, "NVIDIA A100-SXM4-80GB") > 0);
    REQUIRE(config.rules.partitions.len <= MOST_PARTITIONS && config.rules.qos.len <= MOST_QOS);
    rules_partitions_of(&config.rules, "gpu07", "NVIDIA A100-SXM4-80GB");
    REQUIRE(*rules_account(&config.rules, "alice", "lab") && rules_share(&config.rules, "alice"));
    require_copy_parses(arena, &config);
    rules_free(&config.rules);
}
