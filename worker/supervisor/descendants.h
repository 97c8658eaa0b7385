/* The processes below this one. As a subreaper, it has all of a job's below it. */
#pragma once

#include "base/proc.h"

void descendants_signal(int signal);
/* Their sum. */
struct proc descendants_total(void);
