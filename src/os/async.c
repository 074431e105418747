#include "os/async.h"

static void *run(void *user) {
    lap_async *task = user;
    task->job(task->user);
    return NULL;
}

void lap_async_start(lap_async *task, void (*job)(void *user), void *user) {
    *task = (lap_async){.lock = PTHREAD_MUTEX_INITIALIZER, .job = job, .user = user};
    task->started = pthread_create(&task->thread, NULL, run, task) == 0;
    if (!task->started) job(user);
}

void lap_async_wait(lap_async *task) {
    if (!task->started) return;
    pthread_mutex_lock(&task->lock);
    if (!task->joined) pthread_join(task->thread, NULL);
    task->joined = true;
    pthread_mutex_unlock(&task->lock);
}

void lap_async_end(lap_async *task) {
    lap_async_wait(task);
    if (task->started) pthread_mutex_destroy(&task->lock);
    task->started = false;
}
