#include "os/resource.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"

enum { FIRST_BUCKETS = 16 };
#define SECOND_NS 1000000000L
#define CANCEL_POLL_NS (SECOND_NS / 100)

static void *key_of(lap_resource *resource) {
    return (char *)resource + resource->kind->bytes;
}

static pthread_mutex_t *count_lock(lap_resource *resource) {
    return &(resource->parent ? resource->parent : resource)->table_lock;
}

static lap_resource **bucket_of(const lap_resource *parent, uint64_t hash) {
    return &parent->buckets[hash % parent->bucket_count];
}

static lap_resource *find(const lap_resource *parent, const lap_resource_kind *kind, const void *key,
                          size_t key_bytes) {
    lap_resource *child =
        parent->buckets ? *bucket_of(parent, lap_hash(LAP_HASH_START, key, key_bytes)) : NULL;
    while (child && (child->kind != kind || child->key_bytes != key_bytes ||
                     memcmp(key_of(child), key, key_bytes) != 0))
        child = child->next;
    return child;
}

static void link_child(const lap_resource *parent, lap_resource *child) {
    lap_resource **bucket = bucket_of(parent, child->hash);
    child->next = *bucket;
    *bucket = child;
}

static bool reserve_child(lap_resource *parent) {
    size_t old_count = parent->bucket_count, count = old_count ? 2 * old_count : FIRST_BUCKETS;
    if (parent->child_count < old_count) return true;
    lap_resource **old = parent->buckets, **buckets = (lap_resource **)calloc(count, sizeof *buckets);
    if (!buckets) return false;
    parent->buckets = buckets;
    parent->bucket_count = count;
    for (size_t i = 0; i < old_count; i++)
        for (lap_resource *child = old[i], *next; child; child = next) {
            next = child->next;
            link_child(parent, child);
        }
    free((void *)old);
    return true;
}

static void unlist(lap_resource *resource) {
    if (!resource->is_listed) return;
    lap_resource **link = bucket_of(resource->parent, resource->hash);
    while (*link != resource) link = &(*link)->next;
    *link = resource->next;
    resource->parent->child_count--;
    resource->is_listed = false;
}

static lap_resource *create(lap_resource *parent, const lap_resource_kind *kind, size_t key_bytes) {
    lap_resource *resource = calloc(1, kind->bytes + key_bytes);
    if (resource)
        *resource = (lap_resource){.parent = parent,
                                   .kind = kind,
                                   .key_bytes = key_bytes,
                                   .users = 1,
                                   .table_lock = PTHREAD_MUTEX_INITIALIZER,
                                   .lock = PTHREAD_MUTEX_INITIALIZER};
    return resource;
}

static lap_resource *create_listed(lap_resource *parent, const lap_resource_kind *kind, const void *key,
                                   size_t key_bytes) {
    lap_resource *child = reserve_child(parent) ? create(parent, kind, key_bytes) : NULL;
    if (!child) return NULL;
    memcpy(key_of(child), key, key_bytes);
    child->hash = lap_hash(LAP_HASH_START, key, key_bytes);
    child->is_listed = true;
    link_child(parent, child);
    parent->child_count++;
    return child;
}

void *lap_resource_acquire(lap_resource *parent, const lap_resource_kind *kind, const void *key,
                           size_t key_bytes) {
    if (!parent) return create(NULL, kind, 0);
    pthread_mutex_lock(&parent->table_lock);
    lap_resource *found = key ? find(parent, kind, key, key_bytes) : NULL, *created = NULL;
    if (found)
        found->users++;
    else
        created = key ? create_listed(parent, kind, key, key_bytes) : create(parent, kind, 0);
    pthread_mutex_unlock(&parent->table_lock);
    if (created) lap_resource_retain(parent);
    return found ? found : created;
}

lap_resource *lap_resource_create_root(void) {
    static const lap_resource_kind root = {sizeof(lap_resource), NULL};
    return create(NULL, &root, 0);
}

bool lap_resource_exists(lap_resource *parent, const lap_resource_kind *kind, const void *key,
                         size_t key_bytes) {
    pthread_mutex_lock(&parent->table_lock);
    bool exists = find(parent, kind, key, key_bytes) != NULL;
    pthread_mutex_unlock(&parent->table_lock);
    return exists;
}

void lap_resource_retain(lap_resource *resource) {
    pthread_mutex_lock(count_lock(resource));
    resource->users++;
    pthread_mutex_unlock(count_lock(resource));
}

static bool drop_user(lap_resource *resource) {
    pthread_mutex_lock(count_lock(resource));
    bool was_last = --resource->users == 0;
    if (was_last) unlist(resource);
    pthread_mutex_unlock(count_lock(resource));
    return was_last;
}

void lap_resource_release(lap_resource *resource) {
    for (lap_resource *parent; resource && drop_user(resource); resource = parent) {
        parent = resource->parent;
        if (resource->kind->destroy) resource->kind->destroy(resource);
        pthread_mutex_destroy(&resource->table_lock);
        pthread_mutex_destroy(&resource->lock);
        free((void *)resource->buckets);
        free(resource);
    }
}

void lap_resource_withdraw(lap_resource *resource) {
    pthread_mutex_lock(count_lock(resource));
    unlist(resource);
    pthread_mutex_unlock(count_lock(resource));
}

void lap_resource_lock(lap_resource *resource) {
    pthread_mutex_lock(&resource->lock);
}

static bool lock_soon(pthread_mutex_t *lock) {
#ifdef __APPLE__ // which has no lock that times out
    if (pthread_mutex_trylock(lock) == 0) return true;
    nanosleep(&(struct timespec){.tv_nsec = CANCEL_POLL_NS / 100}, NULL);
    return false;
#else
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    long later = now.tv_nsec + CANCEL_POLL_NS;
    return pthread_mutex_timedlock(
               lock, &(struct timespec){now.tv_sec + later / SECOND_NS, later % SECOND_NS}) == 0;
#endif
}

lap_status lap_resource_lock_or_cancel(lap_resource *resource, const lap_cancel *cancel, lap_error *error) {
    while (!lock_soon(&resource->lock)) LAP_TRY(lap_go_on(cancel, error));
    return LAP_OK;
}

void lap_resource_unlock(lap_resource *resource) {
    pthread_mutex_unlock(&resource->lock);
}
