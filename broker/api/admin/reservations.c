#include "broker/api/admin/reservations.h"

#include <string.h>
#include <utlist.h>

#include "base/lists.h"
#include "base/parse/dates.h"
#include "broker/db/members.h"
#include "broker/service/ledger.h"

enum {
    MOST_BOOKINGS = 256,
    LIST_MOST_BYTES = 4096
};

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

void bookings_drop_site(struct broker *broker, const char *site)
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
                      format_zoned_moment(booking->start_us).text,
                      format_zoned_moment(booking->end_us).text);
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
