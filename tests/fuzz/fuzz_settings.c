/* Parses up.json, in which `gpool up` keeps its settings. */
#include "base/text.h"
#include "tests/fuzz/fuzz.h"
#include "tools/daemons/up_settings.h"

void fuzz_seeds(struct arena *arena)
{
    (void)arena;
    seed_text("{\"state\": \"/var/lib/gpool\", \"listen\": \"0.0.0.0:7717\"}");
    seed_text("{\r\n  \"gpus\": \"a100:8\", \"cpus\": 4, \"no-worker\": \"\", \"mem\": null,\r\n"
              "  \"site\": \"h\\u00e9\", \"state\": \"s\", \"listen\": \":0\"\r\n}\r\n");
    seed_text("[{\"state\": [1.5e3, true]}, \"\\u0000\"]");
}

void fuzz_one(struct arena *arena, blob input)
{
    struct up_settings settings;
    struct error error = {0};

    fuzz_file("up.json", input);
    if (!accepted(up_settings_load(arena, &settings, &error), &error))
        return;
    REQUIRE(settings.values[SETTING_STATE] && settings.values[SETTING_LISTEN]);
    /* Every value that was loaded must be one that up_settings_save accepts. */
    for (int i = 0; i < SETTING_COUNT; i++)
        REQUIRE(!settings.values[i] || text_fits(settings.values[i], input.len));
}
