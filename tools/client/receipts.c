#include "tools/client/receipts.h"

#include <string.h>

#include "proto/model/job_spec.h"
#include "proto/model/names.h"

static const struct receipt_signer *signer_of(struct receipts *receipts, struct arena *scratch,
                                              const Certificate *certificate)
{
    struct receipt_signer signer = {hash_of("gpool certificate", codec_pack(scratch, certificate))};
    struct error error;

    VEC_EACH (each, receipts->signers)
        if (memcmp(&each->certificate, &signer.certificate, HASH_BYTES) == 0)
            return each;

    if (!certificate_verify(receipts->arena, certificate, &signer.identity, &error) ||
        signer.identity.holder->role != ROLE__ROLE_WORKER)
        signer.identity.holder = NULL;

    const SiteInfo *site =
        signer.identity.holder ? site_named(receipts->sites, signer.identity.site->name) : NULL;

    signer.is_of_listed_site = site && blob_equal(site->record->key, signer.identity.site->key);
    VEC_PUSH(receipts->signers, signer);
    return &receipts->signers.items[receipts->signers.len - 1];
}

/* The sites of a former grid are not listed, and the row's own site may have had another name. */
static bool names_match(const UsageRow *row, const struct receipt_signer *signer,
                        const Receipt *receipt)
{
    const struct identity *node = &signer->identity;

    return strcmp(name_split(row->node).name, node->holder->name) == 0 &&
           strcmp(name_split(row->user).name, receipt->user) == 0 &&
           (row->is_imported ||
            (signer->is_of_listed_site && strcmp(node->site->name, row->site) == 0 &&
             strcmp(receipt->user_site, row->user_site) == 0));
}

const Receipt *receipts_check(struct receipts *receipts, const UsageRow *row, const UsagePage *page)
{
    const Signed *signed_copy = row->record->receipt;
    AttemptId id = attempt_id_of(row->job_id, row->record);
    struct arena arena = {0};

    if (!signed_copy || !row->signer || row->signer > page->n_signers)
        return NULL;

    const struct receipt_signer *signer =
        signer_of(receipts, &arena, page->signers[row->signer - 1]);
    const struct identity *node = &signer->identity;
    const Receipt *receipt =
        node->holder && signed_verify(signed_copy, node->holder->key.data, PURPOSE_RECEIPT)
            ? codec_unpack(&arena, &receipt__descriptor, signed_copy->body)
            : NULL;
    bool is_valid = receipt && receipt->id && attempt_id_equal(receipt->id, &id) &&
                    names_match(row, signer, receipt);

    if (is_valid)
        receipts->last =
            (Receipt){.gpus = receipt->gpus, .cpus = receipt->cpus, .ran_us = receipt->ran_us};
    arena_free(&arena);
    return is_valid ? &receipts->last : NULL;
}
