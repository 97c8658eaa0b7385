/* Envelopes, Merkle proofs, certificates, tokens, output file patterns and the connection. */
#include <criterion/criterion.h>
#include <netinet/in.h>
#include <string.h>
#include <unistd.h>

#include "proto/auth/certificate.h"
#include "proto/auth/merkle.h"
#include "proto/auth/token.h"
#include "proto/model/job_spec.h"
#include "proto/net/connection.h"
#include "proto/net/envelope.h"

static struct arena arena;
static struct keys keys[6];
static struct error error;

static void set_up(void)
{
    crypto_start();
    for (size_t i = 0; i < ARRAY_LEN(keys); i++)
        keys_from_seed(&keys[i], (uint8_t[KEY_BYTES]){(uint8_t)i});
}

static void tear_down(void)
{
    arena_free(&arena);
}

TestSuite(proto, .init = set_up, .fini = tear_down, .timeout = 60);

static blob signed_frame(struct channel *channel, const Message *message)
{
    struct buffer frame;

    channel_queue(channel, message);
    cr_assert(channel_sign_frame(channel, &frame));

    blob copy = blob_copy(&arena, blob_of(frame.data, frame.len));

    buffer_free(&frame);
    channel_free(channel);
    return copy;
}

static void greet(struct channel *client, struct channel *broker)
{
    channel_init(client, &keys[0], keys[1].public);
    channel_init(broker, &keys[1], keys[0].public);
    cr_assert(channel_verify_frame(broker, &arena,
                                   signed_frame(client, EMPTY_MESSAGE(HELLO, hello)), &error));
    cr_assert(channel_verify_frame(client, &arena,
                                   signed_frame(broker, EMPTY_MESSAGE(GOODBYE, goodbye)), &error));
}

Test(proto, an_envelope_with_any_bit_changed_or_cut_short_is_refused)
{
    struct channel client, broker;

    greet(&client, &broker);

    blob frame = signed_frame(&client, EMPTY_MESSAGE(SUMMARIZE, summarize));

    for (size_t bit = 0; bit < 8 * frame.len; bit++) {
        frame.data[bit / 8] ^= 1U << bit % 8;
        cr_assert_null(channel_verify_frame(&broker, &arena, frame, &error), "bit %zu", bit);
        frame.data[bit / 8] ^= 1U << bit % 8;
        cr_assert_null(channel_verify_frame(&broker, &arena, blob_of(frame.data, bit / 8), &error));
    }
    cr_assert(channel_verify_frame(&broker, &arena, frame, &error));
}

Test(proto, an_envelope_is_accepted_only_once_in_order_and_on_its_own_connection)
{
    struct channel client, broker, other_client, other_broker;

    greet(&client, &broker);
    greet(&other_client, &other_broker);

    blob first = signed_frame(&client, EMPTY_MESSAGE(SUMMARIZE, summarize));
    blob second = signed_frame(&client, EMPTY_MESSAGE(SUMMARIZE, summarize));

    cr_assert_null(channel_verify_frame(&broker, &arena, second, &error));
    cr_assert_null(channel_verify_frame(&other_broker, &arena, first, &error));
    cr_assert_null(channel_verify_frame(&client, &arena, first, &error));
    cr_assert(channel_verify_frame(&broker, &arena, first, &error));
    cr_assert_null(channel_verify_frame(&broker, &arena, first, &error));
    cr_assert(channel_verify_frame(&broker, &arena, second, &error));
}

Test(proto, a_connection_opens_only_with_a_hello)
{
    struct channel client, broker;

    channel_init(&client, &keys[0], keys[1].public);
    channel_init(&broker, &keys[1], keys[0].public);
    cr_assert_null(channel_verify_frame(
        &broker, &arena, signed_frame(&client, EMPTY_MESSAGE(SUMMARIZE, summarize)), &error));
}

