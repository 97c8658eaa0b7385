/*
 * Opens frames. The input is tried as a whole frame, and as the Batch in a correctly signed frame.
 */
#include <string.h>

#include "proto/auth/job_request.h"
#include "proto/net/envelope.h"
#include "tests/fuzz/samples.h"

static blob broker_key(void)
{
    return key_blob(sample_keys(SAMPLE_BROKER)->public);
}

static struct channel channel_between(enum sample_party own, enum sample_party peer,
                                      bool after_hello)
{
    struct channel channel;

    channel_init(&channel, sample_keys(own), sample_keys(peer)->public);
    if (after_hello) {
        /* Both ends have the same nonce, since fuzz.c replaces the random bytes. */
        memcpy(channel.peer_nonce, channel.nonce, NONCE_BYTES);
        channel.sent = channel.received = 1;
    }
    return channel;
}

static blob seal(struct arena *arena, blob batch, bool after_hello)
{
    struct channel user = channel_between(SAMPLE_USER, SAMPLE_BROKER, after_hello);
    Batch hello = BATCH__INIT;
    Message *message = EMPTY_MESSAGE(HELLO, hello);
    struct buffer frame;

    /* The hello only makes the channel write a frame's header. The batch then replaces it. */
    hello.n_messages = 1;
    hello.messages = &message;
    channel_queue(&user, message);
    buffer_truncate(user.unsent.items, user.unsent.items->len - batch__get_packed_size(&hello));
    buffer_add(user.unsent.items, batch.data, batch.len);
    REQUIRE(channel_sign_frame(&user, &frame));

    /* The frame is copied, since a buffer's spare capacity would hide an overrun. */
    blob exact = blob_of(memcpy(arena_alloc(arena, frame.len), frame.data, frame.len), frame.len);

    buffer_free(&frame);
    channel_free(&user);
    return exact;
}

static blob seed_message(struct arena *arena, Message *message)
{
    Batch batch = BATCH__INIT;

    batch.n_messages = 1;
    batch.messages = &message;

    blob packed = codec_pack(arena, &batch);

    seed_bytes(packed);
    return packed;
}

void fuzz_seeds(struct arena *arena)
{
    blob specs[] = {codec_pack(arena, sample_spec(arena, NULL)),
                    codec_pack(arena, sample_spec(arena, "0-9"))};
    Submission *submission =
        submission_sign(arena, sample_keys(SAMPLE_USER), broker_key(),
                        &(struct submission_parts){sample_context(arena), specs, ARRAY_LEN(specs)});
    struct declaration declared = {.gpus = "a100:1", .cpus = "8", .mem = "64G"};
    Registration registration = REGISTRATION__INIT;
    Assignment assignment = ASSIGNMENT__INIT;
    Inventory inventory;
    struct error error;
    blob hello = seed_message(arena, EMPTY_MESSAGE(HELLO, hello));

    seed_bytes(seal(arena, hello, false));
    seed_bytes(seal(arena, hello, true));
    seed_message(arena, MESSAGE_OF(JOIN, join, sample_certificate(arena)));
    seed_message(arena, MESSAGE_OF(SUBMIT, submit, submission));
    REQUIRE(inventory_declare(arena, &declared, &inventory, &error));
    inventory.gpus[0]->uuid = "GPU-0";
    registration.inventory = &inventory;
    seed_message(arena, MESSAGE_OF(REGISTRATION, registration, &registration));
    assignment.request = submission->request;
    assignment.context = submission->context;
    assignment.spec = specs[1];
    assignment.position = 1;
    assignment.proof = blob_of(merkle_build(arena, specs, ARRAY_LEN(specs)).nodes, HASH_BYTES);
    seed_message(arena, MESSAGE_OF(ASSIGNMENT, assignment, &assignment));
}

static void try_certificate(struct arena *arena, const Certificate *certificate)
{
    struct identity read, verified;
    struct error error = {0};
    bool readable = accepted(certificate_read(arena, certificate, &read, &error), &error);

    if (readable)
        REQUIRE(read.site->role == ROLE__ROLE_SITE && read.holder->role != ROLE__ROLE_SITE);
    if (!accepted(certificate_verify(arena, certificate, &verified, &error), &error))
        return;
    REQUIRE(readable && blob_equal(read.holder->key, verified.holder->key));
    /* No mutation can forge a signature, so only the sample's names can come through. */
    if (blob_equal(verified.site->key, key_blob(sample_keys(SAMPLE_SITE)->public)))
        REQUIRE(strcmp(verified.holder->name,
                       verified.holder->role == ROLE__ROLE_OPERATOR ? "olga" : "alice") == 0);
}

