/*
 * The manifest of a sealed job's outputs. Its worker signs it, together with the job and the
 * attempt that it belongs to, and then encrypts it with the job's key. The manifest has the hash
 * and the key of every chunk, so that covers the files too.
 */
#pragma once

#include "proto/auth/member.h"
#include "proto/job.pb-c.h"

/* Returns the manifest that the broker may see. */
FileManifest outputs_seal(struct arena *arena, const Outputs *outputs, const uint8_t *job_key,
                          const struct member *worker);
/*
 * Returns the outputs, with a valid manifest, if the holder of the certificate `*worker` signed
 * them. The caller must check that certificate, and which job and attempt they belong to.
 */
const Outputs *outputs_unseal(struct arena *arena, const FileManifest *sealed,
                              const uint8_t *job_key, const Certificate **worker,
                              struct error *error);
