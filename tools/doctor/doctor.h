/* gpool doctor: what its checks look at, and how they report. None of them repairs anything. */
#pragma once

#include "proto/auth/membership.h"

enum verdict {
    VERDICT_OK,
    VERDICT_SKIPPED,
    VERDICT_WARNING,
    VERDICT_PROBLEM /* something does not work, or a secret is exposed */
};

struct finding {
    const char *check;
    enum verdict verdict;
    const char *text, *remedy;
};

enum folder_kind {
    FOLDER_USER,
    FOLDER_BROKER,
    FOLDER_WORKER
};

/* One that holds a key. */
struct folder {
    enum folder_kind kind;
    const char *path;
    const char *start, *log; /* the commands that start its daemon and show its log */
    bool is_closed;          /* to the caller */
    bool declares_gpus;
    bool is_member; /* set by check_keys, once `member` is loaded */
    struct member member;
};

struct doctor {
    struct arena arena;
    VEC(struct folder) folders;
    VEC(struct finding) findings;
    const char *check; /* that is under way */
    bool broker_answered;
    int64_t clock_offset_us; /* the broker's clock less this machine's */
};

PRINTF_LIKE(3)
void doctor_find(struct doctor *doctor, enum verdict verdict, const char *format, ...);
/* For the last finding. */
PRINTF_LIKE(2) void doctor_advise(struct doctor *doctor, const char *format, ...);
/* Quoted if need be, so that a remedy can be pasted. */
const char *doctor_shell_word(struct doctor *doctor, const char *text);
/* NULL if there is none. */
const struct folder *doctor_folder_of(const struct doctor *doctor, enum folder_kind kind);

/* Whether a trial here tells what a worker would find. If not, it adds a finding that says why. */
bool doctor_can_try_worker(struct doctor *doctor);

/* `states` is the value of --state, or NULL for the services' folders. */
bool doctor_find_folders(struct doctor *doctor, const char *states, struct error *error);

typedef void check(struct doctor *doctor);
check check_broker, check_cgroups, check_clock, check_daemons, check_disk, check_driver, check_keys,
    check_sandbox;