/* This ignores the signature, since a user can sign any bytes. */
static void try_job(struct arena *arena, blob packed_spec, blob packed_context)
{
    struct error error = {0};
    const JobSpec *spec = spec_unpack(arena, packed_spec, &error);

    if (!accepted(spec, &error))
        return;
    check_spec(arena, spec);

    const JobContext *context = context_unpack(arena, packed_context, &error);

    if (accepted(context, &error))
        check_launch(arena, spec, context);
}

static void try_submission(struct arena *arena, Submission *submission)
{
    const struct keys *user = sample_keys(SAMPLE_USER);
    Signed *request = submission->request;
    struct error error = {0};
    struct merkle_tree tree;

    for (size_t i = 0; i < submission->n_specs; i++)
        try_job(arena, submission->specs[i], submission->context);
    /* The request is signed again, so that an altered one reaches its decoder. */
    if (request && request->signature.len == SIGNATURE_BYTES)
        signature_make(request->signature.data, user, PURPOSE_REQUEST, request->body);
    if (!accepted(submission_verify(arena, submission, user->public, broker_key(), &tree, &error),
                  &error))
        return;
    for (size_t leaf = 0; leaf < submission->n_specs; leaf++) {
        size_t positions[MERKLE_MOST_DEPTH];
        size_t count = merkle_path(submission->n_specs, leaf, positions);
        struct hash *proof = ARENA_ARRAY(arena, struct hash, count);

        for (size_t i = 0; i < count; i++)
            proof[i] = tree.nodes[positions[i]];
        REQUIRE(merkle_verify(blob_of(&tree.nodes[tree.count - 1], HASH_BYTES), submission->n_specs,
                              leaf, submission->specs[leaf], blob_of(proof, count * HASH_BYTES)));
    }
}

static void try_assignment(struct arena *arena, const Assignment *assignment)
{
    struct error error = {0};

    try_certificate(arena, assignment->user);
    try_job(arena, assignment->spec, assignment->context);
    if (!assignment->request)
        return;

    const JobRequest *request = request_unpack(arena, assignment->request, broker_key(), &error);

    if (!accepted(request, &error))
        return;
    accepted(request_check_context(arena, request, assignment->context, assignment->position % 2,
                                   &error),
             &error);
    if (merkle_verify(request->spec_root, request->spec_count, assignment->position,
                      assignment->spec, assignment->proof))
        REQUIRE(assignment->position < request->spec_count &&
                assignment->proof.len % HASH_BYTES == 0);
}

static void try_message(struct arena *arena, const Message *message)
{
    struct error error = {0};

    if (message->body_case == MESSAGE__BODY_WELCOME)
        try_certificate(arena, message->welcome->invitation);
    else if (message->body_case == MESSAGE__BODY_INVITE)
        try_certificate(arena, message->invite);
    else if (message->body_case == MESSAGE__BODY_JOIN)
        try_certificate(arena, message->join);
    else if (message->body_case == MESSAGE__BODY_SUBMIT)
        try_submission(arena, message->submit);
    else if (message->body_case == MESSAGE__BODY_ASSIGNMENT)
        try_assignment(arena, message->assignment);
    else if (message->body_case == MESSAGE__BODY_REGISTRATION)
        accepted(inventory_validate(message->registration->inventory, &error), &error);
}

static bool try_frame(struct arena *arena, blob frame, bool after_hello)
{
    struct channel broker = channel_between(SAMPLE_BROKER, SAMPLE_USER, after_hello),
                   before = broker;
    struct error error = {0};
    const Batch *batch = channel_verify_frame(&broker, arena, frame, &error);

    if (!accepted(batch, &error)) {
        REQUIRE(broker.received == before.received);
        REQUIRE(memcmp(broker.peer_nonce, before.peer_nonce, NONCE_BYTES) == 0);
        return false;
    }
    REQUIRE(broker.received == before.received + 1);
    REQUIRE(after_hello ||
            (batch->n_messages == 1 && batch->messages[0]->body_case == MESSAGE__BODY_HELLO));
    for (size_t i = 0; i < batch->n_messages; i++)
        try_message(arena, batch->messages[i]);
    return true;
}

void fuzz_one(struct arena *arena, blob input)
{
    try_frame(arena, input, false);
    try_frame(arena, input, true);
    if (try_frame(arena, seal(arena, input, true), true))
        try_frame(arena, seal(arena, input, false), false);
    else
        REQUIRE(!codec_unpack(arena, &batch__descriptor, input));
}
