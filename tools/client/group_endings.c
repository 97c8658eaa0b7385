#include "tools/client/group_endings.h"

#include <inttypes.h>
#include <string.h>

#include "proto/auth/job_request.h"
#include "proto/auth/sealed_job.h"
#include "proto/model/job_spec.h"
#include "tools/client/endings.h"

/* A worker whose certificate is valid. */
struct signer {
    blob certificate;
    struct identity identity;
    const char *site; /* the name under which the job's user knows its site */
};

/* One row's list of endings. Rows whose endings were sent together have equal lists. */
struct signed_list {
    struct hash hash;
    const struct signer *signer;
    const Signed *signed_form;
    const EndingList *content;
    bool has_successor, is_genuine;
};

struct group_check {
    const struct signed_job *first;
    struct arena arena;
    VEC(struct signer *) signers;
    struct group_endings *out;
    struct error *error;
    struct error bad_signer; /* why the last certificate that was refused is not valid */
};

struct page_check {
    const EndingsPage *page;
    struct arena *arena;
    struct signed_list *lists;   /* one for each row; empty for a row without an ending */
    struct signed_list **sorted; /* those that are not empty, by signer and hash */
    size_t sorted_count;
};

/* Each certificate is verified only once. Returns NULL for one that is not a recipient's worker. */
static const struct signer *find_signer(struct group_check *check, struct arena *scratch,
                                        const Certificate *certificate)
{
    blob packed = codec_pack(scratch, certificate);

    VEC_EACH (each, check->signers)
        if (blob_equal((*each)->certificate, packed))
            return *each;

    ARENA_NEW(&check->arena, struct signer, signer, {blob_copy(&check->arena, packed)});
    const Recipient *site = signed_job_worker_site(check->first, &check->arena, certificate,
                                                   &signer->identity, &check->bad_signer);

    if (!site)
        return NULL;
    signer->site = site->site;
    VEC_PUSH(check->signers, signer);
    return signer;
}

static int by_signer_and_hash(const void *a, const void *b)
{
    const struct signed_list *one = *(struct signed_list *const *)a;
    const struct signed_list *other = *(struct signed_list *const *)b;

    return one->signer != other->signer ? COMPARE((uintptr_t)one->signer, (uintptr_t)other->signer)
                                        : memcmp(one->hash.bytes, other->hash.bytes, HASH_BYTES);
}

/* Returns the one among equal lists that stands for all of them, or NULL. */
static struct signed_list *find_list(const struct page_check *at, const struct signer *signer,
                                     blob hash)
{
    struct signed_list wanted = {.signer = signer}, *key = &wanted;

    if (hash.len != HASH_BYTES)
        return NULL;
    memcpy(wanted.hash.bytes, hash.data, HASH_BYTES);

    struct signed_list **found = bsearch(&key, at->sorted, at->sorted_count,
                                         sizeof(struct signed_list *), by_signer_and_hash);

    return found ? *found : NULL;
}

static struct signed_list *predecessor(const struct page_check *at, const struct signed_list *list)
{
    return find_list(at, list->signer, list->content->previous);
}

/* A list that cannot be read, or has no valid signer, stays empty. */
static void read_lists(struct group_check *check, struct page_check *at)
{
    const EndingsPage *page = at->page;
    const struct signer **signers = ARENA_ARRAY(at->arena, const struct signer *, page->n_signers);

    for (size_t i = 0; i < page->n_signers; i++)
        signers[i] = find_signer(check, at->arena, page->signers[i]);
    for (size_t i = 0; i < page->n_rows; i++) {
        const EndingRow *row = page->rows[i];
        const Signed *list = row->record && row->record->ending ? row->record->ending->list : NULL;
        const EndingList *content =
            list ? codec_unpack(at->arena, &ending_list__descriptor, list->body) : NULL;

        if (!content || !row->signer || row->signer > page->n_signers || !signers[row->signer - 1])
            continue;
        at->lists[i] = (struct signed_list){ending_list_hash(list->body), signers[row->signer - 1],
                                            list, content};
        at->sorted[at->sorted_count++] = &at->lists[i];
    }
    qsort(at->sorted, at->sorted_count, sizeof(struct signed_list *), by_signer_and_hash);

    size_t distinct = 0;

    for (size_t i = 0; i < at->sorted_count; i++)
        if (!distinct || by_signer_and_hash(&at->sorted[distinct - 1], &at->sorted[i]) != 0)
            at->sorted[distinct++] = at->sorted[i];
    at->sorted_count = distinct;
}