Test(proto, a_merkle_proof_holds_for_its_leaf_and_no_other)
{
    blob leaves[40];

    for (size_t count = 1; count <= ARRAY_LEN(leaves); count++) {
        leaves[count - 1] = blob_of_text(arena_printf(&arena, "job %zu", count));

        struct merkle_tree tree = merkle_build(&arena, leaves, count);
        blob root = blob_of(&tree.nodes[tree.count - 1], HASH_BYTES);

        for (size_t leaf = 0; leaf < count; leaf++) {
            size_t positions[MERKLE_MOST_DEPTH], depth = merkle_path(count, leaf, positions);
            struct hash path[MERKLE_MOST_DEPTH + 1] = {0};
            blob proof = blob_of(path, depth * HASH_BYTES);

            for (size_t i = 0; i < depth; i++)
                path[i] = tree.nodes[positions[i]];
            cr_assert(merkle_verify(root, count, leaf, leaves[leaf], proof));
            cr_assert_not(merkle_verify(root, count, leaf + 1, leaves[leaf], proof));
            cr_assert_not(merkle_verify(root, count, leaf, blob_of_text("another"), proof));
            cr_assert_not(
                merkle_verify(root, count, leaf, leaves[leaf], blob_of(path, proof.len + 1)));
        }
    }
}

struct step {
    Role role;
    const char *name;
    bool invitation;
};

#define SITE                                                                                       \
    {                                                                                              \
        ROLE__ROLE_SITE, "home"                                                                    \
    }
#define FOUNDER                                                                                    \
    SITE,                                                                                          \
    {                                                                                              \
        ROLE__ROLE_OPERATOR, "founder"                                                             \
    }

static Certificate *chain(const struct step *steps)
{
    Certificate *certificate = NULL;

    for (size_t i = 0; steps[i].name; i++) {
        Claim claim = claim_make(steps[i].role, steps[i].name, &keys[i]);

        claim.invitation = steps[i].invitation;
        certificate = certificate_extend(&arena, certificate, &keys[i ? i - 1 : 0], &claim);
    }
    return certificate;
}

Test(proto, nobody_can_certify_more_than_they_were_given)
{
    static const struct {
        bool valid;
        struct step steps[7];
    } cases[] = {
        {true, {FOUNDER, {ROLE__ROLE_USER, "a", true}, {ROLE__ROLE_USER, "a"}}},
        {true, {FOUNDER, {ROLE__ROLE_WORKER, "", true}, {ROLE__ROLE_WORKER, "any"}}},
        {true,
         {FOUNDER,
          {ROLE__ROLE_OPERATOR, "o", true},
          {ROLE__ROLE_OPERATOR, "o"},
          {ROLE__ROLE_USER, "a", true},
          {ROLE__ROLE_USER, "a"}}},
        {false, {FOUNDER, {ROLE__ROLE_USER, "a", true}, {ROLE__ROLE_USER, "b"}}},
        {false, {FOUNDER, {ROLE__ROLE_USER, "a", true}, {ROLE__ROLE_OPERATOR, "a"}}},
        {false, {FOUNDER, {ROLE__ROLE_WORKER, "", true}, {ROLE__ROLE_USER, "a"}}},
        {false, {FOUNDER, {ROLE__ROLE_USER, "", true}, {ROLE__ROLE_USER, "a"}}},
        {false, {FOUNDER, {ROLE__ROLE_USER, "a", true}, {ROLE__ROLE_USER, "a", true}}},
        {false,
         {FOUNDER,
          {ROLE__ROLE_USER, "a", true},
          {ROLE__ROLE_USER, "a"},
          {ROLE__ROLE_USER, "b", true},
          {ROLE__ROLE_USER, "b"}}},
        {false, {FOUNDER, {ROLE__ROLE_WORKER, "", true}, {ROLE__ROLE_WORKER, "../x"}}},
        {false, {FOUNDER, SITE, {ROLE__ROLE_USER, "a"}}},
        {false, {{ROLE__ROLE_OPERATOR, "o"}, {ROLE__ROLE_USER, "a", true}}},
    };
    struct identity identity;

    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        cr_expect_eq(certificate_verify(&arena, chain(cases[i].steps), &identity, &error),
                     cases[i].valid, "case %zu", i);
    for (size_t step = 0; step < 6; step++) {
        Certificate *certificate = chain(cases[2].steps);

        certificate->claims[step]->signature.data[0] ^= 1;
        cr_expect_not(certificate_verify(&arena, certificate, &identity, &error), "step %zu", step);
    }
}

