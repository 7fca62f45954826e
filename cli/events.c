/* A toy of a liquid-argon detector, in centimetres and MeV: particles leave a vertex, and each step
 * along their paths is a hit. It is made to be learnt from, and is no simulation to do physics by.
 */
#include "console.h"
#include "generate.h"

#include <errno.h>
#include <math.h>
#include <string.h>

enum { MUON, PROTON, SHOWER, NOISE };
enum { MUON_NEUTRINO, ELECTRON_NEUTRINO, NEUTRAL_PION, INTERACTIONS };
enum { MOST_PROTONS = 2, MOST_NOISE_HITS = 12, SHOWER_GENERATIONS = 3, SIDE = 200 };

/* What a fast particle leaves in a step, and what the charge of a dense track is cut by. */
static const double STEP = 0.5, LEAST_ENERGY = 1, RECOMBINATION = 0.12, CHARGE_NOISE = 0.25;

typedef struct event {
    FILE *file;
    unsigned short *state;
    int32_t number;
    int interaction;
} event;

typedef struct ray {
    double at[3], along[3];
} ray;

/* Turns the ray by about `angle` radians, or any way at all if that is large. */
static ray scatter(const event *made, ray path, double angle) {
    double length = 0;
    for (int i = 0; i < 3; i++) {
        path.along[i] += between(made->state, -angle, angle);
        length = hypot(length, path.along[i]);
    }
    for (int i = 0; i < 3; i++) path.along[i] /= length;
    return path;
}

static ray advance(ray path, double distance) {
    for (int i = 0; i < 3; i++) path.at[i] += distance * path.along[i];
    return path;
}

static void put_hit(const event *made, const ray *path, int particle, double energy) {
    const double blur = 1 + between(made->state, -CHARGE_NOISE, CHARGE_NOISE);
    const double charge = particle == NOISE ? between(made->state, 0.3, 1.5)
                                            : blur * energy / (1 + RECOMBINATION * energy);
    fprintf(made->file, "%d,%.2f,%.2f,%.2f,%.3f,%d,%.3f,%d\n", made->number, path->at[0],
            path->at[1], path->at[2], charge, particle, energy, made->interaction);
}

/* A proton leaves more and more as it slows. Gives the path's end. */
static ray put_track(const event *made, ray path, int particle, double length) {
    const int steps = (int)ceil(length / STEP);
    for (int left = steps; left > 0; left--) {
        path = advance(scatter(made, path, particle == SHOWER ? 0.15 : 0.02), STEP);
        put_hit(made, &path, particle,
                particle == PROTON ? 7 * LEAST_ENERGY * pow(left, -0.42) : LEAST_ENERGY);
    }
    return path;
}

static void put_shower(const event *made, ray path, int generations) {
    path = put_track(made, path, SHOWER, between(made->state, 1.5, 4));
    for (int branch = 0; generations > 0 && branch < 2; branch++) {
        const double gap = between(made->state, 0, 2);
        put_shower(made, advance(scatter(made, path, 0.5), gap), generations - 1);
    }
}

static ray any_way(const event *made, const ray *vertex) { return scatter(made, *vertex, 1); }

static void put_event(const event *made) {
    ray vertex = {{0}};
    for (int i = 0; i < 3; i++) vertex.at[i] = between(made->state, 0.25 * SIDE, 0.75 * SIDE);
    const ray lepton = any_way(made, &vertex);
    if (made->interaction == MUON_NEUTRINO)
        put_track(made, lepton, MUON, between(made->state, 8, 40));
    if (made->interaction == ELECTRON_NEUTRINO) put_shower(made, lepton, SHOWER_GENERATIONS);
    /* A pion's two photons go some way unseen. */
    for (int photon = 0; made->interaction == NEUTRAL_PION && photon < 2; photon++) {
        const double gap = between(made->state, 2, 10);
        put_shower(made, advance(any_way(made, &vertex), gap), SHOWER_GENERATIONS - 1);
    }
    for (int left = (int)between(made->state, 0, MOST_PROTONS + 1); left > 0; left--) {
        const double length = between(made->state, 2, 12);
        put_track(made, any_way(made, &vertex), PROTON, length);
    }
    for (int left = (int)between(made->state, 0, MOST_NOISE_HITS + 1); left > 0; left--) {
        const double distance = between(made->state, 5, 0.25 * SIDE);
        const ray stray = advance(any_way(made, &vertex), distance);
        put_hit(made, &stray, NOISE, 0);
    }
}

bool write_events(const char *path, int32_t samples, unsigned short state[3]) {
    event made = {fopen(path, "w"), state};
    if (!made.file) return complain("%s: %s", path, strerror(errno));
    fputs("event,x,y,z,intensity,particle,energy,interaction\n", made.file);
    for (; made.number < samples; made.number++) {
        made.interaction = (int)between(state, 0, INTERACTIONS);
        put_event(&made);
    }
    const bool written = !ferror(made.file);
    return (fclose(made.file) == 0 && written) || complain("%s: %s", path, strerror(errno));
}
