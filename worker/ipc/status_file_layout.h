/* The layout of the slot and the door's messages as released. The build fails if a field moves. */
#pragma once

#include "worker/ipc/status_file.h"

#define PIN(type, field, offset, size)                                                             \
    _Static_assert(offsetof(struct type, field) == (offset) &&                                     \
                       sizeof(((struct type *)0)->field) == (size),                                \
                   "supervisors of earlier releases depend on " #type "." #field)

/* Release 0.1.0. The numbers hold where 64-bit fields are aligned to 8 bytes. */
#ifdef __LP64__
PIN(slot, claim.format, 0, 4);
PIN(slot, claim.supervisor_pid, 4, 4);
PIN(slot, claim.id.job_id, 8, 8);
PIN(slot, claim.id.epoch, 16, 8);
PIN(slot, claim.id.serial, 24, 8);
PIN(slot, claim.contact_us, 32, 8);
PIN(slot, claim.stop_phase, 40, 4);
PIN(slot, claim.stop_reason, 44, 256);
PIN(slot, claim.stop_grace_s, 300, 4);
PIN(slot, claim.notices, 304, 4);
PIN(slot, claim.notice, 308, 256);
PIN(slot, claim.signals, 568, 24);
PIN(slot, claim.door, 592, 40);
PIN(slot, claim.wants_door, 632, 1);
PIN(slot, claim.cgroup, 633, 1152);
PIN(slot, report.id, 1792, 24);
PIN(slot, report.phase, 1816, 4);
PIN(slot, report.job_pid, 1820, 4);
PIN(slot, report.exit_code, 1824, 4);
PIN(slot, report.ended_us, 1832, 8);
PIN(slot, report.ran_us, 1840, 8);
PIN(slot, report.has_log, 1848, 1);
PIN(slot, report.reason_logged, 1849, 1);
PIN(slot, report.has_orphans, 1850, 1);
PIN(slot, report.reason, 1851, 480);
PIN(slot, usage.cpu_us, 2336, 8);
PIN(slot, usage.mem_mib, 2344, 8);
PIN(slot, usage.peak_mem_mib, 2352, 8);
PIN(door_request, attach, 0, 1);
PIN(door_request, is_plain, 1, 1);
PIN(door_request, rows, 2, 2);
PIN(door_request, columns, 4, 2);
PIN(door_request, type, 6, 72);
PIN(door_request, command, 78, 4096);
PIN(door_reply, kind, 0, 4);
PIN(door_reply, status, 4, 4);
PIN(door_reply, text, 8, 256);
#endif
_Static_assert(sizeof(struct door_request) == 4174, "a supervisor refuses any other size");
_Static_assert(SLOT_BAD_DIRECTORY == 12 && DOOR_TAKEN_OVER == 3 && SCOPE_ALL == 2,
               "new values go at the end of these enums");

#undef PIN