Test(proto, a_token_survives_mail_but_not_a_typo)
{
    Grid grid = GRID__INIT;

    grid.address = "192.0.2.1:7717";
    grid.broker_key = key_blob(keys[0].public);
    grid.broker_transport_key = key_blob(keys[0].transport_public);

    char *text = token_format(&arena, &grid, &keys[1], key_blob(keys[2].public));
    const Token *token =
        token_parse(&arena, arena_printf(&arena, " %.70s\r\n  %s\n", text, text + 70), &error);

    cr_assert(token && blob_equal(token->invitation_seed, key_blob(keys[1].seed)));
    for (char *at = text; *at; at++) {
        char right = *at;

        *at = right == 'A' ? 'B' : 'A';
        cr_assert_null(token_parse(&arena, text, &error));
        *at = '\0';
        cr_assert_null(token_parse(&arena, text, &error));
        *at = right;
    }
}

Test(proto, output_patterns_mean_what_they_do_in_slurm)
{
    static const char *const cases[][2] = {{"", "gpool-115_7.out"},
                                           {"%j-%J-%A-%a", "117-117-115-7"},
                                           {"%x.%u.%N.%%", "fit.ann.gpu1.%"},
                                           {"%4j_%4a_%12j_%4x", "0117_0007_0000000117_fit"},
                                           {"%z\\%j%", "%z%j%"}};
    IndexRange range = INDEX_RANGE__INIT, *ranges = &range;
    JobSpec spec = JOB_SPEC__INIT;

    range.first = range.count = 3;
    range.step = 2;
    spec.name = "fit";
    spec.array = &ranges;
    spec.n_array = 1;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        spec.output = blob_of_text(cases[i][0]);
        cr_expect_str_eq(
            spec_output_path(&arena, &spec, STREAM_OUT, &(struct job_names){117, 2, "ann", "gpu1"}),
            cases[i][1]);
    }
}

Test(proto, failed_handshakes_leave_nothing_that_keeps_a_connection_from_closing)
{
    struct sockaddr_in place = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int server = socket(AF_INET, SOCK_STREAM, 0);
    Grid grid = GRID__INIT;
    struct connection connection;

    cr_assert(bind(server, (struct sockaddr *)&place, sizeof(place)) == 0 &&
              listen(server, 1) == 0);
    getsockname(server, (struct sockaddr *)&place, &(socklen_t){sizeof(place)});
    grid.address = arena_printf(&arena, "127.0.0.1:%u", ntohs(place.sin_port));
    grid.broker_key = key_blob(keys[1].public);
    grid.broker_transport_key = key_blob(keys[1].transport_public);
    connection_init(&connection, &keys[0], &grid);
    for (int dial = 0; dial < 100; dial++) {
        zmq_pollitem_t items[CONNECTION_POLL_ITEMS];

        connection_dial(&connection);
        cr_assert_eq(connection_poll_items(&connection, items), CONNECTION_POLL_ITEMS);
        close(accept(server, NULL, NULL));
        /* Let ZeroMQ drop the socket with the hello unsent before connection_receive notices. */
        zmq_poll(items + 1, 1, -1);
        zmq_poll(items, 1, 1);
        cr_assert(!connection_receive(&connection, &arena) &&
                  strstr(connection.failure.text, "hung up"));
    }
    connection_free(&connection);
    close(server);
}
