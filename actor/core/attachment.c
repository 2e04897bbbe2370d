/* What higher layers leave with a system, to be freed after every message. */
#include "actor/core/system.h"

void system_attach(ust_system *system, struct attachment *attachment) {
    pthread_mutex_lock(&system->lock);
    struct node *node = system->attachments.last;
    while (node && OWNER(node, struct attachment, node)->destroy != attachment->destroy)
        node = node->prev;
    attachment->number = node ? OWNER(node, struct attachment, node)->number + 1 : 0;
    list_append(&system->attachments, &attachment->node);
    pthread_mutex_unlock(&system->lock);
}

void system_abandon(ust_system *system, struct attachment *attachment) {
    pthread_mutex_lock(&system->walk_lock);
    pthread_mutex_lock(&system->lock);
    list_remove(&system->attachments, &attachment->node);
    pthread_mutex_unlock(&system->lock);
    list_append(&system->abandoned, &attachment->node);
    struct list unused = {0};
    LIST_EACH (each, &system->abandoned, struct attachment, node) {
        if (each->is_unused(each)) {
            list_remove(&system->abandoned, &each->node);
            list_append(&unused, &each->node);
        }
    }
    pthread_mutex_unlock(&system->walk_lock);
    LIST_EACH (each, &unused, struct attachment, node)
        each->destroy(each);
}