/* Verifies the last list of each unbroken chain. Its signature covers all the lists before it. */
static void verify_chains(const struct page_check *at)
{
    for (size_t i = 0; i < at->sorted_count; i++) {
        struct signed_list *earlier = predecessor(at, at->sorted[i]);

        if (earlier)
            earlier->has_successor = true;
    }
    for (size_t i = 0; i < at->sorted_count; i++) {
        struct signed_list *list = at->sorted[i];

        if (list->has_successor ||
            !signed_verify(list->signed_form, list->signer->identity.holder->key.data,
                           PURPOSE_ENDINGS))
            continue;
        for (; list && !list->is_genuine; list = predecessor(at, list))
            list->is_genuine = true;
    }
}

/* The lines of a batch have different keys only if they allow different sites. */
static bool specs_differ(const struct signed_job *job)
{
    return job->request->spec_count > 1 && job->keys->n_jobs > 1;
}

static bool take_own_spec(struct signed_job *job, struct arena *arena, const EndingRow *row,
                          struct error *error)
{
    Assignment proof = ASSIGNMENT__INIT;

    proof.spec = row->spec;
    proof.proof = row->proof;
    proof.position = job->position;
    job->spec = request_check_spec(arena, job->request, &proof, error);
    job->key = job->spec ? spec_job_key(job->spec, job->keys) : NULL;
    return job->key || ending_reject(job, "it is not about the job that its user signed", error);
}

static bool check_row(struct group_check *check, const struct page_check *at, size_t index,
                      uint64_t id)
{
    const EndingRow *row = at->page->rows[index];
    const struct signed_list *own = &at->lists[index];
    const struct signed_list *list =
        own->signer ? find_list(at, own->signer, key_blob(own->hash.bytes)) : NULL;
    struct signed_job job = *check->first;
    const Ending *ending;

    job.position += (uint32_t)(id - job.id);
    job.id = id;
    if (!row->record)
        return FAIL(check->error, "the broker does not know job %" PRIu64, id);
    if (specs_differ(&job) && !take_own_spec(&job, at->arena, row, check->error))
        return false;
    if (row->record->ending && !own->signer && *check->bad_signer.text)
        return ending_reject(&job, check->bad_signer.text, check->error);
    if (row->record->ending &&
        !(list && list->is_genuine && spec_allows_site(job.spec, list->signer->site)))
        return ending_reject(&job, "no node of a site that the job allows has signed it",
                             check->error);
    if (!ending_check_content(&job, at->arena, row->record, list ? list->content : NULL, &ending,
                              check->error))
        return false;
    check->out->failure_count += row->record->state != JOB_STATE__COMPLETED;
    check->out->highest_exit_code = MAX(check->out->highest_exit_code, row->record->exit_code);
    return true;
}

static bool check_page(struct group_check *check, struct arena *arena, const EndingsQuery *query,
                       const EndingsPage *page)
{
    struct page_check at = {page, arena, ARENA_ARRAY(arena, struct signed_list, page->n_rows),
                            ARENA_ARRAY(arena, struct signed_list *, page->n_rows)};

    if (!page->n_rows || page->n_rows - 1 > query->last_id - query->from_id)
        return FAIL(check->error, "the broker did not say how job %" PRIu64 " ended",
                    query->from_id);
    read_lists(check, &at);
    verify_chains(&at);
    for (size_t i = 0; i < page->n_rows; i++)
        if (!check_row(check, &at, i, query->from_id + i))
            return false;
    return true;
}

bool group_endings_check(struct client *client, const struct signed_job *first, uint32_t count,
                         struct group_endings *out, struct error *error)
{
    struct group_check check = {first, .out = out, .error = error};
    EndingsQuery query = ENDINGS_QUERY__INIT;
    bool is_genuine = true;

    *out = (struct group_endings){0};
    query.last_id = first->id + count - 1;
    query.with_specs = specs_differ(first);
    for (uint64_t done = 0; is_genuine && done < count;) {
        struct arena arena = {0};

        query.from_id = first->id + done;

        const Message *reply =
            client_ask(client, &arena, MESSAGE_OF(READ_ENDINGS, read_endings, &query),
                       MESSAGE__BODY_ENDINGS, error);

        is_genuine = reply && check_page(&check, &arena, &query, reply->endings);
        done += is_genuine ? reply->endings->n_rows : 0;
        arena_free(&arena);
    }
    VEC_FREE(check.signers);
    arena_free(&check.arena);
    return is_genuine;
}
