/* Who can unseal which parts of a submission. */
#include <criterion/criterion.h>
#include <sodium.h>
#include <string.h>

#include "proto/auth/sealed_job.h"
#include "proto/auth/sealed_submission.h"

enum {
    SITES = 4,
    MOST_JOBS = 6
};

struct site {
    Recipient recipient;
    SiteSecret secret, *secrets;
    Keyring keyring;
};

static struct arena arena;
static struct error error;
static struct site sites[SITES];
static char *names[SITES] = {"home", "lender", "named", "stranger"};
static struct member user;
static Claim user_claim;

static void set_up(void)
{
    static Grid grid = GRID__INIT;
    static Membership membership = MEMBERSHIP__INIT;

    crypto_start();
    for (size_t i = 0; i < SITES; i++) {
        struct keys *keys = arena_alloc(&arena, sizeof(*keys));
        struct site *site = &sites[i];

        keys_generate(keys);
        *site = (struct site){RECIPIENT__INIT, SITE_SECRET__INIT, &site->secret, KEYRING__INIT};
        site->recipient.site = names[i];
        site->recipient.site_key = key_blob(keys->public);
        site->recipient.sealing_key = site->secret.sealing_key = key_blob(keys->transport_public);
        site->secret.secret = key_blob(keys->transport_secret);
        site->keyring.site_secrets = &site->secrets;
        site->keyring.n_site_secrets = 1;
    }
    keys_generate(&user.keys);
    user_claim = claim_make(ROLE__ROLE_USER, "kim", &user.keys);
    user.identity.holder = &user_claim;
    grid.broker_key = sites[0].recipient.site_key;
    membership.grid = &grid;
    user.membership = &membership;
}

static void tear_down(void)
{
    arena_free(&arena);
}

TestSuite(sealing, .init = set_up, .fini = tear_down, .timeout = 60);

/* `allowed` has a bit for each of the first three sites, or is 0 for --site any. */
static blob packed_spec(unsigned allowed)
{
    JobSpec spec = JOB_SPEC__INIT;
    Resources resources = RESOURCES__INIT;
    blob words[] = {blob_of_text("secret-command"), blob_of_text("A=secret-variable")};
    char *chosen[SITES];

    spec.resources = &resources;
    spec.max_attempts = 1;
    spec.argv = spec.fetch = words;
    spec.variables = spec.slurm_variables = words + 1;
    spec.n_argv = spec.n_fetch = spec.n_variables = spec.n_slurm_variables = 1;
    spec.directory = spec.output = spec.error = blob_of_text("/secret-path");
    spec.sites = chosen;
    for (size_t i = 0; i < SITES; i++)
        if (allowed >> i & 1)
            chosen[spec.n_sites++] = names[i];
    return codec_pack(&arena, &spec);
}

static Submission *sealed(blob *specs, size_t count, const Recipient *home)
{
    JobContext context = JOB_CONTEXT__INIT;
    blob variable = blob_of_text("TOKEN=secret-environment");
    Recipient *others[] = {&sites[1].recipient, &sites[2].recipient, &sites[3].recipient};

    context.script = context.directory = blob_of_text("/secret-script");
    context.host = context.account = "secret-host";
    context.environment = &variable;
    context.n_environment = 1;

    Submission *submission = submission_seal(
        &arena, &user, &(struct submission_parts){&context, specs, count},
        &(struct sealing_sites){&sites[0].recipient, home, others, 3, others, 1}, &error);

    cr_assert(submission, "%s", error.text);
    return submission;
}

static const JobRequest *request_of(const Submission *submission)
{
    const JobRequest *request =
        submission_verify(&arena, submission, user.keys.public, user.membership->grid->broker_key,
                          &(struct merkle_tree){0}, &error);

    cr_assert(request, "%s", error.text);
    return request;
}

static void check_reader(const Submission *submission, const unsigned *allowed,
                         struct unsealer reader, size_t site)
{
    const SubmissionKeys *keys =
        request_unseal_keys(&arena, request_of(submission), &user_claim, reader);
    bool reads_any = false;

