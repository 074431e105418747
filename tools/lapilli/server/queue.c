#include "server/queue.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

void lap_job_free(lap_job *job) {
    if (!job) return;
    lap_arena_free(&job->query.arena);
    free(job->news.text.items);
    free(job);
}

lap_status lap_queue_open(lap_queue *queue, lap_error *error) {
    *queue = (lap_queue){.lock = PTHREAD_MUTEX_INITIALIZER,
                         .changed = PTHREAD_COND_INITIALIZER,
                         .bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    if (queue->bell >= 0) return LAP_OK;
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
    if (queue->bell >= 0) close(queue->bell);
}

size_t lap_queue_count(lap_queue *queue) {
    size_t count = 0;
    pthread_mutex_lock(&queue->lock);
    for (const lap_job *job = queue->first; job; job = job->next) count += !job->news.last;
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
    job->news.client = NULL;
    if (!job->started) remove_job(queue, job);
    pthread_mutex_unlock(&queue->lock);
}

// Jobs end in their order, so only the first need be asked.
bool lap_queue_collect(lap_queue *queue, lap_news *news) {
    pthread_mutex_lock(&queue->lock);
    lap_job *job = queue->first;
    bool any = job && job->news.status;
    if (any) {
        *news = job->news;
        job->news.text = (lap_bytes){0};
        job->news.status = 0;
        if (news->last) remove_job(queue, job);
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
    lap_news *news = &job->news;
    bool rung = news->status != 0;
    news->status = status;
    news->events = job->query.stream && status == LAP_HTTP_OK;
    news->last = last;
    news->lost |= !reply->text || !lap_bytes_append(&news->text, reply->text, reply->length);
    pthread_mutex_unlock(&queue->lock);
    if (!rung) eventfd_write(queue->bell, 1);
    free(reply->text);
}
