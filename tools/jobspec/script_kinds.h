/* Works out which language a script is written in, and what it needs in order to run. */
#pragma once

#include "proto/model/job_spec.h"

/* The name by which messages refer to the script or batch file at this path. */
const char *script_label(const char *path);
/* The program that runs a file with this name's extension, or NULL. */
const char *script_interpreter(const char *path);
/*
 * Chooses the interpreter for the context's script if it has no #! line. Fails if bash would be
 * given text in another language.
 */
bool script_choose_interpreter(JobContext *context, const char *path, struct error *error);
/* Tells the node the script's folder if the script may look for files beside itself. */
void script_note_folder(struct arena *arena, JobContext *context, const char *path,
                        bool runs_in_copy);
