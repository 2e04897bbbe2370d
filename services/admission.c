#include "services/admission.h"

#include "base/compiler.h"

enum { SLOW_PART = 8 /* an answer is slow if it takes one in this many parts of its time */ };

/* A burst may use all of its time. Once some are refused anyway, a long queue gains nothing, and
 * takes long to clear: it is then kept just long enough for the server never to idle. But a refusal
 * says nothing of requests that have far more time. */
bool admission_refuses(struct admission *admission, ust_duration now, ust_duration left) {
    if (!admission->has_queue)
        return false;
    ust_duration allowed = left;
    if (now - admission->refused_at >= admission->refused_left / 4)
        admission->refused_left = 0;
    if (left / 2 <= admission->refused_left)
        allowed = MIN(allowed, MAX(left / 4, admission->quickest * 5 / 2));
    double wait = (double)(admission->last + 1 - admission->head) * (double)admission->pace -
                  (double)(now - admission->head_at);
    if (wait <= (double)allowed)
        return false;
    if (left >= admission->refused_left / 2) {
        admission->refused_at = now;
        admission->refused_left = MAX(admission->refused_left, left);
    }
    return true;
}

static void pace_from_here(struct admission *admission) {
    admission->paced_from = admission->head;
    admission->paced_since = admission->head_at;
}

static void end_queue(struct admission *admission) {
    admission->has_queue = false;
    admission->pace = 0;
    pace_from_here(admission);
}

/* The pace is taken from answers alone, so a stall that comes before them is no part of it. */
static void measure_pace(struct admission *admission) {
    ust_duration span = admission->head_at - admission->paced_since;
    ust_duration places = (ust_duration)(admission->head - admission->paced_from);
    if (span < admission->floor || !places)
        return;
    admission->pace = span / places;
    if (span / SLOW_PART > admission->floor) { /* forget the older half */
        admission->paced_since += span / 2;
        admission->paced_from += (admission->head - admission->paced_from) / 2;
    }
}

void admission_note_answer(struct admission *admission, const struct admitted *request,
                           ust_duration now) {
    if (request->place <= admission->head)
        return;
    admission->head = request->place;
    admission->head_at = now;
    ust_duration taken = now - request->at, allowed = request->deadline - request->at;
    if (!admission->floor || taken < admission->floor) {
        admission->floor = taken >= allowed / SLOW_PART ? MAX(allowed / SLOW_PART, 1) : 0;
        admission->quickest = taken;
        end_queue(admission);
        return;
    }
    admission->quickest = MIN(admission->quickest, taken);
    if (taken >= MIN(2 * admission->quickest, allowed - allowed / 10))
        admission->has_queue = true;
    else if (taken < admission->quickest + admission->quickest / 4)
        end_queue(admission);
    measure_pace(admission);
}

void admission_start_over(struct admission *admission) {
    *admission = (struct admission){.last = admission->last, .head = admission->last};
}
