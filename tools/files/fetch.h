/*
 * Downloads a job's outputs into a hidden work folder inside their destination. None of the user's
 * files is touched until merge.h moves the outputs out of that folder.
 */
#pragma once

#include "proto/model/names.h"
#include "tools/client/client.h"
#include "tools/files/fetch_folder.h"
#include "tools/files/output_lists.h"

/* The state that all jobs of one fetch command share. */
struct fetch_session {
    struct client *client;
    struct arena *arena;
    struct fetch_folder work;
    /* The user gave --into, so files are accepted even if the job's signature cannot be checked. */
    bool folder_was_named;
    struct patterns paths; /* the command line's paths, used in place of the job's --fetch */
    /* A node that stayed unreachable, so that later jobs do not wait for it again. */
    char absent_node[FULL_NAME_MAX_BYTES + 1];
};

/* One job's outputs. Set `id`, and leave the rest zero. */
struct job_outputs {
    uint64_t id;
    const char *label;      /* "12", or "12_3" for a task of an array */
    struct patterns wanted; /* the patterns that must each match something */
    struct output_list list;
    const char *written;  /* names some of the files that the job wrote, or is "" */
    uint64_t other_files; /* how many files the node keeps that were not asked for */
    bool is_partial;      /* some of the wanted files could not leave the node */
    const char *in_place; /* the job's directory, if it wrote there and not in a copy */
    int64_t started_us;
    Signed *request;    /* the request to the node, if paths were asked for by name */
    bool is_an_extract; /* these files are only a part of what the broker holds */
    bool is_empty;      /* the broker holds an archive, and that has no files */
    bool is_placed;     /* every entry of `list` has been moved to its destination */
};

/*
 * Waits if the node is still uploading the outputs to the broker. After a failure, another call
 * resumes the download.
 */
bool fetch_download(struct fetch_session *session, struct job_outputs *job, struct error *error);
/* Tells the broker which outputs have arrived, so that it may delete those when it needs room. */
void fetch_confirm(struct fetch_session *session, const struct job_outputs *jobs, size_t count);
