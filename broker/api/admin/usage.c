/* Reading the attempts that have run, for reports and audits. */
#include "broker/api/handlers.h"
#include "broker/api/move/history.h"
#include "broker/api/usage_pages.h"

void handle_read_usage(const struct request *request)
{
    const Principal *caller = request->session->principal;
    UsageQuery *query = request->message->read_usage;

    /* What ran in former grids is older, so it comes first. */
    if (!query->from_id)
        query->from_id = history_next_id(request->broker, caller->site, 0);

    bool is_history = query->from_id >= HISTORY_FIRST_ID;
    size_t jobs_read;
    UsagePage *page =
        (is_history ? history_page : usage_page)(request->broker, caller, query, &jobs_read);

    if (is_history && !page->next_id)
        page->next_id = 1;
    session_charge_rows(request->session, jobs_read);
    reply(request, MESSAGE_OF(USAGE, usage, page));
}
