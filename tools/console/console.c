#include "tools/console/console.h"

#include <inttypes.h>

struct short_text console_job_ref(const struct view *view, uint64_t job_id)
{
    const struct view_job *job = view_job(view, job_id);
    struct short_text ref;

    if (job && job->group_id == job_id)
        snprintf(ref.text, sizeof(ref.text), "%" PRIu64 "_%u", job_id, job->index);
    else
        snprintf(ref.text, sizeof(ref.text), "%" PRIu64, job_id);
    return ref;
}

void console_set_message(struct console *console, bool is_error, const char *format, ...)
{
    FORMAT_INTO(console->message.text, format);
    console->is_error = is_error;
}

/* Returns a hash that changes whenever a job's page needs to be read again. */
static uint64_t job_digest(const struct console *console, uint64_t job_id)
{
    const struct view_job *job = view_job(console->view, job_id);
    char text[sizeof(console->stale_reason.text)] = "";

    if (job)
        snprintf(text, sizeof(text), "%u %u %d %s", job->stage, job->ordinal, job->priority,
                 job->reason);
    return text_hash(text) + (*console->stale_reason.text != '\0');
}

void console_open_job(struct console *console, uint64_t job_id, bool wants_log)
{
    const struct view_job *job = view_job(console->view, job_id);
    struct short_text ref = console_job_ref(console->view, job_id);

    if (!job_id)
        console_set_message(console, true, "There is no job here");
    else if (wants_log)
        page_show_log(&console->page, job_id, ref.text);
    else
        page_show_job(&console->page, job_id, ref.text,
                      job && job->place.section != SECTION_RUNNING);
    console->page.job_digest = job_digest(console, job_id);
}

void console_set_view(struct console *console, struct view *view)
{
    struct page *page = &console->page;

    view_release(console->view);
    console->view = view;
    console->preview.is_stale = true;
    for (int i = 0; i < TAB_COUNT; i++)
        console->listings[i].is_stale = true;
    if (page->kind != PAGE_JOB || page->job_digest == job_digest(console, page->job_id))
        return;
    if (*console->stale_reason.text)
        page->job_digest = job_digest(console, page->job_id);
    else if (!page->commands[0].pid && !page->commands[1].pid)
        console_open_job(console, page->job_id, false);
}
