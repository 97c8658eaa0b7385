/*
 * Downloads a job's outputs into a hidden work folder inside their destination. Nothing of the
 * user's is touched until merge.h moves them out of it.
 */
#pragma once

#include "proto/model/names.h"
#include "tools/client/client.h"
#include "tools/files/fetch_folder.h"
#include "tools/files/output_lists.h"

/* What the jobs of one command share. */
struct fetch_session {
    struct client *client;
    struct arena *arena;
    struct fetch_folder work;
    bool folder_was_named; /* so it may take paths that cannot be shown to have been asked for */
    struct patterns paths; /* if there are any, they replace those of --fetch */
    char absent_node[FULL_NAME_MAX_BYTES + 1]; /* is not waited for again */
};

/* Set `id`, and leave the rest zero. */
struct job_outputs {
    uint64_t id;
    const char *label;      /* "12", or "12_3" for a task of an array */
    struct patterns wanted; /* each of them has to match something */
    struct output_list list;
    const char *written;  /* some of the files that the job wrote, or "" */
    uint64_t other_files; /* that its node keeps, and that were not asked for */
    bool is_partial;      /* some stayed on the node */
    const char *in_place; /* the job's directory, if it wrote there and not in a copy */
    int64_t started_us;
    Signed *request;    /* if the node was asked for them by name */
    bool is_an_extract; /* they are only a part of what the broker holds */
    bool is_placed;     /* all of the list has been moved to its place */
};

/* Waits while the node is still bringing them to the broker. Harmless to repeat, and then resumes.
 */
bool fetch_download(struct fetch_session *session, struct job_outputs *job, struct error *error);
/* Tells the broker which are in their places, so that it may drop those to make room. */
void fetch_confirm(struct fetch_session *session, const struct job_outputs *jobs, size_t count);
