/* The calls of tree.h. */
#include "tree.h"

ust_actor spawn_supervisor(const ust_supervisor_options *options) {
    ust_actor supervisor = {0};
    assert_ok(ust_supervisor_spawn(sys, options, &supervisor));
    return supervisor;
}

struct listing list_children(ust_actor supervisor) {
    struct listing listing = {0};
    size_t size = sizeof listing.children;
    assert_ok(ust_ask_wait(sys, supervisor, UST_ASK_CHILDREN, &(size_t){sizeof(ust_child_info)},
                           sizeof(size_t), PATIENCE, listing.children, &size));
    listing.count = size / sizeof listing.children[0];
    return listing;
}
