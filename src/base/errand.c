#include "base/errand.h"

static void *run(void *user) {
    lap_errand *errand = user;
    errand->job(errand->user);
    return NULL;
}

void lap_errand_start(lap_errand *errand, void (*job)(void *user), void *user) {
    *errand = (lap_errand){.lock = PTHREAD_MUTEX_INITIALIZER, .job = job, .user = user};
    errand->started = pthread_create(&errand->thread, NULL, run, errand) == 0;
    if (!errand->started) job(user);
}

void lap_errand_wait(lap_errand *errand) {
    if (!errand->started) return;
    pthread_mutex_lock(&errand->lock);
    if (!errand->joined) pthread_join(errand->thread, NULL);
    errand->joined = true;
    pthread_mutex_unlock(&errand->lock);
}

void lap_errand_end(lap_errand *errand) {
    lap_errand_wait(errand);
    if (errand->started) pthread_mutex_destroy(&errand->lock);
    errand->started = false;
}
