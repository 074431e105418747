// Reference-counted objects that several threads share, such as packed weights or an open GPU.
//
// Resources form a tree. A model owns the root, a device is a child of that, and the weights on a device are
// its children. Whoever needs one acquires it from its parent by a key, and gets either the one that another
// user holds or a new, zeroed one. So the first user to take its lock and find it empty fills it in.
//
// This is no cache: a resource is destroyed when its last user releases it. A key may therefore contain an
// address, if each user keeps what lies there alive.
#ifndef LAP_OS_RESOURCE_H
#define LAP_OS_RESOURCE_H

#include <pthread.h>
#include <stdint.h>

#include "os/clock.h"

typedef struct lap_resource lap_resource;

typedef struct lap_resource_kind {
    size_t bytes;                            // of the struct that starts with a lap_resource
    void (*destroy)(lap_resource *resource); // frees what has been filled in, if anything; may be NULL
} lap_resource_kind;

// Each kind extends it, and may read `parent`. The other fields belong to resource.c.
struct lap_resource {
    lap_resource *parent; // which it keeps alive; may be NULL
    const lap_resource_kind *kind;
    size_t key_bytes; // the key follows the kind's struct
    uint64_t hash;
    size_t users;       // this and the next two are guarded by the parent's `table_lock`, or else by its own
    bool is_listed;     // in the parent's table
    lap_resource *next; // in its bucket
    lap_resource **buckets; // a hash table of its children
    size_t bucket_count, child_count;
    pthread_mutex_t table_lock; // is held only for a look-up
    pthread_mutex_t lock;
};

// Keys are compared as bytes, so they must have no padding. Without a parent or a key, the resource is new
// and nobody else can find it. NULL if memory runs out.
void *lap_resource_acquire(lap_resource *parent, const lap_resource_kind *kind, const void *key,
                           size_t key_bytes);
// A resource that is nothing but a parent. NULL if memory runs out.
lap_resource *lap_resource_create_root(void);
// Whether somebody holds such a child at this moment.
bool lap_resource_exists(lap_resource *parent, const lap_resource_kind *kind, const void *key,
                         size_t key_bytes);

void lap_resource_retain(lap_resource *resource);
// Accepts NULL. It never waits for the lock of a resource.
void lap_resource_release(lap_resource *resource);
// Its users keep it, but from now on its key gives a new one.
void lap_resource_withdraw(lap_resource *resource);

// For filling it in. Take a parent's lock before a child's.
void lap_resource_lock(lap_resource *resource);
// For a lock that may be held for seconds: the wait ends with an error if the caller cancels.
lap_status lap_resource_lock_or_cancel(lap_resource *resource, const lap_cancel *cancel, lap_error *error);
void lap_resource_unlock(lap_resource *resource);

#endif
