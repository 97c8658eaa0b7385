/*
 * The released layout of the status file and the terminal packets. The build fails if a field
 * moves.
 */
#pragma once

#include "worker/ipc/status_file.h"

#define PIN(type, field, offset, size)                                                             \
    _Static_assert(offsetof(struct type, field) == (offset) &&                                     \
                       sizeof(((struct type *)0)->field) == (size),                                \
                   "supervisors of earlier releases depend on " #type "." #field)

/* Release 0.1.0. The numbers hold where 64-bit fields are aligned to 8 bytes. */
#ifdef __LP64__
PIN(status_file, control.format, 0, 4);
PIN(status_file, control.supervisor_pid, 4, 4);
PIN(status_file, control.id.job_id, 8, 8);
PIN(status_file, control.id.epoch, 16, 8);
PIN(status_file, control.id.serial, 24, 8);
PIN(status_file, control.contact_us, 32, 8);
PIN(status_file, control.stop_phase, 40, 4);
PIN(status_file, control.stop_reason, 44, 256);
PIN(status_file, control.stop_grace_s, 300, 4);
PIN(status_file, control.notices, 304, 4);
PIN(status_file, control.notice, 308, 256);
PIN(status_file, control.signals, 568, 24);
PIN(status_file, control.terminal_address, 592, 40);
PIN(status_file, control.wants_terminal_server, 632, 1);
PIN(status_file, control.cgroup, 633, 1152);
PIN(status_file, report.id, 1792, 24);
PIN(status_file, report.phase, 1816, 4);
PIN(status_file, report.job_pid, 1820, 4);
PIN(status_file, report.exit_code, 1824, 4);
PIN(status_file, report.ended_us, 1832, 8);
PIN(status_file, report.ran_us, 1840, 8);
PIN(status_file, report.has_log, 1848, 1);
PIN(status_file, report.reason_logged, 1849, 1);
PIN(status_file, report.has_orphans, 1850, 1);
PIN(status_file, report.reason, 1851, 480);
PIN(status_file, usage.cpu_us, 2336, 8);
PIN(status_file, usage.mem_mib, 2344, 8);
PIN(status_file, usage.peak_mem_mib, 2352, 8);
PIN(terminal_request, attach, 0, 1);
PIN(terminal_request, is_plain, 1, 1);
PIN(terminal_request, rows, 2, 2);
PIN(terminal_request, columns, 4, 2);
PIN(terminal_request, type, 6, 72);
PIN(terminal_request, command, 78, 4096);
PIN(terminal_reply, kind, 0, 4);
PIN(terminal_reply, status, 4, 4);
PIN(terminal_reply, text, 8, 256);
#endif
_Static_assert(sizeof(struct terminal_request) == 4174, "a supervisor refuses any other size");
_Static_assert(STATUS_BAD_DIRECTORY == 12 && TERMINAL_TAKEN_OVER == 3 && SCOPE_ALL == 2,
               "new values go at the end of these enums");

#undef PIN
