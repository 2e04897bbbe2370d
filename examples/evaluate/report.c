/* What people and programs are told. A name or a compiler's log may hold any bytes. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

#include "evaluate.h"

#define CLEAR_LINE "\r\033[K"
#define REDRAW UST_MS(100)
#define REPEAT UST_SECONDS(10) /* where there is no terminal */

enum { WIDEST_NAME = 40, NOT_UTF8 = 0xdc00 };

const char *const verdict_names[] = {"right", "wrong", "does not compile", "fault", "timeout"};

static ust_duration drawn_at;
static bool is_drawn;

static void print_counts(FILE *output, const size_t counts[VERDICTS]) {
    for (size_t i = 0; i < VERDICTS; i++)
        fprintf(output, "%s%zu %s", i ? ", " : "", counts[i], verdict_names[i]);
}

void show_progress(const size_t counts[VERDICTS], size_t total) {
    bool is_terminal = isatty(STDERR_FILENO);
    ust_duration now = ust_now();
    if (!drawn_at && !is_terminal)
        drawn_at = now;
    if (drawn_at && now - drawn_at < (is_terminal ? REDRAW : REPEAT))
        return;
    size_t done = 0;
    for (size_t i = 0; i < VERDICTS; i++)
        done += counts[i];
    fprintf(stderr, "%s%zu of %zu: ", is_terminal ? CLEAR_LINE : "", done, total);
    print_counts(stderr, counts);
    fputs(is_terminal ? "" : "\n", stderr);
    drawn_at = now;
    is_drawn = is_terminal;
}

void clear_progress(void) {
    if (is_drawn)
        fputs(CLEAR_LINE, stderr);
    is_drawn = false;
}

/* ---- Text ---- */

/* A log may begin with warnings. Any other detail, such as a list of kernels, is joined. */
const char *gist_of(const char *detail, char gist[GIST_SIZE]) {
    const char *error = strstr(detail, "error:"), *from = error ? error : detail;
    while (from > detail && from[-1] != '\n')
        from--;
    size_t length = 0;
    for (; *from && !(error && *from == '\n') && length < GIST_SIZE - 1; from++)
        if (!strchr(" \n", *from) || (length && gist[length - 1] != ' '))
            gist[length++] = (char)(*from == '\n' ? ' ' : *from);
    gist[length] = '\0';
    return gist;
}

/* A byte that is not UTF-8 becomes a lone surrogate, as Python has it in a file's name. */
static wchar_t take_character(const char **text) {
    wchar_t character = 0;
    size_t size = mbrtowc(&character, *text, strnlen(*text, 4), &(mbstate_t){0});
    if (size > 4)
        return NOT_UTF8 + (unsigned char)*(*text)++;
    *text += size;
    return character > 0x10ffff ? 0xfffd : character;
}

/* Returns its width. `output` may be NULL. */
static int print_plainly(FILE *output, const char *text) {
    int width = 0;
    while (*text) {
        const char *first = text;
        int own = wcwidth(take_character(&text));
        width += own < 0 ? 1 : own;
        if (output)
            fprintf(output, "%.*s", own < 0 ? 1 : (int)(text - first), own < 0 ? "?" : first);
    }
    return width;
}

static void print_string(FILE *output, const char *key, const char *text) {
    fprintf(output, "\"%s\": \"", key);
    while (text && *text) {
        unsigned code = (unsigned)take_character(&text);
        if (code > 0xffff)
            fprintf(output, "\\u%04x\\u%04x", 0xd7c0 + (code >> 10), 0xdc00 + (code & 0x3ff));
        else if (code == '"' || code == '\\' || code == '\n')
            fprintf(output, "\\%c", code == '\n' ? 'n' : (int)code);
        else if (code < ' ' || code > '~')
            fprintf(output, "\\u%04x", code);
        else
            fputc((int)code, output);
    }
    fputs("\", ", output);
}

/* ---- The results ---- */

static double speedup_of(const struct candidate *candidate, const struct candidate *reference) {
    return (double)reference->finding.time / (double)candidate->finding.time;
}

static bool is_ranked(const struct candidate *candidate) {
    return candidate->finding.verdict == RIGHT && candidate->finding.time;
}

static int by_rank(const void *one, const void *other) {
    const struct candidate *a = one, *b = other;
    if (a->state != b->state)
        return (int)b->state - (int)a->state;
    if (a->finding.verdict != b->finding.verdict)
        return (int)a->finding.verdict - (int)b->finding.verdict;
    if (is_ranked(a) != is_ranked(b))
        return is_ranked(b) - is_ranked(a);
    if (is_ranked(a) && a->finding.time != b->finding.time)
        return a->finding.time < b->finding.time ? -1 : 1;
    return strverscmp(a->name, b->name);
}

static void print_object(FILE *output, size_t rank, const struct candidate *candidate,
                         const struct candidate *reference) {
    const struct finding *finding = &candidate->finding;
    fputc('{', output);
    print_string(output, "name", candidate->name);
    print_string(output, "verdict", verdict_names[finding->verdict]);
    if (is_ranked(candidate))
        fprintf(output, "\"rank\": %zu, \"time_ns\": %lld, \"speedup\": %.4g, ", rank,
                (long long)finding->time, speedup_of(candidate, reference));
    else
        fputs("\"rank\": null, \"time_ns\": null, \"speedup\": null, ", output);
    print_string(output, "detail", finding->detail);
    print_string(output, "file", finding->file);
    fprintf(output, "\"line\": %u, \"guarded\": %s}\n", finding->line,
            candidate->guarded ? "true" : "false");
}

static void print_table(FILE *output, const struct candidate *reference,
                        struct candidates candidates) {
    int widest = (int)strlen("candidate");
    size_t counts[VERDICTS] = {0};
    for (size_t i = 0; i < candidates.count; i++) {
        int width = print_plainly(NULL, candidates.all[i].name);
        widest = width > widest && width <= WIDEST_NAME ? width : widest;
    }
    fprintf(output, "rank  %-*s  verdict           time (us)  speedup\n", widest, "candidate");
    for (size_t i = 0; i < candidates.count; i++) {
        const struct candidate *candidate = &candidates.all[i];
        const struct finding *finding = &candidate->finding;
        counts[finding->verdict]++;
        if (is_ranked(candidate))
            fprintf(output, "%4zu  ", i + 1);
        else
            fputs("      ", output);
        int width = print_plainly(output, candidate->name);
        fprintf(output, "%*s  %-16s", width < widest ? widest - width : 0, "",
                verdict_names[finding->verdict]);
        if (is_ranked(candidate))
            fprintf(output, " %10.2f %7.2fx", (double)finding->time / 1e3,
                    speedup_of(candidate, reference));
        if (finding->detail) {
            fputs("  ", output);
            print_plainly(output, gist_of(finding->detail, (char[GIST_SIZE]){0}));
        }
        fputc('\n', output);
    }
    fputc('\n', output);
    print_counts(output, counts);
    fprintf(output, ". The reference takes %.2f us.\n", (double)reference->finding.time / 1e3);
}

void report(FILE *output, bool as_json, const struct candidate *reference,
            struct candidates candidates) {
    qsort(candidates.all, candidates.count, sizeof *candidates.all, by_rank);
    while (candidates.count && candidates.all[candidates.count - 1].state != JUDGED)
        candidates.count--;
    if (!as_json)
        print_table(output, reference, candidates);
    for (size_t i = 0; as_json && i < candidates.count; i++)
        print_object(output, i + 1, &candidates.all[i], reference);
}
