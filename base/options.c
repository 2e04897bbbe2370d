/* Reading and writing structs that can grow. */
#include <string.h>

#include "base/compiler.h"
#include "base/status.h"

static ust_status read_size(const void *options, size_t *size) {
    memcpy(size, options, sizeof *size);
    if (*size < sizeof *size || *size > LARGEST_STRUCT)
        return refuse(UST_E_INVALID, "struct_size is not set: use UST_INIT or its short forms");
    return UST_OK;
}

ust_status options_read(void *into, size_t size, const void *from) {
    size_t given = 0;
    ust_status status = from ? read_size(from, &given) : UST_OK;
    if (status)
        return status;
    for (size_t i = size; i < given; i++)
        if (((const char *)from)[i])
            return refuse(UST_E_INVALID, "an option is set that this release does not have");
    if (given < size)
        memset(into, 0, size);
    if (from)
        memcpy(into, from, MIN(given, size));
    return UST_OK;
}

ust_status options_write(void *into, const void *from, size_t size) {
    size_t room = 0;
    ust_status status = into ? read_size(into, &room) : refuse(UST_E_INVALID, "the result is NULL");
    if (!status)
        options_fit(into, room, from, size);
    return status;
}

size_t options_room_asked(const void *data, size_t size) {
    size_t room = 0;
    return size == sizeof room && read_size(data, &room) == UST_OK ? room : 0;
}

void options_fit(void *into, size_t room, const void *from, size_t size) {
    memset(into, 0, room);
    memcpy(into, from, MIN(room, size));
    memcpy(into, &room, sizeof room);
}
