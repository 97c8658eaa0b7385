/* Process 1 of a sandbox. worker/ipc/sandbox.h describes its standard input. */
#pragma once

/* Writes a byte to its standard output once it runs, and keeps that open until it exits. */
_Noreturn void init_run(void);
