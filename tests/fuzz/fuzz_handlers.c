/*
 * Gives any Batch to the broker's handlers, as from an operator and from a worker. The grid has a
 * running job and has just been restored. The broker must be able to restart from whatever the
 * handlers save.
 */
#include <string.h>

#include "base/clock.h"
#include "broker/core/model/state.h"
#include "broker/db/restore.h"
#include "broker/recover.h"
#include "broker/routes.h"
#include "broker/service/deferred_replies.h"
#include "broker/service/effects.h"
#include "proto/auth/delegation.h"
#include "proto/auth/job_request.h"
#include "tests/fuzz/samples.h"

#define NOW_US (1800000000 * SECOND_US)
enum {
    OPERATOR_ID = 1,
    WORKER_ID = 2
};

static Registration *sample_registration(struct arena *arena)
{
    ARENA_NEW(arena, Registration, registration, REGISTRATION__INIT);
    ARENA_NEW(arena, Inventory, inventory, INVENTORY__INIT);
    ARENA_NEW(arena, Condition, condition, CONDITION__INIT);
    struct error error;

    REQUIRE(
        inventory_declare(arena, &(struct declaration){"a100:2", "8", "64G"}, inventory, &error));
    inventory->gpus[0]->uuid = "a";
    inventory->gpus[1]->uuid = "b";
    registration->inventory = inventory;
    registration->condition = condition;
    return registration;
}

static void seed_messages(struct arena *arena, const Message *first, const Message *second)
{
    Batch batch = BATCH__INIT;

    batch.messages = (Message *[]){(Message *)first, (Message *)second};
    batch.n_messages = 2;
    seed_bytes(codec_pack(arena, &batch));
}

static void seed_rules(struct arena *arena)
{
    RulesFile file = RULES_FILE__INIT;
    RulesQuery query = RULES_QUERY__INIT;

    file.text =
        blob_of_text("[partition a100]\nnodes = n[1-2]@home\nprice = 2\n[qos normal]\n"
                     "users = lab\n[group lab]\nmembers = a, b@c\n[alias feature]\nx = n1\n");
    query.with_text = query.with_other_sites = true;
    seed_messages(arena, MESSAGE_OF(LOAD_RULES, load_rules, &file),
                  MESSAGE_OF(READ_RULES, read_rules, &query));
}

static void seed_a_workers_messages(struct arena *arena)
{
    JobRecord record = {PROTOBUF_C_MESSAGE_INIT(&job_record__descriptor),
                        .attempts = 1,
                        .serial = 1,
                        .n_gpu_uuids = 1,
                        .gpu_uuids = (char *[]){"a"},
                        .cpus = 1};
    AttemptId running = attempt_id_of(1, &record), unknown = attempt_id_of(9, &record);
    Outcome outcome = OUTCOME__INIT;
    AttemptReport job = ATTEMPT_REPORT__INIT;
    NodeReport report = NODE_REPORT__INIT;
    GpuCondition gpu = GPU_CONDITION__INIT;
    Registration *registration = sample_registration(arena);

    outcome.id = job.id = &unknown;
    outcome.end_reason = END_REASON__END_REASON_EXITED;
    job.user_transport_key = key_blob(sample_keys(SAMPLE_OPERATOR)->transport_public);
    job.resources = sample_spec(arena, NULL)->resources;
    job.record = &record;
    job.outcome = &outcome;
    seed_messages(arena, MESSAGE_OF(RECONCILE, reconcile, &job),
                  MESSAGE_OF(REGISTRATION, registration, registration));
    job.outcome = NULL;
    registration->live = (AttemptReport *[]){&job};
    registration->attempts = (AttemptId *[]){&running, &unknown};
    registration->n_live = 1;
    registration->n_attempts = 2;
    outcome.id = &running;
    seed_messages(arena, MESSAGE_OF(REGISTRATION, registration, registration),
                  MESSAGE_OF(OUTCOME, outcome, &outcome));
    gpu.uuid = "b";
    gpu.foreign = (ForeignUse *[]){&(ForeignUse)FOREIGN_USE__INIT};
    gpu.n_foreign = 1;
    report.inventory = registration->inventory;
    report.condition = &(Condition){PROTOBUF_C_MESSAGE_INIT(&condition__descriptor), "", 1,
                                    (GpuCondition *[]){&gpu}};
    seed_messages(arena, MESSAGE_OF(REGISTRATION, registration, registration),
                  MESSAGE_OF(REPORT, report, &report));
}

