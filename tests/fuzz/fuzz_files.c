/*
 * Reads sealed chunks, a job's signed outputs, and a request for paths. The harness seals and signs
 * the input with the right keys, as another site could, so that the code behind those checks runs.
 */
#include "proto/files/paths_request.h"
#include "proto/files/sealed_chunks.h"
#include "proto/files/sealed_outputs.h"
#include "tests/fuzz/samples.h"

static const uint8_t job_key[KEY_BYTES] = {1};

static struct chunk_keys sample_chunk_keys(void)
{
    return chunk_keys_of(blob_of_text("a chunk"), job_key);
}

void fuzz_seeds(struct arena *arena)
{
    struct chunk_keys keys = sample_chunk_keys();
    FileManifest manifest = FILE_MANIFEST__INIT;
    PathsRequest request = PATHS_REQUEST__INIT;
    Outputs outputs = OUTPUTS__INIT;
    blob paths[] = {blob_of_text("out"), blob_of_text("**/*.pt")};

    seed_bytes(chunk_pack(blob_of_text("a chunk"), arena_alloc(arena, CHUNK_MOST_PACKED_BYTES)));
    manifest.index = key_blob(keys.hash.bytes);
    manifest.keys = blob_of(&keys, sizeof(keys));
    manifest.note = "left out: big";
    outputs.id = &(AttemptId)ATTEMPT_ID__INIT;
    outputs.manifest = &manifest;
    seed_bytes(codec_pack(arena, &outputs));
    request.paths = paths;
    request.n_paths = ARRAY_LEN(paths);
    seed_bytes(codec_pack(arena, &request));
}

static void try_as_chunk(blob input)
{
    static uint8_t sealed[CHUNK_MOST_PACKED_BYTES], packed[CHUNK_MOST_PACKED_BYTES],
        raw[CHUNK_MOST_BYTES];
    struct chunk_keys keys = sample_chunk_keys();
    struct hash name = chunk_sealed_name(&keys);
    blob unpacked = chunk_unpack(input, &keys.hash, raw);

    REQUIRE(!unpacked.len || blob_equal(unpacked, blob_of_text("a chunk")));
    REQUIRE(!chunk_unseal(input, &keys, packed).len);
    REQUIRE(!unpacked.len || chunk_is_intact(input, &keys.hash));
    if (!input.len || input.len > CHUNK_MOST_BYTES)
        return;

    blob stored = chunk_seal(input, &keys, sealed);
    struct hash hash = chunk_hash(input);

    REQUIRE(chunk_is_intact(stored, &name));
    REQUIRE(blob_equal(chunk_unpack(chunk_unseal(stored, &keys, packed), &hash, raw), input));
}

static void try_as_outputs(struct arena *arena, blob input)
{
    uint8_t signature[SIGNATURE_BYTES] = {0};
    Signed body = {PROTOBUF_C_MESSAGE_INIT(&signed__descriptor), input,
                   blob_of(signature, sizeof(signature))};
    static struct arena lasting;
    static Certificate *certificate;
    SignedOutputs signed_outputs = SIGNED_OUTPUTS__INIT;
    FileManifest sealed = FILE_MANIFEST__INIT;
    struct error error = {0};
    const Certificate *worker;

    certificate = certificate ? certificate : sample_certificate(&lasting);
    signature_make(signature, sample_keys(SAMPLE_USER), "gpool outputs", input);
    signed_outputs.outputs = &body;
    signed_outputs.worker = certificate;

    blob plains[] = {input, codec_pack(arena, &signed_outputs)};

    for (size_t i = 0; i < ARRAY_LEN(plains); i++) {
        sealed.sealed = seal(arena, job_key, blob_of_text("gpool outputs"), plains[i]);

        const Outputs *outputs = outputs_unseal(arena, &sealed, job_key, &worker, &error);

        REQUIRE(!accepted(outputs, &error) || (outputs->id && outputs->manifest && worker));
    }
}

static void try_as_paths(struct arena *arena, blob input)
{
    PathsRequest request = PATHS_REQUEST__INIT;
    struct patterns paths = {0};

    request.sealed = seal(arena, job_key, blob_of_text("gpool paths"), input);
    if (!paths_request_read(arena, &request, key_blob(job_key), &paths))
        return;
    for (size_t i = 0; i < paths.count; i++)
        REQUIRE(paths.all[i].len < PATH_MAX && !blob_has_nul(paths.all[i]));
}

void fuzz_one(struct arena *arena, blob input)
{
    try_as_chunk(input);
    try_as_outputs(arena, input);
    try_as_paths(arena, input);
}
