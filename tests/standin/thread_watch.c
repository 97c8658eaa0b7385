/* A library to preload. For each new thread, it prints whether SIGTERM starts out blocked. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>

int pthread_create(pthread_t *newthread, const pthread_attr_t *attr, void *(*start_routine)(void *),
                   void *arg)
{
    __typeof__(pthread_create) *create;
    sigset_t inherited;

    *(void **)&create = dlsym(RTLD_NEXT, "pthread_create");
    pthread_sigmask(SIG_SETMASK, NULL, &inherited);
    fprintf(stderr, "new thread: %s\n", sigismember(&inherited, SIGTERM) ? "blocked" : "open");
    return create(newthread, attr, start_routine, arg);
}