    for (size_t i = 0; i < submission->n_specs; i++) {
        const JobSpec *clear = codec_unpack(&arena, &job_spec__descriptor, submission->specs[i]);
        const JobSpec *whole = keys ? spec_unseal(&arena, clear, keys, &error) : NULL;
        bool may_read = site == 0 || (allowed[i] ? allowed[i] >> site & 1 : site == 1);

        cr_assert(request_agrees_with_spec(request_of(submission), clear, &error));
        cr_assert_eq(whole != NULL, may_read);
        cr_assert(!whole || blob_equal(whole->argv[0], blob_of_text("secret-command")));
        reads_any |= may_read;
    }
    cr_assert_eq(keys != NULL, reads_any);
    if (!keys)
        return;

    const JobContext *context = context_unseal(
        &arena, codec_unpack(&arena, &job_context__descriptor, submission->context), keys, &error);

    cr_assert(context && blob_equal(context->script, blob_of_text("/secret-script")));
    cr_assert_eq(context->n_environment, site == 0);
}

Test(sealing, a_site_reads_only_the_jobs_that_allow_it_and_only_home_the_environment)
{
    for (uint32_t seed = 0; seed < 50; seed++) {
        uint8_t dice[1 + MOST_JOBS], state[randombytes_SEEDBYTES] = {(uint8_t)seed};
        unsigned allowed[MOST_JOBS];
        blob specs[MOST_JOBS];

        randombytes_buf_deterministic(dice, sizeof(dice), state);

        size_t count = 1 + dice[0] % MOST_JOBS;

        for (size_t i = 0; i < count; i++)
            specs[i] = packed_spec(allowed[i] = dice[1 + i] % 8);

        const Submission *submission = sealed(specs, count, NULL);
        blob wire = codec_pack(&arena, submission);

        cr_assert_null(memmem(wire.data, wire.len, "secret", strlen("secret")));
        check_reader(submission, allowed, (struct unsealer){&user.keys}, 0);
        for (size_t site = 0; site < SITES; site++)
            check_reader(submission, allowed, (struct unsealer){NULL, &sites[site].keyring}, site);
    }
}

Test(sealing, a_certificate_with_another_users_transport_key_unseals_nothing_of_theirs)
{
    blob spec = packed_spec(1);
    const JobRequest *request = request_of(sealed(&spec, 1, NULL));
    struct unsealer worker = {NULL, &sites[0].keyring};
    Claim impostor = user_claim;

    impostor.key = sites[2].recipient.site_key;
    cr_assert(request_unseal_keys(&arena, request, &user_claim, worker));
    cr_assert_null(request_unseal_keys(&arena, request, &impostor, worker));
    cr_assert_not(blob_equal(pair_key_of_site(&arena, &sites[0].secret, &impostor)->key,
                             pair_key_of_site(&arena, &sites[0].secret, &user_claim)->key));
}

Test(sealing, a_home_key_is_good_only_at_the_site_that_it_was_made_for)
{
    blob spec = packed_spec(1);
    const Recipient *home = &sites[3].recipient;
    const PairKey *pair = pair_key_of_user(&arena, &user.keys, home->sealing_key);
    struct unsealer home_operator = {NULL, &sites[3].keyring};

    for (size_t site = 0; site < 2; site++) {
        const JobRequest *request = request_of(
            sealed(&spec, 1, recipient_home_for(&arena, &user.keys, home, pair, names[site])));
        const SubmissionKeys *keys =
            request_unseal_home_keys(&arena, request, &user_claim, home_operator);

        cr_assert_eq(request_has_consent(&arena, request, &user_claim), site == 0);
        cr_assert_eq(keys != NULL, site == 0);
        cr_assert(!keys || !keys->environment.len);
    }
}

Test(sealing, data_with_any_bit_changed_or_another_context_is_refused)
{
    const uint8_t *key = user.keys.seed;
    blob context = blob_of_text("context"), data = seal(&arena, key, context, blob_of_text("text"));
    blob plain;

    for (size_t bit = 0; bit < 8 * data.len; bit++) {
        data.data[bit / 8] ^= 1U << bit % 8;
        cr_assert_not(unseal(&arena, key, context, data, &plain));
        data.data[bit / 8] ^= 1U << bit % 8;
    }
    for (size_t len = 0; len < data.len; len++)
        cr_assert_not(unseal(&arena, key, context, blob_of(data.data, len), &plain));
    cr_assert_not(unseal(&arena, key, blob_of_text("other"), data, &plain));
    cr_assert(unseal(&arena, key, context, data, &plain) &&
              blob_equal(plain, blob_of_text("text")));
}
