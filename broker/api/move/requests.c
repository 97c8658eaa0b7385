/* The requests that move a site away from this broker, or to it. */
#include "broker/api/handlers.h"
#include "broker/api/move/arrival.h"
#include "broker/api/move/departure.h"
#include "broker/api/move/export.h"
#include "broker/db/members.h"
#include "broker/db/meta.h"

static bool take_step(const struct request *request, struct error *error)
{
    struct broker *broker = request->broker;
    const struct session *session = request->session;
    const Closure *closure = request->message->depart->closure;

    switch (request->message->depart->step) {
    case DEPARTURE_STEP__DEPARTURE_STATUS:
        return true;
    case DEPARTURE_STEP__DEPARTURE_CHECK:
        return departure_check(broker, session->principal, closure, error);
    case DEPARTURE_STEP__DEPARTURE_CLOSE:
        return departure_close(broker, session, closure, error);
    case DEPARTURE_STEP__DEPARTURE_HAND_OVER:
        return departure_hand_over(broker, session, closure, error);
    case DEPARTURE_STEP__DEPARTURE_REOPEN:
        return departure_reopen(broker, session, closure, error);
    default:
        return FAIL(error, "the broker does not know this step of a move; upgrade it");
    }
}

void handle_depart(const struct request *request)
{
    struct broker *broker = request->broker;
    const Principal *caller = request->session->principal;
    DepartureStep step = request->message->depart->step;
    Departure departure = DEPARTURE__INIT;
    struct error error;

    session_charge_rows(request->session, broker->counters.last_member_id);
    if (!take_step(request, &error)) {
        refuse(request, "%s", error.text);
        return;
    }
    departure.closure = departure_closure(broker, caller->site);
    departure.had_local_login =
        member_is_of_first_site(caller) && meta_load_local_login(broker->store, request->arena);
    if (step == DEPARTURE_STEP__DEPARTURE_CHECK || step == DEPARTURE_STEP__DEPARTURE_CLOSE)
        departure.header = codec_pack(request->arena, export_header(broker, caller->site));
    reply(request, MESSAGE_OF(DEPARTURE, departure, &departure));
}

void handle_read_export(const struct request *request)
{
    const Principal *caller = request->session->principal;
    const ExportQuery *query = request->message->read_export;
    const Closure *closure = departure_closure(request->broker, caller->site);

    if (!closure || !blob_equal(closure->move_id, query->move_id)) {
        refuse(request, "the move of site %s has been cancelled meanwhile", caller->site);
        return;
    }

    ExportPage *page = export_page(request->broker, caller, query->cursor);

    session_charge_rows(request->session, EXPORT_PAGE_ROWS);
    if (page)
        reply(request, MESSAGE_OF(EXPORT_PAGE, export_page, page));
    else
        refuse(request, "the place in the site's export is malformed");
}

void handle_unfetched_jobs(const struct request *request)
{
    UnfetchedJobs *page =
        departure_unfetched_jobs(request->broker, request->session->principal->site,
                                 request->message->unfetched_jobs->next_id);

    session_charge_rows(request->session, EXPORT_PAGE_ROWS);
    reply(request, MESSAGE_OF(UNFETCHED_JOBS, unfetched_jobs, page));
}

void handle_arrive(const struct request *request)
{
    struct broker *broker = request->broker;
    /* The session's copy of the invitation does not show that it has been used since. */
    const Principal *token = member_by_transport_key(broker->store, request->arena,
                                                     request->session->route.transport_key);

    if (token->claim->role != ROLE__ROLE_SITE) {
        refuse(request, "only a token for a site can bring a grid along");
        return;
    }

    Message *answer = arrival_answer(broker, (struct arrival_sender){token->site, token},
                                     request->message->arrive);

    session_charge_rows(request->session, EXPORT_PAGE_ROWS);
    if (answer->body_case == MESSAGE__BODY_REFUSAL)
        refuse_with(request, answer->refusal);
    else
        reply(request, answer);
}
