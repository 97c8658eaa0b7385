/*
 * The simulation runs a whole grid in one process, and one seed decides all that happens.
 *
 * The broker and the workers are the real ones, from their loops down: handlers, core, recovery,
 * connections, envelopes, sealing, attempts and staging. At link time, the files here and the store
 * in tests/standin replace what lies under them: the clock, the store, the disks, the sockets, the
 * curves, the supervisors, the stagers, the file store and the driver.
 */
#pragma once

#include "broker/core/model/state.h"
#include "broker/loop.h"
#include "proto/auth/job_request.h"
#include "proto/files/transfer.h"
#include "proto/launch.pb-c.h"
#include "proto/model/money.h"
#include "proto/net/key_change.h"
#include "tests/standin/memory_store.h"
#include "worker/worker.h"

/* Every part of a job that must be sealed contains this word. */
#define SECRET "confidential"
#define LARGE_CREDIT (1000000 * MONEY_UNIT)
enum {
    MOST_SITES = 3,
    MOST_MACHINES = 4,
    MOST_USERS = 4,
    MOST_PEOPLE = MOST_USERS + MOST_SITES,
    MOST_VERSIONS = 40,
    FILE_SETS_PER_USER = 2,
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

/* One version of a site's rules. A zero or NULL restricts nothing. */
struct rule_set {
    int64_t first_price, other_price; /* on the site's first machine, and on its others */
    bool is_prepaid;
    /* These limit the QoS `normal`. The QoS `high` has no limits. */
    uint32_t most_running, most_gpus, most_time_s;
    const struct person *only_user;
    const char *text;
};

/* What a site lends to one other. A zero or NULL restricts nothing. */
struct loan_terms {
    bool is_given, is_for_preemptible, is_for_a100;
    uint32_t gpus;
    uint32_t opens_minute, closes_minute; /* of the day */
    const struct machine *only_machine;
    const struct person *only_user;
};

/* One version of a site's policy. */
struct policy_version {
    struct loan_terms loans[MOST_SITES];
    unsigned revoked; /* a bit for each machine */
};

struct member_site {
    const char *name;
    uint32_t number;
    struct keys keys;
    Certificate *certificate;
    struct person *admin;
    const struct machine *first_machine; /* it is large enough for every job, and never revoked */
    bool has_qos;
    bool has_group; /* the grid's first user pays from a group's account here */
    /* All the versions that its operator has written. The broker need not have the last. */
    struct rule_set rules[MOST_VERSIONS];
    struct policy_version policies[MOST_VERSIONS];
    uint32_t rules_count, policy_count;
    /* For each user, the credit that the operator has sent, and that the broker has confirmed. */
    int64_t credit_sent[MOST_USERS], credit_confirmed[MOST_USERS];
};

/* Files that a user sends with any number of submissions. */
struct file_set {
    struct hash index;
};

/* A job as its user submitted it, and what has really happened to it. */
struct task {
    uint64_t id; /* 0 until the broker has acknowledged it */
    const struct person *owner;
    const struct task *prerequisite; /* the first job of the submission that it depends on */
    const struct file_set *files;    /* NULL if it sends none */
    unsigned sites;                  /* a bit for each site that its user allowed */
    uint32_t gpus, limit_s;
    bool is_preemptible, is_high, is_portable;
    bool starts_submission, has_outputs;
    uint32_t group_size; /* how many jobs an action on its id applies to */
    uint32_t max_attempts, starts;
    uint32_t live; /* how many of its attempts are running and not frozen */
    int exit_code;
    int64_t run_us; /* how long it must run to finish */
    int64_t ran_us; /* the total over its attempts that have ended */
    bool ran_to_its_end, was_harmed, was_cancelled;
    bool was_declared_lost;    /* an operator has declared its node lost, or revoked it */
    bool is_newer_than_backup; /* it was submitted after the last backup */
    bool may_be_gone;          /* a backup that may lack it has been restored */
    bool is_restored;          /* the broker has been restored, and nobody has released it since */
    JobState final_state;      /* PENDING until one has been saved */
};

/* An attempt that the broker has committed, and the rules that its site had at that moment. */
struct dispatch {
    AttemptId id;
    struct task *task;
    const struct machine *machine;
    const struct rule_set *rules;
    bool is_running; /* as far as limits are concerned */
    bool has_started, is_charged;
};

struct job_process {
    struct status_file status;
    struct task *task;
    struct dispatch *dispatch;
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

/* A request to the broker, which is sent again on a new connection until it is answered. */
struct call {
    struct connection connection;
    const Message *request; /* NULL if there is none */
    blob transfer;          /* what to ask of the file store, if `request` opens files */
    const FilesGrant *grant;
    blob transfer_reply;
    int64_t dial_us, transfer_us;
};

/* All of it is zero if the broker no longer accepts the caller's key. */
struct answer {
    const Message *message; /* NULL if the answer is the file store's */
    enum transfer_code code;
    blob body;
};

struct machine {
    struct actor actor;
    struct member member;
    struct member_site *site;
    bool is_revoked; /* its operator has decided so, whether or not the broker knows yet */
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
    VEC(struct stager_process *) stagers;
};

struct person {
    struct actor actor;
    struct member member;
    struct member_site *site;
    struct call call;
    void (*take_answer)(struct person *person, const struct answer *answer);

