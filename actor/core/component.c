#include "actor/core/component.h"

#include <string.h>

#include "actor/core/system.h"

bool ust_private_is_test_system(const ust_system *system) {
    return system->stepper != NULL;
}

void ust_private_component_add(ust_system *system, struct component *component) {
    struct list *list = &system->components[component->kind];
    pthread_mutex_lock(&system->lock);
    component->number = list->last ? OWNER(list->last, struct component, node)->number + 1 : 0;
    list_append(list, &component->node);
    pthread_mutex_unlock(&system->lock);
}

void ust_private_component_remove(ust_system *system, struct component *component) {
    pthread_mutex_lock(&system->lock);
    list_remove(&system->components[component->kind], &component->node);
    pthread_mutex_unlock(&system->lock);
}

bool components_drain_next(ust_system *system, ust_actor *drainer) {
    bool all = true;
    *drainer = (ust_actor){0};
    pthread_mutex_lock(&system->lock);
    LIST_EACH (component, &system->components[COMPONENT_NODE], struct component, node) {
        if (!drainer->system && !atomic_exchange(&component->must_drain, true))
            *drainer = component->drainer;
        all = all && component->has_drained;
    }
    pthread_mutex_unlock(&system->lock);
    return all;
}

bool components_name_asker(ust_system *system, ust_actor asker, char *into) {
    bool found = false;
    pthread_mutex_lock(&system->lock);
    LIST_EACH (component, &system->components[COMPONENT_NODE], struct component, node) {
        if (ust_actor_equal(component->asker, asker)) {
            memcpy(into, component->name, sizeof component->name);
            found = true;
        }
    }
    pthread_mutex_unlock(&system->lock);
    return found;
}
