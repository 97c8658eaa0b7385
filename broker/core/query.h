/*
 * The questions that can be asked of the core. None of them changes a job or a node. Some bring
 * the queue's order or a cache up to date, and so take a core that is not const.
 *
 * Callers may read the jobs, runs, users, nodes and rules that these functions return, and may call
 * the functions of model/job.h, run.h, request.h and rules.h that take them as const. The pointers
 * are valid until the next event. Jobs are found by id with the functions of model/job_index.h.
 */
#pragma once

#include "broker/core/model/job.h"
#include "broker/core/model/job_index.h"
#include "broker/core/model/sort_key.h"
#include "proto/wire.pb-c.h"

struct core;

/* The grid as a whole (query.c) */

struct core_totals {
    uint64_t unfinished, running; /* jobs */
    uint64_t passes;              /* scheduling passes since the start */
    uint64_t epoch, first_job_id; /* see core_restore_epoch */
    uint32_t nodes, unreconciled_nodes;
    uint32_t users; /* those whom the core has dealt with since the start */
};

struct core_totals core_totals(const struct core *core);
/* Returns the rules whose grid's part is in force. For anything else, ask core_site_rules. */
const struct rules *core_rules(const struct core *core);
/* Returns the rules that hold on the site's nodes, which are `rules_none` if it has none. */
const struct rules *core_site_rules(const struct core *core, const char *site_name);
/* Returns the first thing in the site's rules that is allowed but is likely a mistake, or "". */
const char *core_rules_warning(const struct core *core, const char *site_name, struct arena *arena);
/* Returns how many GPUs the partition has, by its index in the site's rules. */
uint32_t core_partition_gpus(const struct core *core, const char *site_name, size_t index);

/* See sites_rule_kinds. */
struct rule_kinds core_rule_kinds(const struct core *core, char *const *sites, size_t site_count);

/*
 * These set the policy or the placement of a name in the rules, and return false if there is none.
 */
bool rules_set_policy(struct rules *rules, const char *name);
bool rules_set_placement(struct rules *rules, const char *name);
/* These return the names that are known, as a list for a message. */
const char *rules_policy_names(void);
const char *rules_placement_names(void);
const char *rules_policy_name(const struct rules *rules);
const char *rules_placement_name(const struct rules *rules);
/* Returns words to follow "The queue is ordered by". */
const char *rules_policy_order(const struct rules *rules);

/* Users, nodes, sites, reservations and accounts (query.c) */

/* The user must exist in the catalog. */
const struct user *core_user(struct core *core, uint32_t id);
/* Returns NULL if no node has that id. */
const struct node *core_node(const struct core *core, uint32_t id);
/* Returns the next node by id, or the first one if `node` is NULL. */
const struct node *core_node_after(const struct core *core, const struct node *node);
/* Whether the node is at the user's own site or is lent to them. `name` is without the site. */
bool core_node_may_serve(struct core *core, uint32_t node_id, uint32_t user_id, const char *name,
                         const char *site);
/* Returns the name of a site that the core knows, or NULL if `index` is past the last. */
const char *core_site_name(const struct core *core, size_t index);
bool core_site_lends_to(struct core *core, const char *lender, const char *borrower);
/* Sets the name, the counts of nodes and GPUs, and the figures of the site's connection. */
void core_describe_site(struct core *core, const char *name, SiteInfo *info);
size_t core_reservation_count(const struct core *core);
/* Dropping a reservation moves the last one into its place. */
const Reservation *core_reservation(const struct core *core, size_t index);
/* Counts the jobs of outsiders that may still run on the reservation's nodes when it starts. */
uint64_t core_count_overlapping_jobs(const struct core *core, const Reservation *reservation);
/* Returns the balance of every account, in the order of their names. */
Balance **core_balances(const struct core *core, int64_t now_us, struct arena *arena,
                        size_t *count);

/* Jobs (query_jobs.c) */

/*
 * Returns the first unfinished job with an id from `from_id` to before `end_id` that is blocked or
 * is not, as asked; or NULL. A `user_id` of 0 stands for any user.
 */
