/* The intrusive doubly linked list. A zeroed list is empty. It does no locking. */
#ifndef BASE_LIST_H
#define BASE_LIST_H

#include <stdbool.h>
#include <stddef.h>

struct node {
    struct node *next, *prev;
};

struct list {
    struct node *first, *last;
};

static inline void *owner_at(const void *member, size_t offset) {
    return member ? (char *)member - offset : NULL;
}

/* The struct that has `pointer` as its `member`, or NULL for NULL. */
#define OWNER(pointer, type, member) ((type *)owner_at(pointer, offsetof(type, member)))

/* The body may remove `item`, and nothing else. */
#define LIST_EACH(item, list, type, member)                                    \
    for (type *item = OWNER((list)->first, type, member), *item##_next = NULL; \
         item && (item##_next = OWNER(item->member.next, type, member), true); item = item##_next)

static inline bool list_empty(const struct list *list) {
    return !list->first;
}

/* A NULL `before` appends. */
static inline void list_insert(struct list *list, struct node *before, struct node *node) {
    node->next = before;
    node->prev = before ? before->prev : list->last;
    *(node->prev ? &node->prev->next : &list->first) = node;
    *(before ? &before->prev : &list->last) = node;
}

static inline void list_append(struct list *list, struct node *node) {
    list_insert(list, NULL, node);
}

static inline void list_prepend(struct list *list, struct node *node) {
    list_insert(list, list->first, node);
}

/* The search begins at `near`, or for NULL at the front. */
static inline void list_insert_sorted(struct list *list, struct node *near, struct node *node,
                                      bool (*precedes)(const struct node *, const struct node *)) {
    struct node *before = near ? near : list->first;
    while (before && before->prev && precedes(node, before->prev))
        before = before->prev;
    while (before && precedes(before, node))
        before = before->next;
    list_insert(list, before, node);
}

static inline void list_remove(struct list *list, struct node *node) {
    *(node->prev ? &node->prev->next : &list->first) = node->next;
    *(node->next ? &node->next->prev : &list->last) = node->prev;
    node->next = node->prev = NULL;
}

static inline struct node *list_shift(struct list *list) {
    struct node *node = list->first;
    if (node) {
        list->first = node->next;
        *(node->next ? &node->next->prev : &list->last) = NULL;
        node->next = NULL;
    }
    return node;
}

#endif
