#pragma once

/* Signals every process below this one. As a subreaper, it has all of a job's below it. */
void descendants_signal(int signal);
