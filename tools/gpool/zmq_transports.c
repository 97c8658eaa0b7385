/*
 * Stand-ins for the multicast and Kerberos libraries that a distribution's libzmq.a refers to.
 * Loading and starting those takes longer than all the rest of `gpool submit`, and gpool uses
 * only TCP with CURVE. This file is linked only with the static libzmq; see tools/meson.build.
 */
#include <stdbool.h>
#include <stdlib.h>

static bool succeed(void)
{
    return true;
}

static void never_called(void)
{
    abort();
}

/* Every ZeroMQ context calls these two. */
bool pgm_init(void) __attribute__((alias("succeed")));
bool pgm_shutdown(void) __attribute__((alias("succeed")));

#define UNUSED(name) name(void) __attribute__((alias("never_called")))

void UNUSED(pgm_bind3), UNUSED(pgm_close), UNUSED(pgm_connect), UNUSED(pgm_error_free),
    UNUSED(pgm_free), UNUSED(pgm_freeaddrinfo), UNUSED(pgm_getaddrinfo), UNUSED(pgm_getsockopt),
    UNUSED(pgm_gsi_create_from_data), UNUSED(pgm_recvmsgv), UNUSED(pgm_send),
    UNUSED(pgm_setsockopt), UNUSED(pgm_socket);

void UNUSED(NORM_INSTANCE_INVALID), UNUSED(NORM_NODE_ANY), UNUSED(NORM_OBJECT_INVALID),
    UNUSED(NORM_SESSION_INVALID), UNUSED(NormCreateInstance), UNUSED(NormCreateSession),
    UNUSED(NormDestroyInstance), UNUSED(NormDestroySession), UNUSED(NormGetDescriptor),
    UNUSED(NormGetNextEvent), UNUSED(NormGetRandomSessionId), UNUSED(NormIsUnicastAddress),
    UNUSED(NormNodeDelete), UNUSED(NormObjectGetType), UNUSED(NormObjectGetUserData),
    UNUSED(NormObjectSetUserData), UNUSED(NormSetAutoParity), UNUSED(NormSetCongestionControl),
    UNUSED(NormSetEcnSupport), UNUSED(NormSetTOS), UNUSED(NormSetTxRate),
    UNUSED(NormStreamSetPushEnable), UNUSED(NormSetDefaultSyncPolicy),
    UNUSED(NormSetDefaultUnicastNack), UNUSED(NormSetLoopback), UNUSED(NormSetMulticastInterface),
    UNUSED(NormSetRxPortReuse), UNUSED(NormSetTTL), UNUSED(NormStartReceiver),
    UNUSED(NormStartSender), UNUSED(NormStopInstance), UNUSED(NormStopReceiver),
    UNUSED(NormStopSender), UNUSED(NormStreamFlush), UNUSED(NormStreamOpen), UNUSED(NormStreamRead),
    UNUSED(NormStreamSeekMsgStart), UNUSED(NormStreamWrite);

void UNUSED(GSS_C_NT_HOSTBASED_SERVICE), UNUSED(GSS_C_NT_USER_NAME), UNUSED(gss_accept_sec_context),
    UNUSED(gss_acquire_cred), UNUSED(gss_delete_sec_context), UNUSED(gss_display_name),
    UNUSED(gss_import_name), UNUSED(gss_init_sec_context), UNUSED(gss_release_buffer),
    UNUSED(gss_release_cred), UNUSED(gss_release_name), UNUSED(gss_unwrap), UNUSED(gss_wrap);
