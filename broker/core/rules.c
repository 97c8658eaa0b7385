#include "broker/core/rules.h"

#include "base/clock.h"

enum {
    UNKNOWN_SPEED = 50,
    MIG_CARD_SLICES = 7
};

/* Rough guesses for training, good enough to rank models. They are not measurements. */
static const struct speed_rule usual_speeds[] = {
    {"b200", 400},    {"h200", 240}, {"h100", 220},    {"h800", 220},    {"rtx 5090", 120},
    {"a100", 100},    {"a800", 100}, {"l40s", 95},     {"rtx 4090", 85}, {"rtx 6000 ada", 85},
    {"l40", 70},      {"a6000", 55}, {"a40", 50},      {"rtx 3090", 50}, {"v100", 40},
    {"a10", 40},      {"l4", 30},    {"rtx 2080", 25}, {"p100", 15},     {"t4", 15},
    {"gtx 1080", 12}, {"k80", 5},
};

struct rules rules_default(void)
{
    return (struct rules){
        .patience_us = SECOND_US * 12 * 3600, .lease_s = 30 * 60, .backfill = true};
}

static uint32_t speed_in(const struct speed_rule *table, size_t count, const char *model)
{
    for (size_t i = 0; i < count; i++)
        if (gpu_model_matches(table[i].model, model))
            return table[i].speed;
    return 0;
}

uint32_t rules_speed(const struct rules *rules, const char *model)
{
    uint32_t speed = speed_in(rules->speeds, rules->speed_count, model);

    if (!speed)
        speed = speed_in(usual_speeds, ARRAY_LEN(usual_speeds), model);
    if (!speed)
        speed = UNKNOWN_SPEED;

    uint32_t slices = gpu_model_mig_slices(model);

    return slices ? MAX(speed * slices / MIG_CARD_SLICES, 1) : speed;
}
