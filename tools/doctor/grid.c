/* Checks that the daemons run, that the broker accepts each key, and that the clocks agree. */
#include <string.h>
#include <sys/timex.h>

#include "base/clock.h"
#include "base/os/address.h"
#include "base/os/daemon.h"
#include "base/parse/units.h"
#include "proto/auth/follow.h"
#include "tools/client/absent_members.h"
#include "tools/daemons/former_broker.h"
#include "tools/doctor/doctor.h"

#define CLOCK_TOLERANCE_US (10 * SECOND_US)
#define SET_CLOCK "sudo timedatectl set-ntp true"

/* Returns whether this is a broker that the site has left, and that only forwards its members. */
static bool is_former_broker(const struct doctor *doctor, const struct folder *broker)
{
    bool has_left = false;

    if (!broker || broker->kind != FOLDER_BROKER)
        return false;
    VEC_EACH (folder, doctor->folders)
        has_left |= folder->is_member && broker_is_former(broker->path, &folder->member);
    return has_left;
}

void check_daemons(struct doctor *doctor)
{
    VEC_EACH (folder, doctor->folders) {
        if (folder->kind == FOLDER_USER || folder->is_unreadable)
            continue;

        const char *role = folder->kind == FOLDER_BROKER ? "broker" : "worker";
        pid_t pid = daemon_pid(folder->path);

        if (is_former_broker(doctor, folder)) {
            doctor_report(doctor, FINDING_OK, "the site has left the broker of %s, which %s",
                          folder->path, pid ? "only sends members to the new grid" : "is off");
            continue;
        }
        if (pid) {
            doctor_report(doctor, FINDING_OK, "the %s runs, as process %d", role, (int)pid);
            continue;
        }
        doctor_report(doctor, FINDING_PROBLEM, "the %s of %s does not run", role, folder->path);
        doctor_advise(doctor, "%s%s%s", folder->start, folder->log ? "; for the cause: " : "",
                      folder->log ? folder->log : "");
    }
}

static void advise_on_connection(struct doctor *doctor, const struct folder *folder,
                                 const struct connection *connection)
{
    const struct folder *broker = doctor_folder_of(doctor, FOLDER_BROKER);
    struct address address;

    if (connection->rejected)
        doctor_advise(doctor, "%s",
                      strstr(connection->failure.text, "cannot be used")
                          ? "install the broker's version of gpool"
                          : "ask an operator for a new token, and join with it");
    else if (broker && !broker->is_unreadable && !daemon_pid(broker->path) &&
             !(folder->member.membership->n_former && is_former_broker(doctor, broker)))
        doctor_advise(doctor, "%s", broker->start);
    else
        doctor_advise(doctor,
                      "see that it runs%s; if it has moved: %s --broker HOST:PORT, or give the "
                      "notice from 'gpool admin notice' in place of a token",
                      address_parse(connection->grid->address, &address, &(struct error){""}) &&
                              address_is_loopback(&address)
                          ? " on this machine"
                          : ", and that no firewall blocks its TCP port",
                      folder->kind == FOLDER_USER ? "gpool join" : "gpool-worker");
}

/* Reports the broker's warning and any nodes that are down. Only a user's key may ask for these. */
static void ask_for_warning(struct doctor *doctor, struct connection *connection)
{
    connection_send(connection, EMPTY_MESSAGE(SUMMARIZE, summarize));

    const Message *reply = connection_await(connection, &doctor->arena, -1);
    const Summary *summary =
        reply && reply->body_case == MESSAGE__BODY_SUMMARY ? reply->summary : NULL;

    if (summary && *summary->warning) {
        doctor_report(doctor, FINDING_WARNING, "%s", summary->warning);
        doctor_advise(doctor, "have its operator run 'gpool doctor' on the broker's machine");
    }
    if (summary && summary->nodes_up < summary->nodes) {
        doctor_report(doctor, FINDING_WARNING, "only %u of %u node%s up", summary->nodes_up,
                      summary->nodes, summary->nodes == 1 ? " is" : "s are");
        doctor_advise(doctor, "see 'gpool nodes', and run 'gpool doctor' on the others");
    }
}

