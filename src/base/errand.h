// One job that runs beside the caller.
#ifndef LAP_BASE_ERRAND_H
#define LAP_BASE_ERRAND_H

#include <pthread.h>
#include <stdbool.h>

// A zeroed one is done.
typedef struct lap_errand {
    bool started, joined;
    pthread_t thread;
    pthread_mutex_t lock;
    void (*job)(void *user);
    void *user;
} lap_errand;

// Does the job at once if there is no thread to be had.
void lap_errand_start(lap_errand *errand, void (*job)(void *user), void *user);
// Any thread may call it, any number of times.
void lap_errand_wait(lap_errand *errand);
// Waits, and frees what the errand holds.
void lap_errand_end(lap_errand *errand);

#endif
