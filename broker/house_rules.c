#include "broker/house_rules.h"

#include <string.h>
#include <utlist.h>

#include "base/dates.h"
#include "base/lists.h"
#include "broker/books.h"
#include "broker/core/policy.h"
#include "broker/files.h"
#include "broker/members.h"

enum {
    MOST_BOOKINGS = 256,
    LIST_MOST_BYTES = 4096
};

/* The first thing that is allowed, and is more likely a slip. */
static const char *rules_warning(struct broker *broker)
{
    const struct rules *rules = broker->core.rules;
    const struct amount *totals = broker->core.cluster.partition_totals;

    TREE_EACH (node, &broker->core.cluster.nodes, struct node, in_cluster)
        for (size_t i = 0; rules->partitions.len && i < node->inventory->n_gpus; i++)
            if (!node->devices[i].partitions)
                return arena_printf(&broker->arena,
                                    "node %s has a GPU (%s) that is in no partition, and so has no "
                                    "price or time limit",
                                    node->name, node->devices[i].gpu->model);
    for (size_t i = 0; i < rules->partitions.len; i++)
        if (rules->partitions.items[i].price && !rules->partitions.items[i].cpus_per_gpu &&
            totals[i].cpus && !totals[i].gpus)
            return arena_printf(&broker->arena,
                                "partition %s has no GPUs, so it charges nothing; with "
                                "cpus_per_gpu = 1 its price is for each core",
                                rules->partitions.items[i].name);
    return rules->qos.len && !rules_qos(rules, rules->default_qos)
               ? "there is no default_qos, so a job without --qos is under no limit"
               : "";
}

void handle_reload(struct broker *broker, struct session *session, const Message *message)
{
    struct config fresh, before = broker->config;
    struct error error;

    (void)message;
    if (!broker->config_path) {
        session_refuse(&broker->sessions, session,
                       "the broker has no file of rules; start it with --config FILE");
        return;
    }
    if (!config_load(broker->config_path, &fresh, &error)) {
        session_refuse(&broker->sessions, session, "%s; the old rules stay", error.text);
        return;
    }
    broker->config = fresh;
    core_set_rules(&broker->core, &broker->config.rules);
    rules_free(&before.rules);
    broker->prune_us = 0;
    files_set_rules(broker);
    /* A peer keeps the heartbeat that it was welcomed with, so each must come again. */
    broker->greets_again =
        fresh.heartbeat_us != before.heartbeat_us || fresh.keep_s != before.keep_s;
    books_note_action(broker, session, "reloaded %s", broker->config_path);
    session_done(&broker->sessions, session, 1, rules_warning(broker));
}

static PartitionInfo *describe_partition(struct broker *broker, size_t index)
{
    const struct partition *partition = &broker->core.rules->partitions.items[index];
    ARENA_NEW(&broker->arena, PartitionInfo, info, PARTITION_INFO__INIT);

    info->name = (char *)partition->name;
    info->gpu_model = (char *)partition->gpu_model;
    info->nodes = (char *)partition->nodes;
    info->gpus = (uint32_t)broker->core.cluster.partition_totals[index].gpus;
    info->cpus_per_gpu = partition->cpus_per_gpu;
    info->mem_per_gpu_mib = partition->mem_per_gpu_mib;
    info->min_gpus = partition->min_gpus;
    info->default_time_s = partition->default_time_s;
    info->max_time_s = partition->max_time_s;
    info->price = partition->price;
    return info;
}

static QosInfo *describe_qos(struct broker *broker, const struct qos *qos)
{
    const struct rules *rules = broker->core.rules;
    ARENA_NEW(&broker->arena, QosInfo, info, QOS_INFO__INIT);

    info->name = (char *)qos->name;
    info->users = (char *)qos->users;
    info->priority = qos->priority;
    info->max_running_per_user = qos->max_running_per_user;
    info->max_submitted_per_user = qos->max_submitted_per_user;
    info->max_gpus_per_user = qos->max_gpus_per_user;
    info->max_gpus_per_job = qos->max_gpus_per_job;
    info->max_time_s = qos->max_time_s;
    info->is_default = qos == rules_qos(rules, rules->default_qos);
    return info;
}

static AliasInfo *describe_alias(struct broker *broker, const struct alias *alias)
{
    ARENA_NEW(&broker->arena, AliasInfo, info, ALIAS_INFO__INIT);

    info->kind = (char *)alias_kind_names[alias->kind];
    info->name = (char *)alias->name;
    info->meaning = (char *)alias->meaning;
    return info;
}

