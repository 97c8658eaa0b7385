/* What an operator can set about scheduling. In every limit, 0 means none. */
#pragma once

#include "base/arena.h"
#include "base/text.h"
#include "proto/model/gpu_model.h"

/* Speeds are in hundredths of an A100's speed, and shares in hundredths of the usual share. */
enum {
    REFERENCE_SPEED = 100,
    USUAL_SHARE = 100,
    MOST_SPEED_RULES = 64,
    MOST_PARTITIONS = 64,
    MOST_QOS = 32,
    USUAL_PREEMPT_GRACE_S = 60
};

enum backfill {
    BACKFILL_OFF,
    BACKFILL_EASY,
    BACKFILL_PREDICTIVE
};

struct speed_rule {
    char model[GPU_MODEL_MAX_BYTES + 1];
    uint32_t speed;
};

/* A partition has the GPUs that match both `gpu_model` and `nodes`; an empty one matches all. */
struct partition {
    const char *name, *gpu_model, *nodes;
    uint32_t cpus_per_gpu, min_gpus, default_time_s, max_time_s;
    uint64_t mem_per_gpu_mib;
    int64_t price;
};

struct qos {
    const char *name;
    const char *users; /* a list of users and groups, or empty for everyone */
    uint32_t max_running_per_user, max_submitted_per_user, max_gpus_per_user, max_gpus_per_job,
        max_time_s;
    uint32_t priority;
};

struct user_group {
    const char *name, *members;
};

typedef VEC(struct user_group) user_groups;

struct user_rule {
    const char *name;
    uint32_t share;
};

enum alias_kind {
    ALIAS_PARTITION,
    ALIAS_QOS,
    ALIAS_FEATURE,
    ALIAS_KINDS
};

extern const char *const alias_kind_names[ALIAS_KINDS];

/* An alias translates a name that old scripts use into a list. An empty list asks for nothing. */
struct alias {
    enum alias_kind kind;
    const char *name, *meaning;
};

/*
 * The rules of one file. A site's own part is the partitions, QoS, groups, aliases, `default_qos`,
 * `prepaid`, `preempt_grace_s` and the idle times. The rest is the grid's part. A copy of this
 * struct borrows the texts and lists of the original.
 */
struct rules {
    struct arena arena;
    const struct policy *policy;
    const struct placement *placement;
    int64_t patience_us;  /* how long a user's first job waits until it is overdue; 0 is for ever */
    uint32_t lease_s;     /* for a job that may be requeued; 0 is for ever */
    uint32_t ageing_s;    /* under the priority policy, the wait that is worth one QoS level */
    uint32_t half_life_s; /* of fair share's usage */
    uint32_t preempt_grace_s;            /* how long a preempted job has to stop */
    uint32_t idle_warning_s, idle_end_s; /* how long a job's GPUs may be idle */
    enum backfill backfill;
    bool ties_by_submission; /* equal ordinals go by submission, not by their users' last ends */
    bool prepaid;            /* a job with a price starts only while its account has money */
    const char *currency, *default_qos;
    struct speed_rule speeds[MOST_SPEED_RULES];
    size_t speed_count;
    VEC(struct partition) partitions;
    VEC(struct qos) qos;
    user_groups groups;
    VEC(struct user_rule) users;
    VEC(struct alias) aliases;
};

/* The rules of a site that has none. Only the part that is a site's own is filled in. */
extern const struct rules rules_none;

void rules_free(struct rules *rules);
/* Returns the speed that the rules give, or else a built-in one, or else half of the reference. */
uint32_t rules_speed(const struct rules *rules, const char *model);
bool rules_knows_speed(const struct rules *rules, const char *model);
/* These ignore case, and return NULL for a name that is not there. */
const struct partition *rules_partition(const struct rules *rules, const char *name);
const struct qos *rules_qos(const struct rules *rules, const char *name);
const struct user_group *rules_group(const struct rules *rules, const char *name);
/*
 * Returns the QoS of a job that has this --qos, which may be an alias. For a name that is empty or
 * unknown it is the default one, or else one without a name or any limit.
 */
const struct qos *rules_qos_for(const struct rules *rules, const char *name);
/* Returns the QoS with this index, or the one without a name if the index is MOST_QOS. */
const struct qos *rules_qos_at(const struct rules *rules, size_t index);
/* Returns how many jobs a user may run in the QoS, since running jobs count as submitted too. */
uint32_t qos_most_running(const struct qos *qos);
/* Returns the meaning of the alias, or NULL. */
const char *rules_alias(const struct rules *rules, enum alias_kind kind, const char *name);
/* Returns a bit for each partition that has this GPU. A NULL model stands for the node's cores. */
uint64_t rules_partitions_of(const struct rules *rules, const char *node, const char *model);
/* These read the lists of members, so the scheduler goes through membership.h instead. */
bool group_has_member(const struct user_group *group, const char *user);
/* Whether a list of users and groups includes this user. */
bool groups_list_admits(const user_groups *groups, const char *list, const char *user);
/* Returns the account if the user may use it, or else NULL. `name` may leave out its site. */
const char *groups_named_account(const user_groups *groups, const char *user, const char *name);
/* Returns the named account if the user may use it, or else their first group's, or their own. */
const char *groups_account(const user_groups *groups, const char *user, const char *named);
/* These do the same with all the groups of the rules. */
bool rules_list_admits(const struct rules *rules, const char *list, const char *user);
const char *rules_account(const struct rules *rules, const char *user, const char *named);
uint32_t rules_share(const struct rules *rules, const char *user);
