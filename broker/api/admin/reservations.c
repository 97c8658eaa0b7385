#include "broker/api/admin/reservations.h"

#include <string.h>
#include <utlist.h>

#include "base/lists.h"
#include "base/parse/dates.h"
#include "broker/db/members.h"
#include "broker/service/ledger.h"

enum {
    MOST_RESERVATIONS = 256,
    LIST_MOST_BYTES = 4096
};

static bool drop_reservation(struct broker *broker, const char *name)
{
    store_delete(broker->store, TABLE_RESERVATIONS, key_of_text(name));
    return core_drop_reservation(&broker->core, name);
}

static void drop_past_reservations(struct broker *broker)
{
    for (size_t i = broker->core.reservations.len; i-- > 0;)
        if (broker->core.reservations.items[i].terms->end_us <= broker->now_us)
            drop_reservation(broker, arena_strdup(&broker->arena,
                                                  broker->core.reservations.items[i].terms->name));
}

void reservations_drop_site(struct broker *broker, const char *site)
{
    for (size_t i = broker->core.reservations.len; i-- > 0;) {
        const Reservation *terms = broker->core.reservations.items[i].terms;

        if (strcmp(name_split(terms->made_by).site, site) == 0)
            drop_reservation(broker, arena_strdup(&broker->arena, terms->name));
    }
}

static size_t count_reservations(const struct broker *broker, const Principal *caller)
{
    size_t count = 0;

    VEC_EACH (reservation, broker->core.reservations)
        count += member_shares_site(caller, reservation->terms->made_by);
    return count;
}

void handle_list_reservations(struct broker *broker, struct session *session,
                              const Message *message)
{
    ReservationList list = RESERVATION_LIST__INIT;

    (void)message;
    drop_past_reservations(broker);
    list.reservations = ARENA_ARRAY(&broker->arena, Reservation *, broker->core.reservations.len);
    VEC_EACH (reservation, broker->core.reservations) {
        list.reservations[list.n_reservations++] = reservation->terms;
        session_charge_rows(session, reservation->terms->n_nodes);
    }
    session_send(&broker->sessions, session, MESSAGE_OF(RESERVATIONS, reservations, &list));
}

/* Also spells its users out, as the core knows them. */
static bool order_is_sound(struct broker *broker, const struct session *session,
                           const ReservationRequest *order, struct error *error)
{
    Reservation *reservation = order->reservation;
    struct buffer users = {0};
    const char *rest = reservation->users;

    if (store_has(broker->store, TABLE_RESERVATIONS, key_of_text(reservation->name)))
        return FAIL(error, "there is a reservation %s already; see 'gpool reservations'",
                    reservation->name);
    if (reservation->start_us < 0 ||
        reservation->end_us <= MAX(reservation->start_us, broker->now_us))
        return FAIL(error, "a reservation must end after its start, and in the future");
    if (count_reservations(broker, session->principal) >= MOST_RESERVATIONS ||
        !text_fits(reservation->users, LIST_MOST_BYTES) ||
        !text_fits(order->nodes, LIST_MOST_BYTES) ||
        !text_fits(order->gpu_model, GPU_MODEL_MAX_BYTES))
        return FAIL(error, "a site can have %d reservations, with lists of up to %d bytes",
                    MOST_RESERVATIONS, LIST_MOST_BYTES);
    for (struct list_item item; list_next(&rest, &item);) {
        const char *name = arena_copy(&broker->arena, item.text, item.len);
        const Principal *user = member_meant(broker, session->principal, ROLE__ROLE_USER, name);

        if (!user && !rules_group(broker->core.rules, name)) {
            buffer_free(&users);
            return FAIL(error, "there is no user or group '%s'", name);
        }
        buffer_printf(&users, "%s%s", users.len ? "," : "", user ? member_name(user) : name);
    }
    reservation->users = arena_strdup(&broker->arena, buffer_text(&users));
    buffer_free(&users);
    return node_list_validate(order->nodes, error);
}

/* Others' jobs on its nodes that may still run at its start. */
static uint64_t count_overstayers(const struct broker *broker, const Reservation *reservation)
{
    const struct run *run;
    uint64_t count = 0;

    for (size_t i = 0; i < reservation->n_nodes; i++)
        DL_FOREACH (cluster_node(&broker->core.cluster, reservation->nodes[i]->node_id)->runs, run)
            count += run->limit_us > reservation->start_us &&
                     !rules_list_admits(broker->core.rules, reservation->users,
                                        run->job->submission->user->name);
    return count;
}

static bool add_reservation(struct broker *broker, const struct session *session,
                            const ReservationRequest *order, ReservationList *reply,
                            struct error *error)
{
    Reservation *reservation = order->reservation;

    if (!order_is_sound(broker, session, order, error) ||
        !core_plan_reservation(&broker->core, &broker->arena, session->principal->site, order,
                               reservation, error))
        return false;

    uint64_t jobs = count_overstayers(broker, reservation);

    reservation->made_by = member_name(session->principal);
    core_add_reservation(&broker->core, reservation);
    store_save(broker->store, TABLE_RESERVATIONS, key_of_text(reservation->name), reservation);
    ledger_note_action(broker, session, "made reservation %s for %s, from %s to %s",
                       reservation->name, *reservation->users ? reservation->users : "maintenance",
                       format_zoned_moment(reservation->start_us).text,
                       format_zoned_moment(reservation->end_us).text);
    reply->reservations = (Reservation **)&order->reservation;
    reply->n_reservations = 1;
    if (!order->gpus && reservation->n_nodes < node_list_size(order->nodes))
        reply->warning = arena_printf(
            &broker->arena,
            "it holds only %zu of the nodes that were named, since the rest have not joined",
            reservation->n_nodes);
    if (jobs)
        reply->warning = arena_printf(
            &broker->arena, "%s%s%zu running job%s on its nodes may last into it; none is stopped",
            reply->warning, *reply->warning ? "; " : "", (size_t)jobs, plural(jobs));
    return true;
}

static bool cancel_reservation(struct broker *broker, const Principal *caller, const char *name,
                               struct error *error)
{
    VEC_EACH (reservation, broker->core.reservations)
        if (strcmp(reservation->terms->name, name) == 0 &&
            !member_shares_site(caller, reservation->terms->made_by))
            return FAIL(
                error,
                "reservation %s is of another site's nodes, and only its operators can cancel it",
                name);
    return drop_reservation(broker, name) ||
           FAIL(error, "there is no reservation %s; see 'gpool reservations'", name);
}

void handle_reserve(struct broker *broker, struct session *session, const Message *message)
{
    const ReservationRequest *order = message->reserve;
    ReservationList reply = RESERVATION_LIST__INIT;
    struct error error;
    bool done = (order->reservation && text_is_name(order->reservation->name)) ||
                FAIL(&error, "that cannot name a reservation; " NAME_RULE);

    drop_past_reservations(broker);
    if (done && order->cancel)
        done = cancel_reservation(broker, session->principal, order->reservation->name, &error);
    else if (done)
        done = add_reservation(broker, session, order, &reply, &error);
    if (done && order->cancel)
        ledger_note_action(broker, session, "cancelled reservation %s", order->reservation->name);
    if (done)
        session_send(&broker->sessions, session, MESSAGE_OF(RESERVATIONS, reservations, &reply));
    else
        session_refuse(&broker->sessions, session, "%s", error.text);
}
