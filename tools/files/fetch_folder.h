/*
 * The hidden folder in which a fetch keeps what it has downloaded. It lies inside the destination,
 * so that files can move out of it by a rename. Two fetches that begin with the same job take
 * turns.
 */
#pragma once

#include "base/os/files.h"

/* Set the first two fields, and leave the rest zero. */
struct fetch_folder {
    const char *destination;
    uint64_t first_job_id;
    struct path path; /* empty until it is opened */
    int lock_fd, merge_lock_fd;
};

/*
 * Creates and locks the folder, and creates the destination if needed. Does nothing if already
 * open.
 */
bool fetch_folder_open(struct fetch_folder *folder, struct error *error);
/* Waits until no other fetch is moving files into the destination, so that the two do not mix. */
void fetch_folder_lock_destination(struct fetch_folder *folder);
/* The folder in which a job's files are unpacked. */
struct path fetch_folder_files(const struct fetch_folder *folder, const char *name);
/* The folder for a job's chunks. They are kept if a download fails, so that it can be resumed. */
struct path fetch_folder_chunks(const struct fetch_folder *folder, uint64_t job_id);
void fetch_folder_close(struct fetch_folder *folder);