void handle_read_rules(struct broker *broker, struct session *session, const Message *message)
{
    const struct rules *rules = broker->core.rules;
    RulesInfo info = RULES_INFO__INIT;

    (void)message;
    info.policy = (char *)rules->policy->name;
    info.order = (char *)rules->policy->order;
    info.currency = (char *)rules->currency;
    info.prepaid = rules->prepaid;
    info.warning = (char *)rules_warning(broker);
    session_charge_rows(session, tree_size(&broker->core.cluster.nodes));
    info.partitions = ARENA_ARRAY(&broker->arena, PartitionInfo *, rules->partitions.len);
    for (; info.n_partitions < rules->partitions.len; info.n_partitions++)
        info.partitions[info.n_partitions] = describe_partition(broker, info.n_partitions);
    info.qos = ARENA_ARRAY(&broker->arena, QosInfo *, rules->qos.len);
    VEC_EACH (qos, rules->qos)
        info.qos[info.n_qos++] = describe_qos(broker, qos);
    info.aliases = ARENA_ARRAY(&broker->arena, AliasInfo *, rules->aliases.len);
    VEC_EACH (alias, rules->aliases)
        info.aliases[info.n_aliases++] = describe_alias(broker, alias);
    session_send(&broker->sessions, session, MESSAGE_OF(RULES, rules, &info));
}

void handle_ask_quote(struct broker *broker, struct session *session, const Message *message)
{
    struct error error;
    Quote quote;

    if (!resources_validate(message->ask_quote, &error)) {
        session_refuse(&broker->sessions, session, "%s", error.text);
        return;
    }

    struct demand *demand = demand_get(&broker->core.demands, message->ask_quote, NULL);
    bool is_priced = core_quote(&broker->core, demand, &quote, &error);

    if (is_priced && !core_could_run(&broker->core, &(struct job_order){demand}, &error))
        quote.warning = error.text;
    if (is_priced)
        session_send(&broker->sessions, session, MESSAGE_OF(QUOTE, quote, &quote));
    else
        session_refuse(&broker->sessions, session, "%s", error.text);
    demand_release(&broker->core.demands, demand);
}

static bool drop_booking(struct broker *broker, const char *name)
{
    store_delete(broker->store, TABLE_BOOKINGS, key_of_text(name));
    return core_drop_booking(&broker->core, name);
}

static void drop_past_bookings(struct broker *broker)
{
    for (size_t i = broker->core.bookings.len; i-- > 0;)
        if (broker->core.bookings.items[i].terms->end_us <= broker->now_us)
            drop_booking(broker,
                         arena_strdup(&broker->arena, broker->core.bookings.items[i].terms->name));
}

void house_rules_drop_bookings(struct broker *broker, const char *site)
{
    for (size_t i = broker->core.bookings.len; i-- > 0;) {
        const Booking *terms = broker->core.bookings.items[i].terms;

        if (strcmp(name_split(terms->made_by).site, site) == 0)
            drop_booking(broker, arena_strdup(&broker->arena, terms->name));
    }
}

static size_t count_bookings(const struct broker *broker, const Principal *caller)
{
    size_t count = 0;

    VEC_EACH (booking, broker->core.bookings)
        count += member_shares_site(caller, booking->terms->made_by);
    return count;
}

void handle_list_bookings(struct broker *broker, struct session *session, const Message *message)
{
    BookingList list = BOOKING_LIST__INIT;

    (void)message;
    drop_past_bookings(broker);
    list.bookings = ARENA_ARRAY(&broker->arena, Booking *, broker->core.bookings.len);
    VEC_EACH (booking, broker->core.bookings) {
        list.bookings[list.n_bookings++] = booking->terms;
        session_charge_rows(session, booking->terms->n_nodes);
    }
    session_send(&broker->sessions, session, MESSAGE_OF(BOOKINGS, bookings, &list));
}

