/*
 * `gpool doctor` checks this machine's keys, daemons, disks, driver and isolation. Each check adds
 * findings, with a remedy for each fault, and none repairs anything. main.c lists the checks.
 *
 * This folder may use base, proto, store, the libraries in tools/, and
 * worker/{ipc,cgroup,sandbox,node}, so that it makes the same checks as the worker.
 */
#pragma once

#include "proto/auth/member.h"

enum finding_status {
    FINDING_OK,
    FINDING_SKIPPED,
    FINDING_WARNING,
    FINDING_PROBLEM /* Something does not work, or a secret is exposed. */
};

struct finding {
    const char *check;
    enum finding_status status;
    const char *text, *remedy;
};

enum folder_kind {
    FOLDER_USER,
    FOLDER_BROKER,
    FOLDER_WORKER
};

/* A folder that holds a key: a user's gpool folder, or a daemon's state folder. */
struct folder {
    enum folder_kind kind;
    const char *path;
    const char *start, *log; /* the commands that start its daemon and show its log */
    bool is_unreadable;      /* by the account that runs the doctor */
    bool declares_gpus;
    bool is_member;          /* check_keys has loaded `member`. */
    bool is_known_to_broker; /* check_broker has connected as `member`. */
    struct member member;
};

struct doctor {
    struct arena arena;
    VEC(struct folder) folders;
    VEC(struct finding) findings;
    const char *check; /* the name of the check that is running */
    bool broker_answered;
    int64_t clock_offset_us; /* the broker's clock less this machine's */
};

/* Adds a finding to the check that is running. */
PRINTF_LIKE(3)
void doctor_report(struct doctor *doctor, enum finding_status status, const char *format, ...);
/* Sets the remedy of the last finding. */
PRINTF_LIKE(2) void doctor_advise(struct doctor *doctor, const char *format, ...);
/* Quotes the text for a shell if necessary, so that a remedy can be pasted. */
const char *doctor_shell_quote(struct doctor *doctor, const char *text);
/* Returns the first folder of this kind, or NULL. */
const struct folder *doctor_folder_of(const struct doctor *doctor, enum folder_kind kind);

/*
 * Returns whether a trial by this process shows what the worker would find. If not, it adds a
 * finding that says why the check is skipped.
 */
bool doctor_can_try_worker(struct doctor *doctor);

/* Fills `folders`. `states` is the value of --state, or NULL for the services' folders. */
bool doctor_find_folders(struct doctor *doctor, const char *states, struct error *error);

typedef void check(struct doctor *doctor);
check check_broker, check_cgroups, check_clock, check_daemons, check_disk, check_driver, check_keys,
    check_sandbox, check_sealing;