struct job *core_find_job(const struct core *core, uint64_t from_id, uint64_t end_id,
                          uint32_t user_id, bool is_blocked);
/* Returns the user's first running job, or else their first waiting one, or NULL. */
struct job *core_first_job_of(struct core *core, uint32_t user_id);
/* Returns the job's record, with the time that it has run so far. It borrows from the job. */
JobRecord core_job_record(const struct job *job, int64_t now_us);

struct job_position {
    uint32_t ordinal;  /* see queue_ordinal */
    bool has_sort_key; /* the job is eligible to start, and so has a place in the queue */
    struct sort_key sort_key;
    const char *reason; /* why it waits, or what is unusual about its run, or "" */
};

struct job_position core_job_position(struct core *core, struct job *job, int64_t now_us);
/* Sets the record, the place in the queue and the warning in `info`. It borrows from the job. */
void core_describe_job(struct core *core, struct job *job, int64_t now_us, struct arena *arena,
                       JobInfo *info);

/* Why jobs wait, and what they would cost (query_waiting.c) */

/* Returns why a job that is not running waits, as one of Slurm's reason codes. */
const char *core_wait_reason(struct core *core, struct job *job, int64_t now_us);
/* Explains in full why a job waits. Call core_schedule first, so that it is not about to start.
 * `any_site` is as in its JobSpec. */
void core_explain(struct core *core, struct job *job, bool any_site, int64_t now_us,
                  struct arena *arena, Explanation *out);
/* Returns why the job's dependencies can never be met, or NULL if they still can. */
const char *core_blocked_cause(const struct core *core, const struct job *job, struct arena *arena);
/* Returns what could keep a job that has just been submitted waiting for good, or "". */
const char *core_submit_warning(struct core *core, uint64_t job_id, int64_t now_us,
                                struct arena *arena);
/*
 * Returns a notice for someone who waits for a job, if it or a job that it depends on is kept back
 * by more than the queue; or NULL.
 */
const char *core_wait_notice(struct core *core, struct job *job, int64_t now_us, int64_t steady_us,
                             struct arena *arena);
/* Adds to a refusal the --site at which the request could run, if there is one. */
void core_advise_other_sites(struct core *core, uint32_t user_id, struct resource_request *request,
                             int64_t now_us, struct error *refusal);
/*
 * Prices a request, as a range over the sites whose rules would let this user run it. Returns false
 * if no partition would take it.
 */
bool core_quote(struct core *core, uint32_t user_id, struct resource_request *request, Quote *quote,
                struct error *error);
/*
 * Also sets the quote's warning if the job would be refused, and then its text is in `error`. For
 * one site's price, name only that site in `reach`.
 */
bool core_quote_resources(struct core *core, uint32_t user_id, const Resources *wanted,
                          const Reach *reach, Quote *quote, struct error *error);

/*
 * Nodes and GPUs as one user sees them (query_nodes.c). A GPU is free to the user if a job that
 * they submitted now would start on it. Call core_schedule first, so that no job is about to start.
 */

struct viewer {
    uint32_t user_id;
    const char *site;
    const char *refusal; /* why the broker takes no new job at present, or NULL */
};

struct node_gpu {
    uint32_t node_id;
    Gpu *gpu;
};

/* Lists the nodes that have not been revoked. */
void core_list_nodes(struct core *core, struct viewer viewer, int64_t now_us, struct arena *arena,
                     NodeList *out);
/*
 * Lists those of `gpus` that pass the query's `site` and `only_free`. For a GPU in use it sets
 * `job_id`, and leaves the names of the user and their site to the caller.
 */
void core_list_gpus(struct core *core, struct viewer viewer, const GpuQuery *query,
                    const struct node_gpu *gpus, size_t count, int64_t now_us, struct arena *arena,
                    GpuList *out);
/* Sets all of the summary but the broker's pid. */
void core_summarize(struct core *core, struct viewer viewer, int64_t now_us, struct arena *arena,
                    Summary *out);
