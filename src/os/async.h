// One job that runs beside the caller.
#ifndef LAP_OS_ASYNC_H
#define LAP_OS_ASYNC_H

#include <pthread.h>
#include <stdbool.h>

// A zeroed one is done.
typedef struct lap_async {
    bool started, joined;
    pthread_t thread;
    pthread_mutex_t lock;
    void (*job)(void *user);
    void *user;
} lap_async;

// Does the job at once if there is no thread to be had.
void lap_async_start(lap_async *task, void (*job)(void *user), void *user);
// Any thread may call it, any number of times.
void lap_async_wait(lap_async *task);
// Waits, and frees what the task holds.
void lap_async_end(lap_async *task);

#endif
