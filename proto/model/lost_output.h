/* The words with which a job's end reason says that output was lost. Clients look for them. */
#pragma once

/* This follows the path of an output file, or OUTPUT_LOG_NAME, and precedes the cause. */
#define OUTPUT_IS_INCOMPLETE " is incomplete: "
#define OUTPUT_LOG_NAME "its log on the node"
