/* Refusing a call with words that name the cause, and reading structs that can grow. */
#ifndef BASE_STATUS_H
#define BASE_STATUS_H

#include <understudy/base.h>

/* The table's words, whatever this thread was last refused. */
const char *status_text(ust_status status);

/* Returns `status`, and has ust_explain give `why`, a static string, on this thread. */
static inline ust_status refuse(ust_status status, const char *why) {
    (void)ust_refuse(status, why);
    return status;
}

/* The same with the table's words, for a status that another call may have left its own for. */
static inline ust_status refuse_plainly(ust_status status) {
    return refuse(status, NULL);
}

enum { LARGEST_STRUCT = 4096 };

/* Copies a caller's size-prefixed struct, of an older or newer release, into one of `size` bytes.
 * NULL reads as all defaults. */
ust_status options_read(void *into, size_t size, const void *from);

/* Fills the caller's size-prefixed struct as far as both it and ours go. */
ust_status options_write(void *into, const void *from, size_t size);

/* The struct_size in the payload of a UST_ASK_* request, or 0 if the payload is not one. */
size_t options_room_asked(const void *data, size_t size);

/* Writes our struct as one of `room` bytes: cut, or padded with zeroes. */
void options_fit(void *into, size_t room, const void *from, size_t size);

/* Refuses UST_UNLIMITED in an option that is a duration, where it would mean 2.1 s. */
#define CHECK_DURATION(options, field)                                                        \
    ((options)->field == UST_UNLIMITED                                                        \
         ? refuse(UST_E_INVALID, #field " is a duration: use UST_FOREVER, not UST_UNLIMITED") \
         : UST_OK)

/* An option's value: `fallback` for 0, and 0 for UST_NONE. */
static inline int64_t option_or(int64_t value, int64_t fallback) {
    if (value == UST_NONE)
        return 0;
    return value ? value : fallback;
}

#endif
