/* Checks that the site has a sealing key, and that its operators and workers hold it. */
#include "proto/net/key_change.h"
#include "tools/doctor/doctor.h"

static void advise_seal(struct doctor *doctor, const struct member *member, bool is_for_self)
{
    if (is_for_self)
        doctor_advise(doctor, "gpool admin seal");
    else
        doctor_advise(doctor, "have %s operator of site %s run 'gpool admin seal'",
                      member->identity.holder->role == ROLE__ROLE_OPERATOR ? "another" : "an",
                      member->identity.site->name);
}

/* Works out what `gpool admin seal` would do, and returns whether there is nothing to report. */
static bool holders_are_in_order(struct doctor *doctor, struct member *member,
                                 struct connection *connection)
{
    struct key_change change;
    struct error error;

    if (!key_change_make(member, NULL, connection, &doctor->arena, &(struct key_plan){0}, &change,
                         &error)) {
        doctor_report(doctor, FINDING_WARNING, "%s", error.text);
        advise_seal(doctor, member, false);
    } else if (key_change_is_new(&change)) {
        doctor_report(doctor, FINDING_PROBLEM,
                      "the sealing key of site %s must be renewed: a revoked member may hold it, "
                      "or it does not cover all earlier ones",
                      member->identity.site->name);
        advise_seal(doctor, member, true);
    } else if (change.granted) {
        doctor_report(doctor, FINDING_PROBLEM, "these lack the site's sealing key: %s",
                      change.granted);
        advise_seal(doctor, member, true);
    } else if (change.refused) {
        doctor_report(doctor, FINDING_PROBLEM,
                      "these have joined through a revoked key or token, and cannot get the "
                      "site's sealing key: %s",
                      change.refused);
        doctor_advise(doctor, "revoke them, and invite again those that you know");
    } else {
        return true;
    }
    return false;
}

/* It takes the keys into memory only, since the doctor changes nothing in a folder. */
static void examine(struct doctor *doctor, struct member *member, struct connection *connection,
                    const Welcome *welcome)
{
    const Claim *self = member->identity.holder, *site = member->identity.site;
    struct error error = {"the broker sends no sealing keys; upgrade it"};
    const SiteKeys *sent =
        self->role == ROLE__ROLE_WORKER
            ? welcome->keys
            : keys_ask(connection, &doctor->arena, &(KeyQuery)KEY_QUERY__INIT, &error);

    if (!sent) {
        doctor_report(doctor, FINDING_PROBLEM, "no job can be submitted: %s", error.text);
        doctor_advise(doctor, "upgrade the broker, and restart it");
        return;
    }
    if (!member_take_keys(member, NULL, sent, &member->keys, &error)) {
        doctor_report(doctor, FINDING_PROBLEM, "no job can be submitted: %s", error.text);
        advise_seal(doctor, member, self->role == ROLE__ROLE_OPERATOR);
        return;
    }

    blob key = sealing_key_read(&doctor->arena, member->sealing_key)->key;

    if (self->role == ROLE__ROLE_USER) {
        doctor_report(doctor, FINDING_OK, "site %s has the sealing key %s", site->name,
                      key_fingerprint(key.data).text);
    } else if (!keyring_site_secret(member->keyring, key)) {
        doctor_report(doctor, FINDING_PROBLEM, "%s %s lacks the sealing key of site %s, and so %s",
                      role_name(self->role), self->name, site->name,
                      self->role == ROLE__ROLE_WORKER
                          ? "gets no jobs"
                          : "cannot read its users' logs or pass it on");
        advise_seal(doctor, member, false);
    } else if (self->role == ROLE__ROLE_WORKER ||
               holders_are_in_order(doctor, member, connection)) {
        doctor_report(doctor, FINDING_OK, "%s %s has the sealing key %s of site %s",
                      role_name(self->role), self->name, key_fingerprint(key.data).text,
                      site->name);
    }
}

void check_sealing(struct doctor *doctor)
{
    size_t before = doctor->findings.len;

    VEC_EACH (folder, doctor->folders) {
        struct connection connection;

        if (!folder->is_known_to_broker)
            continue;
        connection_init(&connection, &folder->member.keys, folder->member.membership->grid);

        const Welcome *welcome = connection_connect(&connection, &doctor->arena);

        if (welcome)
            examine(doctor, &folder->member, &connection, welcome);
        connection_close(&connection);
        connection_free(&connection);
    }
    if (doctor->findings.len == before)
        doctor_report(doctor, FINDING_SKIPPED, "there is no broker to ask for the site's key");
}
