/* Gives a client the signed endings of many jobs, so that it can check how an array has ended. */
#include "broker/api/handlers.h"
#include "broker/api/job_access.h"
#include "broker/db/members.h"
#include "broker/service/job_info.h"

enum {
    PAGE_JOBS = 2000,
    PAGE_SPEC_BYTES = 1024 * 1024
};

struct page_builder {
    struct job_info_reader at;
    EndingsPage page;
    blob *signer_keys; /* one for each of the page's signers */
};

/* Returns the signer's place in the page, from 1, or 0 if there is no such worker. */
static uint32_t signer_number(struct page_builder *builder, blob key)
{
    EndingsPage *page = &builder->page;

    for (size_t i = page->n_signers; i > 0; i--)
        if (blob_equal(builder->signer_keys[i - 1], key))
            return (uint32_t)i;

    const Principal *worker =
        key.len == KEY_BYTES
            ? member_by_transport_key(builder->at.broker->store, builder->at.arena, key.data)
            : NULL;

    if (!worker)
        return 0;
    builder->signer_keys[page->n_signers] = key;
    page->signers[page->n_signers++] = worker->certificate;
    return (uint32_t)page->n_signers;
}

/* A job that has not ended gets an empty record, whose state is PENDING. */
static void describe_end(struct page_builder *builder, uint64_t id, EndingRow *row)
{
    struct broker *broker = builder->at.broker;
    ARENA_NEW(builder->at.arena, JobRecord, end, JOB_RECORD__INIT);
    const JobRecord *record = core_job(broker->core, id)
                                  ? NULL
                                  : store_load(broker->store, TABLE_JOBS, key_of_id(id),
                                               builder->at.arena, &job_record__descriptor);

    row->record = end;
    if (!record)
        return;
    end->state = record->state;
    end->serial = record->serial;
    end->epoch = record->epoch;
    end->exited = record->exited;
    end->exit_code = record->exit_code;
    end->has_outputs = record->has_outputs;
    end->ending = record->ending;
    if (end->ending) {
        row->signer = signer_number(builder, end->ending->signer);
        end->ending->signer = (blob){0};
    }
}

void handle_read_endings(const struct request *request)
{
    const EndingsQuery *query = request->message->read_endings;
    struct arena *arena = request->arena;
    struct page_builder builder = {{request->broker, arena}, ENDINGS_PAGE__INIT};
    EndingsPage *page = &builder.page;
    size_t count = query->from_id <= query->last_id
                       ? MIN(query->last_id - query->from_id, PAGE_JOBS - 1) + 1
                       : 0;
    size_t spec_bytes = 0;

    page->rows = ARENA_ARRAY(arena, EndingRow *, count);
    page->signers = ARENA_ARRAY(arena, Certificate *, count);
    builder.signer_keys = ARENA_ARRAY(arena, blob, count);
    while (page->n_rows < count && spec_bytes < PAGE_SPEC_BYTES) {
        ARENA_NEW(arena, EndingRow, row, ENDING_ROW__INIT);
        uint64_t id = query->from_id + page->n_rows;

        page->rows[page->n_rows++] = row;
        if (!job_info_reader_seek(&builder.at, id) ||
            !jobs_may_read(&builder.at, request->session, id))
            continue;
        describe_end(&builder, id, row);
        if (query->with_specs)
            submission_signed_spec(request->broker->store, arena, &builder.at.submission, id,
                                   &row->spec, &row->proof);
        spec_bytes += row->spec.len + row->proof.len;
    }
    session_charge_rows(request->session, page->n_rows);
    reply(request, MESSAGE_OF(ENDINGS, endings, page));
}
