/* Checks that the daemons run, that the broker accepts each key, and that the clocks agree. */
#include <string.h>
#include <sys/timex.h>

#include "base/clock.h"
#include "base/os/address.h"
#include "base/os/daemon.h"
#include "base/parse/units.h"
#include "proto/net/connection.h"
#include "tools/doctor/doctor.h"

#define CLOCK_TOLERANCE_US (10 * SECOND_US)
#define SET_CLOCK "sudo timedatectl set-ntp true"

void check_daemons(struct doctor *doctor)
{
    VEC_EACH (folder, doctor->folders) {
        if (folder->kind == FOLDER_USER || folder->is_unreadable)
            continue;

        const char *role = folder->kind == FOLDER_BROKER ? "broker" : "worker";
        pid_t pid = daemon_pid(folder->path);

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
    else if (broker && !broker->is_unreadable && !daemon_pid(broker->path))
        doctor_advise(doctor, "%s", broker->start);
    else
        doctor_advise(doctor, "see that it runs%s; if it has moved: %s --broker HOST:PORT",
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

static void dial(struct doctor *doctor, const struct folder *folder)
{
    const Claim *holder = folder->member.identity.holder;
    struct connection connection;

    connection_init(&connection, &folder->member.keys, folder->member.membership->grid);

    const Welcome *welcome = connection_connect(&connection, &doctor->arena);

    if (welcome) {
        doctor->broker_answered = true;
        doctor->clock_offset_us = welcome->now_us - clock_wall_us();
        doctor_report(doctor, FINDING_OK, "%s answers, and knows %s %s", connection.grid->address,
                      role_name(holder->role), holder->name);
        if (folder->kind == FOLDER_USER)
            ask_for_warning(doctor, &connection);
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
