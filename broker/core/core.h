/*
 * Every decision of the broker, and no I/O. Each function takes an event and the time, and leaves
 * effects for the caller: read `effects` after core_collect, and then call core_settle.
 * Nothing that an effect sends may leave before all of them are saved.
 */
#pragma once

#include "base/error.h"
#include "broker/core/queue.h"
#include "proto/wire.pb-c.h"

enum effect_kind {
    EFFECT_SAVE,      /* save the record */
    EFFECT_START,     /* save it, and send the job to its node */
    EFFECT_RESEND,    /* send the job to its node again */
    EFFECT_STOP,      /* save it, and tell its node to stop the job */
    EFFECT_END,       /* save it; it is final */
    EFFECT_RETIRE,    /* all jobs of `submission_id` have ended */
    EFFECT_SAVE_TURN, /* save the turn of `user_id` */
};

struct effect {
    enum effect_kind kind;
    uint32_t user_id;
    uint64_t id, submission_id;
    JobRecord *record;
    const UserTurn *turn;
};

struct core {
    struct rules rules;
    struct cluster cluster;
    struct demands demands;
    struct queue queue;
    struct tree submissions; /* by id */
    VEC(struct effect) effects;
    struct arena effects_arena;
    VEC(struct submission *) finished;
    int64_t last_stamp_us, next_pass_us;
    int64_t muster_until_us; /* see core_await_nodes */
    bool changed;            /* since the last pass */
};

/* One spec of a submission. */
struct job_order {
    struct demand *demand;
    bool hold;
};

void core_init(struct core *core, const struct rules *rules, struct catalog catalog);
void core_free(struct core *core);
void core_collect(struct core *core);
void core_settle(struct core *core);

/* The time, moved on if need be so that no two events share one and none goes back. */
int64_t core_stamp(struct core *core, int64_t now_us);
/* Starts whatever can start. Does nothing before core_next_pass_us. */
void core_schedule(struct core *core, int64_t now_us);
int64_t core_next_pass_us(const struct core *core);

/* Orders are made for one core_submit, and dropped after it. */
struct job_order core_order(struct core *core, const JobSpec *spec);
void core_drop_order(struct core *core, struct job_order *order);
/* Refuses what no known node could ever hold. With no node known, all is accepted. */
bool core_could_run(struct core *core, const struct job_order *order, struct error *error);
/* Takes one order for each job, or one for all of an array. */
void core_submit(struct core *core, uint64_t id, uint32_t user_id, int64_t stamp_us,
                 uint32_t job_count, const struct job_order *orders, size_t order_count);
/* At start, after the nodes and the submission: bring in what was saved. */
void core_restore_job(struct core *core, uint64_t id, const JobRecord *record);
void core_restore_turn(struct core *core, uint32_t user_id, const UserTurn *turn);

/* Starts nothing until every node is back or has had a moment to be, so that placement has a
 * choice. */
void core_await_nodes(struct core *core, int64_t now_us);

/* Returns whether the job changed. `actor` is named in a cancelled job's record. */
bool core_control(struct core *core, struct job *job, Action action, const char *actor,
                  int64_t now_us);

void core_put_node(struct core *core, uint32_t id, const char *name, const char *site,
                   const Inventory *inventory);
/* A worker has connected and lists what it holds; what it should hold besides is sent again. */
void core_node_arrived(struct core *core, uint32_t id, AttemptId *const *held, size_t held_count);
/* Silence is not death: its jobs keep running, and keep their GPUs. */
void core_node_left(struct core *core, uint32_t id);
/* The job, if this attempt is the one that runs on this node. */
struct job *core_attempt(const struct core *core, uint32_t node_id, const AttemptId *id);
/* Ignores an outcome that is stale or repeated. */
void core_outcome(struct core *core, uint32_t node_id, const Outcome *outcome, int64_t now_us);

/* The first unfinished submission that has a job at or after `job_id`, or NULL. */
struct submission *core_submission_from(const struct core *core, uint64_t job_id);
/* NULL unless the job is unfinished. */
struct job *core_job(const struct core *core, uint64_t id);
/* Borrows from the job. */
JobRecord job_record(const struct job *job);
/* Why an unstarted job waits, in Slurm's words. The queue must be fresh. */
const char *core_wait_reason(struct core *core, const struct job *job);
