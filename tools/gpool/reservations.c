/* gpool reservations and gpool admin reserve: list, make and cancel reservations. */
#include <strings.h>

#include "base/clock.h"
#include "base/log.h"
#include "tools/gpool/commands.h"
#include "tools/jobspec/gres.h"
#include "tools/print/json.h"
#include "tools/print/table.h"
#include "tools/submit/arguments.h"

static json_t *json_of_reservation(const Reservation *reservation)
{
    json_t *nodes = json_array();

    for (size_t i = 0; i < reservation->n_nodes; i++) {
        const ReservedNode *part = reservation->nodes[i];

        json_array_append_new(nodes, json_pack("{sososo}", "name", json_text_or_null(part->name),
                                               "gpus", json_count_or_null(part->gpus), "gpu_model",
                                               json_text_or_null(part->gpu_model)));
    }
    return json_pack("{sososbsosososo}", "name", json_text_or_null(reservation->name), "users",
                     json_text_or_null(reservation->users), "maintenance", !*reservation->users,
                     "start_at", json_of_time(reservation->start_us), "end_at",
                     json_of_time(reservation->end_us), "nodes", nodes, "made_by",
                     json_text_or_null(reservation->made_by));
}

static void print_reservations(const ReservationList *list)
{
    struct table table;

    table_start(&table, "NAME FOR FROM UNTIL NODES");
    for (size_t i = 0; i < list->n_reservations; i++) {
        const Reservation *reservation = list->reservations[i];
        struct buffer nodes = {0};

        for (ReservedNode **part = reservation->nodes;
             part < reservation->nodes + reservation->n_nodes; part++) {
            buffer_printf(&nodes, "%s%s", nodes.len ? ", " : "", (*part)->name);
            if ((*part)->gpus)
                buffer_printf(&nodes, " (%u %s)", (*part)->gpus, (*part)->gpu_model);
        }
        table_cell(&table, "%s", reservation->name);
        table_cell(&table, "%s", *reservation->users ? reservation->users : "maintenance");
        table_cell(&table, "%s", format_moment(reservation->start_us).text);
        table_cell(&table, "%s", format_moment(reservation->end_us).text);
        table_cell(&table, "%s", buffer_text(&nodes));
        buffer_free(&nodes);
    }
    table_print(&table);
}

int command_reservations(struct context *context, int argc, char **argv)
{
    static const struct flag flags[] = {JSON_FLAG};
    static const struct usage usage = {
        "gpool reservations",
        "[--json]",
        "List the current and future reservations. Another user's job can use reserved GPUs only\n"
        "if its time limit ends before the reservation begins.",
        "gpool reservations",
        flags,
        ARRAY_LEN(flags)};
    const char *as_json = NULL;

    flags_parse(&usage, argc, argv, &as_json, 0, 0);

    const Message *reply = context_ask(context, EMPTY_MESSAGE(LIST_RESERVATIONS, list_reservations),
                                       MESSAGE__BODY_RESERVATIONS);

    if (!reply)
        return context_fail(context);
    for (size_t i = 0; as_json && i < reply->reservations->n_reservations; i++)
        json_print_item(i, json_of_reservation(reply->reservations->reservations[i]));
    if (as_json)
        json_end_list(reply->reservations->n_reservations);
    else
        print_reservations(reply->reservations);
    return EXIT_SUCCESS;
}

enum {
    USERS,
    MAINTENANCE,
    GPUS,
    NODES,
    START,
    END,
    DURATION,
    CANCEL,
    JSON,
    FLAG_COUNT
};

