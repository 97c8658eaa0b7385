/* Reports what a fetch has put where, and what it could not find, as text or as JSON. */
#pragma once

#include "tools/files/fetch.h"
#include "tools/print/json_out.h"

enum {
    REPORT_MOST_NAMED = 5
};

struct fetch_report {
    struct arena *arena;
    const char *folder;
    json_t *placed, *moved_aside, *folders, *missing; /* JSON arrays; NULL without --json */
    uint64_t files, bytes, moves, in_place, failures, own_folders;
    const char *first_own_folder, *last_own_folder, *last_aside;
    const char *names[REPORT_MOST_NAMED + 1]; /* the first top-level names that were fetched */
    size_t name_count;
    const struct job_outputs *with_others; /* the first job that wrote files not asked for */
};

struct fetch_report fetch_report_start(struct arena *arena, const char *folder, bool as_json);
/* These take paths that are relative to the report's folder. */
void fetch_report_file(struct fetch_report *report, const struct job_outputs *job, const char *path,
                       uint64_t bytes);
void fetch_report_own_folder(struct fetch_report *report, const struct job_outputs *job,
                             const char *path);
/* The `note_move` callback of struct merge. `context` is a struct fetch_report. */
void fetch_report_move(void *context, const char *path, const char *new_path);
/* Whether to explain one more job's failure. In a large array, only the first few are explained. */
bool fetch_report_has_room(const struct fetch_report *report);
/* Says which of the job's wanted paths matched nothing, and returns whether all of them matched. */
bool fetch_report_matches(struct fetch_report *report, const struct job_outputs *job);
void fetch_report_finish(struct fetch_report *report, bool mentions_files);
