#include "proto/files/sealed_outputs.h"

#include "proto/model/job_spec.h"

#define PURPOSE_OUTPUTS "gpool outputs"

FileManifest outputs_seal(struct arena *arena, const Outputs *outputs, const uint8_t *job_key,
                          const struct member *worker)
{
    SignedOutputs signed_outputs = SIGNED_OUTPUTS__INIT;
    FileManifest clear = FILE_MANIFEST__INIT;

    signed_outputs.outputs = signed_make(arena, &worker->keys, PURPOSE_OUTPUTS, outputs);
    signed_outputs.worker = worker->membership->certificate;
    clear.index = outputs->manifest->index;
    clear.is_partial = outputs->manifest->is_partial;
    clear.copy_is_kept = outputs->manifest->copy_is_kept;
    clear.nonce = outputs->manifest->nonce;
    clear.sealed =
        seal(arena, job_key, blob_of_text(PURPOSE_OUTPUTS), codec_pack(arena, &signed_outputs));
    return clear;
}

const Outputs *outputs_unseal(struct arena *arena, const FileManifest *sealed,
                              const uint8_t *job_key, const Certificate **worker,
                              struct error *error)
{
    struct identity signer;
    blob plain;
    const SignedOutputs *signed_outputs =
        unseal(arena, job_key, blob_of_text(PURPOSE_OUTPUTS), sealed->sealed, &plain)
            ? codec_unpack(arena, &signed_outputs__descriptor, plain)
            : NULL;

    if (!signed_outputs) {
        error_set(error, "they were altered, or are not sealed with this job's key");
        return NULL;
    }

    const Outputs *outputs =
        certificate_read(arena, signed_outputs->worker, &signer, error) &&
                signed_verify(signed_outputs->outputs, signer.holder->key.data, PURPOSE_OUTPUTS)
            ? codec_unpack(arena, &outputs__descriptor, signed_outputs->outputs->body)
            : NULL;

    if (!outputs || !outputs->id || !outputs->manifest) {
        error_set(error, "they do not carry their node's signature");
        return NULL;
    }
    *worker = signed_outputs->worker;
    return file_manifest_validate(outputs->manifest, error) ? outputs : NULL;
}
