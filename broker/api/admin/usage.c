/* Reading the attempts that have run, for reports and audits. */
#include "broker/api/handlers.h"
#include "broker/api/usage_pages.h"

void handle_read_usage(const struct request *request)
{
    size_t jobs_read;
    UsagePage *page = usage_page(request->broker, request->session->principal,
                                 request->message->read_usage, &jobs_read);

    session_charge_rows(request->session, jobs_read);
    reply(request, MESSAGE_OF(USAGE, usage, page));
}