static void seed_messages_about_rules(struct arena *arena, JobRef *ref)
{
    Credit credit = {PROTOBUF_C_MESSAGE_INIT(&credit__descriptor), "olga", 5, "note"};
    Reservation reservation = {PROTOBUF_C_MESSAGE_INIT(&reservation__descriptor),
                               "paper",
                               "olga",
                               0,
                               2 * NOW_US,
                               .made_by = ""};
    ReservationRequest wanted = {PROTOBUF_C_MESSAGE_INIT(&reservation_request__descriptor),
                                 &reservation,
                                 false,
                                 "node",
                                 1,
                                 "a100"};
    LedgerQuery ledger = {PROTOBUF_C_MESSAGE_INIT(&ledger_query__descriptor), 1};
    LedgerQuery borrowed = {ledger.base, 1, "home"}, former = {ledger.base, 0, "", 1};

    seed_messages(arena, MESSAGE_OF(CREDIT, credit, &credit),
                  MESSAGE_OF(READ_LEDGER, read_ledger, &ledger));
    seed_messages(arena, MESSAGE_OF(CONFIRM_ENTRIES, confirm_entries, &(Signed)SIGNED__INIT),
                  MESSAGE_OF(READ_LEDGER, read_ledger, &(LedgerQuery)LEDGER_QUERY__INIT));
    seed_messages(arena, MESSAGE_OF(READ_LEDGER, read_ledger, &borrowed),
                  MESSAGE_OF(READ_LEDGER, read_ledger, &former));
    seed_messages(arena, MESSAGE_OF(RESERVE, reserve, &wanted), MESSAGE_OF(WHY, why, ref));
    seed_messages(arena, MESSAGE_OF(READ_USAGE, read_usage, &(UsageQuery)USAGE_QUERY__INIT),
                  MESSAGE_OF(ASK_QUOTE, ask_quote, sample_spec(arena, NULL)->resources));
}

static void seed_messages_about_sites(struct arena *arena, JobRef *ref)
{
    Name name = {PROTOBUF_C_MESSAGE_INIT(&name__descriptor), "node@home"};
    TunnelRequest tunnel_request = {PROTOBUF_C_MESSAGE_INIT(&tunnel_request__descriptor), ref,
                                    &(Signed)SIGNED__INIT};
    TunnelReply tunnel_reply = {PROTOBUF_C_MESSAGE_INIT(&tunnel_reply__descriptor), 1,
                                tunnel_request.handshake, .refusal = ""};
    SignedSitePolicy site_policy = {PROTOBUF_C_MESSAGE_INIT(&signed_site_policy__descriptor),
                                    tunnel_request.handshake, &(Certificate)CERTIFICATE__INIT};

    seed_messages(arena, MESSAGE_OF(FIND_MEMBERS, find_members, &name),
                  MESSAGE_OF(REVOKE_SITE, revoke_site, &name));
    seed_messages(arena, MESSAGE_OF(TUNNEL_REQUEST, tunnel_request, &tunnel_request),
                  MESSAGE_OF(TUNNEL_REPLY, tunnel_reply, &tunnel_reply));
    seed_messages(arena, MESSAGE_OF(SITE_POLICY, site_policy, &site_policy),
                  EMPTY_MESSAGE(LIST_SITES, list_sites));

    MoveNotice notice = {PROTOBUF_C_MESSAGE_INIT(&move_notice__descriptor), site_policy.site_policy,
                         site_policy.signer};

    seed_messages(arena, MESSAGE_OF(ANNOUNCE_MOVE, announce_move, &notice),
                  MESSAGE_OF(ABSENT_MEMBERS, absent_members, &(AbsentMembers)ABSENT_MEMBERS__INIT));
}

static void seed_messages_about_moving(struct arena *arena)
{
    const struct keys *keys = sample_keys(SAMPLE_USER);
    Grid grid = {PROTOBUF_C_MESSAGE_INIT(&grid__descriptor), "there:1", key_blob(keys->public),
                 key_blob(keys->transport_public)};
    Closure closure = {PROTOBUF_C_MESSAGE_INIT(&closure__descriptor),
                       blob_of(keys->public, NONCE_BYTES), &grid, "lab"};
    DepartureRequest depart = {PROTOBUF_C_MESSAGE_INIT(&departure_request__descriptor),
                               DEPARTURE_STEP__DEPARTURE_CLOSE, &closure};
    ExportQuery query = {PROTOBUF_C_MESSAGE_INIT(&export_query__descriptor), closure.move_id};
    ArrivalRequest arrive = {PROTOBUF_C_MESSAGE_INIT(&arrival_request__descriptor),
                             ARRIVAL_STEP__ARRIVAL_BEGIN, closure.move_id};

    seed_messages(arena, MESSAGE_OF(DEPART, depart, &depart),
                  MESSAGE_OF(READ_EXPORT, read_export, &query));
    seed_messages(arena,
                  MESSAGE_OF(UNFETCHED_JOBS, unfetched_jobs, &(UnfetchedJobs)UNFETCHED_JOBS__INIT),
                  MESSAGE_OF(ARRIVE, arrive, &arrive));
}

