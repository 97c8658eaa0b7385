/*
 * Protects what a node sends back about a sealed job: its log, its ending, and the node's end of a
 * tunnel. All of it is tied to the job's results key, which differs for each task of an array. The
 * broker does not have that key, and neither has a worker that was revoked before the submission.
 *
 * A sealed LogPart is laid out as
 *
 *     log tag(8) | sealed text
 *
 * and can be unsealed only with the tag, the stream and the offset that it was sealed with.
 *
 * A signature costs too much to make one for each short job. A worker therefore signs a list of the
 * keyed hashes of the Endings that it sends together. Each list names the one before it, so a
 * reader of many endings needs to verify only the last signature of each worker.
 */
#pragma once

#include "proto/auth/keys.h"
#include "proto/job.pb-c.h"

#define PURPOSE_ENDINGS "gpool endings"
enum {
    ENDING_LIST_MOST = 8,
    END_MARK_BYTES = sizeof(uint64_t) + HASH_BYTES
};

struct results_key {
    struct hash hash;
};

struct results_key results_key_of(const uint8_t *job_key, const uint8_t *request_id,
                                  uint32_t position);

/* Replaces the part's `data` with `sealed`. An empty part stays as it is. */
void log_part_seal(struct arena *arena, const struct results_key *key, uint64_t log_tag, int stream,
                   LogPart *part);
/*
 * Gives the text of a part that is not empty. `*log_tag` is 0, or the tag that the part must have,
 * and is set to the part's tag. Returns false if the part is not genuine.
 */
bool log_part_unseal(struct arena *arena, const struct results_key *key, uint64_t *log_tag,
                     int stream, const LogPart *part, blob *text);
/* States that the log's streams had these sizes when the query with this nonce arrived. */
blob log_end_mark_make(struct arena *arena, const struct results_key *key, uint64_t log_tag,
                       uint64_t nonce, const uint64_t *sizes);
/* `log_tag` is 0, or the tag that the log must have. */
bool log_end_mark_verify(blob mark, const struct results_key *key, uint64_t log_tag, uint64_t nonce,
                         const uint64_t *sizes);

blob ending_seal_reason(struct arena *arena, const struct results_key *key, const char *reason);
/* Returns NULL if the reason is not genuine. */
char *ending_unseal_reason(struct arena *arena, const struct results_key *key, blob sealed);
/* These two give the hashes that an EndingList holds, of a packed Ending and of a packed list. */
struct hash ending_hash(const struct results_key *key, blob ending);
struct hash ending_list_hash(blob list);

/*
 * A Handshake's `key_proof` is made in two steps. The process at the node's end of a tunnel runs
 * under the job's account, so it gets only the first result, which is good for that one tunnel.
 */
struct hash tunnel_proof_key(const struct results_key *key, const uint8_t *owner_key);
struct hash tunnel_key_proof(const struct hash *proof_key, blob worker_key);
