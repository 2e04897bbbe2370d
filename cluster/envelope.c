/* Every number is big-endian. */
#include "cluster/envelope.h"

#include <endian.h>
#include <string.h>

enum {
    KIND_AT = 4,
    FLAGS_AT = 5,
    LOAD_AT = 6,
    CODE_AT = 8,
    SIZE_AT = 12,
    STAMP_AT = 16,
    CALL_AT = 24,
    SERVING = 1,
    SICK = 2
};

static const unsigned char magic[] = {'U', 'S', 'T', 1};

static void put(unsigned char *into, size_t size, uint64_t value) {
    value = htobe64(value);
    memcpy(into, (unsigned char *)&value + sizeof value - size, size);
}

static uint64_t get(const unsigned char *bytes, size_t size) {
    uint64_t value = 0;
    memcpy((unsigned char *)&value + sizeof value - size, bytes, size);
    return be64toh(value);
}

void serial_write(unsigned char *into, uint32_t serial) {
    put(into, SERIAL_SIZE, serial);
}

uint32_t serial_read(const unsigned char *bytes) {
    return (uint32_t)get(bytes, SERIAL_SIZE);
}

bool token_is_plain(const char *token) {
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";
    size_t length = token ? strspn(token, allowed) : 0;
    return length && length <= UST_MAX_CLUSTER_NAME && !token[length];
}

unsigned char *roll_write_name(unsigned char *into, const char *name) {
    size_t length = strlen(name);
    *into = (unsigned char)length;
    return mempcpy(into + 1, name, length);
}

unsigned char *roll_write_offer(unsigned char *into, const struct offer *offer) {
    serial_write(into, offer->serial);
    into[SERIAL_SIZE] = (offer->serving ? SERVING : 0) | (offer->sick ? SICK : 0);
    return roll_write_name(into + SERIAL_SIZE + 1, offer->name);
}

bool roll_read_name(struct roll *roll, char *name) {
    size_t length = roll->at < roll->end ? *roll->at : 0;
    if (!length || length > UST_MAX_CLUSTER_NAME || length >= (size_t)(roll->end - roll->at))
        return false;
    memcpy(name, roll->at + 1, length);
    name[length] = '\0';
    if (strlen(name) != length || !token_is_plain(name))
        return false;
    roll->at += 1 + length;
    return true;
}

bool roll_read_offer(struct roll *roll, struct offer *offer) {
    if (roll->end - roll->at <= SERIAL_SIZE)
        return false;
    struct roll rest = {roll->at + SERIAL_SIZE + 1, roll->end};
    offer->serial = serial_read(roll->at);
    offer->serving = roll->at[SERIAL_SIZE] & SERVING;
    offer->sick = roll->at[SERIAL_SIZE] & SICK;
    if (!offer->serial || !roll_read_name(&rest, offer->name))
        return false;
    *roll = rest;
    return true;
}

void envelope_write(unsigned char *into, const struct envelope *envelope) {
    memcpy(into, magic, sizeof magic);
    into[KIND_AT] = (unsigned char)envelope->kind;
    into[FLAGS_AT] = envelope->flags;
    put(into + LOAD_AT, CODE_AT - LOAD_AT, envelope->load);
    put(into + CODE_AT, SIZE_AT - CODE_AT, envelope->code);
    put(into + SIZE_AT, STAMP_AT - SIZE_AT, envelope->size);
    put(into + STAMP_AT, CALL_AT - STAMP_AT, envelope->stamp);
    put(into + CALL_AT, ENVELOPE_SIZE - CALL_AT, envelope->call);
}

static bool is_status(uint32_t code) {
    return code != UST_EXIT && code <= UST_E_USER_LAST;
}

static bool is_roll(const struct envelope *envelope) {
    struct roll roll = {envelope->payload, envelope->payload + envelope->size};
    struct offer offer;
    if (envelope->size > LARGEST_ROLL || !roll_read_name(&roll, offer.name))
        return false;
    while (roll_read_offer(&roll, &offer))
        continue;
    return roll.at == roll.end;
}

size_t envelope_extent(const void *bytes, size_t size) {
    if (size < ENVELOPE_SIZE)
        return size;
    uint64_t payload = get((const unsigned char *)bytes + SIZE_AT, STAMP_AT - SIZE_AT);
    return payload < size - ENVELOPE_SIZE ? ENVELOPE_SIZE + (size_t)payload : size;
}

bool envelope_read(const void *bytes, size_t size, struct envelope *envelope) {
    const unsigned char *head = bytes;
    if (size < ENVELOPE_SIZE || memcmp(head, magic, sizeof magic) != 0 ||
        head[KIND_AT] < KIND_SEND || head[KIND_AT] > KIND_ENDED ||
        get(head + SIZE_AT, STAMP_AT - SIZE_AT) != size - ENVELOPE_SIZE)
        return false;
    *envelope = (struct envelope){.kind = (enum kind)head[KIND_AT],
                                  .code = (uint32_t)get(head + CODE_AT, SIZE_AT - CODE_AT),
                                  .stamp = get(head + STAMP_AT, CALL_AT - STAMP_AT),
                                  .call = get(head + CALL_AT, ENVELOPE_SIZE - CALL_AT),
                                  .payload = head + ENVELOPE_SIZE,
                                  .size = size - ENVELOPE_SIZE,
                                  .flags = head[FLAGS_AT],
                                  .load = (uint16_t)get(head + LOAD_AT, CODE_AT - LOAD_AT)};
    switch (envelope->kind) {
    case KIND_REPLY:
        return is_status(envelope->code);
    case KIND_HEARTBEAT:
        return envelope->stamp && is_roll(envelope);
    case KIND_ENDED:
        return envelope->stamp && is_status(envelope->code) && envelope->size == SERIAL_SIZE;
    default:
        return envelope->code < UST_MSG_RESERVED && envelope->stamp <= INT64_MAX;
    }
}
