/* Requests that make, list and cancel reservations. */
#include <string.h>

#include "base/lists.h"
#include "base/parse/dates.h"
#include "broker/api/handlers.h"
#include "broker/db/members.h"
#include "broker/service/ledger.h"
#include "broker/service/reservations.h"
#include "broker/service/site_rules.h"

static size_t count_reservations(const struct core *core, const Principal *caller)
{
    size_t count = 0;

    for (size_t i = 0; i < core_reservation_count(core); i++)
        count += member_shares_site(caller, core_reservation(core, i)->made_by);
    return count;
}

void handle_list_reservations(const struct request *request)
{
    struct broker *broker = request->broker;
    ReservationList list = RESERVATION_LIST__INIT;

    reservations_delete_past(broker);
    list.reservations =
        ARENA_ARRAY(request->arena, Reservation *, core_reservation_count(broker->core));
    for (size_t i = 0; i < core_reservation_count(broker->core); i++) {
        list.reservations[list.n_reservations++] = (Reservation *)core_reservation(broker->core, i);
        session_charge_rows(request->session, core_reservation(broker->core, i)->n_nodes);
    }
    reply(request, MESSAGE_OF(RESERVATIONS, reservations, &list));
}

/* Checks the request, and rewrites its list of users with their full names. */
static bool check_reservation(struct broker *broker, const struct session *session,
                              const ReservationRequest *wanted, struct error *error)
{
    Reservation *reservation = wanted->reservation;
    struct buffer users = {0};
    const char *rest = reservation->users;

    if (store_has(broker->store, TABLE_RESERVATIONS, key_of_text(reservation->name)))
        return FAIL(error, "there is a reservation %s already; see 'gpool reservations'",
                    reservation->name);
    if (reservation->start_us < 0 ||
        reservation->end_us <= MAX(reservation->start_us, broker->now_us))
        return FAIL(error, "a reservation must end after its start, and in the future");
    if (count_reservations(broker->core, session->principal) >= SITE_MOST_RESERVATIONS ||
        !text_fits(reservation->users, RESERVATION_LIST_MOST_BYTES) ||
        !text_fits(wanted->nodes, RESERVATION_LIST_MOST_BYTES) ||
        !text_fits(wanted->gpu_model, GPU_MODEL_MAX_BYTES))
        return FAIL(error, "a site can have %d reservations, with lists of up to %d bytes",
                    SITE_MOST_RESERVATIONS, RESERVATION_LIST_MOST_BYTES);
    for (struct list_item item; list_next(&rest, &item);) {
        const char *name = arena_copy(&broker->arena, item.text, item.len);
        const Principal *user = member_by_typed_name(broker->store, &broker->arena,
                                                     session->principal, ROLE__ROLE_USER, name);
        const struct user_group *group =
            rules_group(core_site_rules(broker->core, session->principal->site),
                        names_for_grid(&broker->arena,
                                       site_rules_naming(broker, session->principal->site), name));

        if (!user && !group) {
            buffer_free(&users);
            return FAIL(error, "there is no user or group '%s'", name);
        }
        buffer_printf(&users, "%s%s", users.len ? "," : "", user ? member_name(user) : group->name);
    }
    reservation->users = arena_strdup(&broker->arena, buffer_text(&users));
    buffer_free(&users);
    return node_list_validate(wanted->nodes, error);
}

static bool add_reservation(struct broker *broker, const struct session *session,
                            const ReservationRequest *wanted, ReservationList *list,
                            struct error *error)
{
    Reservation *reservation = wanted->reservation;

    if (!check_reservation(broker, session, wanted, error) ||
        !core_plan_reservation(broker->core, &broker->arena, session->principal->site, wanted,
                               reservation, error))
        return false;

    uint64_t jobs = core_count_overlapping_jobs(broker->core, reservation);

    reservation->made_by = member_name(session->principal);
    core_add_reservation(broker->core, reservation);
    store_save(broker->store, TABLE_RESERVATIONS, key_of_text(reservation->name), reservation);
    ledger_note_action_on(broker, session,
                          arena_printf(&broker->arena, "made reservation %s for %s",
                                       reservation->name, *reservation->users ? "" : "maintenance"),
                          reservation->users,
                          arena_printf(&broker->arena, ", from %s to %s",
                                       format_zoned_moment(reservation->start_us).text,
                                       format_zoned_moment(reservation->end_us).text));
    list->reservations = (Reservation **)&wanted->reservation;
    list->n_reservations = 1;
    if (!wanted->gpus && reservation->n_nodes < node_list_size(wanted->nodes))
        list->warning = arena_printf(
            &broker->arena,
            "it holds only %zu of the nodes that were named, since the rest have not joined",
            reservation->n_nodes);
    if (jobs)
        list->warning = arena_printf(
            &broker->arena, "%s%s%zu running job%s on its nodes may last into it; none is stopped",
            list->warning, *list->warning ? "; " : "", (size_t)jobs, plural(jobs));
    return true;
}

static bool cancel_reservation(struct broker *broker, const Principal *caller, const char *name,
                               struct error *error)
{
    for (size_t i = 0; i < core_reservation_count(broker->core); i++)
        if (strcmp(core_reservation(broker->core, i)->name, name) == 0 &&
            !member_shares_site(caller, core_reservation(broker->core, i)->made_by))
            return FAIL(
                error,
                "reservation %s is of another site's nodes, and only its operators can cancel it",
                name);
    return reservations_delete(broker, name) ||
           FAIL(error, "there is no reservation %s; see 'gpool reservations'", name);
}

void handle_reserve(const struct request *request)
{
    struct broker *broker = request->broker;
    struct session *session = request->session;
    const ReservationRequest *wanted = request->message->reserve;
    ReservationList list = RESERVATION_LIST__INIT;
    struct error error;
    bool done = (wanted->reservation && text_is_name(wanted->reservation->name)) ||
                FAIL(&error, "that cannot name a reservation; " NAME_RULE);

    reservations_delete_past(broker);
    if (done && wanted->cancel)
        done = cancel_reservation(broker, session->principal, wanted->reservation->name, &error);
    else if (done)
        done = add_reservation(broker, session, wanted, &list, &error);
    if (done && wanted->cancel)
        ledger_note_action(broker, session, "cancelled reservation %s", wanted->reservation->name);
    if (done)
        reply(request, MESSAGE_OF(RESERVATIONS, reservations, &list));
    else
        refuse(request, "%s", error.text);
}
