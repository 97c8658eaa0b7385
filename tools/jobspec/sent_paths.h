/*
 * Makes absolute paths to sent files relative, so that they name the job's copy on every node. Left
 * absolute, such a path would reach the submitter's own, editable file on a node that shares the
 * filesystem, and nothing on any other.
 */
#pragma once

#include "tools/files/send.h"
#include "tools/jobspec/draft.h"

/*
 * Changes the arguments that name sent files, and the entries of PYTHONPATH that name sent folders.
 */
void sent_paths_make_relative(struct draft *draft, struct send_plan *plan);
