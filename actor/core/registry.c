/* A hash table from names to ids. */
#include "actor/core/registry.h"

#include <stdio.h>
#include <string.h>

struct name {
    struct hash_entry entry;
    uint64_t id;
    char text[];
};

static struct name *find(const ust_system *system, const char *text, uint64_t hash) {
    for (struct hash_entry *entry = hash_chain(&system->names.table, hash); entry;
         entry = entry->next) {
        struct name *name = OWNER(entry, struct name, entry);
        if (entry->hash == hash && strcmp(name->text, text) == 0)
            return name;
    }
    return NULL;
}

ust_status registry_check_name(const char *name) {
    if (!name || !*name)
        return refuse(UST_E_INVALID, "name is empty");
    if (strnlen(name, UST_MAX_NAME + 1) > UST_MAX_NAME)
        return refuse(UST_E_LIMIT, "name is longer than UST_MAX_NAME");
    return UST_OK;
}

ust_status registry_insert(ust_system *system, const char *name, uint64_t id) {
    uint64_t hash = hash_text(system->id, name);
    if (find(system, name, hash))
        return UST_E_NAME_TAKEN;
    size_t size = strlen(name) + 1;
    struct name *entry = heap_alloc(&system->heap, sizeof *entry + size);
    if (!entry)
        return UST_E_NO_MEMORY;
    entry->entry.hash = hash;
    entry->id = id;
    memcpy(entry->text, name, size);
    if (!hash_insert(&system->names.table, &system->heap, &entry->entry)) {
        heap_free(&system->heap, entry);
        return UST_E_NO_MEMORY;
    }
    shared_at(system, id)->name = entry;
    return UST_OK;
}

void registry_remove(ust_system *system, uint64_t id) {
    struct actor_shared *shared = shared_at(system, id);
    pthread_mutex_lock(&system->names.lock);
    struct name *name = shared->name;
    shared->name = NULL;
    if (name)
        hash_remove(&system->names.table, &name->entry);
    pthread_mutex_unlock(&system->names.lock);
    heap_free(&system->heap, name);
}

bool registry_copy_name(ust_system *system, uint64_t id, char *into) {
    pthread_mutex_lock(&system->names.lock);
    const struct name *name = shared_at(system, id)->name;
    const char *text = name && name->id == id ? name->text : "";
    memcpy(into, text, strlen(text) + 1);
    pthread_mutex_unlock(&system->names.lock);
    return *into;
}

const char *registry_own_name(const struct scheduler_thread *thread) {
    return current_word(thread) & ACTOR_NAMED ? shared_at(thread->system, thread->self)->name->text
                                              : NULL;
}

void registry_log(ust_system *system, enum log_time time, ust_log_level level, uint64_t id,
                  const char *what, ust_status reason) {
    if (!system_logs(system, level))
        return;
    char name[UST_MAX_NAME + 1];
    char label[sizeof name + 2];
    if (registry_copy_name(system, id, name))
        snprintf(label, sizeof label, "\"%s\"", name);
    else
        snprintf(label, sizeof label, "%u.%u", id_index(id), id_generation(id));
    if ((int)reason >= UST_E_USER)
        log_printf(&system->log, time, level, "actor %s %s: UST_E_USER + %d", label, what,
                   (int)reason - UST_E_USER);
    else
        log_printf(&system->log, time, level, "actor %s %s%s%s", label, what, reason ? ": " : "",
                   reason ? ust_status_name(reason) : "");
}

ust_status ust_lookup(ust_system *system, const char *name, ust_actor *actor) {
    if (!system || !actor)
        return refuse(UST_E_INVALID, "the system or the result is NULL");
    ust_status status = registry_check_name(name);
    if (status)
        return status;
    uint64_t hash = hash_text(system->id, name);
    pthread_mutex_lock(&system->names.lock);
    const struct name *found = find(system, name, hash);
    if (found)
        *actor = actor_handle(system, found->id);
    pthread_mutex_unlock(&system->names.lock);
    return found ? UST_OK : refuse(UST_E_NOT_FOUND, "no actor has this name");
}