/* Says whether the site's former broker is still needed. Only an operator's key may ask. */
static void ask_who_is_absent(struct doctor *doctor, struct connection *connection)
{
    const AbsentMembers *absent = absent_members_ask(connection, &doctor->arena);
    const char *behind = absent ? absent_members_text(&doctor->arena, absent) : NULL;
    const struct folder *broker = doctor_folder_of(doctor, FOLDER_BROKER);

    if (behind) {
        doctor_report(doctor, FINDING_WARNING, "the site's move is not followed yet by %s", behind);
        doctor_advise(
            doctor,
            "keep the former broker running, or send them the text from 'gpool admin notice'");
    } else if (absent && is_former_broker(doctor, broker) && daemon_pid(broker->path)) {
        doctor_report(
            doctor, FINDING_OK,
            "everyone has followed the site's move, so the former broker can be switched off");
    }
}

/* Follows moves in memory only, since the doctor changes no file. */
static const Welcome *connect_and_follow(struct doctor *doctor, struct folder *folder,
                                         struct connection *connection)
{
    const Welcome *welcome;

    while (!(welcome = connection_connect(connection, &doctor->arena)) && connection->move_notice &&
           member_take_move(&folder->member, folder->path, connection->move_notice,
                            &connection->failure))
        doctor_report(doctor, FINDING_OK,
                      "the site has moved to the grid at %s, and %s follows when it is next used",
                      connection->grid->address, folder->path);
    return welcome;
}

static void dial(struct doctor *doctor, struct folder *folder)
{
    const Claim *holder = folder->member.identity.holder;
    struct connection connection;

    connection_init(&connection, &folder->member.keys, folder->member.membership->grid);

    const Welcome *welcome = connect_and_follow(doctor, folder, &connection);

    if (welcome) {
        doctor->broker_answered = folder->is_known_to_broker = true;
        doctor->clock_offset_us = welcome->now_us - clock_wall_us();
        doctor_report(doctor, FINDING_OK, "%s answers, and knows %s %s", connection.grid->address,
                      role_name(holder->role), holder->name);
        if (folder->kind == FOLDER_USER)
            ask_for_warning(doctor, &connection);
        if (holder->role == ROLE__ROLE_OPERATOR && connection.grid->move_count)
            ask_who_is_absent(doctor, &connection);
    } else {
        doctor_report(doctor, FINDING_PROBLEM, "for %s %s: %s", role_name(holder->role),
                      holder->name, connection.failure.text);
        advise_on_connection(doctor, folder, &connection);
    }
    connection_close(&connection);
    connection_free(&connection);
}

void check_broker(struct doctor *doctor)
{
    size_t before = doctor->findings.len;

    VEC_EACH (folder, doctor->folders)
        if (folder->is_member)
            dial(doctor, folder);
    if (doctor->findings.len == before)
        doctor_report(doctor, FINDING_SKIPPED,
                      "there is no user's or worker's key to connect with");
}

void check_clock(struct doctor *doctor)
{
    int64_t skew_us = llabs(doctor->clock_offset_us);
    bool is_synchronized = adjtimex(&(struct timex){0}) != TIME_ERROR;

    if (skew_us > CLOCK_TOLERANCE_US) {
        doctor_report(doctor, FINDING_WARNING,
                      "it is %s %s the broker's, which shifts the dates that you give and see",
                      format_duration((uint64_t)((skew_us + SECOND_US / 2) / SECOND_US)).text,
                      doctor->clock_offset_us < 0 ? "ahead of" : "behind");
        doctor_advise(doctor, SET_CLOCK ", here and on the broker's machine");
    } else if (!is_synchronized && doctor_folder_of(doctor, FOLDER_BROKER)) {
        doctor_report(doctor, FINDING_WARNING,
                      "no time server sets it, and the broker here dates and bills jobs by it");
        doctor_advise(doctor, SET_CLOCK);
    } else if (doctor->broker_answered) {
        doctor_report(doctor, FINDING_OK, "it agrees with the broker's");
    } else if (is_synchronized) {
        doctor_report(doctor, FINDING_OK, "a time server sets it");
    } else {
        doctor_report(doctor, FINDING_SKIPPED, "there is no broker's clock to compare it with");
    }
}