    /* These are a user's. */
    struct file_set file_sets[FILE_SETS_PER_USER];
    const SignedSealingKey *kept_keys[MOST_SITES];
    struct task *first_task; /* this and the next two describe the request that is under way */
    uint32_t task_count;
    struct submission_parts parts;

    /* These are an operator's, and describe the request that is under way. */
    struct key_plan key_plan;
    struct key_change key_change;
    const struct person *credited;
    int64_t credit;
};

struct world {
    uint64_t seed, random, trace;
    bool verbose, faults_are_over, was_restored;
    int64_t now_us, fault_period_us;
    struct arena arena;
    struct actor *current;
    struct actor broker_actor;
    struct broker *broker;
    struct keys broker_keys;
    uint32_t lease_s, keep_s;
    int64_t broker_returns_us;
    struct member_site sites[MOST_SITES];
    struct machine machines[MOST_MACHINES];
    struct person people[MOST_PEOPLE]; /* the users, and then the operators */
    struct task tasks[MOST_TASKS];
    uint32_t site_count, machine_count, people_count, task_count, most_tasks;
    VEC(struct dispatch *) dispatches;
    bool broker_has_changed; /* it has started or committed since it was last checked */
    bool restrictions_are_lifted;
    /* How many of a thousand frames or messages are lost, sent twice or delayed. */
    uint32_t lost, doubled, late;
    struct buffer backup;
    int64_t restore_us; /* the backup is restored shortly before this time, unless it is 0 */
};

extern struct world world;

/* NOLINTBEGIN(bugprone-macro-parentheses): `each` is being declared */
#define EACH_SITE(each)                                                                            \
    for (struct member_site *each = world.sites; each < world.sites + world.site_count; each++)
#define EACH_MACHINE(each)                                                                         \
    for (struct machine *each = world.machines; each < world.machines + world.machine_count; each++)
#define EACH_PERSON(each)                                                                          \
    for (struct person *each = world.people; each < world.people + world.people_count; each++)
#define EACH_TASK(each)                                                                            \
    for (struct task *each = world.tasks; each < world.tasks + world.task_count; each++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* runtime.c */
uint32_t chance_below(uint32_t bound);
int64_t chance_us(int64_t most_us);
/* Returns true once in this many calls, and then counts the event, until the faults are over. */
bool fault_strikes(uint32_t one_in, const char *event);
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

/* calls.c */
void call_init(struct call *call, const struct member *member);
/* `transfer` is empty unless the request opens files. It must last until the answer. */
void call_start(struct call *call, const Message *request, blob transfer);
/* Returns whether the answer has come. The caller must then start another call, or hang up. */
bool call_step(struct call *call, struct arena *arena, struct answer *answer);
void call_hang_up(struct call *call);
blob transfer_request(enum transfer_code code, blob body);
void person_ask(struct person *person, const Message *request, blob transfer,
                void (*take_answer)(struct person *person, const struct answer *answer));
void person_step(struct person *person);

/* disk.c */
/* Returns the name of the actor's folder. */
struct path disk_folder(const struct actor *actor);
bool disk_is_full(void);
/* Returns a file's content, whose `data` is NULL if there is no such file. */
blob disk_read(const char *path);
void disk_remove(const char *path);
void disk_rename(const char *from, const char *to);
void disk_erase(void);

/* filestore.c */
struct filestore *filestore_start(void);
void filestore_erase(void);
/* Returns how many submissions hold these files. */
int filestore_holds(const struct file_set *files);
/* Returns whether it has the attempt's outputs, or else a note that says why not. */
bool filestore_has_outputs(const AttemptId *id);

/* stagers.c */
void stagers_step(struct machine *machine);
void stagers_kill_one(struct machine *machine);
/* Returns whether no stager runs, and none is still to be started for a job's outputs. */
bool stagers_are_done(const struct machine *machine);
/* Returns the manifest that stands for an attempt's outputs. */
FileManifest outputs_manifest(const AttemptId *id);

/* machine.c */
struct machine *machine_here(void);
void process_die(struct job_process *process);
int64_t process_lease_end_us(const struct machine *machine, const struct job_process *process);
int64_t machine_next_us(const struct machine *machine);
void machine_advance(struct machine *machine);
void machine_kill_supervisor(struct machine *machine);
void machine_power_off(struct machine *machine);
void machine_free(struct machine *machine);

/* host.c */
bool machine_has_account(const struct machine *machine, const struct person *user);
const char *machine_gpu_uuid(const struct machine *machine, uint32_t index);

/* setup.c */
#define BROKER_DISK "broker"
void grid_create(void);

/* grid.c */
void broker_boot(void);
void broker_crash(bool told);
void worker_boot(struct machine *machine);
void worker_crash(struct machine *machine);
void grid_back_up(void);
void grid_restore(void);

/* jobs.c */
/* Makes up the user's next submission. Returns false if the world has no room for more tasks. */
bool jobs_invent(struct person *user);

/* users.c */
void user_decide(struct person *user);

/* operators.c */
void operator_decide(struct person *admin);
/* Sends again what a restore or a late request has undone, once the faults have stopped. */
void operator_repair(struct person *admin);

/* rules.c */
/* These add a version. It restricts nothing once `restrictions_are_lifted` is set. */
void rules_invent(struct member_site *site);
void policy_invent(struct member_site *site);
/* Returns the name of the site's last rules, by which rules_in_force knows them. */
char *rules_name(const struct member_site *site);
SignedSitePolicy *policy_sign(const struct member_site *site);
/* These return the version that is in the broker's store. */
const struct rule_set *rules_in_force(const struct member_site *site);
const struct policy_version *policy_in_force(const struct member_site *site);
/* Returns the account that pays for the user's jobs at a site, under its name in that ledger. */
const char *account_at(const struct member_site *site, const struct person *user);
int64_t rules_price(const struct rule_set *rules, const struct machine *machine);
/* These two leave out what depends on the time, on money and on other jobs. */
bool rules_admit(const struct rule_set *rules, const struct task *task);
bool loan_admits(const struct loan_terms *loan, const struct machine *machine,
                 const struct task *task);

/* dispatches.c */
/* Call it as the broker commits. It checks each new attempt against its site's rules and loans. */
void dispatches_note(void);
/* Returns NULL if the broker has never committed this attempt. */
struct dispatch *dispatch_find(uint64_t job_id, uint64_t epoch, uint32_t serial);
void check_withdrawn_loans(void);
void check_launch(const struct machine *machine, const struct job_process *process,
                  const LaunchSpec *spec);

/* recovery.c */
/* Does what people would do every now and then once the faults have stopped. */
void recovery_review(void);
bool recovery_is_complete(void);
_Noreturn void recovery_give_up(void);

/* ledgers.c */
void check_ledgers(void);

/* secrets.c */
void check_is_sealed(blob bytes, const char *place);
/* Returns whether the machine has saved the sealing key that the broker gives out for its site. */
bool machine_has_newest_key(const struct machine *machine);
void check_secrets(void);

/* faults.c */
enum {
    FAULT_KINDS = 18
};
/* Injects one fault, of a kind that `kinds` has a bit for. */
void fault_inject(uint32_t kinds);
void fault_restore_if_due(void);

/* checks.c */
void check_start(const struct machine *machine, const struct job_process *process);
void check_thaw(const struct job_process *process);
void check_broker(void);
void check_outcomes(void);
