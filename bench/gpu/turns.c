/* Starting a partner, taking turns with it, and reporting both. */
#include "turns.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "baseline.h"
#include "figure.h"

struct partner partner_start(const struct rig *rig, const char *mode, uint64_t size) {
    int ends[2];
    if (!rig_has_card(rig))
        return (struct partner){0};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        bench_quit(BENCH_FAILED, "cannot make a socket: %s", strerror(errno));
    struct partner partner = {true, baseline_start(mode, size, 0, 1, ends[1]), ends[0]};
    close(ends[1]);
    return partner;
}

double partner_ask(const struct partner *partner, struct order order) {
    double answer = 0;
    if (partner->exists &&
        (send(partner->socket, &order, sizeof order, MSG_NOSIGNAL) != sizeof order ||
         recv(partner->socket, &answer, sizeof answer, 0) != sizeof answer))
        bench_quit(BENCH_FAILED, "the raw subject has ended early");
    return answer;
}

double partner_finish(const struct partner *partner) {
    double sample = 0;
    if (partner->exists) {
        close(partner->socket);
        sampler_finish(partner->raw, &sample, 1);
    }
    return sample;
}

static struct turn_times times_of(double *means) {
    return (struct turn_times){.p50 = bench_quantile(means, TURNS, 0.5),
                               .best = bench_quantile(means, TURNS, 0),
                               .worst = bench_quantile(means, TURNS, 1)};
}

struct turns turns_take(const struct partner *partner, uint64_t variant, struct window window) {
    double ours[TURNS], raws[TURNS];
    for (int turn = -WARMING_TURNS; turn < TURNS; turn++) {
        raws[MAX(turn, 0)] = partner_ask(partner, (struct order){variant, window.count});
        ours[MAX(turn, 0)] = window_run(window).mean;
    }
    return (struct turns){times_of(ours), times_of(raws)};
}

bench_result turns_result(const struct rig *rig, const char *name, struct turn_times times,
                          uint64_t right, uint64_t expected) {
    return (bench_result){.name = name,
                          .value = times.p50,
                          .checksum = right,
                          .expected = expected,
                          .figures = {{.name = "device", .text = rig->opened.name},
                                      {.name = "best_turn", .value = times.best},
                                      {.name = "worst_turn", .value = times.worst}}};
}

void turns_report(const struct partner *partner, bench_result ours, bench_result raw,
                  double target) {
    if (partner->exists) {
        raw.subject = "raw";
        bench_report(&raw);
        add_figure(&ours, "ratio", ours.value / raw.value);
        if (target > 0)
            add_figure(&ours, "of_target", ours.value / raw.value / target);
    }
    bench_report(&ours);
}
