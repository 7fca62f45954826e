/* Learning rates over a run. */
#include "train/settings.h"

/* One cycle starts and ends at these shares of its peak. */
static const double CYCLE_START = 1 / 25.0, CYCLE_END = 1 / 25.0 / 1e4;

/* Half a cosine, from `from` when `progress` is 0 to `to` when it is 1. */
static double ease(double from, double to, double progress) {
    return to + (from - to) * (1 + cos(M_PI * progress)) / 2;
}

static double share_of_peak(const lace_train_settings *settings, double progress, int64_t epoch) {
    switch (settings->schedule) {
    case LACE_SCHEDULE_EXPONENTIAL: return exp(-settings->lr_decay * (double)epoch);
    case LACE_SCHEDULE_COSINE: return ease(1, 0, progress);
    case LACE_SCHEDULE_ONE_CYCLE:
        if (progress < settings->warmup) return ease(CYCLE_START, 1, progress / settings->warmup);
        return ease(1, CYCLE_END, (progress - settings->warmup) / fmax(1 - settings->warmup, 1e-9));
    default: return 1;
    }
}

double lace_learning_rate(const lace_train_settings *settings, int64_t step, int64_t total_steps,
                          int64_t steps_per_epoch) {
    const double progress = total_steps > 0 ? fmin((double)step / (double)total_steps, 1) : 0;
    const int64_t epoch = steps_per_epoch > 0 ? step / steps_per_epoch : 0;
    return settings->lr * share_of_peak(settings, progress, epoch);
}