static void seed_messages_about_job_credentials(struct arena *arena, JobRef *ref)
{
    Control control = {PROTOBUF_C_MESSAGE_INIT(&control__descriptor), ACTION__ACTION_SIGNAL, ref,
                       .signal = 10};
    JobTicket ticket = {PROTOBUF_C_MESSAGE_INIT(&job_ticket__descriptor),
                        &(AttemptId)ATTEMPT_ID__INIT};
    JobQuery query = {PROTOBUF_C_MESSAGE_INIT(&job_query__descriptor), .user = "", .n_ids = 2,
                      .ids = (uint64_t[]){1, 99}, .last_id = 100};
    Requeue *requeue = requeue_sign(arena, sample_keys(SAMPLE_OPERATOR),
                                    key_blob(sample_keys(SAMPLE_BROKER)->public), 1);

    seed_messages(arena, MESSAGE_OF(CONTROL, control, &control),
                  MESSAGE_OF(REQUEUE, requeue, requeue));
    seed_messages(arena, MESSAGE_OF(LIST_JOBS, list_jobs, &query),
                  MESSAGE_OF(PRESENT_TICKET, present_ticket, &ticket));
}

static void seed_messages_about_sealing_keys(struct arena *arena)
{
    const struct keys *own = sample_keys(SAMPLE_OPERATOR);
    SealingKey key = SEALING_KEY__INIT;
    SignedSealingKey signed_key = SIGNED_SEALING_KEY__INIT;
    KeyChange change = KEY_CHANGE__INIT;
    KeyReport report = KEY_REPORT__INIT;
    KeyQuery query = KEY_QUERY__INIT;
    PairKeyRequest answer = PAIR_KEY_REQUEST__INIT;
    Message *with_change = EMPTY_MESSAGE(CHANGE_KEYS, change_keys);

    key.version = 1;
    key.excluded = key_blob(sample_keys(SAMPLE_USER)->public);
    report.grant = answer.grant = grant_secret(arena, key_blob(own->transport_public),
                                               site_secret_generate(arena, &key, NULL));
    signed_key.sealing_key = signed_make(arena, own, PURPOSE_SEALING_KEY, &key);
    signed_key.signer = answer.user = sample_certificate(arena);
    report.newest = change.sealing_key = &signed_key;
    report.proof = key_proof_make(arena, own, answer.user, key.key);
    change.grants = &report.grant;
    change.n_grants = 1;
    with_change->key_change = &change;
    query.report = &report;
    query.sites = (char *[]){"home"};
    query.n_sites = 1;
    query.with_holders = query.with_lenders = true;
    query.earlier_keys_of = "olga";
    seed_messages(arena, with_change, MESSAGE_OF(READ_KEYS, read_keys, &query));
    seed_messages(arena, MESSAGE_OF(REGISTRATION, registration, sample_registration(arena)),
                  MESSAGE_OF(GRANT_PAIR_KEYS, grant_pair_keys, &answer));
}

void fuzz_seeds(struct arena *arena)
{
    JobRef ref = {PROTOBUF_C_MESSAGE_INIT(&job_ref__descriptor), 1, true, 1};
    Control control = {PROTOBUF_C_MESSAGE_INIT(&control__descriptor), ACTION__ACTION_CANCEL, &ref};
    NodeControl wanted = {PROTOBUF_C_MESSAGE_INIT(&node_control__descriptor),
                          NODE_ACTION__NODE_ACTION_LOSE, "node", "why"};
    LogQuery log = {PROTOBUF_C_MESSAGE_INIT(&log_query__descriptor), &ref, 1, &(uint64_t){7}};
    EndingsQuery endings = {PROTOBUF_C_MESSAGE_INIT(&endings_query__descriptor), 1, 3, true};

    seed_a_workers_messages(arena);
    seed_messages_about_sealing_keys(arena);
    seed_rules(arena);
    seed_messages_about_rules(arena, &ref);
    seed_messages_about_sites(arena, &ref);
    seed_messages_about_moving(arena);
    seed_messages_about_job_credentials(arena, &ref);
    seed_messages(arena, MESSAGE_OF(CONTROL, control, &control), MESSAGE_OF(SHOW, show, &ref));
    seed_messages(arena, MESSAGE_OF(CONTROL_NODE, control_node, &wanted),
                  MESSAGE_OF(READ_LOG, read_log, &log));
    seed_messages(arena, MESSAGE_OF(LIST_JOBS, list_jobs, &(JobQuery)JOB_QUERY__INIT),
                  MESSAGE_OF(LIST_GPUS, list_gpus, &(GpuQuery)GPU_QUERY__INIT));
    seed_messages(arena, MESSAGE_OF(READ_ENDINGS, read_endings, &endings),
                  MESSAGE_OF(SHOW, show, &ref));
    seed_messages(arena, MESSAGE_OF(READ_BACKUP, read_backup, &(BackupQuery)BACKUP_QUERY__INIT),
                  MESSAGE_OF(WAIT, wait, &(Wait)WAIT__INIT));
}

