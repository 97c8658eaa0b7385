/*
 * flood FOLDER USERS JOBS MODEL: as an operator, invites that many users, who then each submit that
 * many jobs for the GPU model. Every job is a signed submission of its own, of one of 12 kinds.
 */
#include "base/log.h"
#include "proto/auth/sealed_submission.h"
#include "proto/net/join.h"
#include "tests/bench/crowd.h"
#include "tests/unit/random.h"
#include "tools/client/client.h"
#include "tools/client/invitations.h"
#include "tools/client/sealing_keys.h"

/* As many as a user's envelope may hold beside a heartbeat. */
enum {
    IN_FLIGHT = 7
};

struct tally {
    uint32_t unsent, unanswered;
};

static struct tally *tallies;
static uint32_t busy_users;
static char *model;
static const Recipient *site;

static void submit_one(struct peer *peer, struct arena *arena)
{
    static const uint32_t widths[] = {1, 1, 1, 1, 2, 2, 4, 8};
    static uint64_t seed = 1;
    JobContext context = JOB_CONTEXT__INIT;
    Resources wanted = RESOURCES__INIT;
    JobSpec spec = JOB_SPEC__INIT;
    blob argv[] = {blob_of_text("python"), blob_of_text("train.py"),
                   blob_of_text(arena_printf(arena, "--seed=%u", random_below(&seed, INT32_MAX)))};

    context.directory = blob_of_text("/");
    context.account = "nobody";
    wanted.gpus = widths[random_below(&seed, ARRAY_LEN(widths))];
    wanted.gpu_model = model;
    wanted.time_limit_s = 3600U << random_below(&seed, 3);
    spec.name = "train";
    spec.argv = argv;
    spec.n_argv = ARRAY_LEN(argv);
    spec.resources = &wanted;
    spec.max_attempts = 1;
    spec.sites = (char **)&site->site;
    spec.n_sites = 1;

    blob packed = codec_pack(arena, &spec);
    struct error error;
    Submission *submission =
        submission_seal(arena, &peer->member, &(struct submission_parts){&context, &packed, 1},
                        &(struct sealing_sites){site}, &error);

    if (!submission)
        die("%s", error.text);
    connection_send(&peer->link, MESSAGE_OF(SUBMIT, submit, submission));
}

static void hear(struct peer *peer, struct arena *arena, const Message *message)
{
    struct tally *tally = &tallies[peer->number];

    if (message->body_case == MESSAGE__BODY_REFUSAL)
        die("%s", message->refusal->text);
    if (message->body_case == MESSAGE__BODY_WELCOME && tally->unanswered)
        die("a user lost the broker: %s", peer->link.failure.text);
    if (message->body_case == MESSAGE__BODY_SUBMITTED)
        busy_users -= !--tally->unanswered && !tally->unsent;
    if (tally->unanswered)
        return;
    for (; tally->unsent && tally->unanswered < IN_FLIGHT; tally->unsent--, tally->unanswered++)
        submit_one(peer, arena);
}

int main(int argc, char **argv)
{
    struct crowd crowd = {.hear = hear};
    struct arena arena = {0};
    struct client operator;
    struct error error;

    if (argc != 5)
        return EXIT_USAGE;
    crowd_start(&crowd, busy_users = (uint32_t)strtoul(argv[2], NULL, 10));
    tallies = xcalloc(crowd.count, sizeof(struct tally));
    model = argv[4];
    if (!client_open(&operator, & error) ||
        !(site = client_own_recipient(&operator, & arena, &error)))
        die("%s", error.text);
    for (uint32_t i = 0; i < crowd.count; i++) {
        struct invitation invitation = {ROLE__ROLE_USER, arena_printf(&arena, "user-%u", i), 1,
                                        3600};
        struct path folder = path_format("%s/%s", argv[1], invitation.name);
        const char *token = member_exists(folder.text)
                                ? ""
                                : client_invite(&operator, & arena, &invitation, &error);

        if (!token)
            die("%s", error.text);
        crowd_enrol(&crowd, i, folder.text, (struct join_request){token, .name = invitation.name});
        tallies[i].unsent = (uint32_t)strtoul(argv[3], NULL, 10);
    }
    client_close(&operator);
    while (busy_users)
        crowd_step(&crowd);
    return EXIT_SUCCESS;
}