static const struct flag reserve_flags[FLAG_COUNT] = {
    [USERS] = {"users", 'u', "LIST", "the users and groups that it is for", true},
    [MAINTENANCE] = {"maintenance", 0, NULL, "reserve for maintenance, so that no job runs there"},
    [GPUS] = {"gpus", 'G', "[MODEL:]N", "this many GPUs, on the nodes that are free soonest"},
    [NODES] = {"nodes", 0, "LIST",
               "these nodes, like gpu[1-3] or all; whole nodes unless with --gpus", true},
    [START] = {"start", 0, "DATE",
               "when it starts, like 2027-03-01T09:00 or now+2h (default: now)"},
    [END] = {"end", 0, "DATE", "when it ends"},
    [DURATION] = {"duration", 0, "TIME",
                  "how long it lasts, like 4h or 2-00:00:00, instead of --end"},
    [CANCEL] = {"cancel", 0, NULL, "end the reservation of this name"},
    [JSON] = JSON_FLAG,
};

static const struct usage reserve_usage = {
    "gpool admin reserve",
    "NAME (--users LIST | --maintenance) [OPTIONS] | NAME --cancel",
    "Reserve GPUs or nodes for some users, or for maintenance. Those users' jobs use the\n"
    "reservation without any option. Another user's job starts there only if its time limit\n"
    "ends before the reservation begins. No running job is stopped.",
    "gpool admin reserve paper --users alice,bob --gpus a100:8 --start tomorrow --duration 3d",
    reserve_flags,
    FLAG_COUNT};

static void read_request(struct context *context, const char **values, ReservationRequest *request)
{
    struct gpu_request gpus = {.model = ""};
    Reservation *reservation = request->reservation;
    uint32_t seconds = 0;

    if (!(values[USERS] && *values[USERS]) == !values[MAINTENANCE])
        usage_error(&reserve_usage, "say whom it is for, with either --users or --maintenance");
    if (!values[END] == !values[DURATION])
        usage_error(&reserve_usage, "say when it ends, with either --end or --duration");
    if (values[GPUS] && !gpu_request_parse(&context->arena, values[GPUS], &gpus, &context->error))
        usage_bad_value(&reserve_usage, GPUS, &context->error);
    if (!gpus.count && !(values[NODES] && *values[NODES]))
        usage_error(&reserve_usage, "say what to reserve, with --gpus or --nodes");
    if (values[DURATION] && !parse_duration_s(values[DURATION], &seconds, &context->error))
        usage_bad_value(&reserve_usage, DURATION, &context->error);
    reservation->start_us = clock_wall_us();
    moment_flag_parse(&reserve_usage, values, START, TENSE_FUTURE, &reservation->start_us);
    reservation->end_us = reservation->start_us + seconds * SECOND_US;
    moment_flag_parse(&reserve_usage, values, END, TENSE_FUTURE, &reservation->end_us);
    reservation->users = (char *)values[USERS];
    request->nodes =
        values[NODES] && strcasecmp(values[NODES], "all") != 0 ? (char *)values[NODES] : "";
    request->gpus = gpus.count;
    request->gpu_model = (char *)gpus.model;
}

int command_reserve(struct context *context, int argc, char **argv)
{
    const char *values[FLAG_COUNT] = {0};
    ReservationRequest request = RESERVATION_REQUEST__INIT;
    Reservation reservation = RESERVATION__INIT;

    reservation.name = flags_parse(&reserve_usage, argc, argv, values, 1, 1).words[0];
    request.reservation = &reservation;
    request.cancel = values[CANCEL] != NULL;
    if (!request.cancel)
        read_request(context, values, &request);

    const Message *reply =
        context_ask(context, MESSAGE_OF(RESERVE, reserve, &request), MESSAGE__BODY_RESERVATIONS);

    if (!reply)
        return context_fail(context);
    if (*reply->reservations->warning)
        log_line("warning: %s", reply->reservations->warning);
    if (values[JSON])
        json_print(reply->reservations->n_reservations
                       ? json_of_reservation(reply->reservations->reservations[0])
                       : json_pack("{sb}", "cancelled", true));
    else if (reply->reservations->n_reservations)
        print_reservations(reply->reservations);
    return EXIT_SUCCESS;
}