static struct session *connect_as(struct broker *broker, uint32_t id)
{
    const struct keys *keys = sample_keys(id == WORKER_ID ? SAMPLE_USER : SAMPLE_OPERATOR);
    Claim claim = id == WORKER_ID ? claim_make(ROLE__ROLE_WORKER, "node", keys)
                                  : claim_make(ROLE__ROLE_OPERATOR, "olga", keys);
    Principal principal = {PROTOBUF_C_MESSAGE_INIT(&principal__descriptor), id, &claim, "home"};
    struct route route = {.fd = (int)id};
    struct key name = key_of_text(id == WORKER_ID ? "node" : "user");

    key_add_text(&name, "home");
    key_add_text(&name, claim.name);
    memcpy(route.transport_key, keys->transport_public, KEY_BYTES);
    store_save(broker->store, TABLE_PRINCIPALS, key_of_bytes(claim.transport_key), &principal);
    store_put(broker->store, TABLE_MEMBERS, key_of_id(id), claim.transport_key);
    store_put(broker->store, TABLE_NAMES, name, claim.transport_key);
    store_put(broker->store, TABLE_SITES, key_of_text("home"), (blob){0});
    return session_open(&broker->sessions, &route, &broker->keys, &principal);
}

static void boot(struct broker *broker)
{
    static struct partition priced = {"all", "", "", .price = 1000000};
    struct error error;

    *broker = (struct broker){.keys = *sample_keys(SAMPLE_BROKER),
                              .address = "",
                              .now_us = NOW_US,
                              .store = store_open("broker", &broker_schema, NULL)};
    config_load(NULL, &broker->config, &error);
    broker->config.rules.partitions.items = &priced;
    broker->config.rules.partitions.len = 1;
    broker_recover(broker);
}

static void decide(struct broker *broker)
{
    broker->core->startup_grace_until_us = 0;
    core_schedule(broker->core, NOW_US);
    broker_apply(broker);
    deferred_resume_all(broker);
}

/* This runs only once, since signing is slow. Each input's changes to the store are discarded. */
static void set_up_grid(struct arena *arena)
{
    blob spec = codec_pack(arena, sample_spec(arena, "0-2"));
    struct broker broker;

    boot(&broker);
    broker_handle(&broker, connect_as(&broker, WORKER_ID),
                  MESSAGE_OF(REGISTRATION, registration, sample_registration(arena)));
    broker_handle(&broker, connect_as(&broker, OPERATOR_ID),
                  MESSAGE_OF(SUBMIT, submit,
                             submission_sign(
                                 arena, sample_keys(SAMPLE_OPERATOR), key_blob(broker.keys.public),
                                 &(struct submission_parts){sample_context(arena), &spec, 1})));
    decide(&broker);
    REQUIRE(broker.core->queue.running == 1 && broker.core->queue.waiting == 2);
    broker_free(&broker);
    restore_begin_epoch(broker.store, (struct restore_floor){0}, NOW_US);
}

void fuzz_one(struct arena *arena, blob input)
{
    static bool is_set_up;
    const Batch *batch = codec_unpack(arena, &batch__descriptor, input);
    struct broker broker;

    if (!is_set_up)
        set_up_grid(arena);
    is_set_up = true;
    if (!batch)
        return;
    boot(&broker);

    struct session *senders[] = {connect_as(&broker, OPERATOR_ID), connect_as(&broker, WORKER_ID)};

    for (size_t i = 0; i < batch->n_messages * ARRAY_LEN(senders); i++) {
        broker_handle(&broker, senders[i % 2], batch->messages[i / 2]);
        decide(&broker);
    }
    broker_free(&broker);
    boot(&broker);
    broker_free(&broker);
    store_close(broker.store);
}
