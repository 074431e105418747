// All that the network's thread and the model's share: jobs in their order, and what has come of them.
#ifndef LAP_CLI_SERVER_QUEUE_H
#define LAP_CLI_SERVER_QUEUE_H

#include <pthread.h>
#include <stdatomic.h>

#include "server/query.h"

// What a job has to send.
typedef struct lap_job_output {
    void *client; // NULL if it has left
    int status;   // of HTTP
    bool events;  // the text is server-sent events, and otherwise all of one JSON value
    bool last;
    bool lost; // for want of memory
    lap_bytes text;
} lap_job_output;

typedef struct lap_job {
    lap_query query;
    atomic_bool abandoned;
    bool started; // this and the rest are under the queue's lock
    lap_job_output output;
    struct lap_job *next;
} lap_job;

typedef struct lap_queue {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    lap_job *first;
    bool ended;
    int wakeup[2]; // a pipe, readable when there may be output
} lap_queue;

void lap_job_free(lap_job *job);

// Close the queue whether or not this succeeds.
lap_status lap_queue_open(lap_queue *queue, lap_error *error);
void lap_queue_close(lap_queue *queue);

// For the network's thread. The queue owns the jobs that are added, and frees each when it is abandoned
// before its start, or when its last output is collected.
size_t lap_queue_count(lap_queue *queue); // the one that runs too
void lap_queue_add(lap_queue *queue, lap_job *job);
void lap_queue_abandon(lap_queue *queue, lap_job *job);
bool lap_queue_collect(lap_queue *queue, lap_job_output *output); // the caller frees the text
void lap_queue_end(lap_queue *queue);

// For the model's thread. The first waits, and gives NULL once the queue has ended. The second frees the
// reply's text, and after the `last` one the job is gone.
lap_job *lap_queue_next(lap_queue *queue);
void lap_queue_post(lap_queue *queue, lap_job *job, lap_reply *reply, int status, bool last);

#endif