/* Also spells its users out, as the core knows them. */
static bool order_is_sound(struct broker *broker, const struct session *session,
                           const BookingOrder *order, struct error *error)
{
    Booking *booking = order->booking;
    struct buffer users = {0};
    const char *rest = booking->users;

    if (store_has(broker->store, TABLE_BOOKINGS, key_of_text(booking->name)))
        return FAIL(error, "there is a reservation %s already; see 'gpool reservations'",
                    booking->name);
    if (booking->start_us < 0 || booking->end_us <= MAX(booking->start_us, broker->now_us))
        return FAIL(error, "a reservation must end after its start, and in the future");
    if (count_bookings(broker, session->principal) >= MOST_BOOKINGS ||
        !text_fits(booking->users, LIST_MOST_BYTES) || !text_fits(order->nodes, LIST_MOST_BYTES) ||
        !text_fits(order->gpu_model, GPU_MODEL_MAX_BYTES))
        return FAIL(error, "a site can have %d reservations, with lists of up to %d bytes",
                    MOST_BOOKINGS, LIST_MOST_BYTES);
    for (struct list_item item; list_next(&rest, &item);) {
        const char *name = arena_copy(&broker->arena, item.text, item.len);
        const Principal *user = member_meant(broker, session->principal, ROLE__ROLE_USER, name);

        if (!user && !rules_group(broker->core.rules, name)) {
            buffer_free(&users);
            return FAIL(error, "there is no user or group '%s'", name);
        }
        buffer_printf(&users, "%s%s", users.len ? "," : "", user ? member_name(user) : name);
    }
    booking->users = arena_strdup(&broker->arena, buffer_text(&users));
    buffer_free(&users);
    return node_list_validate(order->nodes, error);
}

/* Others' jobs on its nodes that may still run at its start. */
static uint64_t count_overstayers(const struct broker *broker, const Booking *booking)
{
    const struct run *run;
    uint64_t count = 0;

    for (size_t i = 0; i < booking->n_nodes; i++)
        DL_FOREACH (cluster_node(&broker->core.cluster, booking->nodes[i]->node_id)->runs, run)
            count += run->limit_us > booking->start_us &&
                     !rules_list_admits(broker->core.rules, booking->users,
                                        run->job->submission->user->name);
    return count;
}

static bool add_booking(struct broker *broker, const struct session *session,
                        const BookingOrder *order, BookingList *reply, struct error *error)
{
    Booking *booking = order->booking;

    if (!order_is_sound(broker, session, order, error) ||
        !core_plan_booking(&broker->core, &broker->arena, session->principal->site, order, booking,
                           error))
        return false;

    uint64_t jobs = count_overstayers(broker, booking);

    booking->made_by = member_name(session->principal);
    core_add_booking(&broker->core, booking);
    store_save(broker->store, TABLE_BOOKINGS, key_of_text(booking->name), booking);
    books_note_action(broker, session, "made reservation %s for %s, from %s to %s", booking->name,
                      *booking->users ? booking->users : "maintenance",
                      format_moment(booking->start_us).text, format_moment(booking->end_us).text);
    reply->bookings = (Booking **)&order->booking;
    reply->n_bookings = 1;
    if (!order->gpus && booking->n_nodes < node_list_size(order->nodes))
        reply->warning = arena_printf(
            &broker->arena,
            "it holds only %zu of the nodes that were named, since the rest have not joined",
            booking->n_nodes);
    if (jobs)
        reply->warning = arena_printf(
            &broker->arena, "%s%s%zu running job%s on its nodes may last into it; none is stopped",
            reply->warning, *reply->warning ? "; " : "", (size_t)jobs, plural(jobs));
    return true;
}

static bool cancel_booking(struct broker *broker, const Principal *caller, const char *name,
                           struct error *error)
{
    VEC_EACH (booking, broker->core.bookings)
        if (strcmp(booking->terms->name, name) == 0 &&
            !member_shares_site(caller, booking->terms->made_by))
            return FAIL(
                error,
                "reservation %s is of another site's nodes, and only its operators can cancel it",
                name);
    return drop_booking(broker, name) ||
           FAIL(error, "there is no reservation %s; see 'gpool reservations'", name);
}

void handle_book(struct broker *broker, struct session *session, const Message *message)
{
    const BookingOrder *order = message->book;
    BookingList reply = BOOKING_LIST__INIT;
    struct error error;
    bool done = (order->booking && text_is_name(order->booking->name)) ||
                FAIL(&error, "that cannot name a reservation; " NAME_RULE);

    drop_past_bookings(broker);
    if (done && order->cancel)
        done = cancel_booking(broker, session->principal, order->booking->name, &error);
    else if (done)
        done = add_booking(broker, session, order, &reply, &error);
    if (done && order->cancel)
        books_note_action(broker, session, "cancelled reservation %s", order->booking->name);
    if (done)
        session_send(&broker->sessions, session, MESSAGE_OF(BOOKINGS, bookings, &reply));
    else
        session_refuse(&broker->sessions, session, "%s", error.text);
}
