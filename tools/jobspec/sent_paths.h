/*
 * An absolute path to a file that --send took would reach the submitter's own, editable file on a
 * node that shares it, and nothing on any other. Such a path is therefore made relative, so that it
 * names the job's copy everywhere.
 */
#pragma once

#include "tools/files/send.h"
#include "tools/jobspec/draft.h"

/* Changes the words of the commands that name sent files, and the sent folders in PYTHONPATH. */
void sent_paths_make_relative(struct draft *draft, struct send_plan *plan);
