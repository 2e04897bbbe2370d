/* Formatting into a growing buffer, and escaping. */
#include "watch/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/utf8.h"

enum { FIRST_ROOM = 4096 };

static bool make_room(struct text *text, size_t more) {
    if (text->failed || text->size + more < text->room)
        return !text->failed;
    size_t room = MAX(2 * (text->size + more), FIRST_ROOM);
    char *bytes = heap_alloc(text->heap, room);
    if ((text->failed = !bytes))
        return false;
    if (text->bytes)
        memcpy(bytes, text->bytes, text->size);
    heap_free(text->heap, text->bytes);
    text->bytes = bytes;
    text->room = room;
    return true;
}

void text_add(struct text *text, const char *format, ...) {
    for (size_t wanted = 0; make_room(text, wanted);) {
        va_list arguments;
        va_start(arguments, format);
        wanted =
            (size_t)vsnprintf(text->bytes + text->size, text->room - text->size, format, arguments);
        va_end(arguments);
        if (text->size + wanted < text->room) {
            text->size += wanted;
            return;
        }
    }
}

void text_billionths(struct text *text, int64_t value) {
    text_add(text, "%" PRId64 ".%09" PRId64, value / UST_SECONDS(1), value % UST_SECONDS(1));
}

void text_quote(struct text *text, ust_format format, const char *name) {
    const char *backslash = format == UST_FORMAT_TREE ? "\\" : "\\\\";
    text_add(text, "\"");
    for (const unsigned char *at = (const unsigned char *)name; *at;) {
        int length = utf8_printable(at);
        /* Perfetto 52 takes a quote after any backslash for an escaped one. */
        if (format == UST_FORMAT_JSON && *at == '\\' && !at[1])
            text_add(text, "\\u005c");
        else if (*at == '"' || (*at == '\\' && at[1] != 'x'))
            text_add(text, "\\%c", *at);
        else if (*at == '\n')
            text_add(text, "\\n");
        else if (length && *at != '\\')
            text_add(text, "%.*s", length, at);
        else if (format == UST_FORMAT_JSON && *at < 0x80 && *at != '\\')
            text_add(text, "\\u%04x", *at);
        else /* so is the backslash of a name that looks like this */
            text_add(text, "%sx%02x", backslash, *at);
        at += MAX(length, 1);
    }
    text_add(text, "\"");
}

void text_status(struct text *text, ust_status status) {
    if ((int)status >= UST_E_USER)
        text_add(text, "\"UST_E_USER + %d\"", (int)status - UST_E_USER);
    else
        text_add(text, "\"%s\"", ust_status_name(status));
}
