/* What is accepted must encode to the same bytes again, but for the bits that are reserved. */
#include "tests/cluster/decoding.h"

#include <string.h>

#include "cluster/envelope.h"

static bool roll_is_sound(const struct envelope *heartbeat) {
    struct roll roll = {heartbeat->payload, heartbeat->payload + heartbeat->size};
    unsigned char again[LARGEST_OFFER];
    struct offer offer;
    if (!roll_read_name(&roll, offer.name) || strpbrk(offer.name, ".*> \r\n"))
        return false;
    for (const unsigned char *from = roll.at; roll_read_offer(&roll, &offer); from = roll.at) {
        size_t size = (size_t)(roll_write_offer(again, &offer) - again);
        again[SERIAL_SIZE] |= from[SERIAL_SIZE] & ~3U;
        if (!offer.serial || from + size != roll.at || memcmp(from, again, size) != 0)
            return false;
    }
    return roll.at == roll.end;
}

static bool is_sound(const struct envelope *read, const unsigned char *bytes, size_t size) {
    unsigned char again[ENVELOPE_SIZE];
    envelope_write(again, read);
    if (memcmp(again, bytes, sizeof again) != 0 || read->payload != bytes + ENVELOPE_SIZE ||
        read->size != size - ENVELOPE_SIZE)
        return false;
    switch (read->kind) {
    case KIND_SEND:
    case KIND_REQUEST:
        return read->code < UST_MSG_RESERVED && (int64_t)read->stamp >= 0;
    case KIND_REPLY:
        return read->code != UST_EXIT && (int32_t)read->code >= 0;
    case KIND_HEARTBEAT:
        return read->stamp && roll_is_sound(read);
    case KIND_ENDED:
        return read->stamp && read->code != UST_EXIT && read->size == SERIAL_SIZE;
    }
    return false;
}

enum verdict judge_decoding(const unsigned char *bytes, size_t size) {
    struct envelope read;
    size_t extent = envelope_extent(bytes, size);
    if (extent > size || (size && !extent))
        return UNSOUND;
    if (!envelope_read(bytes, size, &read))
        return REFUSED;
    return extent == size && is_sound(&read, bytes, size) ? ACCEPTED : UNSOUND;
}
