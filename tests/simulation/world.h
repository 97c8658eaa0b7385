/*
 * The simulation runs a whole grid in one process, and one seed decides all that happens.
 *
 * The broker and the workers are the real ones, from their loops down: handlers, core, recovery,
 * connections, envelopes and attempts. At link time, the files here and the store in tests/standin
 * replace what lies under them: the clock, the store, the sockets, the supervisors and the driver.
 */
#pragma once

#include "broker/core/model/state.h"
#include "broker/loop.h"
#include "tests/standin/memory_store.h"
#include "worker/worker.h"

enum {
    MOST_MACHINES = 4,
    MOST_USERS = 3,
    MOST_TASKS = 64,
    MOST_GPUS = 4,
    MACHINE_MEM_MIB = 16384
};

/* A program that the simulation runs step by step: the broker, a worker or a client. */
struct actor {
    const char *name;
    bool running;
    bool has_crashed;     /* it has crashed in this step, so nothing more that it does counts */
    int acts_until_crash; /* commits, sends and launches left until it crashes, or 0 for no crash */
    int64_t wake_us;
    int64_t stalled_until_us, cut_until_us, disk_full_until_us;
    int64_t booted_us, wall_offset_us;
    int64_t drift_ppm;
};

/* A job as its user submitted it, and what has really happened to it. */
struct task {
    uint64_t id; /* 0 until the broker has acknowledged it */
    const struct person *owner;
    const struct task *prerequisite; /* the first job of the submission that it depends on */
    bool is_preemptible;
    uint32_t group_size; /* how many jobs an action on its id applies to */
    uint32_t max_attempts, starts;
    uint32_t live; /* how many of its attempts are running and not frozen */
    int exit_code;
    int64_t run_us; /* how long it must run to finish */
    int64_t ran_us; /* the total over its attempts that have ended */
    bool ran_to_its_end, was_harmed, was_cancelled;
    bool was_declared_lost;    /* an operator has declared its node lost */
    bool is_newer_than_backup; /* it was submitted after the last backup */
    bool may_be_gone;          /* a backup that may lack it has been restored */
    bool is_restored;          /* the broker has been restored, and nobody has released it since */
    JobState final_state;      /* PENDING until one has been saved */
};

struct job_process {
    struct status_file status;
    struct task *task;
    unsigned gpus; /* a bit for each GPU that it holds */
    uint32_t cpus, lease_s, limit_s;
    uint32_t start_number; /* which of its task's starts this is, from 1 */
    uint64_t mem_mib;
    bool supervised, live, done;
    bool kills_at_lease_end; /* it kills and does not freeze, like a supervisor of release 0.1.0 */
    int64_t starts_us, started_us, stops_us;
    int64_t frozen_since_us, frozen_us;
    struct supervisor *supervisor; /* the running worker's handle on it */
};

struct machine {
    struct actor actor;
    struct member member;
    struct worker *worker;
    uint32_t node_id, gpu_count, cpus;
    uint64_t mem_mib;
    bool has_driver, powered;
    unsigned boots;
    int64_t returns_us;
    int64_t dead_until_us[MOST_GPUS], foreign_from_us[MOST_GPUS], foreign_until_us[MOST_GPUS];
    int64_t driver_hangs_until_us, launches_fail_until_us;
    struct arena arena; /* lives as long as its worker */
    VEC(struct job_process *) processes;
};

struct person {
    struct actor actor;
    struct member member;
    struct connection connection;
    Message *request; /* sent again until it is answered */
    struct task *first_task;
    uint32_t task_count;
    int64_t dial_us;
};

struct world {
    uint64_t seed, random, trace;
    bool verbose, faults_are_over, was_restored;
    int64_t now_us;
    struct arena arena;
    struct actor *current;
    struct actor broker_actor;
    struct broker *broker;
    struct keys broker_keys;
    struct config config;
    int64_t broker_returns_us;
    struct machine machines[MOST_MACHINES];
    struct person people[MOST_USERS];
    struct task tasks[MOST_TASKS];
    uint32_t machine_count, task_count;
    /* How many of a thousand frames or messages are lost, sent twice or delayed. */
    uint32_t lost, doubled, late;
    struct buffer backup;
    int64_t restore_us; /* the backup is restored shortly before this time, unless it is 0 */
};

extern struct world world;

/* runtime.c */
uint32_t chance_below(uint32_t bound);
int64_t chance_us(int64_t most_us);
void trace_add(const void *data, size_t size);
/* Returns the world's time at which an actor's steady clock shows this time. */
int64_t world_time_of(const struct actor *actor, int64_t steady_us);
void actor_wake(struct actor *actor, int64_t at_us);
/*
 * Call this before each action that others can see. Returns false if the current actor crashes
 * first.
 */
bool actor_acts(void);
/* Ends the run, and says how to replay it. */
_Noreturn PRINTF_LIKE(1) void violation(const char *format, ...);
void count_event(const char *event);
void event_counts_print(void);
/* Fails unless each of these events has been counted. */
void event_counts_require(const char *const *events, size_t count);

/* network.c */
/* Returns when the next frame reaches this actor. */
int64_t network_next_us(const struct actor *actor);
/*
 * `told` is whether the peers see the connections close, as after a crash but not after a power
 * cut.
 */
void network_drop_broker(bool told);
void network_free(void);

/* machine.c */
int64_t machine_next_us(const struct machine *machine);
void machine_advance(struct machine *machine);
void machine_kill_supervisor(struct machine *machine);
void machine_power_off(struct machine *machine);
void machine_free(struct machine *machine);
const char *machine_gpu_uuid(const struct machine *machine, uint32_t index);

/* grid.c */
void grid_create(void);
void broker_boot(void);
void broker_crash(bool told);
void worker_boot(struct machine *machine);
void worker_crash(struct machine *machine);
void grid_back_up(void);
void grid_restore(void);

/* people.c */
void person_decide(struct person *person);
void person_give_up(struct person *person);
void person_step(struct person *person);

/* faults.c */
/* Injects one fault, of a kind that `kinds` has a bit for. */
void fault_inject(uint32_t kinds);
void fault_restore_if_due(void);

/* rules.c */
void rules_invent(void);
void rules_change(void);
/* Gives a spec random scheduling options. Returns the first job that it depends on, or NULL. */
const struct task *rules_apply_to(JobSpec *spec);
void check_prerequisite(const struct task *task);
void check_limits(void);
void check_ledger(void);

/* checks.c */
void check_start(const struct machine *machine, const struct job_process *process);
void check_thaw(const struct job_process *process);
void check_broker(void);
bool check_all_ended(void);
void check_outcomes(void);
