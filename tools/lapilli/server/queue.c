#include "server/queue.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pipe.h"

void lap_job_free(lap_job *job) {
    if (!job) return;
    lap_arena_free(&job->query.arena);
    free(job->output.text.items);
    free(job);
}

lap_status lap_queue_open(lap_queue *queue, lap_error *error) {
    *queue = (lap_queue){
        .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER, .wakeup = {-1, -1}};
    if (lap_pipe_open(queue->wakeup, O_NONBLOCK)) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_IO, "cannot start the server: %s", strerror(errno));
}

// The pointer that leads to `job`, which is NULL for the end.
static lap_job **link_to(lap_queue *queue, const lap_job *job) {
    lap_job **link = &queue->first;
    while (*link != job) link = &(*link)->next;
    return link;
}

static void remove_job(lap_queue *queue, lap_job *job) {
    *link_to(queue, job) = job->next;
    lap_job_free(job);
}

void lap_queue_close(lap_queue *queue) {
    while (queue->first) remove_job(queue, queue->first);
    for (int i = 0; i < 2; i++)
        if (queue->wakeup[i] >= 0) close(queue->wakeup[i]);
}

size_t lap_queue_count(lap_queue *queue) {
    size_t count = 0;
    pthread_mutex_lock(&queue->lock);
    for (const lap_job *job = queue->first; job; job = job->next) count += !job->output.last;
    pthread_mutex_unlock(&queue->lock);
    return count;
}

void lap_queue_add(lap_queue *queue, lap_job *job) {
    pthread_mutex_lock(&queue->lock);
    *link_to(queue, NULL) = job;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
}

void lap_queue_abandon(lap_queue *queue, lap_job *job) {
    pthread_mutex_lock(&queue->lock);
    job->abandoned = true;
    job->output.client = NULL;
    if (!job->started) remove_job(queue, job);
    pthread_mutex_unlock(&queue->lock);
}

// Jobs end in their order, so only the first need be asked.
bool lap_queue_collect(lap_queue *queue, lap_job_output *output) {
    pthread_mutex_lock(&queue->lock);
    lap_job *job = queue->first;
    bool any = job && job->output.status;
    if (any) {
        *output = job->output;
        job->output.text = (lap_bytes){0};
        job->output.status = 0;
        if (output->last) remove_job(queue, job);
    }
    pthread_mutex_unlock(&queue->lock);
    return any;
}

void lap_queue_end(lap_queue *queue) {
    pthread_mutex_lock(&queue->lock);
    queue->ended = true;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
}

lap_job *lap_queue_next(lap_queue *queue) {
    pthread_mutex_lock(&queue->lock);
    lap_job *job;
    for (;; pthread_cond_wait(&queue->changed, &queue->lock)) {
        for (job = queue->first; job && job->started;) job = job->next;
        if (job || queue->ended) break;
    }
    if (job) job->started = true;
    pthread_mutex_unlock(&queue->lock);
    return job;
}

void lap_queue_post(lap_queue *queue, lap_job *job, lap_reply *reply, int status, bool last) {
    pthread_mutex_lock(&queue->lock);
    lap_job_output *output = &job->output;
    bool woken = output->status != 0;
    output->status = status;
    output->events = job->query.stream && status == LAP_HTTP_OK;
    output->last = last;
    output->lost |= !reply->text || !lap_bytes_append(&output->text, reply->text, reply->length);
    pthread_mutex_unlock(&queue->lock);
    // A pipe that is full is readable already.
    while (!woken && write(queue->wakeup[LAP_WRITE_END], "", 1) < 0 && errno == EINTR) continue;
    free(reply->text);
}
