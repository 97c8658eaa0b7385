/* What an operator can set about scheduling. */
#pragma once

#include "base/gpu_model.h"

/* Speeds are in hundredths of an A100's. */
enum {
    REFERENCE_SPEED = 100,
    MOST_SPEED_RULES = 64
};

struct speed_rule {
    char model[GPU_MODEL_MAX_BYTES + 1];
    uint32_t speed;
};

struct rules {
    int64_t patience_us; /* 0 for endless */
    uint32_t lease_s;    /* of a job that may be requeued; 0 for endless */
    bool backfill;
    bool ties_by_submission;
    struct speed_rule speeds[MOST_SPEED_RULES];
    size_t speed_count;
};

struct rules rules_default(void);
uint32_t rules_speed(const struct rules *rules, const char *model);
