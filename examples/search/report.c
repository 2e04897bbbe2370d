/* Checking a run against a plain count on the CPU, and printing it. */
#include <inttypes.h>
#include <string.h>

#include "common/console.h"
#include "search.h"

enum { SHOWN_PATTERN = 60 };

/* Two matches lie at least the pattern's period apart, and the second then needs only its last
 * bytes compared. That keeps "aaaa" in a gigabyte of "a" as quick as any other search. */
uint64_t count_on_cpu(struct bytes text, struct bytes pattern) {
    size_t period = 1;
    while (memcmp(pattern.data, pattern.data + period, pattern.size - period) != 0)
        period++;
    const unsigned char *tail = pattern.data + pattern.size - period;
    const unsigned char *at = text.data, *end = text.data + text.size;
    uint64_t count = 0;
    while ((at = memmem(at, (size_t)(end - at), pattern.data, pattern.size))) {
        do {
            count++;
            at += period;
        } while ((size_t)(end - at) >= pattern.size &&
                 memcmp(at + pattern.size - period, tail, period) == 0);
    }
    return count;
}

static bool check_counts(const struct run *run, struct bytes text, bool json) {
    bool all_right = true;
    for (size_t i = 0; i < run->patterns->count; i++) {
        struct bytes pattern = run->patterns->each[i];
        uint64_t expected = count_on_cpu(text, pattern);
        bool right = run->counts[i] == expected;
        all_right &= right;
        if (json && right)
            continue;
        char shown[SHOWN_PATTERN];
        escape(shown, sizeof shown, pattern.data, pattern.size);
        fprintf(console(), "%12" PRIu64 "  \"%s\"", run->counts[i], shown);
        if (!right)
            fprintf(console(), "  but the CPU counts %" PRIu64, expected);
        fputc('\n', console());
    }
    return all_right;
}

bool verdict(bool passed, const char *claim) {
    fprintf(console(), "%12s  %s\n", passed ? "ok" : "FAILED", claim);
    return passed;
}

static void print_json(const struct run *run, const ust_device_info *device) {
    printf("{\"device\": \"%s\", \"counts\": [", backend_names[device->backend]);
    for (size_t i = 0; i < run->patterns->count; i++)
        printf("%s%" PRIu64, i ? ", " : "", run->counts[i]);
    printf("], \"faults\": %" PRIu64 ", \"generation\": %" PRIu64 ", \"uploads\": %u"
           ", \"contained\": %" PRIu64 "}\n",
           device->faults, device->generation, run->setup->uploads, device->contained);
}

bool report(const struct run *run, struct bytes text, const ust_device_info *device, bool json) {
    uint64_t jobs = 0, replayed = 0;
    bool once = true;
    for (const struct client *client = run->clients; client < run->clients + CLIENTS; client++) {
        jobs += client->submitted;
        replayed += client->replayed;
        once &= client->completed == client->submitted && !client->strays;
    }
    fprintf(console(),
            "\nfaults: %" PRIu64 ", contained: %" PRIu64 ", uploads: %u, jobs replayed: %" PRIu64
            ", resubmitted: %" PRIu64 "\n\n",
            device->faults, device->contained, run->setup->uploads, replayed, jobs - run->answered);
    bool passed = verdict(check_counts(run, text, json), "the counts equal the CPU's");
    passed &= verdict(!run->inconsistent, "every repeat gave the same counts");
    passed &= verdict(once, "every request had exactly one completion");
    if (run->setup->guarded && run->fault != FAULT_KILL && run->fault != FAULT_NONE)
        passed &= verdict(device->contained == 1 && device->generation == 1 && !replayed,
                          "the fault was contained: no context was lost, and no search ran twice");
    if (json)
        print_json(run, device);
    return passed;
}
